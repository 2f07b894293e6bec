"""Find aliased columns: those that are linear combinations of earlier ones."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Binomial, Cholesky, MemorySource, Objective, Penalty
from logitkit.inference.results import Subproblem

# A column is aliased if earlier ones leave less than this fraction of its sum of squares, as in R.
ALIASED = 1e-22
# Columns that are this clearly independent on a sample are independent on all rows.
_CLEARLY_INDEPENDENT = 1e-6
_SAMPLE_ROWS_PER_COLUMN = 20


class Aliasing:
    """Rank checks on the Gram matrix, whatever the units. Masks are in the design spec's order."""

    def __init__(self, subproblem: Subproblem) -> None:
        # At zero, a binomial Hessian is the Gram matrix of a column of ones and the columns.
        source = subproblem.source.changed(lambda b: replace(b, y=b.y * 0, offsets=None))
        self._objective = Objective(source, Binomial(), Penalty.none(source.shape[1]))
        self._order = np.append(0, 1 + np.argsort(subproblem.order))
        self._intercept = subproblem.intercept
        self._zero = np.zeros(len(self._order))

    def given(self, omitted: Mask | None = None) -> Mask:
        """Return the columns that are aliased once those in `omitted` are removed."""
        kept = np.ones(len(self._order) - 1, dtype=bool) if omitted is None else ~omitted
        if self._are_independent:
            return np.zeros_like(kept)
        free, order = np.append(self._intercept, kept), self._order
        if (factor := Cholesky(self._full_gram, free)).is_ill_conditioned:
            gram_product = self._objective.hessian_operator(self._zero)
            inverse_order = np.argsort(order)
            factor = Cholesky.checked(
                self._full_gram, free, lambda v: gram_product(v[inverse_order])[order], ALIASED
            )
        return factor.dropped[1:] & kept

    def null_vectors(self, aliased: Mask) -> Floats:
        """For each aliased column, return an intercept and coefficients for which eta is zero."""
        gram, indices = self._full_gram, 1 + np.flatnonzero(aliased)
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
        fraction = 0.1 if source.n_centrable < p else 0.001
        fraction = max(fraction, _SAMPLE_ROWS_PER_COLUMN * (p + 1) / n)
        if fraction >= 0.2 or source.compact:
            return False
        sample = self._objective.on(source.even_sample(fraction))
        free = (self._order > 0) | self._intercept
        if not sample.n_rows:
            return False
        factor = Cholesky(gram := self._gram(sample), free, _CLEARLY_INDEPENDENT)
        if factor.is_complete:
            return True
        # The sample may just have missed some rare levels, whose rows are quick to add.
        dependent = 1.0 * factor.dropped[np.argsort(self._order)][None, 1:]
        if dependent[0, : source.n_centrable].any() or not isinstance(source, MemorySource):
            return False
        rare = source.sample(lambda block: 1.0 * (block.matrix.matmul(dependent)[0] != 0))
        if not 0 < rare.shape[0] < sample.n_rows:
            return False
        gram += self._gram(self._objective.on(rare))
        return Cholesky(gram, free, _CLEARLY_INDEPENDENT).is_complete

    @cached_property
    def _full_gram(self) -> Floats:
        return self._gram(self._objective)

    def _gram(self, objective: Objective) -> Floats:
        gram, order = objective.hessian(self._zero), self._order
        return gram if (np.diff(order) > 0).all() else gram.take(order, axis=0).take(order, axis=1)
