"""The rows for a loop of sampled updates: all of them in place, or copies of the coming ones."""

from typing import Any

from .._kernels.loops.segments import Segment
from .._kernels.model.update_rule import Rule
from .._kernels.sampling.order import SEQUENTIAL, Order, stream_position
from .._tuning import TUNING
from .options import Options
from .problem import Problem

_ROW_EXTRAS = 32  # bytes beside a copied row and its y: the weight, and indices


class RowFeed:
    def __init__(self, problem: Problem, options: Options, distinct: bool = False) -> None:
        assert options.order is not None
        self.dataset, self.loss, self.options = problem.dataset, problem.loss, options
        self.order = options.order
        n_visits = (options.length - options.start) * self.order.batch_size
        rows = self.dataset.sampled_rows(n_visits, distinct)
        # None if they must be copied out.
        self.rows = rows and self.dataset.with_loss(rows, self.loss)

    def slice_end(self, start: int, stop: int, least_updates: int = 1) -> int:
        """Shorten a slice whose rows are copied, to within one epoch and `TUNING.sampled_bytes`."""
        if self.rows:
            return stop
        dataset = self.dataset
        row_bytes = dataset.d * dataset.dtype.itemsize + 8 * dataset.n_outputs + _ROW_EXTRAS
        longest = max(least_updates, TUNING.sampled_bytes // (self.order.batch_size * row_bytes))
        return min(stop, start + longest, self.options.epoch_end(start))

    def take_with_rule(self, segment: Segment, rule: Rule) -> tuple[Any, Order, Segment, Rule]:
        """Like `take`, with the rule renumbered too, since updates on copied rows count from 0."""
        return *self.take(segment), rule if self.rows else rule._replace(first=0)

    def take(self, segment: Segment) -> tuple[Any, Order, Segment]:
        """Return rows, and the order and segment with which a loop makes these updates on them."""
        if self.rows:
            return self.rows, self.order, segment
        start, stop, first_record, every = segment
        first = stream_position(self.order, start)
        count = stream_position(self.order, stop) - first
        return (
            self.dataset.with_loss(self.dataset.copy_rows(self.order, first, count), self.loss),
            Order(SEQUENTIAL, count, self.order.batch_size, count, count),
            Segment(0, stop - start, first_record - start, every),
        )
