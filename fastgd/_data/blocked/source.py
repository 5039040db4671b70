"""`BlockSource`: what a new kind of data must provide. `_data/sources.py` chooses among them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._kernels.sampling.order import Order
from ..operations import Combine, Map, Rows

# Predicts a NumPy block, given the number of its first row or None if that is unknown.
BlockPredictor = Callable[[Any, int | None], Any]


class BlockSource(ABC):
    """Dense X, y and weights that are read a block of rows at a time.

    The constructor checks the shapes and dtypes, and sets the attributes. `BlockedDataset` checks
    the values.
    """

    shape: tuple[int, int]
    n_targets = 1  # y is (m,) for one, and otherwise (m, n_targets)
    dtype: np.dtype[Any]  # float32 if X is, and otherwise float64
    xp: Any = np  # the array library of the blocks. NumPy's are read by the kernels.
    is_parallel = False  # whether `map_reduce` uses the cores itself, leaving each block one
    is_lazy = False  # whether reading X computes it, which may take any time

    @abstractmethod
    def __init__(self, X: Any, y: Any, sample_weight: Any, n_threads: int) -> None: ...

    @abstractmethod
    def map_reduce[Result](
        self, function: Map[Result], combine: Combine[Result], n_vectors: int, without_x: bool
    ) -> Result:
        """As in `Dataset`. With `without_x`, blocks may leave out X."""

    @abstractmethod
    def take(self, order: Order, first: int, count: int) -> Rows:
        """Return NumPy copies of the rows at some positions of an order, within one epoch.

        A source that cannot read single rows quickly should use `BlockShuffle`.
        """


class ExternalSource(BlockSource):
    """A source whose X is not a NumPy array, and so must do its own indexing and predicting.

    Only X chooses a source. `stochastic_gradient`, the plots and the NumPy reference use none.
    """

    @staticmethod
    @abstractmethod
    def select_rows(X: Any, y: Any, rows: Any) -> tuple[Any, Any]:
        """Return X[rows] and y[rows], for the `rows` of `minibatch_gradient`."""

    @staticmethod
    @abstractmethod
    def predict(X: Any, coef: Any, intercept: Any, predict_block: BlockPredictor) -> Any:
        """Return X @ coef + intercept, in X's own library. `coef` is (d,) or (d, k)."""
