"""What dense tables answer from their Gram matrix, once they have one."""

import numpy as np

from .._input.convert import Array
from .._kernels.passes.layouts import RowMajor
from .._kernels.passes.quadratic import Quadratic, expand_costs
from .._kernels.runtime.simd import Floats, aligned_zeros
from .._kernels.sampling.order import Order
from . import cost_model
from .compiled import KernelDataset
from .gram import Gram
from .passes import PassRunner


class GramDataset(KernelDataset):
    _gram: Gram | None = None
    _anchor: tuple[Floats, float, Quadratic] | None = None

    def gram(self) -> Gram:
        """Return the Gram sums of the columns. They are built once."""
        if self._gram is None:
            self._gram = self._build_gram()
        return self._gram

    def affords_gram(self, size: int) -> bool:
        raise NotImplementedError

    def stream_rows(self, order: Order, first: int, count: int) -> RowMajor:
        """Return a copy of some consecutive rows of an order's stream, within one epoch."""
        raise NotImplementedError

    def _build_gram(self) -> Gram:
        raise NotImplementedError

    def _row_costs(self, thetas: Array) -> Array:
        raise NotImplementedError

    def _row_cost_effort(self) -> float:
        return cost_model.matrix_product(self.m, self.size)

    def _summary_effort(self) -> float:
        return cost_model.gram_matrix(self.m, self.d) if self.affords_gram(self.d + 1) else np.inf

    def gram_product(self, direction: Array) -> Array:
        if self._gram is None:
            return super().gram_product(direction)
        model = Quadratic(self._gram.model.matrix, np.zeros(self.width))
        product = PassRunner(model, self.width, self.n_threads).run(self.pad(direction))
        return self.unpad(product) / self.m

    def column_squares(self) -> Array:
        if self._gram is None:
            return super().column_squares()
        return self.unpad(self._gram.diagonal) / self.m

    def plan_costs(self, n_records: int) -> float:
        m, size = self.m, self.size
        by_rows, by_gram = self._row_cost_effort(), cost_model.gram_step(size)
        worthwhile = n_records * (by_rows - by_gram) > cost_model.gram_matrix(m, size)
        if worthwhile and self.affords_gram(size):
            self.gram()
        return by_rows if self._gram is None else by_gram

    def costs(self, thetas: Array) -> Array:
        if self._gram is not None:
            return self._costs_from_gram(self._gram, thetas)
        return self._row_costs(thetas)

    def _costs_from_gram(self, gram: Gram, thetas: Array) -> Floats:
        """Expand the cost around an anchor with known residuals; move it when digits go."""
        points, costs = self.pad(thetas), np.empty(len(thetas))
        norms, product = np.sqrt(gram.diagonal), aligned_zeros(self.width)
        done, reach = 0, len(thetas)
        while done < len(thetas):
            if self._anchor is not None:
                anchor, cost, model = self._anchor
                moves = points[done : done + reach] - anchor
                trusted = expand_costs(model, cost, moves, norms, costs[done:], product)
                done, reach = done + trusted, 2 * trusted + 64
                if trusted == len(moves):
                    continue
            at = self.evaluate(thetas[done])
            costs[done] = at.cost * self.m
            model = Quadratic(gram.model.matrix, self.pad(at.gradient * self.m))
            self._anchor = points[done].copy(), at.cost * self.m, model
            done += 1
        return costs / self.m
