"""Firth's estimates: the likelihood times Jeffreys's prior, whose maximum is always finite."""

from copy import copy
from math import inf

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Sums
from logitkit.families.binomial import BinomialLikelihood
from logitkit.families.multinomial import MultinomialLikelihood
from logitkit.inference.leverage import Rows, reduce_rows
from logitkit.inference.restarts import FULL_STARTS, Restarts
from logitkit.solvers import Cholesky, Objective, Solution
from logitkit.solvers.objective import Point
from logitkit.solvers.scoring import minimise_by_scoring

_SHARES = 0.4, 0.1, 0.025, 0.006
_OUTLYING = 0.2
_SMALL_WORK = 4e5
_STARTS_IF_ONE, _STARTS_IF_SEVERAL = 6, 60
_HELD_WORK = 2e6


def work_of(objective: Objective) -> float:
    """About the cells that one evaluation visits. Unlike a cost, it is the same off memory."""
    k, size = objective.family.n_scores, objective.size
    return 1e4 + objective.n_rows * k * min(size, 40 * k) + size**3 / 200


class Firth(Objective):
    """The loss, less half the log-determinant of the information. `hessian` is that information.

    The prior counts as much as it would if a row of weight `unit` were one observation. `known`
    is a point of the plain objective, with its Hessian, that need not be evaluated again.
    """

    rounding = 1e-8  # A determinant loses more digits than a sum.

    def __init__(self, plain: Objective, unit: float = 1.0, known: Point | None = None) -> None:
        super().__init__(
            plain.source, plain.family, plain.penalty, plain.has_intercepts, plain.free
        )
        self.plain, self.free, self.unit = plain, plain.free, unit
        self._known = known
        # Solvers measure gaps as shares of the value. No log-determinant is above this (Hadamard),
        # so with it the value stays positive.
        squares = plain.class_totals.sum() * plain.column_sizes**2
        squares[squares == 0] = 1.0
        identified = plain.identified()
        self._ceiling = float(np.log(squares if identified is None else squares[identified]).sum())

    def holding(self, smaller: Objective) -> "Firth":
        """The same function, with only the parameters that are free in `smaller` left to vary."""
        held = copy(self)
        held.free = smaller.free
        return held

    def factor(self, parameters: Floats, hessian: Floats) -> Cholesky:
        if self.free is self.plain.free:
            return self.plain.factor(parameters, hessian)
        return super().factor(parameters, hessian)

    def loss(self, parameters: Floats, hessian: bool = False, rough: bool = False) -> Point:
        point = self._plain_point(parameters)
        value, gradient = self.prior(point)
        return Point(parameters, point.value + value, point.gradient + gradient, point.hessian)

    def highest_maximum(
        self, estimate: Floats, is_finite: bool, is_thorough: bool = True
    ) -> tuple[Solution, Restarts]:
        """`estimate` is the plain one. Also return how to search as well with a contrast held.

        Outliers and separation can give several maxima. Some lie along the line from the null to
        the estimate. A small problem is solved from places on it and from random ones, and a large
        one from any place on it that is already better.
        """
        null, restarts = self.null_parameters(), Restarts()
        restarts.add(best := minimise_by_scoring(self, estimate if is_finite else null))
        is_small = work_of(self) < (_SMALL_WORK / 10 if is_finite else _SMALL_WORK)
        is_small = is_small and (not is_finite or self._has_outliers(null))
        for share in (*_SHARES, *[0.0] * is_finite) if is_small or not is_finite else ():
            start = null + share * (estimate - null)
            if is_small or self.loss(start).value < best.value:
                best = restarts.try_start(self, start, best)
        if is_small and is_thorough:
            best = restarts.try_random_starts(self, best, _STARTS_IF_ONE)
            if len(restarts.found) > 1:
                best = restarts.try_random_starts(self, best, _STARTS_IF_SEVERAL)
            affordable = _HELD_WORK / work_of(self) / self.size
            restarts.n_starts = int(np.clip(affordable, 3, FULL_STARTS)) if affordable >= 2 else 0
            restarts.is_cut_short = len(restarts.found) > 1 and restarts.n_starts < FULL_STARTS
        return best, restarts

    def _has_outliers(self, null: Floats) -> bool:
        """Leverage is measured at the null, since at the maximum a far row may have no weight."""
        inverse = self.plain.factor(null, self.plain.hessian(null)).inverse()
        most = _OUTLYING * (self.family.n_classes - 1)
        (count,) = reduce_rows(
            self.plain,
            null,
            inverse,
            lambda rows: [(np.einsum("naa->n", rows.hats()) > most).sum()],
        )
        return bool(count)

    def plain_loss(self, solution: Solution) -> float:
        """Carried over the last, negligible step by its gradient."""
        point = self._plain_point((solution.last or solution).parameters)
        return point.value + float(point.gradient.dot(solution.parameters - point.parameters))

    def _plain_point(self, parameters: Floats) -> Point:
        if self._known is None or self._known.parameters is not parameters:
            self._known = self.plain.loss(parameters, hessian=True)
        return self._known

    def prior(self, plain: Point) -> tuple[float, Floats]:
        """Its part of the value and the gradient, from the plain loss with its Hessian."""
        assert plain.hessian is not None
        factor = self.plain.factor(plain.parameters, plain.hessian)
        if not factor.is_complete:
            return inf, np.zeros(self.size)

        def sums(rows: Rows) -> Sums:
            assert isinstance(rows.likelihood, BinomialLikelihood | MultinomialLikelihood)
            slopes = rows.likelihood.curvature_slopes(rows.spreads)
            return [self.join(slopes.sum(axis=1), rows.matrix.rmatmul(slopes))]

        (gradient,) = reduce_rows(self.plain, plain.parameters, factor.inverse(), sums)
        return self.unit * (self._ceiling - factor.log_determinant()) / 2, -self.unit * gradient / 2
