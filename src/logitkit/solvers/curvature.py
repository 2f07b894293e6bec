"""The Hessian of the loss, and two cheaper stand-ins for it, all in one form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.data.source import Block, Sums
from logitkit.solvers.cholesky import Cholesky
from logitkit.solvers.objective import Objective

# Centring subtracts large sums, so less than this share of what it started from is rounding error.
_LOST = 1e-13
_LOST_IF_ROUGH = 1e-6
_NO_GRAM = np.empty((0, 0))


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
    is_rough: bool = False

    @cached_property
    def quick_gram(self) -> Floats:
        return self.gram.astype(np.float32) if self.is_rough else self.gram

    def coupling(self, places: Integers) -> Floats:
        """(m, places): how far a unit of each such coefficient moves the centred intercepts."""
        if self.means.shape[1] == len(self.diagonal):
            return self.shift @ self.means[:, places]
        scores, columns = np.divmod(places, self.means.shape[1])
        return self.shift[:, scores] * self.means[scores % len(self.means), columns]


def exact(objective: Objective, parameters: Floats, rough: bool = False) -> Curvature:
    hessian = objective.loss(parameters, True, rough).hessian
    m = objective.family.n_intercepts
    assert hessian is not None
    corner, mixed = hessian[:m, :m].copy(), hessian[:m, m:]
    means = intercept_factor(objective, corner).inverse() @ mixed
    floor = (_LOST_IF_ROUGH if rough else _LOST) * hessian.diagonal()[m:]
    gram = np.dot(mixed.T, -means)
    gram += hessian[m:, m:]
    return Curvature(corner, np.eye(m), means, floor, np.ones((1, 1)), gram, rough)


def shared_gram(objective: Objective, parameters: Floats, rough: bool = False) -> Curvature:
    """One p x p matrix for all scores, times the k x k pattern of their average curvature."""

    def sums(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, parameters)
        weights = rows.own_curvature().mean(axis=0)
        firsts = matrix.rmatmul(weights[None])
        gram = matrix.gram(weights, rough)
        return rows.intercept_hessian(), weights.sum(), firsts, gram

    corner, total, firsts, gram = objective.for_matrices.reduce(sums)
    shift = objective.family.intercept_map
    means = _means(objective, firsts, total)
    floor = np.tile(_LOST * gram.diagonal(), len(shift.T))
    gram -= means.T * firsts
    return Curvature(corner, shift, means, floor, shift.T @ corner @ shift / total, gram)


def diagonal(objective: Objective, parameters: Floats) -> Curvature:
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
