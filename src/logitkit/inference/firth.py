"""Search from several starts, for an objective that may have several optima."""

from bisect import insort
from copy import copy
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Cholesky, Objective, Point, Sums
from logitkit.core.families.binomial import BinomialLikelihood
from logitkit.core.families.multinomial import MultinomialLikelihood
from logitkit.inference.leverage import Rows, reduce_rows
from logitkit.solvers import Solution, Status
from logitkit.solvers.newton import minimise_by_scoring

DISTINCT = 1e-3  # Optima whose values are closer than this are taken to be the same.
FULL_STARTS = 10
_SEARCH_TOLERANCE = 1e-7
_EVALUATIONS = 120  # A start that needs more has been lost among saturated rows.
_SPREADS = 4.0, 2.0, 6.0  # In standard errors.
_MOST_STRETCH = 3.0
_SHARES = 0.4, 0.1, 0.025, 0.006
_OUTLYING = 0.2
_SMALL_WORK = 4e5
_STARTS_IF_ONE, _STARTS_IF_SEVERAL = 6, 60
_HELD_WORK = 2e6


@dataclass
class Restarts:
    """The optima that have been found, with or without a contrast held, from the best."""

    n_starts: int = 0  # So many in a row must lead to nothing better, when a contrast is held.
    is_cut_short: bool = False  # Whether those are too few for an objective with several optima.
    found: list[Solution] = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(self, solution: Solution) -> None:
        insort(self.found, solution, key=attrgetter("value"))

    def try_start(
        self, objective: Objective, start: Floats, best: Solution, held: Floats | None = None
    ) -> Solution:
        """Return the optimum that it leads to if that is better than `best`, or else `best`."""
        solution = minimise_by_scoring(objective, start, held, _SEARCH_TOLERANCE, _EVALUATIONS)
        if solution.status is not Status.CONVERGED:
            return best
        is_sound = best.status is Status.CONVERGED
        if abs(solution.value - best.value) < DISTINCT and is_sound:
            return best
        is_better = solution.value < best.value or not is_sound
        if is_better:
            solution = minimise_by_scoring(objective, solution.parameters, held)
        self.add(solution)
        return solution if is_better else best

    def try_random_starts(
        self, objective: Objective, best: Solution, n_starts: int, held: Floats | None = None
    ) -> Solution:
        """Around the best so far, until so many in a row have led to nothing better."""
        n_in_vain = 0
        while n_in_vain < n_starts and best.last is not None and best.last.hessian is not None:
            root = objective.factor(best.last.parameters, best.last.hessian).inverse_root()
            spread = _SPREADS[n_in_vain % len(_SPREADS)] * np.sqrt(objective.unit)
            move = spread * self.random.normal(size=objective.size) @ root
            if n_in_vain % 2:  # Under separation, other optima lie at other scales.
                stretch = _MOST_STRETCH ** self.random.uniform(-1, 1) - 1
                move = move / 2 + stretch * best.parameters
            if held is not None:
                along = root.T @ (root @ held)
                move -= along * held.dot(move) / held.dot(along)
            tried = self.try_start(objective, best.parameters + move, best, held)
            best, n_in_vain = tried, n_in_vain + 1 if tried is best else 0
        return best


def work_of(objective: Objective) -> float:
    """About the cells that one evaluation visits. Unlike a cost, it is the same off memory."""
    k, size = objective.family.n_etas, objective.size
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

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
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
