"""Cross-validation's folds, as sets of pieces of the rows.

Rows that every fold treats alike form one piece. Under the squared loss, one pass gives each
piece's statistics, and a set's are the merge of its pieces'.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._data.operations import Piece
from ..._input.checks import check_rows
from ..._input.convert import Array

_MOST_FOLDS, _FEWEST_FOLDS, _STATS_ITEMS = 20, 5, 2**25  # in a batch, which takes one pass


class Folds(NamedTuple):
    pieces: list[Piece]
    sets: list[tuple[list[int], list[int]]]  # each fold's training pieces, and its test pieces
    whole: range  # the pieces that hold every row once

    def rows(self, members: list[int]) -> Array:
        """Return the sorted rows of some pieces."""
        pieces = [self.pieces[i] for i in members]
        rows = [np.arange(p.start, p.stop) if isinstance(p, range) else p for p in pieces]
        return np.sort(np.concatenate([np.zeros(0, np.int64), *rows]), kind="stable")


def batch_size(d: int) -> int:
    return min(_MOST_FOLDS, max(_FEWEST_FOLDS, _STATS_ITEMS // d**2))


def consecutive_folds(m: int, n_folds: int) -> Folds:
    """Return the folds of scikit-learn's unshuffled `KFold`, without listing any row."""
    cuts = [i * (m // n_folds) + min(i, m % n_folds) for i in range(n_folds + 1)]
    sets = [([j for j in range(n_folds) if j != i], [i]) for i in range(n_folds)]
    return Folds([range(*ends) for ends in pairwise(cuts)], sets, range(n_folds))


def batches_of(splits: Iterable[tuple[Any, Any]], m: int, size: int) -> Iterator[Folds]:
    """Group a splitter's (train, test) pairs. They may overlap, repeat rows or leave some out."""
    remaining = iter(splits)
    while batch := list(islice(remaining, size)):
        if not all(_is_pair(split) for split in batch):
            raise ValueError("cv must give splits that are each a pair of (train, test) rows.")
        sets = [_check_set(rows, m) for split in batch for rows in split]
        yield _find_pieces(sets, m) or _as_own_pieces(sets, m)


def _is_pair(split: Any) -> bool:
    return isinstance(split, Collection) and len(split) == 2


def _check_set(rows: Any, m: int) -> Array:
    if not np.size(rows) or (np.asarray(rows).dtype == bool and not np.any(rows)):
        return np.zeros(0, np.int64)
    try:
        return check_rows(rows, m)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cv gave a bad split: {error}") from None


def _as_own_pieces(sets: list[Array], m: int) -> Folds:
    members = [([i], [i + 1]) for i in range(0, len(sets), 2)]
    return Folds([*map(np.sort, sets), range(m)], members, range(len(sets), len(sets) + 1))


def _find_pieces(sets: list[Array], m: int) -> Folds | None:
    """Return None if a set repeats a row, or if there would be more pieces than sets."""
    signatures = np.zeros(m, np.int64)  # a bit for each set
    for bit, rows in enumerate(sets):
        is_member = np.zeros(m, bool)
        is_member[rows] = True
        if np.count_nonzero(is_member) < len(rows):
            return None
        signatures |= is_member * np.int64(1 << bit)
    pieces: list[Piece] = []
    found, is_left = [], np.ones(m, bool)
    while is_left[first := is_left.argmax()]:
        if len(pieces) > len(sets):
            return None
        rows = np.flatnonzero(is_own := signatures == signatures[first])
        is_left ^= is_own
        found.append(int(signatures[first]))
        pieces.append(range(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows)
    members = [[i for i, own in enumerate(found) if own >> bit & 1] for bit in range(len(sets))]
    return Folds(pieces, list(zip(members[::2], members[1::2], strict=True)), range(len(pieces)))
