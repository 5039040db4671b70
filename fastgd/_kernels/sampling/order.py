"""The order in which rows are sampled: a stateless function of a key and a position.

    draw, place = divmod(position, draw_size)
    row = permutation(hash(key, draw))[place]

A draw is all m rows for a shuffled epoch, or one batch for random sampling. For large m the
permutation is a Feistel network with cycle walking (Black and Rogaway, 2002), which needs no index
array. That is measurably biased on a small domain, so small m uses the Fisher-Yates shuffle.

`fill_rows` is the compiled form and `list_rows` the NumPy one; they share the hashing.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel, outline
from ..runtime.simd import Integers

MAX_FISHER_YATES = 1024  # the largest m that is shuffled by Fisher-Yates
SEQUENTIAL = -1

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # this and the next two are SplitMix64's constants
_ODD_A, _ODD_B = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_STAGES = tuple(np.arange(0, 6, 2, dtype=np.uint64) * _GOLDEN)
_ONE, _HALF_WORD = np.uint64(1), np.uint64(32)


class Order(NamedTuple):
    """The rows that a descent visits. `key` is SEQUENTIAL for their stored order."""

    key: int
    m: int
    batch_size: int
    draw_size: int
    epoch_size: int  # in rows: m, or whole batches if they are drawn independently


@inline
def updates_per_epoch(order: Order) -> int:
    return (order.epoch_size + order.batch_size - 1) // order.batch_size


@inline
def stream_position(order: Order, update: int) -> int:
    """Return an update's first position: the number of rows that earlier updates use."""
    per_epoch = updates_per_epoch(order)
    return update // per_epoch * order.epoch_size + update % per_epoch * order.batch_size


@inline
def _mix(word: Any) -> Any:
    word = word * _ODD_A
    return (word ^ word >> _HALF_WORD) * _ODD_B


@inline
def _draw_key(key: Any, draw: Any) -> Any:
    word = _mix(key + draw * _GOLDEN)
    return word ^ word >> _HALF_WORD


@inline
def _below(bound: Any, key: Any, value: Any) -> Any:
    """Hash a value to a number in range(bound)."""
    return (_mix(key + value) >> _HALF_WORD) * bound >> _HALF_WORD


@inline
def _grid(m: int) -> tuple[Any, Any]:
    """Return the height and log2(width) of a nearly square grid with at least m cells."""
    bits = 0
    while 2 << 2 * bits < m:
        bits += 1
    return np.uint64(((m - 1) >> bits) + 1), np.uint64(bits)


@inline
def _feistel_stage(key: Any, stage: int, cell: Any, grid: tuple[Any, Any]) -> Any:
    """Two Feistel rounds: rotate each column of the grid by its hash, and then each row."""
    height, bits = grid
    width, key = _ONE << bits, key + _STAGES[stage]
    row, column = cell >> bits, cell & width - _ONE
    row = row + _below(height, key, column)
    row = np.minimum(row, row - height)  # modulo, since unsigned numbers wrap
    column = column + _below(width, key + _GOLDEN, row) & width - _ONE
    return row << bits | column


@inline
def _feistel(key: Any, cell: Any, grid: tuple[Any, Any]) -> Any:
    for stage in range(len(_STAGES)):
        cell = _feistel_stage(key, stage, cell, grid)
    return cell


@outline
def fill_rows(order: Order, first: int, rows: Integers, scratch: Integers) -> None:
    """Set `rows` to the stream from position `first`.

    `scratch` is as long, and has MAX_FISHER_YATES items at least.
    """
    key, m = np.uint64(order.key), order.m
    draw, place = first // order.draw_size, first % order.draw_size
    if order.key != SEQUENTIAL and m <= MAX_FISHER_YATES:
        for row in range(m):
            scratch[row] = row
        done = -place
        while done < rows.size:
            draw_key = _draw_key(key, np.uint64(draw))
            count = min(order.draw_size, rows.size - done)
            for i in range(count):
                j = np.uint64(i) + _below(np.uint64(m - i), draw_key, np.uint64(i))
                scratch[i], scratch[j] = scratch[j], scratch[i]
            for i in range(count):
                row = scratch[i]
                if done + i >= 0:
                    rows[done + i] = row
                # Restore the identity in O(count): only the swapped entries have changed.
                scratch[i] = i
                if row >= count:
                    scratch[row] = row
            done, draw = done + count, draw + 1
        return

    grid, keys = _grid(m), scratch
    # Separate, branch-free loops, so that they vectorise. A signed index would prevent that.
    done = 0
    while done < rows.size:
        count = min(order.draw_size - place, rows.size - done)
        draw_key = _draw_key(key, np.uint64(draw))
        for i in range(count):
            rows[np.uint64(done + i)], keys[np.uint64(done + i)] = place + i, draw_key
        done, draw, place = done + count, draw + 1, 0
    if order.key == SEQUENTIAL:
        return
    for stage in range(len(_STAGES)):
        for i in range(rows.size):
            rows[i] = _feistel_stage(np.uint64(keys[i]), stage, np.uint64(rows[i]), grid)
    for i in range(rows.size):
        while rows[i] >= m:  # cycle walking: permute again until the cell is a row
            rows[i] = _feistel(np.uint64(keys[i]), np.uint64(rows[i]), grid)


@kernel
def _fill_stream(order: Order, first: int, rows: Integers, scratch: Integers) -> None:
    fill_rows(order, first, rows, scratch)


def sample_rows(order: Order, first: int, count: int) -> Integers:
    """Return `count` rows of an order, from position `first`."""
    rows = np.empty(count, np.int64)
    _fill_stream(order, first, rows, np.empty(max(count, MAX_FISHER_YATES), np.int64))
    return rows


def list_rows(order: Order, first: int, count: int) -> Integers:
    """Return the same rows as `sample_rows`, in NumPy, so that nothing is compiled."""
    m, size = order.m, order.draw_size
    if order.key == SEQUENTIAL:
        return np.arange(first, first + count) % m
    if m <= MAX_FISHER_YATES:
        draws = np.arange(first // size, -(-(first + count) // size), dtype=np.uint64)
        places = np.arange(size, dtype=np.uint64)
        keys = _draw_key(np.uint64(order.key), draws)[:, np.newaxis]
        drawn = []
        for picks in (places + _below(np.uint64(m) - places, keys, places)).tolist():
            moved: dict[int, int] = {}
            for i, j in enumerate(picks):
                drawn.append(moved.get(j, j))
                moved[j] = moved.get(i, i)
        return np.array(drawn[first % size :][:count])

    positions = np.arange(first, first + count, dtype=np.uint64)
    draws = positions // np.uint64(size)
    keys, grid = _draw_key(np.uint64(order.key), draws), _grid(m)
    rows = _feistel(keys, positions - draws * np.uint64(size), grid)
    while (outside := np.flatnonzero(rows >= m)).size:
        rows[outside] = _feistel(keys[outside], rows[outside], grid)
    return rows.astype(np.int64)
