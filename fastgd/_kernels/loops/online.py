"""Implicit SGD (Toulis and Airoldi, 2017) at several rates at once, one model to a SIMD lane.

    coef += rate * steps * x * error / (1 + rate * x @ (steps * x))

This is the proximal step on the loss of the row x, so no rate can overshoot. A column's step is
1 / (scale * √count), like AdaGrad's on standardised columns. Columns that are often nonzero are
centred. Penalties apply only to the row's entries, each divided by its column's frequency.

Each column seen so far has a slot: a row of `records`, with its coefficient in each model and then
its statistics. `OnlineLearner` drives these kernels.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model.update_rule import shrinkage
from ..passes.csr import REQUEST_ROWS, entries, entry, request_row
from ..passes.layouts import RowMajor, SparseRows
from ..passes.sweeps import load_at, weight_at
from ..runtime.access import load, prefetch, store
from ..runtime.jit import implements, inline, kernel
from ..runtime.simd import LANES, Floats, Integers, clamp, fma, padded, zeros_like
from ..runtime.vectors import add_scaled, dot

# Four models learn, three are running averages of the fastest three, and the caller sets EXTERNAL.
RATES = 0.25, 4.0, 64.0, 4096.0, 0.0, 0.0, 0.0, 0.0
N_LEARNERS, EXTERNAL, N_MODELS = 4, 7, 8
(
    START,  # the coefficient before any learning
    OUTPUT,  # the coefficient last written to `coef`
    WEIGHT,  # of the rows in which the column is not 0
    MEAN,  # over those rows
    SQUARES,  # about that mean, summed
    SCALE,  # the mean square of an entry, centred if the column is
) = range(N_MODELS, N_MODELS + 6)
RECORD_SIZE = 2 * N_MODELS

_FREQUENT = 0.25  # a column is centred if it is nonzero in more than this fraction of the rows
# If a scale grows _JUMP times in a chunk, it was too low or, past _TRUSTED_COUNT, met an outlier.
_JUMP, _TRUSTED_COUNT = 4.0, 30.0
_DOUBLING_COUNT = 100.0  # a trusted scale may then double once, and again for each so many entries
_SATURATE = 1e300  # clamp(x * _SATURATE, 1) is the sign of x
_AHEAD = 16  # the prefetch distance, in items


class Chunk(NamedTuple):
    """The columns of a chunk of rows, in the order of `number_columns`. Floats are padded."""

    slots: Integers
    centres: Floats
    steps: Floats
    decays: Floats  # the penalties' steps: `steps`, over the frequency unless a column is centred
    places: NDArray[np.int32]  # each column's index in `centred`, or -1
    centred: Integers


class Row(NamedTuple):
    """Scratch for one row's centred entries."""

    slots: Integers
    values: Floats
    moves: Floats  # the values times their steps
    decays: Floats


@kernel
def number_columns(
    indices: NDArray[Any], slot_of: NDArray[Any], number_of: NDArray[Any], found: Any, counts: Any
) -> None:
    """Renumber a chunk's column indices in order of first appearance, and give new ones a slot.

    `slot_of` maps a column to its slot + 1, and `number_of` a slot to its number + 1; 0 means none.
    `found` receives each entry's number, and each number's column and slot. `counts` holds how
    many slots and numbers are in use.
    """
    (numbers, columns, slots), n_slots, n_numbers = found, counts[0], counts[1]
    for t in range(indices.size):
        prefetch(slot_of, (np.int64(indices[np.uint64(min(t + _AHEAD, indices.size - 1))]),), 0)
        column = np.uint64(indices[np.uint64(t)])
        if not slot_of[column]:
            slot_of[column] = n_slots = n_slots + 1
        slot = np.uint64(slot_of[column] - 1)
        number = np.int64(number_of[slot])
        columns[np.uint64(n_numbers)], slots[np.uint64(n_numbers)] = column, slot
        n_numbers += number == 0  # a branch would often be mispredicted
        number_of[slot] = number = number if number else n_numbers
        numbers[np.uint64(t)] = number - 1
    counts[0], counts[1] = n_slots, n_numbers


def _sum_entries(data: Any, origin: Floats, sums: Floats) -> None:
    raise NotImplementedError


def _load_row(data: Any, rows: Integers, at: int, chunk: Chunk, row: Row) -> int:
    """Load rows[at] into `row`, and return its length. REQUEST_ROWS more must follow in `rows`."""
    raise NotImplementedError


@implements(_sum_entries, RowMajor)
def _sum_dense(data: RowMajor, origin: Floats, sums: Floats) -> None:
    counts, firsts, seconds, one = sums[0], sums[1], sums[2], zeros_like(0) + 1.0
    for i in range(len(data.X)):
        for j in range(0, origin.size, LANES):
            prefetch(data.X, (i + 1,), j)
            values = load_at(data.X, (i,), j, 0)[0]
            signs, deviations = clamp(values * _SATURATE, one), values - load(origin, j)
            weights = signs * signs * weight_at(data.weights, i)
            store(counts, j, load(counts, j) + weights)
            store(firsts, j, fma(weights, deviations, load(firsts, j)))
            store(seconds, j, fma(weights * deviations, deviations, load(seconds, j)))


@implements(_sum_entries, SparseRows)
def _sum_sparse(data: SparseRows, origin: Floats, sums: Floats) -> None:
    for i in range(data.starts.size - 1):
        for place in entries(data, i):
            j, value = entry(data, place)
            weight, deviation = weight_at(data.weights, i) if value else 0.0, value - origin[j]
            sums[0, j] += weight
            sums[1, j] += weight * deviation
            sums[2, j] += weight * deviation * deviation


@kernel
def sum_nonzeros(data: Any, origin: Floats, sums: Floats) -> None:
    """Add w, w * (x - origin) and w * (x - origin)² over nonzero x, to the padded `sums`."""
    _sum_entries(data, origin, sums)


@implements(_load_row, RowMajor)
def _load_dense(data: RowMajor, rows: Integers, at: int, chunk: Chunk, row: Row) -> int:
    for j in range(0, data.X.shape[1], LANES):
        prefetch(data.X, (rows[at + 1],), j)
        values = load_at(data.X, (rows[at],), j, 0)[0] - load(chunk.centres, j)
        store(row.values, j, values)
        store(row.moves, j, values * load(chunk.steps, j))
    return data.X.shape[1]


@inline
def _set_entry(chunk: Chunk, column: Any, value: float, place: int, row: Row) -> None:
    j, t = np.uint64(column), np.uint64(place)
    row.slots[t], row.values[t], row.moves[t] = chunk.slots[j], value, value * chunk.steps[j]
    row.decays[t] = chunk.decays[j]


@implements(_load_row, SparseRows)
def _load_sparse(data: SparseRows, rows: Integers, at: int, chunk: Chunk, row: Row) -> int:
    """The centred columns come first, all of them, since centring makes their zeros nonzero."""
    request_row(data, rows, at)
    count = chunk.centred.size
    for t in range(count):
        _set_entry(chunk, chunk.centred[t], -chunk.centres[chunk.centred[t]], t, row)
    for place in entries(data, rows[at]):
        j, value = entry(data, place)
        at_front = chunk.places[j]
        _set_entry(chunk, j, value - chunk.centres[j], count if at_front < 0 else at_front, row)
        count += at_front < 0
    for t in range(count, padded(count)):
        row.values[t] = row.moves[t] = 0.0
    return count


@inline
def _prefetch_record(records: Floats, slots: Integers, t: int) -> None:
    upcoming = (slots[np.uint64(min(t + _AHEAD, slots.size - 1))],)
    prefetch(records, upcoming, 0)
    prefetch(records, upcoming, N_MODELS)


@inline
def _frequency(count: float, total: float) -> float:
    """Return count / total, but exactly 1 for a column that is never 0, despite rounding."""
    return 1.0 if count > total * (1 - 1e-12) else count / total


@kernel
def matches_output(coef: NDArray[Any], columns: Integers, slots: Integers, records: Floats) -> bool:
    """Return whether `coef` is, in these columns, as `write_output` left it."""
    n_changed = 0
    for t in range(slots.size):
        _prefetch_record(records, slots, t)
        n_changed += coef[np.uint64(columns[t])] != records[np.uint64(slots[t]), OUTPUT]
    return n_changed == 0


@kernel
def write_output(
    coef: NDArray[Any],
    columns: Integers,
    slots: Integers,
    records: Floats,
    mix: Floats,
    total: float,
    limits: tuple[float, float, bool],
) -> float:
    """Set coef[columns] to the models' mix. Return what the intercept must add to keep the mean.

    Under L1, SGD leaves a coefficient that should be 0 hovering near it. So one is written as 0 if
    it is within both `limits`: its column's soft threshold, and its sampling error. The last of
    `limits` is whether negative ones are too.
    """
    (l1, noise, positive), lost = limits, 0.0
    for t in range(slots.size):
        _prefetch_record(records, slots, t)
        record, column = records[np.uint64(slots[t])], np.uint64(columns[t])
        coef[column] = value = dot(mix, record)
        frequency = _frequency(record[WEIGHT], total)
        curvature = frequency * record[SCALE]
        if l1 and abs(value) * curvature <= min(l1, noise * math.sqrt(curvature)) and record[SCALE]:
            coef[column] = 0
        if positive and value < 0:
            coef[column] = 0
        if frequency > _FREQUENT:
            lost += (value - coef[column]) * frequency * record[MEAN]
        record[OUTPUT] = coef[column]
    return lost


@kernel
def update_columns(
    chunk: Chunk,
    origin: Floats,
    sums: Floats,
    total: float,
    unit_step: float,
    records: Floats,
    intercepts: Floats,
    ones: int,
) -> int:
    """Merge a chunk's sums into the records, and fill in `chunk`. Return how many are centred.

    `total` is the weight of all rows so far. `intercepts` shift to suit the centred columns.
    """
    n_centred = 0
    for j in range(chunk.slots.size):
        _prefetch_record(records, chunk.slots, j)
        record, weight = records[np.uint64(chunk.slots[j])], sums[0, j]
        count, mean, squares = record[WEIGHT] + weight, record[MEAN], record[SQUARES]
        if weight:
            offset = sums[1, j] / weight
            gap, fraction = origin[j] - mean + offset, weight / count
            squares += sums[2, j] - sums[1, j] * offset + gap * gap * record[WEIGHT] * fraction
            mean += gap * fraction
        frequency = _frequency(count, total)
        is_centred = ones and frequency > _FREQUENT
        of_mean = 1 - frequency if is_centred else 1.0
        scale = squares / count + of_mean * mean * mean
        is_trusted = record[WEIGHT] >= _TRUSTED_COUNT
        if is_trusted and scale > _JUMP * record[SCALE] > 0:
            # One outlier could do this, so limit the growth by the number of new entries.
            scale = min(scale, record[SCALE] * 2.0 ** min(1 + weight / _DOUBLING_COUNT, 500.0))
            mean = record[MEAN]
            squares = max(record[SQUARES], (scale - of_mean * mean * mean) * count)
        scale = scale if scale > 1e-28 * mean * mean else 0.0
        record[WEIGHT], record[MEAN], record[SQUARES] = count, mean, squares
        chunk.steps[j] = step = unit_step / (scale * math.sqrt(record[WEIGHT])) if scale else 0.0
        chunk.decays[j] = step if is_centred or not step else step / frequency
        chunk.places[j] = n_centred if is_centred else -1
        if is_centred:
            chunk.centres[j], chunk.centred[n_centred] = frequency * record[MEAN], j
            n_centred += 1
            add_scaled(intercepts, N_MODELS, chunk.centres[j], record)
        if not is_trusted and scale > _JUMP * record[SCALE] > 0:
            # The old scale made the steps too long, so shrink what they added to match.
            kept = _JUMP * record[SCALE] / scale
            for k in range(EXTERNAL):
                record[k] = record[START] + (record[k] - record[START]) * kept
        record[SCALE] = scale
    return n_centred


@kernel
def uncentre(chunk: Chunk, records: Floats, intercepts: Floats) -> None:
    for j in chunk.centred:
        add_scaled(intercepts, N_MODELS, -chunk.centres[j], records[chunk.slots[j]])


@inline
def _predict(records: Floats, k: int, row: Row, count: int) -> Any:
    """Predict with LANES models from model k on. Four partial sums hide the latency of fma."""
    a, b, c, d = zeros_like((0, 0, 0, 0))
    for t in range(np.uint64(count)):
        a, b, c, d = b, c, d, fma(row.values[t], load(records[np.uint64(row.slots[t])], k), a)
    return (a + b) + (c + d)


@inline
def _update(
    records: Floats, k: int, row: Row, count: int, steps: Any, rates: Any, penalty: Any
) -> None:
    l1, l2, positive = penalty
    if not (l1 or l2):
        for t in range(np.uint64(count)):
            record = records[np.uint64(row.slots[t])]
            store(record, k, fma(row.moves[t], steps, load(record, k)))
        return
    for t in range(np.uint64(count)):
        record = records[np.uint64(row.slots[t])]
        lengths = rates * (row.decays[t] if row.values[t] else 0.0)
        moved = fma(row.moves[t], steps, load(record, k))
        taken = shrinkage(moved, zeros_like(0) + l1, lengths, positive)
        store(record, k, (moved - taken) / (lengths * l2 + 1.0))


@kernel
def learn_rows(
    data: Any,
    rows: Integers,
    chunk: Chunk,
    row: Row,
    seen: Floats,
    intercept_step: float,
    penalty: tuple[float, float, bool],
    records: Floats,
    vectors: Floats,
    products: Floats,
) -> float:
    """Learn from all but the last REQUEST_ROWS rows. Return the mix's sum of squared errors.

    `seen` has three total weights: of the rows learned so far, of those fitted before learning
    began, and of those that the steps were set for. `vectors` has the intercepts, the rates,
    scratch and the mix. The outer products of the models' errors are added to `products`.
    """
    intercepts, errors, cost = vectors[0], vectors[2], 0.0
    for at in range(rows.size - REQUEST_ROWS):
        weight, target = weight_at(data.weights, rows[at]), np.float64(data.y[rows[at]])
        if not weight:
            continue
        count = _load_row(data, rows, at, chunk, row)
        squares = dot(row.values[: padded(count)], row.moves) + intercept_step
        for k in range(0, N_MODELS, LANES):
            predictions = _predict(records, k, row, count) + load(intercepts, k)
            store(errors, k, predictions * -1.0 + target)
        seen[0] += weight
        # The intercept first takes the fraction of the error that updates a running mean.
        trust = 1 / max(1.0, squares / _JUMP)  # under 1 for an outlying row
        fraction = data.ones * trust * weight / (seen[0] + seen[1])
        cost += weight * dot(vectors[3], errors) ** 2
        boost = weight * math.sqrt((seen[2] + seen[1]) / (seen[0] + seen[1]))
        for k in range(0, N_MODELS, LANES):
            error, rates = load(errors, k), load(vectors[1], k) * boost
            rates = rates / (rates * squares + 1.0) * (trust * (1 - fraction))
            store(intercepts, k, fma(rates * intercept_step + fraction, error, load(intercepts, k)))
            for other in range(N_MODELS):
                sums = products[other]
                store(sums, k, fma(trust * trust * weight * errors[other], error, load(sums, k)))
            if k < N_LEARNERS:
                _update(records, k, row, count, rates * error, rates, penalty)
    return cost


@kernel
def move_averages(records: Floats, fraction: float) -> None:
    """Move each averaged model a fraction of the way to the learner that it follows."""
    for slot in range(len(records)):
        record = records[slot]
        for k in range(N_LEARNERS, EXTERNAL):
            record[k] += fraction * (record[k - N_LEARNERS + 1] - record[k])
