"""Find the columns that earlier ones determine."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Binomial, Cholesky, MemorySource, Objective, Penalty
from logitkit.inference.results import Subproblem

# The least share of a column's squared size that must be its own. R's glm asks for the same.
ALIASED = 1e-22
# Columns that are this clearly independent on a sample are independent on all rows.
_CLEARLY_INDEPENDENT = 1e-6
_SAMPLE_ROWS_PER_COLUMN = 20


class Aliasing:
    """Masks are in the recipe's order. The columns' units do not matter."""

    def __init__(self, subproblem: Subproblem) -> None:
        # At zero, a binomial Hessian is the Gram matrix of a column of ones and the columns.
        source = subproblem.source.changed(lambda b: replace(b, y=b.y * 0, offsets=None))
        self._objective = Objective(source, Binomial(), Penalty.none(source.shape[1]))
        self._order = np.append(0, 1 + np.argsort(subproblem.order))
        self._intercept = subproblem.intercept
        self._zero = np.zeros(len(self._order))

    def given(self, omitted: Mask | None = None) -> Mask:
        """The aliased columns, once those `omitted` are gone."""
        kept = np.ones(len(self._order) - 1, dtype=bool) if omitted is None else ~omitted
        if self._are_independent:
            return np.zeros_like(kept)
        free, order = np.append(self._intercept, kept), self._order
        if (factor := Cholesky(self._whole_gram, free)).is_doubtful:
            times = self._objective.hessian_operator(self._zero)
            back = np.argsort(order)
            factor = Cholesky.checked(
                self._whole_gram, free, lambda v: times(v[back])[order], ALIASED
            )
        return factor.dropped[1:] & kept

    def null_vectors(self, aliased: Mask) -> Floats:
        """For each aliased column, a constant and the design's coefficients that cancel."""
        gram, indices = self._whole_gram, 1 + np.flatnonzero(aliased)
        vectors = 1.0 * (indices[:, None] == np.arange(len(gram)))
        vectors -= Cholesky(gram, np.append(self._intercept, ~aliased)).solve(gram[indices])
        sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal() / gram[0, 0], 1.0))
        vectors /= np.abs(vectors * sizes).max(axis=1, keepdims=True)
        return vectors[:, np.argsort(self._order)]

    @cached_property
    def _are_independent(self) -> bool:
        source = self._objective.source
        n, p = source.shape
        # A sample must be large to hold every level of a category.
        share = max(_SAMPLE_ROWS_PER_COLUMN * (p + 1) / n, 0.1 if source.n_centrable < p else 0.001)
        if share >= 0.2 or source.compact:
            return False
        sample = self._objective.on(source.even_sample(share))
        free = (self._order > 0) | self._intercept
        if not sample.n_rows:
            return False
        factor = Cholesky(gram := self._gram(sample), free, _CLEARLY_INDEPENDENT)
        if factor.is_complete:
            return True
        # The sample may just have missed some rare levels, whose rows are quick to add.
        lacking = 1.0 * factor.dropped[np.argsort(self._order)][None, 1:]
        if lacking[0, : source.n_centrable].any() or not isinstance(source, MemorySource):
            return False
        rare = source.sample(lambda block: 1.0 * (block.matrix.matmul(lacking)[0] != 0))
        if not 0 < rare.shape[0] < sample.n_rows:
            return False
        gram += self._gram(self._objective.on(rare))
        return Cholesky(gram, free, _CLEARLY_INDEPENDENT).is_complete

    @cached_property
    def _whole_gram(self) -> Floats:
        return self._gram(self._objective)

    def _gram(self, objective: Objective) -> Floats:
        gram, order = objective.hessian(self._zero), self._order
        return gram if (np.diff(order) > 0).all() else gram.take(order, axis=0).take(order, axis=1)
