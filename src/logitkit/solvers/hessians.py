"""The Hessian of the loss, and two cheaper stand-ins for it, all in one form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Block, Cholesky, Objective, Sums

# Centring subtracts large sums, so less than this share of what it started from is rounding error.
_LOST = 1e-13
_LOST_IN_FLOAT32 = 1e-6
_NO_GRAM = np.empty((0, 0))
LinearMap = Callable[[Floats], Floats]

# Correlated columns are assumed to leave at least this share of a diagonal's curvature.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Curvature:
    """Columns are centred against the intercepts, which leaves two separate blocks.

    That of the coefficients is diag(`diagonal`) plus the Kronecker product of `pattern` and `gram`.
    """

    intercept_hessian: Floats
    # A change in the coefficients moves the centred intercepts by shift @ vecdot(means, change).
    shift: Floats
    means: Floats
    diagonal: Floats  # (k * p,)
    pattern: Floats
    gram: Floats
    is_float32: bool = False

    @cached_property
    def quick_gram(self) -> Floats:
        return self.gram.astype(np.float32) if self.is_float32 else self.gram

    def coupling(self, indices: Integers) -> Floats:
        """(m, places): how far a unit of each such coefficient moves the centred intercepts."""
        if self.means.shape[1] == len(self.diagonal):
            return self.shift @ self.means[:, indices]
        eta, columns = np.divmod(indices, self.means.shape[1])
        return self.shift[:, eta] * self.means[eta % len(self.means), columns]


def exact_hessian(objective: Objective, parameters: Floats, float32: bool = False) -> Curvature:
    hessian = objective.loss(parameters, True, float32).hessian
    m = objective.family.n_intercepts
    assert hessian is not None
    corner, mixed = hessian[:m, :m].copy(), hessian[:m, m:]
    means = intercept_factor(objective, corner).inverse() @ mixed
    floor = (_LOST_IN_FLOAT32 if float32 else _LOST) * hessian.diagonal()[m:]
    gram = np.dot(mixed.T, -means)
    gram += hessian[m:, m:]
    return Curvature(corner, np.eye(m), means, floor, np.ones((1, 1)), gram, float32)


def shared_gram_hessian(
    objective: Objective, parameters: Floats, float32: bool = False
) -> Curvature:
    """One p x p matrix for all scores, times the k x k pattern of their average curvature."""

    def sums(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, parameters)
        weights = rows.own_curvature().mean(axis=0)
        firsts = matrix.rmatmul(weights[None])
        gram = matrix.gram(weights, float32)
        return rows.intercept_hessian(), weights.sum(), firsts, gram

    corner, total, firsts, gram = objective.for_matrices.reduce(sums)
    shift = objective.family.intercept_map
    means = _means(objective, firsts, total)
    floor = np.tile(_LOST * gram.diagonal(), len(shift.T))
    gram -= means.T * firsts
    return Curvature(corner, shift, means, floor, shift.T @ corner @ shift / total, gram)


def diagonal_hessian(objective: Objective, parameters: Floats) -> Curvature:
    def sums(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, parameters)
        weights = rows.own_curvature()
        firsts = matrix.rmatmul(weights)
        squares = matrix.squared().rmatmul(weights)
        return rows.intercept_hessian(), weights.sum(axis=1, keepdims=True), firsts, squares

    corner, totals, firsts, squares = objective.source.reduce(sums)
    means = _means(objective, firsts, totals)
    centred = np.maximum(squares - means * firsts, _LOST * squares).ravel()
    return Curvature(corner, objective.family.intercept_map, means, centred, _NO_GRAM, _NO_GRAM)


def intercept_factor(objective: Objective, intercept_hessian: Floats) -> Cholesky:
    free = None if objective.free is None else objective.split(objective.free)[0]
    return Cholesky(intercept_hessian, free, tolerance=1e-12)


def _means(objective: Objective, firsts: Floats, totals: Floats) -> Floats:
    return firsts / np.where(objective.has_intercepts & (totals > 0), totals, np.inf)


class Preconditioner(NamedTuple):
    solve: LinearMap
    # The same with the least curvature that the true Hessian may have.
    solve_cautiously: LinearMap

    def gap_bound(self, gradient: Floats) -> float:
        return float(gradient.dot(self.solve_cautiously(gradient))) / 2


def factor_preconditioner(factor: Cholesky) -> Preconditioner | None:
    """A factor that dropped a parameter would hide that part of the gap, so it is of no use."""
    return Preconditioner(factor.solve, factor.solve) if factor.is_complete else None


def diagonal_preconditioner(objective: Objective, parameters: Floats) -> Preconditioner:
    measured = diagonal_hessian(objective, parameters)

    def with_share(share: float) -> LinearMap:
        total = share * measured.diagonal.reshape(measured.means.shape) + objective.penalty.l2
        inverse = 1 / np.where(total > 0, total, np.inf)
        return _centred(objective, measured, lambda gradient: gradient * inverse)

    return Preconditioner(with_share(1.0), with_share(_LEAST_SHARE))


def gram_preconditioner(
    objective: Objective, parameters: Floats, float32: bool = True
) -> Preconditioner | None:
    measured = shared_gram_hessian(objective, parameters, float32)
    measured.gram[np.diag_indices_from(measured.gram)] += objective.penalty.l2
    columns = Cholesky(measured.gram, float32=float32)
    if float32 and not columns.tolerates_single_precision:
        return gram_preconditioner(objective, parameters, float32=False)
    if not columns.is_complete:
        return None
    eta = np.linalg.pinv(measured.pattern, 1e-10, hermitian=True)
    solve = _centred(objective, measured, lambda gradient: eta @ columns.solve(gradient))
    return Preconditioner(solve, solve)


def _centred(objective: Objective, measured: Curvature, solve: LinearMap) -> LinearMap:
    """Solve for intercepts and coefficients apart, which centred columns allow."""
    intercept_inverse = intercept_factor(objective, measured.intercept_hessian).inverse()
    shift, means, free = measured.shift, measured.means, objective.free

    def apply(gradient: Floats) -> Floats:
        by_intercept, by_coef = objective.split(gradient if free is None else gradient * free)
        coef = solve(by_coef - (by_intercept @ shift)[:, None] * means)
        intercepts = intercept_inverse @ by_intercept - shift @ np.vecdot(coef, means)
        step = objective.join(intercepts, coef)
        return step if free is None else step * free

    return apply
