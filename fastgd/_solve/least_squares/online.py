"""`partial_fit` under "auto", when sufficient statistics do not suffice: self-tuning SGD.

    coef = mix @ models,  where mix ≥ 0 has a sum of 1, and minimises mix @ products @ mix

Each model predicts a row before it learns from it, so its errors are held-out errors (progressive
validation; Blum, Kalai and Langford, 1999). `products` sums their outer products, with recent rows
weighing most, so the mix is a stacked regression (Breiman, 1996).

A call's time is proportional to its entries, since a sweep over all columns waits until it is due.
"""

import math
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array

from ..._data.dataset import LARGEST_VALUE, Dataset
from ..._input.checks import require_finite
from ..._input.convert import FLOAT64, Array
from ..._kernels.loops import online
from ..._kernels.loops.online import EXTERNAL, N_LEARNERS, N_MODELS, OUTPUT, RATES, RECORD_SIZE
from ..._kernels.passes.csr import REQUEST_ROWS
from ..._kernels.passes.layouts import RowMajor, SparseRows
from ..._kernels.runtime.simd import aligned_rows, padded
from ..._kernels.sampling.order import Order, sample_rows
from ..._model.penalty import Penalty

_BLOCK_ENTRIES = 2**23  # dense rows are shuffled within blocks of so many entries
# A sweep updates the averages, the mix and every coefficient. It is due after so many entries for
# each column in use, or once the rows have grown by this fraction.
_DUE_ENTRIES, _DUE_GROWTH = 8, 0.2
_MOST_PIECES = 64  # that a block is cut into. The averages move after each piece.
_MEMORY_POWER = 3  # row number t has weight t³ in the averages and in the validation
_STANDARD_ERRORS = 2  # under L1, a coefficient within so many of 0 may be set to 0
_MOST_PRIOR_ROWS = 500  # in the mix, an earlier fit counts for at most so many rows

State = dict[str, Any]


def initial_state(prior_rows: int) -> State:
    """Return the state before the first row. It is pickled, so keys keep their meanings."""
    return {
        "n_used": 0,  # slots in use in the next two arrays, which may have spare ones
        "columns": np.zeros(0, np.int64),
        "records": np.zeros((0, RECORD_SIZE)),
        "slot_of": None,  # each column's slot plus 1, or 0. It can be rebuilt, so is not stored.
        "centred": np.zeros(0, np.int64),  # the columns that the last block centred
        "intercepts": np.zeros(N_MODELS),
        "intercept": 0.0,  # as last returned, so that a change by the user shows
        "mix": np.eye(N_MODELS)[0],
        "products": np.zeros((N_MODELS, N_MODELS)),  # of the models' held-out errors
        "prior_rows": prior_rows,  # how many rows the starting coefficients were fitted to
        "n_nonzero": 0,  # how many columns had had a nonzero entry at the last sweep
        "n_rows": 0,
        "unit": None,  # the first rows' mean weight. The weights below are in this unit.
        "weight": 0.0,
        "entries": 0.0,  # the total weight of the nonzero entries
        "caught_up": (0.0, 0.0),  # "weight" and "entries" at the last sweep
    }


def compact_state(state: State) -> State:
    """Return a copy of the state, without its spare slots or what can be rebuilt."""
    tables = {key: state[key][: state["n_used"]].copy() for key in ("columns", "records")}
    return state | tables | {"slot_of": None}


class OnlineLearner:
    """Learns from one chunk. A small one changes `state` in place, after its values are checked."""

    # Where a chunk's rows share a label, learning from some gives away the others.
    validates_in_advance = False

    def __init__(
        self, state: State, coef: Array, intercept: float, dtype: Any, penalty: Penalty
    ) -> None:
        self.penalty = penalty
        self.state, self.coef, self.intercept = state, coef.astype(dtype), intercept

    def detach(self) -> None:
        """Work on a copy of the state, so that an error cannot leave the caller's half updated."""
        self.state = compact_state(self.state)

    def learn(self, dataset: Dataset) -> float:
        """Update the coefficients. Return the cost of the rows, each before it was learned."""
        step = dataset.m if dataset.is_sparse else max(1, _BLOCK_ENTRIES // dataset.d)
        if step < dataset.m or (dataset.is_sparse and dataset.n_entries > _BLOCK_ENTRIES):
            self.detach()
        mean_weight, squares = dataset.total_weight / dataset.m, 0.0
        for first in range(0, dataset.m, step):
            if dataset.is_sparse:
                data: Any = dataset.sampled_rows(dataset.m, distinct=True)
                if not np.abs(data.values).max(initial=0) + np.abs(data.y).max() < LARGEST_VALUE:
                    dataset.check_values()
                columns, slots, data = self._number_entries(data)
                origin, sums = _measure(data, len(columns))
            else:
                data = dataset.consecutive_rows(first, min(step, dataset.m - first))
                origin, sums = _measure(data, dataset.d)
                size = np.abs(origin).max() + math.sqrt(sums[2].max()) + np.abs(data.y).max()
                if not size < LARGEST_VALUE:
                    dataset.check_values()
                columns, slots = self._number_all()
            if data.weights is None or data.weights.any():
                unit = self.state["unit"] = self.state["unit"] or mean_weight
                if unit != mean_weight:
                    weights = np.ones(len(data.y)) if data.weights is None else data.weights
                    data = data._replace(weights=weights * (mean_weight / unit))
                    sums *= mean_weight / unit
                squares += unit * self._learn_block(data, columns, slots, origin, sums)
        return squares / (2 * dataset.total_weight)

    def set_external_model(self, coef: Array, intercept: float, is_output: bool) -> None:
        """Enter outside coefficients as the EXTERNAL model. They may also be the output."""
        state, (columns, slots) = self.state, self._all_in_use()
        state["records"][slots, EXTERNAL] = values = coef[columns]
        state["intercepts"] = np.append(state["intercepts"][:EXTERNAL], intercept)
        if is_output:
            state["records"][slots, OUTPUT], state["intercept"] = values, intercept
            state["caught_up"] = state["caught_up"][0], -math.inf  # the next block must sweep
        else:
            self._write_output(columns, slots)

    def _all_in_use(self) -> tuple[Array, Array]:
        """Return the columns in use, and their slots."""
        return self.state["columns"][: self.state["n_used"]], np.arange(self.state["n_used"])

    def _number_all(self) -> tuple[Array, Array]:
        """Return every column, and its slot."""
        columns = np.arange(len(self.coef))
        if self.state["n_used"] < len(columns) or self.state["slot_of"] is None:
            self._number(columns[:0], columns)
        return columns, self.state["slot_of"] - np.int64(1)

    def _number_entries(self, data: SparseRows) -> tuple[Array, Array, SparseRows]:
        """Return the columns that are centred or have entries, their slots, and renumbered rows."""
        columns, slots, numbers = self._number(self.state["centred"], data.columns)
        return columns, slots, data._replace(columns=numbers, d=len(columns))

    def _number(self, first: Array, indices: Array) -> tuple[Array, Array, Array]:
        """Return the distinct columns in two lists, their slots, and `indices` renumbered."""
        state, n_known, d = self.state, self.state["n_used"], len(self.coef)
        slot_of, state["slot_of"] = state["slot_of"], None  # so an interrupt forces a rebuild
        if slot_of is None:
            slot_of = np.zeros(d, np.int32)
            slot_of[self._all_in_use()[0]] = np.arange(1, n_known + 1)
        most = min(d, len(first) + len(indices)) + 1
        columns, slots = np.empty((2, most), np.int64)
        number_of, counts = np.zeros(n_known + most, np.int32), np.array([n_known, 0])
        for some in first.astype(indices.dtype), indices:
            numbers = np.empty(len(some), np.int32)
            online.number_columns(some, slot_of, number_of, (numbers, columns, slots), counts)
        n_used, count = counts.tolist()
        columns, slots = columns[:count], slots[:count]

        if len(state["columns"]) < n_used or not state["records"].flags.writeable:
            size = max(n_used, min(d, 2 * n_known))
            records = aligned_rows(size, RECORD_SIZE)
            records[:n_known] = state["records"][:n_known]
            state["records"], state["columns"] = records, np.resize(state["columns"], size)
        if n_used > n_known:
            state["columns"][n_known:n_used] = new = columns[slots >= n_known]
            self._start_from_coefficients(new, slice(n_known, n_used))
        state["n_used"], state["slot_of"] = n_used, slot_of
        return columns, slots, numbers

    def _start_from_coefficients(self, columns: Array, slots: Any) -> None:
        values = self.coef[columns, np.newaxis]
        if not np.isfinite(values).all():
            require_finite(self.coef, "coef_")
        self.state["records"][slots, : OUTPUT + 1] = values

    def _learn_block(
        self, data: Any, columns: Array, slots: Array, origin: Array, sums: Array
    ) -> float:
        """Learn from a block's rows in shuffled order. Return their weighted squared errors."""
        state, m, records = self.state, len(data.y), self.state["records"]
        before, entries = state["weight"], sums[0].sum()
        n_used = max(1, state["n_nonzero"], np.count_nonzero(sums[0]))
        weight = before + (m if data.weights is None else data.weights.sum())
        last_weight, last_entries = state["caught_up"]
        is_due = state["entries"] + entries - last_entries >= _DUE_ENTRIES * n_used
        is_due = is_due or weight >= (1 + _DUE_GROWTH) * last_weight
        touched = self._all_in_use() if is_due else (columns, slots)
        is_edited = self.intercept != state["intercept"]  # by the user, since the last call
        if is_edited or not online.matches_output(self.coef, *touched, records):
            self._start_from_coefficients(*self._all_in_use())
            state["intercepts"] = np.full(N_MODELS, self.intercept)
        in_advance = self._error_products(data, slots) if self.validates_in_advance else None
        state["n_rows"], state["entries"] = state["n_rows"] + m, state["entries"] + entries

        # Earlier rows shorten the steps too, so that SGD does not throw away a fitted start.
        unit_step = math.sqrt(weight / (weight + state["prior_rows"]))
        unit_step /= 1 + state["entries"] / weight
        n, vectors = len(columns), aligned_rows(4, N_MODELS)
        centres, steps, decays, values, moves = aligned_rows(5, padded(n + 1))
        places, centred = np.empty(n, np.int32), np.empty(n, np.int64)
        chunk = online.Chunk(slots, centres, steps, decays, places, centred)
        vectors[0], vectors[1], vectors[3] = data.ones * state["intercepts"], RATES, state["mix"]
        run = chunk, origin, sums, weight, unit_step, records, vectors[0], data.ones
        chunk = chunk._replace(centred=centred[: online.update_columns(*run)])

        n_pieces = min(m, entries / n_used / _DUE_ENTRIES, _MOST_PIECES * (1 - before / weight))
        n_pieces = max(1, int(n_pieces))
        rows = sample_rows(Order(state["n_rows"], m, 1, m, m), 0, m + REQUEST_ROWS)
        row, squares = online.Row(slots.copy(), values, moves, decays.copy()), 0.0
        seen = np.array([before, state["prior_rows"], weight], FLOAT64)
        intercept_step = data.ones * unit_step / math.sqrt(weight)
        l1, l2, _, positive = self.penalty
        settings = chunk, row, seen, intercept_step, (l1, l2, positive)
        for k in range(n_pieces):
            piece = rows[m * k // n_pieces : m * (k + 1) // n_pieces + REQUEST_ROWS]
            products, start = np.zeros((N_MODELS, N_MODELS)), seen[0]
            squares += online.learn_rows(data, piece, *settings, records, vectors, products)
            if seen[0] > start:
                products = products if in_advance is None else in_advance / n_pieces
                products += state["products"] * (start / seen[0]) ** _MEMORY_POWER
                state["products"] = products
                if is_due:
                    self._move_averages(float(seen[0]), vectors[0])

        online.uncentre(chunk, records, vectors[0])
        state["weight"], state["centred"] = weight, columns[chunk.centred]
        state["intercepts"] = vectors[0].copy()
        if is_due:
            state["mix"] = self._find_mix()
            state["n_nonzero"] = np.count_nonzero(records[: state["n_used"], online.WEIGHT])
        self._write_output(*touched)
        return squares

    def _error_products(self, data: Any, slots: Array) -> Array:
        """Return the weighted sum of the outer products of the models' errors on some rows."""
        if isinstance(data, RowMajor):
            X = data.X
        else:
            X = csr_array((data.values, data.columns, data.starts), (len(data.y), data.d))
        errors = X @ self.state["records"][slots, :N_MODELS] + data.ones * self.state["intercepts"]
        errors -= data.y[:, np.newaxis]
        return (errors.T if data.weights is None else errors.T * data.weights) @ errors

    def _move_averages(self, now: float, intercepts: Array) -> None:
        """Update the averaged models for the rows since the last sweep, up to a weight of `now`."""
        state = self.state
        fraction = 1 - (state["caught_up"][0] / now) ** (_MEMORY_POWER + 1)
        online.move_averages(state["records"][: state["n_used"]], fraction)
        averages = intercepts[N_LEARNERS:EXTERNAL]
        averages += fraction * (intercepts[1:N_LEARNERS] - averages)
        state["caught_up"] = now, state["entries"]

    def _mean_products(self) -> Array:
        """Return the mean outer product of the models' held-out errors."""
        return self.state["products"] * ((_MEMORY_POWER + 1) / self.state["weight"])

    def _find_mix(self) -> Array:
        """Return the convex weights that minimise the held-out cost plus a bound on the penalty."""
        state, products, (l1, l2, *_) = self.state, self._mean_products(), self.penalty
        if self.penalty.bounds_theta:
            sizes = np.abs(state["records"][: state["n_used"], :N_MODELS])
            norms, linear = np.sqrt(l2 * np.sum(sizes * sizes, axis=0)), l1 * sizes.sum(axis=0)
            # NNLS needs squares. For large c, (x + c)² / 2c is nearly x plus a constant.
            constant = 30 * linear.max() or 1.0
            linear = (linear + constant) / math.sqrt(constant) * bool(l1)
            products += np.outer(norms, norms) + np.outer(linear, linear)
        squares = products.diagonal()
        if not 0 < squares.min() <= squares.max() < math.inf:
            return state["mix"]
        root = np.linalg.cholesky((products + np.diag(1e-9 * squares)) / squares.min())
        shares = nnls(np.vstack([root.T, np.ones(N_MODELS)]), np.eye(N_MODELS + 1)[-1])[0]
        shares *= state["n_rows"] / shares.sum()
        shares[0] += min(state["prior_rows"], _MOST_PRIOR_ROWS)
        return shares / shares.sum()

    def _write_output(self, columns: Array, slots: Array) -> None:
        state, mix, (l1, _, ones, positive) = self.state, self.state["mix"], self.penalty
        variance = max(0.0, mix @ self._mean_products() @ mix) if l1 else 0.0
        noise = _STANDARD_ERRORS * math.sqrt(variance / (state["weight"] + state["prior_rows"]))
        tables = state["records"], mix, float(state["weight"]), (l1, noise, positive)
        lost = online.write_output(self.coef, columns, slots, *tables)
        self.intercept = state["intercept"] = float(mix @ state["intercepts"]) + ones * lost


def _measure(data: Any, n_columns: int) -> tuple[Array, Array]:
    """Return the heaviest row, and `sum_nonzeros` about it, which avoids cancellation."""
    vectors = aligned_rows(4, padded(max(1, n_columns)))
    origin, i = vectors[0], 0 if data.weights is None else int(data.weights.argmax())
    if isinstance(data, RowMajor):
        origin[:n_columns] = data.X[i]
    else:
        places = slice(data.starts[i], data.starts[i + 1])
        origin[data.columns[places]] = data.values[places]
    online.sum_nonzeros(data, origin, vectors[1:])
    return origin, vectors[1:]
