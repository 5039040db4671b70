"""The import and first fit in a new process."""

import subprocess
import sys

DESCENTS = ["batch_descent", "stochastic_descent", "minibatch_descent"]
DESCENTS += [f'{descent}, "auto"' for descent in DESCENTS[:2]]

# Numba reads the variable when it is imported.
EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


def first_fit(descent):
    name, is_auto, _ = descent.partition(",")
    options = "" if is_auto else ", learning_rate=0.01, n_iterations=1000"
    return f"""
import fastgd, numpy
x = numpy.linspace(0, 5, 500)
fastgd.{name}(x, 4 + 3 * x, fit_intercept=True{options})
"""


FIRST_PREDICTION = """
import fastgd, numpy
model = fastgd.GDRegressor()
model.coef_, model.intercept_, model.n_features_in_ = numpy.ones(20), 0.5, 20
X = numpy.ones((1000, 20))
"""


class FirstPrediction:
    """By a model that the process did not fit."""

    number, repeat, rounds = 1, 3, 1

    def timeraw_empty_cache(self):
        return "model.predict(X)", EMPTY_CACHE + FIRST_PREDICTION


class Startup:
    params = DESCENTS
    param_names = ("descent",)
    number, repeat, rounds = 1, 3, 1

    def setup(self, descent):
        subprocess.run([sys.executable, "-c", first_fit(descent)], check=True)

    def timeraw_cached(self, descent):
        return first_fit(descent)

    def timeraw_empty_cache(self, descent):
        return first_fit(descent), EMPTY_CACHE
