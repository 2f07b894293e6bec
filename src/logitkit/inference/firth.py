"""Firth's penalised likelihood, and a multi-start search among its local optima."""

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

SAME_OPTIMUM = 1e-3  # Optima whose values are closer than this are taken to be the same.
FULL_STARTS = 10
_SEARCH_TOLERANCE = 1e-7
_MAX_EVALUATIONS = 120  # A start that needs more is stuck where probabilities are 0 or 1.
_START_SCALES = 4.0, 2.0, 6.0  # Of random starts, in standard errors.
_MAX_STRETCH = 3.0
_FRACTIONS = 0.4, 0.1, 0.025, 0.006  # Of the way from the null model to the estimate.
_HIGH_LEVERAGE = 0.2
_SMALL_WORK = 4e5
_STARTS_IF_ONE, _STARTS_IF_SEVERAL = 6, 60
_PROFILE_WORK = 2e6


@dataclass
class Restarts:
    """The local optima found so far, best first, with or without a contrast held fixed."""

    n_starts: int = 0  # With a contrast fixed, stop after this many starts in a row gain nothing.
    is_cut_short: bool = False  # Whether those are too few for an objective with several optima.
    optima: list[Solution] = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(self, solution: Solution) -> None:
        insort(self.optima, solution, key=attrgetter("value"))

    def try_start(
        self, objective: Objective, start: Floats, best: Solution, constraint: Floats | None = None
    ) -> Solution:
        """Minimise from `start`, and return the better of that optimum and `best`."""
        solution = minimise_by_scoring(
            objective, start, constraint, _SEARCH_TOLERANCE, _MAX_EVALUATIONS
        )
        if solution.status is not Status.CONVERGED:
            return best
        has_converged = best.status is Status.CONVERGED
        if abs(solution.value - best.value) < SAME_OPTIMUM and has_converged:
            return best
        is_better = solution.value < best.value or not has_converged
        if is_better:
            solution = minimise_by_scoring(objective, solution.parameters, constraint)
        self.add(solution)
        return solution if is_better else best

    def try_random_starts(
        self, objective: Objective, best: Solution, n_starts: int, constraint: Floats | None = None
    ) -> Solution:
        """Restart near the best optimum until `n_starts` starts in a row fail to improve on it."""
        n_failures = 0
        while n_failures < n_starts and best.last is not None and best.last.hessian is not None:
            root = objective.factor(best.last.parameters, best.last.hessian).inverse_root()
            scale = _START_SCALES[n_failures % len(_START_SCALES)] * np.sqrt(objective.unit)
            move = scale * self.random.normal(size=objective.size) @ root
            if n_failures % 2:  # Under separation, other optima lie at other scales.
                stretch = _MAX_STRETCH ** self.random.uniform(-1, 1) - 1
                move = move / 2 + stretch * best.parameters
            if constraint is not None:
                direction = root.T @ (root @ constraint)
                move -= direction * constraint.dot(move) / constraint.dot(direction)
            tried = self.try_start(objective, best.parameters + move, best, constraint)
            best, n_failures = tried, n_failures + 1 if tried is best else 0
        return best


def work_of(objective: Objective) -> float:
    """Estimate the operations in one evaluation, in a way that is the same for every backend."""
    k, size = objective.family.n_etas, objective.size
    return 1e4 + objective.n_rows * k * min(size, 40 * k) + size**3 / 200


class Firth(Objective):
    """The loss minus half the log-determinant of the Fisher information (Jeffreys prior).

    `hessian` is that information. The prior is scaled so that a row of weight `unit` is one
    observation. `known` is a point of the unpenalised `base`, with its Hessian, that can be reused.
    """

    rounding = 1e-8  # A determinant loses more digits than a sum.

    def __init__(self, base: Objective, unit: float = 1.0, known: Point | None = None) -> None:
        super().__init__(base.source, base.family, base.penalty, base.has_intercepts, base.free)
        self.unpenalised, self.free, self.unit = base, base.free, unit
        self._known = known
        # Solver tolerances are relative to the value, so it must stay positive. Adding Hadamard's
        # upper bound on the log-determinant ensures that.
        squares = base.class_totals.sum() * base.column_sizes**2
        squares[squares == 0] = 1.0
        identified = base.identified()
        squares = squares if identified is None else squares[identified]
        self._hadamard_bound = float(np.log(squares).sum())

    def restricted_to(self, smaller: Objective) -> "Firth":
        """Return the same function, varying only the parameters that are free in `smaller`."""
        constraint = copy(self)
        constraint.free = smaller.free
        return constraint

    def factor(self, parameters: Floats, hessian: Floats) -> Cholesky:
        if self.free is self.unpenalised.free:
            return self.unpenalised.factor(parameters, hessian)
        return super().factor(parameters, hessian)

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        point = self._unpenalised_point(parameters)
        value, gradient = self.prior(point)
        return Point(parameters, point.value + value, point.gradient + gradient, point.hessian)

    def highest_maximum(
        self, estimate: Floats, is_finite: bool, is_thorough: bool = True
    ) -> tuple[Solution, Restarts]:
        """Return the best optimum found, and the search state that profiling goes on with.

        Outliers and separation can give several maxima, some on the line from the null model to the
        unpenalised `estimate`. A small problem is restarted from points on that line and from
        random ones; a large one only from points on it that are already better.
        """
        null, restarts = self.null_parameters(), Restarts()
        restarts.add(best := minimise_by_scoring(self, estimate if is_finite else null))
        is_small = work_of(self) < (_SMALL_WORK / 10 if is_finite else _SMALL_WORK)
        is_small = is_small and (not is_finite or self._has_outliers(null))
        for fraction in (*_FRACTIONS, *[0.0] * is_finite) if is_small or not is_finite else ():
            start = null + fraction * (estimate - null)
            if is_small or self.loss(start).value < best.value:
                best = restarts.try_start(self, start, best)
        if is_small and is_thorough:
            best = restarts.try_random_starts(self, best, _STARTS_IF_ONE)
            if len(restarts.optima) > 1:
                best = restarts.try_random_starts(self, best, _STARTS_IF_SEVERAL)
            affordable = _PROFILE_WORK / work_of(self) / self.size
            restarts.n_starts = int(np.clip(affordable, 3, FULL_STARTS)) if affordable >= 2 else 0
            restarts.is_cut_short = len(restarts.optima) > 1 and restarts.n_starts < FULL_STARTS
        return best, restarts

    def _has_outliers(self, null: Floats) -> bool:
        """Leverage is measured at the null, since at the maximum a far row may have no weight."""
        inverse = self.unpenalised.factor(null, self.unpenalised.hessian(null)).inverse()
        threshold = _HIGH_LEVERAGE * (self.family.n_classes - 1)

        def count(rows: Rows) -> Sums:
            return [(np.einsum("naa->n", rows.hats()) > threshold).sum()]

        return bool(reduce_rows(self.unpenalised, null, inverse, count)[0])

    def unpenalised_loss(self, solution: Solution) -> float:
        """Return the unpenalised loss, extrapolated linearly over the last, negligible step."""
        point = self._unpenalised_point((solution.last or solution).parameters)
        return point.value + float(point.gradient.dot(solution.parameters - point.parameters))

    def _unpenalised_point(self, parameters: Floats) -> Point:
        if self._known is None or self._known.parameters is not parameters:
            self._known = self.unpenalised.loss(parameters, hessian=True)
        return self._known

    def prior(self, point: Point) -> tuple[float, Floats]:
        """Return the penalty's value and gradient, given the unpenalised loss with its Hessian."""
        assert point.hessian is not None
        factor = self.unpenalised.factor(point.parameters, point.hessian)
        if not factor.is_complete:
            return inf, np.zeros(self.size)

        def sums(rows: Rows) -> Sums:
            assert isinstance(rows.likelihood, BinomialLikelihood | MultinomialLikelihood)
            slopes = rows.likelihood.curvature_derivatives(rows.eta_covariances)
            return [self.join(slopes.sum(axis=1), rows.matrix.rmatmul(slopes))]

        (gradient,) = reduce_rows(self.unpenalised, point.parameters, factor.inverse(), sums)
        value = self.unit * (self._hadamard_bound - factor.log_determinant()) / 2
        return value, -self.unit * gradient / 2
