"""Epochs under each update rule."""

import fastgd

from .workloads import problem, stable_rate

RULES = ["nesterov", "adagrad", "rmsprop", "adam"]
MOMENTUM = 0.9  # Nesterov's


def options_for(rule, X):
    momentum = MOMENTUM * (rule == "nesterov")
    return {"optimizer": rule, "momentum": momentum, "learning_rate": stable_rate(X) / 10}


class RuleEpochs:
    params = RULES, ["500x2", "100000x20", "10000x1000"], [1, 32]
    param_names = "rule", "shape", "batch_size"

    def setup(self, rule, shape, batch_size):
        if not hasattr(fastgd, "optimizers"):
            raise NotImplementedError  # so that asv skips a commit from before them
        self.X, self.y = problem(shape)
        self.time_three_epochs(rule, shape, batch_size)

    def time_three_epochs(self, rule, shape, batch_size):
        options = options_for(rule, self.X)
        fastgd.minibatch_descent(self.X, self.y, batch_size, n_epochs=3, rng=0, **options)
