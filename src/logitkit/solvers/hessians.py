"""The Hessian of the loss, two cheaper approximations, and preconditioners built from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Block, Cholesky, Objective, Sums

# Centring subtracts large sums, so a result below this fraction of them is rounding error.
_ROUNDING, _ROUNDING_FLOAT32 = 1e-13, 1e-6
# However correlated the columns, the Hessian is assumed to be at least this times its diagonal.
_MIN_EIGENVALUE = 1e-4
_NO_GRAM = np.empty((0, 0))
LinearMap = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Curvature:
    """A Hessian with centred columns, so that intercepts and coefficients form separate blocks.

    The coefficients' block is diag(`diagonal`) + kron(`eta_hessian`, `gram`).
    """

    intercept_hessian: Floats
    # A change in the coefficients moves the centred intercepts by shift @ vecdot(means, change).
    shift: Floats
    means: Floats
    diagonal: Floats  # (k * p,)
    eta_hessian: Floats
    gram: Floats
    is_float32: bool = False

    @cached_property
    def fast_gram(self) -> Floats:
        return self.gram.astype(np.float32) if self.is_float32 else self.gram

    def coupling(self, indices: Integers) -> Floats:
        """Return (m, indices): the centred intercepts' change per unit of each coefficient."""
        if self.means.shape[1] == len(self.diagonal):
            return self.shift @ self.means[:, indices]
        equations, columns = np.divmod(indices, self.means.shape[1])
        return self.shift[:, equations] * self.means[equations % len(self.means), columns]


def exact_hessian(objective: Objective, parameters: Floats, float32: bool = False) -> Curvature:
    hessian = objective.loss(parameters, True, float32).hessian
    m = objective.family.n_intercepts
    assert hessian is not None
    corner, mixed = hessian[:m, :m].copy(), hessian[:m, m:]
    means = intercept_factor(objective, corner).inverse() @ mixed
    floor = (_ROUNDING_FLOAT32 if float32 else _ROUNDING) * hessian.diagonal()[m:]
    gram = np.dot(mixed.T, -means)
    gram += hessian[m:, m:]
    return Curvature(corner, np.eye(m), means, floor, np.ones((1, 1)), gram, float32)


def shared_gram_hessian(
    objective: Objective, parameters: Floats, float32: bool = False
) -> Curvature:
    """Approximate the Hessian as kron(mean k x k Hessian by eta, one p x p Gram matrix)."""

    def sums(block: Block) -> Sums:
        matrix, rows = objective.block_likelihood(block, parameters)
        weights = rows.diagonal_curvature().mean(axis=0)
        column_sums = matrix.rmatmul(weights[None])
        gram = matrix.gram(weights, float32)
        return rows.intercept_hessian(), weights.sum(), column_sums, gram

    corner, total, column_sums, gram = objective.hessian_source.reduce(sums)
    shift = objective.family.intercept_map
    means = _means(objective, column_sums, total)
    floor = np.tile(_ROUNDING * gram.diagonal(), len(shift.T))
    gram -= means.T * column_sums
    return Curvature(corner, shift, means, floor, shift.T @ corner @ shift / total, gram)


def diagonal_hessian(objective: Objective, parameters: Floats) -> Curvature:
    def sums(block: Block) -> Sums:
        matrix, rows = objective.block_likelihood(block, parameters)
        weights = rows.diagonal_curvature()
        column_sums = matrix.rmatmul(weights)
        squares = matrix.squared().rmatmul(weights)
        return rows.intercept_hessian(), weights.sum(axis=1, keepdims=True), column_sums, squares

    corner, totals, column_sums, squares = objective.source.reduce(sums)
    means = _means(objective, column_sums, totals)
    centred = np.maximum(squares - means * column_sums, _ROUNDING * squares).ravel()
    return Curvature(corner, objective.family.intercept_map, means, centred, _NO_GRAM, _NO_GRAM)


def intercept_factor(objective: Objective, intercept_hessian: Floats) -> Cholesky:
    free = None if objective.free is None else objective.split(objective.free)[0]
    return Cholesky(intercept_hessian, free, tolerance=1e-12)


def _means(objective: Objective, column_sums: Floats, totals: Floats) -> Floats:
    return column_sums / np.where(objective.has_intercepts & (totals > 0), totals, np.inf)


class Preconditioner(NamedTuple):
    solve: LinearMap
    # The same with the least curvature that the true Hessian may have, to bound the gap.
    solve_worst_case: LinearMap

    def gap_bound(self, gradient: Floats) -> float:
        return float(gradient.dot(self.solve_worst_case(gradient))) / 2


def factor_preconditioner(factor: Cholesky) -> Preconditioner | None:
    """Return None if the factor dropped a parameter, since it would hide that part of the gap."""
    return Preconditioner(factor.solve, factor.solve) if factor.is_complete else None


def diagonal_preconditioner(objective: Objective, parameters: Floats) -> Preconditioner:
    curvature = diagonal_hessian(objective, parameters)

    def scaled_by(multiple: float) -> LinearMap:
        total = multiple * curvature.diagonal.reshape(curvature.means.shape) + objective.penalty.l2
        inverse = 1 / np.where(total > 0, total, np.inf)
        return _centred(objective, curvature, lambda gradient: gradient * inverse)

    return Preconditioner(scaled_by(1.0), scaled_by(_MIN_EIGENVALUE))


def gram_preconditioner(
    objective: Objective, parameters: Floats, float32: bool = True
) -> Preconditioner | None:
    curvature = shared_gram_hessian(objective, parameters, float32)
    curvature.gram[np.diag_indices_from(curvature.gram)] += objective.penalty.l2
    factor = Cholesky(curvature.gram, float32=float32)
    if float32 and not factor.tolerates_float32:
        return gram_preconditioner(objective, parameters, float32=False)
    if not factor.is_complete:
        return None
    by_eta = np.linalg.pinv(curvature.eta_hessian, 1e-10, hermitian=True)
    solve = _centred(objective, curvature, lambda gradient: by_eta @ factor.solve(gradient))
    return Preconditioner(solve, solve)


def _centred(objective: Objective, curvature: Curvature, solve: LinearMap) -> LinearMap:
    """Solve for the intercepts and the coefficients separately, which centred columns allow."""
    intercept_inverse = intercept_factor(objective, curvature.intercept_hessian).inverse()
    shift, means, free = curvature.shift, curvature.means, objective.free

    def apply(gradient: Floats) -> Floats:
        by_intercept, by_coef = objective.split(gradient if free is None else gradient * free)
        coef = solve(by_coef - (by_intercept @ shift)[:, None] * means)
        intercepts = intercept_inverse @ by_intercept - shift @ np.vecdot(coef, means)
        step = objective.join(intercepts, coef)
        return step if free is None else step * free

    return apply
