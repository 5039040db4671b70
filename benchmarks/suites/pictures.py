"""Drawing and rendering a million points or updates."""

import io

from matplotlib.figure import Figure

import fastgd

from .workloads import problem


class Pictures:
    params = (["fit", "path", "convergence", "function"],)
    param_names = ("picture",)

    def setup(self, picture):
        X, y = problem("1000000x1")
        options = {"learning_rate": 1e-3, "n_epochs": 1, "fit_intercept": True, "history": True}
        result = fastgd.stochastic_descent(X, y, **options)
        self.arguments = {
            "fit": (X, y, result),
            "path": (result, X, y),
            "convergence": (result,),
            "function": (lambda theta: theta @ theta, result),
        }[picture]

    def time_million(self, picture):
        figure = Figure()
        getattr(fastgd.plot, picture)(*self.arguments, ax=figure.add_subplot())
        figure.savefig(io.BytesIO())
