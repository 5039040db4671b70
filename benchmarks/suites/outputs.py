"""Problems with many outputs or many penalties, and the time that fastgd takes on them."""

import functools

import numpy as np
from scipy import ndimage, sparse
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer

import fastgd

from .regressions import design
from .workloads import stable_rate

# A design, its shape and the number of classes or targets.
SOFTMAX = [
    "embeddings 100000x768 100",
    "embeddings 20000x384 10",
    "digits 1797x64 10",
    "pixels 20000x784 10",
    "text 20000x100000 20",
    "raw 200000x20 5",
]
TARGETS = [
    "raw 2000x30 3",
    "plain 1000000x10 2",
    "plain 200000x100 10",
    "plain 100000x20 100",
    "raw 50000x200 100",
    "correlated 20000x1000 30",
    "plain 500x10000 10",
    "sparse 200000x2000 10",
    "words 50000x100000 5",
]
# A design, its shape and l1_ratio.
SEARCHES = [
    f"{shape} {ratio}"
    for shape in ("plain 1000000x10", "raw 50000x30", "plain 100000x100", "raw 30000x300")
    for ratio in (1, 0.5, 0)
]
PATHS = [
    "plain 200x5000 1",
    "raw 500x20000 1",
    "plain 1000x10000 1",
    "plain 500x10000 0.5",
    "sparse 100000x5000 1",
    "words 10000x50000 1",
    "text 10000x50000 1",
]
# A design, its shape and the number of classes.
CLASS_SEARCHES = ["plain 5000x20 2", "raw 50000x50 2", "plain 200000x100 2", "raw 10000x30 5"]


def embeddings(m, d, y, rng):
    """As from a network: a large shared mean, a steep spectrum and classes that overlap."""
    spectrum = np.arange(1, d + 1, dtype=np.float32) ** -0.6
    centres = rng.standard_normal((y.max() + 1, d), np.float32) * 4 / d**0.5 + 0.5
    X = np.empty((m, d), np.float32)
    mixing = (4 * spectrum[:, np.newaxis] * np.linalg.qr(rng.standard_normal((d, d)))[0]).astype(
        "f4"
    )
    for start in range(0, m, 10_000):
        own = centres[y[start : start + 10_000]]
        X[start : start + 10_000] = (own + rng.standard_normal(own.shape, np.float32)) @ mixing
    return X


def pixels(m, rng):
    """scikit-learn's digits, enlarged to 28 x 28, shifted and made noisy, from 0 to 255."""
    small, labels = load_digits(return_X_y=True)
    large = ndimage.zoom(small.reshape(-1, 8, 8), (1, 2.5, 2.5), order=1)
    picks, X = rng.integers(len(labels), size=m), np.zeros((m, 28, 28))
    for image, pick, (down, across) in zip(X, picks, rng.integers(2, 7, (m, 2)), strict=True):
        image[down : down + 20, across : across + 20] = large[pick] * rng.lognormal(
            2.3, 0.5, (20, 20)
        )
    return X.reshape(m, -1).clip(0, 255).round(), labels[picks]


def text(m, d, y, rng):
    """TF-IDF of 120 words a row, by Zipf's law. A third of them come from the class's own list."""
    words = (d ** rng.random((m, 120)) - 1).astype(np.int32)
    words[:, :40] = (words[:, :40] + (50 + 997 * y[:, np.newaxis]) * (words[:, :40] > 10)) % d
    starts = np.arange(0, words.size + 1, 120, dtype=np.int32)
    counts = sparse.csr_matrix((np.ones(words.size), words.ravel(), starts), (m, d))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts)


def _parse(case):
    kind, shape, last = case.split()
    return kind, *map(int, shape.split("x")), float(last), np.random.default_rng(0)


def _signals(kind, X, k, rng):
    """Return k columns of unit variance, each from about 50 columns of X."""
    d = X.shape[1]
    coef = rng.standard_normal((d, k)) * (rng.random((d, k)) < (1 if kind == "words" else 50 / d))
    z = X @ (coef / X.std(axis=0)[:, np.newaxis] if kind == "raw" else coef)
    return (z - z.mean(axis=0)) / z.std(axis=0)


@functools.lru_cache(maxsize=1)
def classes(case):
    kind, m, d, k, rng = _parse(case)
    if kind in ("digits", "pixels"):
        return load_digits(return_X_y=True) if kind == "digits" else pixels(m, rng)
    if kind in ("embeddings", "text"):
        y = rng.integers(int(k), size=m)
        return (embeddings if kind == "embeddings" else text)(m, d, y, rng), y
    X = design(kind, m, d, rng)
    return X, (2 * _signals(kind, X, int(k), rng) + rng.gumbel(size=(m, int(k)))).argmax(axis=1)


@functools.lru_cache(maxsize=1)
def targets(case):
    kind, m, d, k, rng = _parse(case)
    X = design(kind, m, d, rng)
    return X, 2 * _signals(kind, X, int(k), rng) + rng.standard_normal((m, int(k))) + 5


@functools.lru_cache(maxsize=1)
def one_target(case):
    """Return X, y and l1_ratio. Wide dense X is standardised, as is usual for a lasso."""
    kind, m, d, ratio, rng = _parse(case)
    if kind == "text":  # the target depends on the topic
        topics = rng.integers(20, size=m)
        return text(m, d, topics, rng), topics / 3 + rng.standard_normal(m), ratio
    X = design(kind, m, d, rng)
    y = 2 * _signals(kind, X, 1, rng)[:, 0] + rng.standard_normal(m) + 5
    return (X - X.mean(axis=0)) / X.std(axis=0) if kind == "raw" and d > m else X, y, ratio


def path_alphas(X, y, ratio):
    """glmnet's default grid: down to a hundredth of the first on wide data, else a thousandth."""
    first = np.abs(X.T @ (y - y.mean())).max() / len(y) / ratio
    return np.geomspace(first, first / (100 if X.shape[1] > len(y) else 1000), 100)


def softmax_call(case):
    return functools.partial(fastgd.GDClassifier().fit, *classes(case))


def targets_call(case):
    X, Y = targets(case)
    return functools.partial(fastgd.GDRegressor(alpha=1 / len(Y)).fit, X, Y)


def search_call(case):
    X, y, ratio = one_target(case)
    return functools.partial(fastgd.GDRegressorCV(l1_ratio=ratio).fit, X, y)


def path_call(case):
    X, y, ratio = one_target(case)
    options = {"l1_ratio": ratio, "alphas": path_alphas(X, y, ratio), "fit_intercept": True}
    return functools.partial(fastgd.penalty_path, X, y, **options)


def class_search_call(case):
    """On `LogisticRegressionCV`'s default grid of ten values."""
    X, y = classes(case)
    alphas = 1 / (np.logspace(-4, 4, 10) * 0.8 * len(y))
    return functools.partial(fastgd.GDClassifierCV(alphas=alphas).fit, X, y)


def epochs_call(case):
    X, y = classes("raw 200000x20 5" if case == "dense" else "text 20000x100000 20")
    rate = stable_rate(X) / 1e6 if case == "dense" else 0.1
    options = {"loss": "softmax", "learning_rate": rate, "n_epochs": 3}
    return functools.partial(fastgd.minibatch_descent, X, y, **options)


class _Calls:
    param_names = ("case",)
    timeout = 300

    def setup(self, case):
        if not hasattr(fastgd, "penalty_path"):
            raise NotImplementedError  # so that asv skips a commit from before these
        self.call = type(self).make(case)
        self.call()

    def time_call(self, case):
        self.call()


class Softmax(_Calls):
    params, make = SOFTMAX, softmax_call

    def peakmem_call(self, case):
        self.call()


class SoftmaxEpochs(_Calls):
    params, make = ("dense", "sparse"), epochs_call


class Targets(_Calls):
    params, make = TARGETS, targets_call


class PenaltySearch(_Calls):
    params, make = SEARCHES, search_call


class PenaltyPath(_Calls):
    params, make = PATHS, path_call


class ClassPenaltySearch(_Calls):
    params, make = CLASS_SEARCHES, class_search_call
