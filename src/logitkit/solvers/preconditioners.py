"""Cheap stand-ins for the inverse Hessian. A poor one costs time, never accuracy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers import curvature
from logitkit.solvers.cholesky import Cholesky
from logitkit.solvers.objective import Objective

LinearMap = Callable[[Floats], Floats]

# Correlated columns are assumed to leave at least this share of a diagonal's curvature.
_LEAST_SHARE = 1e-4


class Preconditioner(NamedTuple):
    solve: LinearMap
    # The same with the least curvature that the true Hessian may have.
    solve_cautiously: LinearMap

    def gap_bound(self, gradient: Floats) -> float:
        return float(gradient.dot(self.solve_cautiously(gradient))) / 2


def from_factor(factor: Cholesky) -> Preconditioner | None:
    """A factor that dropped a parameter would hide that part of the gap, so it is of no use."""
    return Preconditioner(factor.solve, factor.solve) if factor.is_complete else None


def diagonal(objective: Objective, parameters: Floats) -> Preconditioner:
    measured = curvature.diagonal(objective, parameters)

    def with_share(share: float) -> LinearMap:
        total = share * measured.diagonal.reshape(measured.means.shape) + objective.penalty.l2
        inverse = 1 / np.where(total > 0, total, np.inf)
        return _centred(objective, measured, lambda gradient: gradient * inverse)

    return Preconditioner(with_share(1.0), with_share(_LEAST_SHARE))


def shared_gram(
    objective: Objective, parameters: Floats, rough: bool = True
) -> Preconditioner | None:
    measured = curvature.shared_gram(objective, parameters, rough)
    measured.gram[np.diag_indices_from(measured.gram)] += objective.penalty.l2
    columns = Cholesky(measured.gram, rough=rough)
    if rough and not columns.tolerates_single_precision:
        return shared_gram(objective, parameters, rough=False)
    if not columns.is_complete:
        return None
    scores = np.linalg.pinv(measured.pattern, 1e-10, hermitian=True)
    solve = _centred(objective, measured, lambda gradient: scores @ columns.solve(gradient))
    return Preconditioner(solve, solve)


def _centred(objective: Objective, measured: curvature.Curvature, solve: LinearMap) -> LinearMap:
    """Solve for intercepts and coefficients apart, which centred columns allow."""
    intercept_inverse = curvature.intercept_factor(objective, measured.intercept_hessian).inverse()
    shift, means, free = measured.shift, measured.means, objective.free

    def apply(gradient: Floats) -> Floats:
        by_intercept, by_coef = objective.split(gradient if free is None else gradient * free)
        coef = solve(by_coef - (by_intercept @ shift)[:, None] * means)
        intercepts = intercept_inverse @ by_intercept - shift @ np.vecdot(coef, means)
        step = objective.join(intercepts, coef)
        return step if free is None else step * free

    return apply
