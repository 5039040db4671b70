"""Implicit SGD at several rates at once, for the models of `_solve/online.py`.

For a row x, centred where its columns are frequent, each model that learns makes the update

    coef += rate * steps * x * error / (1 + rate * x @ (steps * x))

That is the exact minimum of the row's loss plus a cost for moving, so no rate can overshoot.
A column's step is 1 / (scale * √count), as in AdaGrad on columns of one size. Only the row's
own columns are then penalised, each as much more as it is rarer.

Each column in use has a slot: a row of `records`, with its coefficient in each model and then
its statistics.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..passes.csr import REQUEST_ROWS, entries, entry, request_row
from ..passes.layouts import RowMajor, SparseRows
from ..passes.sweeps import load_at, weight_at
from ..runtime.access import load, prefetch, store
from ..runtime.jit import implements, inline, kernel
from ..runtime.simd import LANES, Floats, Integers, clamp, fma, padded, zeros_like
from ..runtime.vectors import add_scaled, dot

# Four models learn, three are running averages of the faster three, and one is set from outside.
RATES = 0.25, 4.0, 64.0, 4096.0, 0.0, 0.0, 0.0, 0.0
N_LEARNERS, GIVEN, N_MODELS = 4, 7, 8
(
    START,  # the coefficient before any learning
    OUTPUT,  # the coefficient that the user last saw
    WEIGHT,  # of the rows in which the column is not 0
    MEAN,  # over those rows
    SQUARES,  # about that mean, summed
    SCALE,  # the mean square of an entry, centred if the column is
) = range(N_MODELS, N_MODELS + 6)
RECORD_SIZE = 2 * N_MODELS

_FREQUENT = 0.25  # the share of the rows from which a column is centred
# A scale that grows so much at once was underestimated or, after so many entries, met an outlier.
_JUMP, _TRUSTED_COUNT = 4.0, 30.0
_DOUBLING_COUNT = 100.0  # entries of such a chunk, for each doubling of the scale past the first
_SATURATE = 1e300  # times any entry but 0, this is over 1
_AHEAD = 16  # items between asking for scattered memory and using it


class Chunk(NamedTuple):
    """The columns that some rows have, by their numbers in those rows. Floats are padded."""

    slots: Integers
    centres: Floats
    steps: Floats
    decays: Floats  # the steps, over the share of the rows that have an entry
    places: NDArray[np.int32]  # among the centred columns, or -1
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
    """Number the columns of some entries as they first appear, and give new ones a slot.

    `slot_of` is by column and `number_of` by slot. Both hold one more than the value, or 0.
    `found` gets each entry's number, and each number's column and slot. `counts` has how many
    slots and numbers are taken.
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
        n_numbers += number == 0  # with no branch, which would often be mispredicted
        number_of[slot] = number = number if number else n_numbers
        numbers[np.uint64(t)] = number - 1
    counts[0], counts[1] = n_slots, n_numbers


def _sum_entries(data: Any, origin: Floats, sums: Floats) -> None:
    raise NotImplementedError


def _read(data: Any, rows: Integers, at: int, chunk: Chunk, row: Row) -> int:
    """Fill in rows[at], and return how many entries it has. REQUEST_ROWS more must be listed."""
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


@implements(_read, RowMajor)
def _read_dense(data: RowMajor, rows: Integers, at: int, chunk: Chunk, row: Row) -> int:
    for j in range(0, data.X.shape[1], LANES):
        prefetch(data.X, (rows[at + 1],), j)
        values = load_at(data.X, (rows[at],), j, 0)[0] - load(chunk.centres, j)
        store(row.values, j, values)
        store(row.moves, j, values * load(chunk.steps, j))
    return data.X.shape[1]


@inline
def _put(chunk: Chunk, column: Any, value: float, place: int, row: Row) -> None:
    j, t = np.uint64(column), np.uint64(place)
    row.slots[t], row.values[t], row.moves[t] = chunk.slots[j], value, value * chunk.steps[j]
    row.decays[t] = chunk.decays[j]


@implements(_read, SparseRows)
def _read_sparse(data: SparseRows, rows: Integers, at: int, chunk: Chunk, row: Row) -> int:
    """The centred columns come first, whether or not the row has them."""
    request_row(data, rows, at)
    count = chunk.centred.size
    for t in range(count):
        _put(chunk, chunk.centred[t], -chunk.centres[chunk.centred[t]], t, row)
    for place in entries(data, rows[at]):
        j, value = entry(data, place)
        at_front = chunk.places[j]
        _put(chunk, j, value - chunk.centres[j], count if at_front < 0 else at_front, row)
        count += at_front < 0
    for t in range(count, padded(count)):
        row.values[t] = row.moves[t] = 0.0
    return count


@inline
def _request(records: Floats, slots: Integers, t: int) -> None:
    upcoming = (slots[np.uint64(min(t + _AHEAD, slots.size - 1))],)
    prefetch(records, upcoming, 0)
    prefetch(records, upcoming, N_MODELS)


@inline
def _frequency(count: float, total: float) -> float:
    """Return a share of the rows, with no rounding in it for a column that is never 0."""
    return 1.0 if count > total * (1 - 1e-12) else count / total


@kernel
def is_output(coef: NDArray[Any], columns: Integers, slots: Integers, records: Floats) -> bool:
    """Return whether some coefficients are still those that were last given out."""
    n_changed = 0
    for t in range(slots.size):
        _request(records, slots, t)
        n_changed += coef[np.uint64(columns[t])] != records[np.uint64(slots[t]), OUTPUT]
    return n_changed == 0


@kernel
def give_output(
    coef: NDArray[Any],
    columns: Integers,
    slots: Integers,
    records: Floats,
    mix: Floats,
    total: float,
    limits: tuple[float, float],
) -> float:
    """Set some coefficients to a mix of the models'. Return the mean prediction that is lost.

    Under L1 a coefficient that belongs at 0 hovers around it. So one is given as 0 if it is
    within both limits: L1's threshold for its column alone, and the error of its estimate.
    """
    (l1, noise), lost = limits, 0.0
    for t in range(slots.size):
        _request(records, slots, t)
        own, column = records[np.uint64(slots[t])], np.uint64(columns[t])
        coef[column] = value = dot(mix, own)
        frequency = _frequency(own[WEIGHT], total)
        curvature = frequency * own[SCALE]
        if l1 and abs(value) * curvature <= min(l1, noise * math.sqrt(curvature)) and own[SCALE]:
            coef[column] = 0
        if frequency > _FREQUENT:
            lost += (value - coef[column]) * frequency * own[MEAN]
        own[OUTPUT] = coef[column]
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

    `total` is the weight of all rows. `intercepts` become those of the centred columns.
    """
    n_centred = 0
    for j in range(chunk.slots.size):
        _request(records, chunk.slots, j)
        own, weight = records[np.uint64(chunk.slots[j])], sums[0, j]
        count, mean, squares = own[WEIGHT] + weight, own[MEAN], own[SQUARES]
        if weight:
            offset = sums[1, j] / weight
            gap, share = origin[j] - mean + offset, weight / count
            squares += sums[2, j] - sums[1, j] * offset + gap * gap * own[WEIGHT] * share
            mean += gap * share
        frequency = _frequency(count, total)
        is_centred = ones and frequency > _FREQUENT
        of_mean = 1 - frequency if is_centred else 1.0
        scale = squares / count + of_mean * mean * mean
        is_trusted = own[WEIGHT] >= _TRUSTED_COUNT
        if is_trusted and scale > _JUMP * own[SCALE] > 0:
            # This may be one outlier, so the scale may grow only as fast as rows bear it out.
            scale = min(scale, own[SCALE] * 2.0 ** min(1 + weight / _DOUBLING_COUNT, 500.0))
            mean = own[MEAN]
            squares = max(own[SQUARES], (scale - of_mean * mean * mean) * count)
        scale = scale if scale > 1e-28 * mean * mean else 0.0
        own[WEIGHT], own[MEAN], own[SQUARES] = count, mean, squares
        chunk.steps[j] = step = unit_step / (scale * math.sqrt(own[WEIGHT])) if scale else 0.0
        chunk.decays[j] = step if is_centred or not step else step / frequency
        chunk.places[j] = n_centred if is_centred else -1
        if is_centred:
            chunk.centres[j], chunk.centred[n_centred] = frequency * own[MEAN], j
            n_centred += 1
            add_scaled(intercepts, N_MODELS, chunk.centres[j], own)
        if (
            not is_trusted and scale > _JUMP * own[SCALE] > 0
        ):  # so the steps taken so far were far too long
            kept = _JUMP * own[SCALE] / scale
            for k in range(GIVEN):
                own[k] = own[START] + (own[k] - own[START]) * kept
        own[SCALE] = scale
    return n_centred


@kernel
def uncentre(chunk: Chunk, records: Floats, intercepts: Floats) -> None:
    for j in chunk.centred:
        add_scaled(intercepts, N_MODELS, -chunk.centres[j], records[chunk.slots[j]])


@inline
def _predict(records: Floats, k: int, row: Row, count: int) -> Any:
    """Four sums, so that each waits for a quarter as many additions."""
    a, b, c, d = zeros_like((0, 0, 0, 0))
    for t in range(np.uint64(count)):
        a, b, c, d = b, c, d, fma(row.values[t], load(records[np.uint64(row.slots[t])], k), a)
    return (a + b) + (c + d)


@inline
def _update(
    records: Floats, k: int, row: Row, count: int, steps: Any, rates: Any, penalty: Any
) -> None:
    l1, l2 = penalty
    if not (l1 or l2):
        for t in range(np.uint64(count)):
            record = records[np.uint64(row.slots[t])]
            store(record, k, fma(row.moves[t], steps, load(record, k)))
        return
    for t in range(np.uint64(count)):
        record = records[np.uint64(row.slots[t])]
        lengths = rates * (row.decays[t] if row.values[t] else 0.0)
        moved = fma(row.moves[t], steps, load(record, k))
        store(record, k, (moved - clamp(moved, lengths * l1)) / (lengths * l2 + 1.0))


@kernel
def learn_rows(
    data: Any,
    rows: Integers,
    chunk: Chunk,
    row: Row,
    clock: Floats,
    intercept_step: float,
    penalty: tuple[float, float],
    records: Floats,
    vectors: Floats,
    products: Floats,
) -> float:
    """Update on all but the last REQUEST_ROWS rows, and return the mix's squared errors.

    `clock` has the weight of the rows so far, of any before learning began, and of those that
    the steps were set for. `vectors` are the intercepts, the rates, scratch and the mix.
    `products` gains the outer products of the errors.
    """
    intercepts, errors, cost = vectors[0], vectors[2], 0.0
    for at in range(rows.size - REQUEST_ROWS):
        weight, target = weight_at(data.weights, rows[at]), np.float64(data.y[rows[at]])
        if not weight:
            continue
        count = _read(data, rows, at, chunk, row)
        squares = dot(row.values[: padded(count)], row.moves) + intercept_step
        for k in range(0, N_MODELS, LANES):
            predictions = _predict(records, k, row, count) + load(intercepts, k)
            store(errors, k, predictions * -1.0 + target)
        clock[0] += weight
        # The intercept first takes the share of the error that keeps it at the running mean.
        trust = 1 / max(1.0, squares / _JUMP)  # under 1 for an outlying row
        share = data.ones * trust * weight / (clock[0] + clock[1])
        cost += weight * dot(vectors[3], errors) ** 2
        boost = weight * math.sqrt((clock[2] + clock[1]) / (clock[0] + clock[1]))
        for k in range(0, N_MODELS, LANES):
            error, rates = load(errors, k), load(vectors[1], k) * boost
            rates = rates / (rates * squares + 1.0) * (trust * (1 - share))
            store(intercepts, k, fma(rates * intercept_step + share, error, load(intercepts, k)))
            for other in range(N_MODELS):
                sums = products[other]
                store(sums, k, fma(trust * trust * weight * errors[other], error, load(sums, k)))
            if k < N_LEARNERS:
                _update(records, k, row, count, rates * error, rates, penalty)
    return cost


@kernel
def move_averages(records: Floats, share: float) -> None:
    """Move each average a share of the way to its learner."""
    for slot in range(len(records)):
        own = records[slot]
        for k in range(N_LEARNERS, GIVEN):
            own[k] += share * (own[k - N_LEARNERS + 1] - own[k])
