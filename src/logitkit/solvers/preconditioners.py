"""Cheap stand-ins for the inverse Hessian. A poor one costs time, never accuracy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Block, Sums
from logitkit.solvers.factor import Factor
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


def from_factor(factor: Factor) -> Preconditioner | None:
    """A factor that dropped a parameter would hide that part of the gap, so it is of no use."""
    return Preconditioner(factor.solve, factor.solve) if factor.is_complete else None


def diagonal(objective: Objective, parameters: Floats) -> Preconditioner:
    """The Hessian's diagonal, as if each column were centred against the intercepts."""

    def sums(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, parameters)
        weights = rows.own_curvature()
        firsts, squares = matrix.rmatmul(weights), matrix.squared().rmatmul(weights)
        return rows.intercept_hessian(), weights.sum(axis=1, keepdims=True), firsts, squares

    intercept_hessian, totals, firsts, squares = objective.source.reduce(sums)
    means = _means(objective, firsts, totals)
    curvature = np.maximum(squares - means * firsts, 1e-12 * squares)

    def with_share(share: float) -> LinearMap:
        total = share * curvature + objective.penalty.l2
        inverse = 1 / np.where(total > 0, total, np.inf)
        return _centred(objective, intercept_hessian, means, lambda gradient: gradient * inverse)

    return Preconditioner(with_share(1.0), with_share(_LEAST_SHARE))


def shared_gram(
    objective: Objective, parameters: Floats, rough: bool = True
) -> Preconditioner | None:
    """One p x p matrix for all scores, times the k x k pattern of their average curvature."""

    def sums(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, parameters)
        weights = rows.own_curvature().mean(axis=0)
        firsts, gram = matrix.rmatmul(weights[None]), matrix.gram(weights, rough)
        return rows.intercept_hessian(), weights.sum(), firsts, gram

    source = objective.source.with_blocks_of(2 * objective.n_columns)
    intercept_hessian, total, firsts, gram = source.reduce(sums)
    means = _means(objective, firsts, total)
    gram -= means.T * firsts
    gram[np.diag_indices_from(gram)] += objective.penalty.l2
    columns = Factor(gram, rough=rough)
    if rough and not columns.tolerates_single_precision:
        return shared_gram(objective, parameters, rough=False)
    if not columns.is_complete:
        return None
    shift = objective.family.intercept_map
    scores = np.linalg.pinv(shift.T @ intercept_hessian @ shift / total, 1e-10, hermitian=True)
    solve = _centred(objective, intercept_hessian, means, lambda g: scores @ columns.solve(g))
    return Preconditioner(solve, solve)


def _means(objective: Objective, firsts: Floats, totals: Floats) -> Floats:
    return firsts / np.where(objective.has_intercepts & (totals > 0), totals, np.inf)


def _centred(
    objective: Objective, intercept_hessian: Floats, means: Floats, solve: LinearMap
) -> LinearMap:
    """Solve for intercepts and coefficients apart, which centred columns allow."""
    intercept_inverse = Factor(intercept_hessian, tolerance=1e-12).inverse()
    shift, free = objective.family.intercept_map, objective.free

    def apply(gradient: Floats) -> Floats:
        by_intercept, by_coef = objective.split(gradient if free is None else gradient * free)
        coef = solve(by_coef - (by_intercept @ shift)[:, None] * means)
        intercepts = intercept_inverse @ by_intercept - shift @ np.vecdot(coef, means)
        step = objective.join(intercepts, coef)
        return step if free is None else step * free

    return apply
