"""What can be computed on one block of rows, and how the results of two blocks combine.

Operations run where the block is, so they and their results are small and can be pickled. They
follow the array API standard, which serves NumPy and every device. Products are in float64, which
a GPU never replaces with TF32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._input.array_api import is_api_array, like, to_host
from .._input.convert import FLOAT64, Array, Label, non_finite_error
from .._input.sparse import is_sparse
from .._model.loss import Loss
from ..losses import Softmax
from .sufficient_stats import SufficientStats, pool

Rows = tuple[Array, Array, Array | None]  # X, y and the weights
Piece = range | Array  # some rows, in order. They may repeat.


class Block(NamedTuple):
    """Consecutive rows, in any real dtype."""

    X: Any
    y: Any
    weights: Any  # or None
    start: int  # the first row's number

    def cut(self, start: int, n_rows: int) -> Block:
        """Return up to `n_rows` rows from `start`, without copying dense ones."""
        rows = slice(start, min(start + n_rows, self.X.shape[0]))
        y, weights = (part if part is None else part[rows, ...] for part in (self.y, self.weights))
        return Block(
            self.X[rows, ...] if is_api_array(self.X) else self.X[rows],
            y,
            weights,
            self.start + start,
        )


type Map[Result] = Callable[[Block], Result]
type Combine[Result] = Callable[[Result, Result], Result]
# Of z, y and any weights, in NumPy.
type RowFunction[Result] = Callable[[Array, Array, Array | None], Result]


def spaced_rows(start: int, end: int, stride: float) -> Array:
    """Return those of one row in every `stride` that lie in start:end, evenly but aperiodically."""
    k = np.arange(int(start / stride), int(end / stride) + 1)
    rows = ((k + k * 0.6180339887498949 % 1) * stride).astype(np.int64)
    return rows[(start <= rows) & (rows < end)]


def piece_within(piece: Piece, block: Block) -> Piece:
    """Return a piece's rows that lie in a block, counted from its start."""
    start, n_rows = block.start, block.y.shape[0]
    if isinstance(piece, range):
        return range(max(piece.start - start, 0), min(piece.stop - start, n_rows))
    return piece[slice(*np.searchsorted(piece, [start, start + n_rows]))] - start


def pick_rows(X: Array, y: Array, weights: Array | None, rows: Any) -> Rows:
    """Return copies of some rows of NumPy or CSR arrays. A range of dense rows is a view."""
    rows = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
    # `take` is quicker than indexing, but first copies the whole of an array that is not C-ordered.
    if isinstance(X, np.ndarray) and X.flags.aligned and X.flags.forc and type(rows) is not slice:
        some = X.take(rows, axis=0) if X.flags.c_contiguous else X.T.take(rows, axis=1).T
    else:
        some = X[rows]
    return some, y[rows], None if weights is None else weights[rows]


def join_rows(pieces: list[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    X, y, weights = zip(*pieces, strict=True)
    return (
        np.concatenate(X),
        np.concatenate(y),
        None if weights[0] is None else np.concatenate(weights),
    )


class Means(NamedTuple):
    """Weighted means over some rows."""

    weight: float  # of all those rows
    values: Array
    y_mean: Any = 0.0  # an array, for several targets
    y_variance: Any = 0.0


class Scan(NamedTuple):
    """The values of one array that are not finite, and its extremes."""

    n_bad: int
    first_bad: tuple[tuple[int, ...], float] | None  # its index and value
    lowest: tuple[float, int]  # and, for a vector, its row
    highest: tuple[float, int]
    total: float

    def require_finite(self, name: str, label: Label = int) -> None:
        if self.first_bad:
            raise non_finite_error(name, self.n_bad, *self.first_bad, label)


class Operations:
    """The methods of `Dataset` for one block, in the array library `xp`."""

    def __init__(self, xp: Any, ones: int) -> None:
        self.xp, self.ones = xp, ones

    def evaluate(self, block: Block, loss: Loss, theta: Array) -> Means:
        """Return the mean gradient, followed by the cost."""
        xp, (X, y, weight, shares) = self.xp, self._load(block)
        z, (origin, offset, centred) = self._predict(X, theta), self._centre(y[:, None], shares)
        z = self._neutralise(block, loss, z, y)
        cost, y_variance = shares @ loss.value(z, y), shares @ centred[:, 0] ** 2
        numbers = xp.stack([cost, (origin + offset)[0], y_variance])
        gradient = self._transpose_product(X, shares * loss.derivative(z, y))
        found = self._to_host(xp.concat([gradient, numbers]))
        return Means(weight, found[:-2], *found[-2:].tolist())

    def costs(self, block: Block, loss: Loss, thetas: Array) -> Means:
        X, y, weight, shares = self._load(block)
        z = self._neutralise(block, loss, self._predict(X, thetas.T), y[:, None])
        return Means(weight, self._to_host(shares @ loss.value(z, y[:, None])))

    def evaluate_outputs(self, block: Block, loss: Loss, theta: Array) -> Means:
        """Return the mean gradient at a theta of shape (size, k), flat, and then the costs."""
        xp, (X, y, weight, shares) = self.xp, self._load(block)
        y = y if y.ndim == 2 else y[:, None]
        z = self._neutralise(block, loss, self._predict(X, theta), y)
        gradient = self._transpose_product(X, shares[:, None] * loss.derivative(z, y))
        found = xp.concat([xp.reshape(gradient, (-1,)), shares @ loss.value(z, y)])
        return Means(weight, self._to_host(found))

    def output_costs(self, block: Block, loss: Loss, thetas: Array) -> Means:
        """Like `costs`, for thetas of shape (n, size, k)."""
        xp, (X, y, weight, shares), (n, size, k) = self.xp, self._load(block), thetas.shape
        z = self._predict(X, thetas.transpose(1, 0, 2).reshape(size, -1))
        y = xp.reshape(y, (y.shape[0], 1, -1))
        values = loss.value(self._neutralise(block, loss, xp.reshape(z, (-1, n, k)), y), y)
        return Means(weight, self._to_host(shares @ xp.sum(values, axis=-1)))

    def constant_costs(self, block: Block, loss: Loss, constants: Array) -> Means:
        """Each constant has the shape of a row of y."""
        y, (weight, shares) = self._floats(block.y), self._shares(block)
        values = loss.value(like(y, constants), y[:, None, ...])
        means = shares @ self.xp.reshape(values, (y.shape[0], -1))
        return Means(weight, self._to_host(means).reshape(constants.shape))

    def target_moments(self, block: Block) -> Means:
        weight, shares = self._shares(block)
        origin, offsets, centred = self._centre(self._floats(block.y), shares)
        moments = origin + offsets, shares @ (centred * centred)
        return Means(weight, np.zeros(0), *map(self._to_host, moments))

    def class_shares(self, block: Block, n_classes: int) -> Means:
        weight, shares = self._shares(block)
        labels = self._to_host(block.y).astype(np.intp)
        return Means(weight, np.bincount(labels, self._to_host(shares), n_classes))

    def gram_product(self, block: Block, direction: Array) -> Means:
        """Return XᵀX @ direction / m, followed by half its dot product with the direction."""
        X, _, weight, shares = self._load(block)
        z = self._predict(X, direction)
        found = [self._transpose_product(X, shares * z), (shares @ (z * z) / 2)[None]]
        return Means(weight, self._to_host(self.xp.concat(found)))

    def project(self, block: Block, directions: Array) -> Means:
        """Return the two results of `Dataset.project`, stacked."""
        xp, (X, y, weight, shares) = self.xp, self._load(block)
        U = self._predict(X, directions)
        U = xp.concat([U[:, :-1], U[:, -1:] - y[:, None]], axis=1)
        weighted = U * shares[:, None]
        stacked = xp.concat([U.T @ weighted, self._transpose_product(X, weighted)])
        return Means(weight, self._to_host(stacked))

    def stats(self, block: Block, with_matrix: bool) -> SufficientStats:
        xp, (X, y, weight, shares) = self.xp, self._load(block)
        d, targets = X.shape[1], y if y.ndim == 2 else y[:, None]
        columns = xp.concat([X.toarray() if is_sparse(X) else X, targets], axis=1)
        origin, offsets, columns = self._centre(columns, shares)
        columns *= xp.sqrt(shares)[:, None]
        origin, offsets = self._to_host(xp.stack([origin, offsets]))
        variances = self._to_host(xp.sum(columns * columns, axis=0))
        cross, matrix = np.zeros((d, targets.shape[1])), None
        if with_matrix:
            products = self._to_host(columns[:, :d].T @ columns)
            cross, matrix = products[:, d:], products[:, :d] + np.outer(offsets[:d], offsets[:d])
        moments = origin[:d], offsets[:d], variances[:d], (origin + offsets)[d:], variances[d:]
        stats = SufficientStats(weight, X.shape[0], *moments, cross, matrix)
        return stats if y.ndim == 2 else stats.target(0)

    def piece_stats(self, block: Block, pieces: list[Piece]) -> list[SufficientStats | None]:
        within = (piece_within(piece, block) for piece in pieces)
        return [self.stats(self._take(block, rows), True) if len(rows) else None for rows in within]

    def keep_rows(self, block: Block, rows: Array) -> Block:
        """Return the block with each row's weight times how often it is among some sorted rows."""
        counts = np.bincount(piece_within(rows, block), minlength=block.y.shape[0])
        weights = like(block.y, counts.astype(FLOAT64))
        return block._replace(
            weights=weights if block.weights is None else weights * self._floats(block.weights)
        )

    def scan(self, block: Block, part: str) -> Scan:
        """Scan the block's "X", "y" or "weights"."""
        xp, values = self.xp, self._floats(getattr(block, part))
        flat = np.append(values.data, 0.0) if is_sparse(values) else xp.reshape(values, (-1,))
        bad, first = xp.logical_not(xp.isfinite(flat)), None
        if n_bad := int(xp.count_nonzero(bad)):
            at = int(xp.argmax(xp.astype(bad, xp.int8)))
            if is_sparse(values):
                row, *column = (int(axis[at]) for axis in values.tocoo().coords)
            else:
                row, *column = map(int, np.unravel_index(at, tuple(values.shape)))
            first = (block.start + row, *column), float(flat[at])
        places = int(xp.argmin(flat)), int(xp.argmax(flat))
        lowest, highest = ((float(flat[at]), block.start + at) for at in places)
        return Scan(n_bad, first, lowest, highest, float(xp.sum(flat)))

    def first_outside(self, block: Block, loss: Loss) -> list[tuple[tuple[int, ...], float]]:
        """Return the index and value of the first target outside a loss's range, if any is."""
        y = self.xp.reshape(self._floats(block.y), (-1,))
        if not self.xp.any(is_outside := loss.is_outside(y)):
            return []
        at = int(self.xp.argmax(self.xp.astype(is_outside, self.xp.int8)))
        row, *column = map(int, np.unravel_index(at, tuple(block.y.shape)))
        return [((block.start + row, *column), float(y[at]))]

    def of_predictions[Result](
        self, block: Block, function: RowFunction[Result], theta: Array
    ) -> Result:
        z, y = self._predict(self._floats(block.X), theta), self._floats(block.y)
        weights = None if block.weights is None else self._to_host(self._floats(block.weights))
        return function(self._to_host(z), self._to_host(y), weights)

    def softmax_hessian(
        self,
        block: Block,
        theta: Array,
        columns: Array | None,
        basis: Array,
        vectors: Array,
        classes: Array,
        added: float,
    ) -> Means:
        """Entries within a class have the weight p * (1 - p), which p - p² would round away."""
        xp, (X, y, weight, shares) = self.xp, self._load(block)
        p = Softmax().predict(
            self._neutralise(block, Softmax(), self._predict(X, theta), y[:, None])
        )
        along = self._predict(X if columns is None else self._columns(X, columns), basis)
        along = self._columns(along * xp.sqrt(shares)[:, None], vectors)
        weighted = along * self._columns(p, classes)
        hessian = -self._to_host(weighted.T @ weighted)
        for c in np.unique(classes).tolist():
            own = np.flatnonzero(classes == c)
            weighted = self._columns(along, own) * xp.sqrt(p[:, c] * (1 - p[:, c]) + added)[:, None]
            hessian[np.ix_(own, own)] = self._to_host(weighted.T @ weighted)
        return Means(weight, hessian)

    def linearise(self, block: Block, loss: Loss, theta: Array, longest: float) -> Block:
        """Return the block with the targets and weights of `Loss.linearise`."""
        z, y = self._predict(self._floats(block.X), theta), self._floats(block.y)
        y = y if y.ndim == z.ndim else y[:, None]
        weights, y = loss.linearise(self._neutralise(block, loss, z, y), y, longest)
        if block.weights is not None:
            weights = weights * self._floats(block.weights)
        return Block(block.X, y, weights, block.start)

    def sample(self, block: Block, stride: float) -> list[Rows]:
        """Return the block's share of `spaced_rows`, in main memory."""
        rows = spaced_rows(block.start, block.start + block.y.shape[0], stride) - block.start
        taken: Any = tuple(
            part if part is None else self._to_host(part) for part in self._take(block, rows)[:3]
        )
        return [taken]

    def _take(self, block: Block, rows: Piece) -> Block:
        if self.xp is np:
            return Block(*pick_rows(*block[:3], rows), 0)
        places = like(block.X, np.asarray(rows))
        X, y, weights = (
            part if part is None else self.xp.take(part, places, axis=0) for part in block[:3]
        )
        return Block(X, y, weights, 0)

    def largest_row_squares(self, block: Block) -> Means:
        """Return the block's weight, and the largest weighted ‖row‖², which is not a mean."""
        X, _, weight, shares = self._load(block)
        squares = (X * X) @ like(X, np.ones(X.shape[1])) + self.ones
        return Means(weight, np.array(weight * float(self.xp.max(squares * shares))))

    def absolute_sums(self, block: Block, columns: Array) -> Array:
        """Return weighted sums of the absolute values in some columns, and then in y."""
        X, y, weights = block.X, self._floats(block.y), self._shares(block)[1] * block.y.shape[0]
        X = self._columns(X, columns)
        sums = [weights @ self.xp.abs(self._floats(X)), weights @ self.xp.abs(y)[:, None]]
        return self._to_host(self.xp.concat(sums))

    def _neutralise(self, block: Block, loss: Loss, z: Any, y: Any) -> Any:
        """Return z with rows of weight 0 moved to where their loss cannot overflow. NaN stays."""
        if block.weights is None:
            return z
        has_weight = self.xp.reshape(block.weights > 0, (-1,) + (1,) * (z.ndim - 1))
        return self.xp.where(has_weight, z, z * 0 + y * float(loss.is_identity))

    def _columns(self, X: Any, columns: Array) -> Any:
        return X[:, columns] if self.xp is np else self.xp.take(X, like(X, columns), axis=1)

    def _to_host(self, array: Any) -> Array:
        return array if isinstance(array, np.ndarray) else to_host(array)

    def _floats(self, array: Any) -> Any:
        if self.xp is np:  # the method, since X may be sparse
            return array.astype(FLOAT64, copy=False)
        return self.xp.astype(array, self.xp.float64, copy=False)

    def _load(self, block: Block) -> tuple[Any, Any, float, Any]:
        return self._floats(block.X), self._floats(block.y), *self._shares(block)

    def _shares(self, block: Block) -> tuple[float, Any]:
        """Return the rows' total weight, and each row's share of it."""
        if block.weights is None:
            m = block.y.shape[0]
            return float(m), self.xp.ones_like(_first_column(block.y), dtype=self.xp.float64) / m
        weights = self._floats(block.weights)
        total = float(self.xp.sum(weights))
        return total, weights / (total or 1.0)

    def _predict(self, X: Any, thetas: Array) -> Any:
        """Return [1, X] @ thetas, for a vector or a matrix."""
        thetas = like(X, np.array(thetas, FLOAT64, order="C"))
        z = X @ thetas[self.ones :, ...]
        return z + thetas[0, ...] if self.ones else z

    def _transpose_product(self, X: Any, values: Any) -> Any:
        """Return [1, X]ᵀ @ values, for a vector or a matrix."""
        sums = self.xp.sum(values, axis=0, keepdims=True)
        return self.xp.concat([sums[: self.ones, ...], X.T @ values])

    def _centre(self, columns: Any, shares: Any) -> tuple[Any, Any, Any]:
        """Return the heaviest row, the means less that row, and the columns less their means.

        Measured from one of its own values, a constant column becomes exactly 0.
        """
        origin = self.xp.take(columns, self.xp.argmax(shares, keepdims=True), axis=0)
        columns = columns - origin
        offsets = shares @ columns
        columns -= offsets
        return origin[0, :], offsets, columns


def _first_column(y: Any) -> Any:
    return y if y.ndim == 1 else y[:, 0]


def combine_means(first: Means, second: Means) -> Means:
    major, minor = (first, second) if first.weight >= second.weight else (second, first)
    b = minor.weight / (major.weight + minor.weight) if minor.weight else 0.0
    gap = minor.y_mean - major.y_mean
    return Means(
        first.weight + second.weight,
        (1 - b) * major.values + b * minor.values,
        *pool(major.y_mean, (major.y_variance, minor.y_variance), gap, 1 - b, b),
    )


def combine_maxima(first: Means, second: Means) -> Means:
    return Means(first.weight + second.weight, np.maximum(first.values, second.values))


def combine_scans(first: Scan, second: Scan) -> Scan:
    return Scan(
        first.n_bad + second.n_bad,
        first.first_bad or second.first_bad,
        min(first.lowest, second.lowest),
        max(first.highest, second.highest),
        first.total + second.total,
    )
