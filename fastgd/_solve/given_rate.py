"""What all solvers at a given learning rate share. Each of them makes the textbook updates."""

from typing import Any

import numpy as np

from .._kernels.loops.batch import KernelTest
from .._kernels.model.update_rule import Rule
from .._kernels.runtime.simd import Floats, aligned_rows
from .._model.schedule import Schedule
from .options import Options
from .problem import Problem
from .solver import Checkpoint, Point, Solver
from .stopping import StoppingTest

_MOST_RATES = 2**17  # of a schedule, in one slice
_FIRST = np.zeros(1, np.int64)


def describe_updates(options: Options) -> str:
    if options.order is None:
        return options.rule.name
    kind = "stochastic" if options.order.batch_size == 1 else "mini-batch"
    return f"{kind} {options.rule.name}"


class GivenRateSolver[State](Solver[State]):
    """Puts the update rule and the stopping test in the kernels' terms."""

    def __init__(self, problem: Problem, options: Options, width: int | None = None) -> None:
        """`width` is that of the padded variable, if that is not theta."""
        super().__init__(problem, options)
        vectors = aligned_rows(3 + len(options.rule.slots), width or self.dataset.width)
        l1, l2, self.subgradient, self._zero_slots = vectors[0], vectors[1], vectors[2], vectors[3:]
        for vector, strength in (l1, problem.penalty.l1), (l2, problem.penalty.l2):
            if strength:
                self.dataset.coefficients(vector)[:] = strength
        self._identity = options.rule.kind, options.rule.constants
        self._penalties = l1, l2, problem.penalty.positive

    def name(self, state: State) -> str:
        return describe_updates(self.options)

    def init(self, point: Point, checkpoint: Checkpoint) -> Any:
        """Unless a subclass has more, the state is the update rule's slots."""
        return self.load_slots(checkpoint)

    def checkpoint(self, state: Any) -> Checkpoint:
        return self.save_slots(state)

    def load_slots(self, checkpoint: Checkpoint) -> Floats:
        """Return the rule's padded slots. Those that a checkpoint lacks are zeros."""
        slots = _copy(self._zero_slots)
        for k, name in enumerate(self.options.rule.slots):
            if checkpoint.get(name) is not None:
                slots[k] = self.dataset.pad(checkpoint[name])
        return slots

    def save_slots(self, slots: Floats) -> Checkpoint:
        names = self.options.rule.slots
        return {name: self.dataset.unpad(slots[k]) for k, name in enumerate(names)}

    def slice_end(self, start: int, stop: int) -> int:
        if type(self.options.rate) is not Schedule:
            return stop
        # A schedule is not asked for rates far past where the run may converge.
        made = start - self.options.start if self.options.wants_convergence else _MOST_RATES
        return min(stop, start + min(_MOST_RATES, 1024 + 2 * made))

    def kernel_rule(self, point: Point, slots: Floats, stop: int) -> tuple[Rule, int]:
        """Return the rule for a slice, with a copy of the slots, and where its rates end."""
        rate, start = self.options.rate, point.iteration
        rates = rate.rates(start, stop) if isinstance(rate, Schedule) else np.array([rate])
        n_made = self.options.rule_updates(start) if len(slots) else 0
        rule = Rule._make([*self._identity, rates, start, n_made, *self._penalties, _copy(slots)])
        return rule, start + len(rates) if isinstance(rate, Schedule) else stop

    def kernel_test(self, test: StoppingTest | None) -> KernelTest:
        """Restate a test for the kernels, which have m times the gradient and take no root."""
        if test is None:
            return KernelTest(-1.0, self.subgradient, self.subgradient, _FIRST, self.subgradient)
        dataset, size = self.dataset, self.dataset.size
        scales = np.minimum(np.full(size, test.scales) / dataset.m / (test.bound or 1.0), 1e300)
        vectors = dataset.pad(scales), dataset.pad(np.full(size, test.centres))
        if dataset.n_outputs == 1:
            constant = np.array([(test.constant - dataset.ones) % size])
        else:
            places = dataset.unpad(np.arange(dataset.width, dtype=float))  # of each, once padded
            constant = dataset.pad(np.full(size, places[test.constant])).astype(np.int64)
        return KernelTest(float(test.bound > 0), *vectors, constant, self.subgradient)


def _copy(slots: Floats) -> Floats:
    if not len(slots):
        return slots
    copy = aligned_rows(*slots.shape)
    copy[:] = slots
    return copy
