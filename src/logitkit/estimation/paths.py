"""Regularisation paths: the penalty, the grid of C, the fits along it and the choice among them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit._utils.errors import InputError
from logitkit.core import ModelType, Objective, Penalty
from logitkit.core.families.base import Family
from logitkit.core.penalty import NonSmooth
from logitkit.core.source import Source
from logitkit.options.solver import Solver, descent_solver
from logitkit.solvers import FULL_PRECISION, Solution, Status, check_finite, solve
from logitkit.solvers.driver import Overflow
from logitkit.solvers.settings import SolverSettings

# A ridge never sets coefficients to zero, so its grid starts where that of this l1_ratio would.
_MIN_L1_RATIO = 0.01
# Keeps rounding error from letting one coefficient in at the start of a grid.
_MARGIN = 1e-7


@dataclass(frozen=True, slots=True)
class PenaltyShape:
    """With w = coef * scales, the penalty is factors * (r |w| + (1 - r) w^2 / 2) / C."""

    factors: Floats
    bounds: tuple[Floats, Floats] | None = None
    scales: Floats | float = 1.0

    def penalty(self, C: float, l1_ratio: float) -> Penalty:
        l1 = self.factors * (self.scales / C)
        l2 = l1 * (self.scales * (1 - l1_ratio))
        if self.bounds is None and not (l1_ratio and l1.any()):
            return Penalty(l2)
        return Penalty(l2, NonSmooth(l1_ratio * l1, *self._limits))

    @property
    def _limits(self) -> tuple[Floats, Floats]:
        shape = self.factors.shape
        return self.bounds or (np.broadcast_to(-np.inf, shape), np.broadcast_to(np.inf, shape))

    def lambda_max(self, objective: Objective) -> float:
        """Return the smallest 1 / C at which a lasso sets every penalised coefficient to zero."""
        lasso = self.penalty(1.0, 1.0)
        if lasso.nonsmooth is None or not lasso.nonsmooth.l1.any():
            raise InputError("No term has a penalty factor above 0, so there is nothing to choose.")
        objective = objective.with_penalty(lasso)
        start, nonsmooth = objective.null_parameters(), objective.nonsmooth
        assert nonsmooth is not None
        columns = np.flatnonzero(
            nonsmooth.clip(start)[-objective.n_columns :] + (lasso.nonsmooth.l1 == 0)
        )
        if len(columns) or objective.source.has_offsets:
            null = objective.with_columns(columns, objective.source.columns(columns))
            start[objective.indices(columns)] = solve(null, tolerance=FULL_PRECISION).parameters
        descent = nonsmooth.descent_slope(start, objective.loss(start).gradient)
        return float(np.max(descent[nonsmooth.l1 > 0] / nonsmooth.l1[nonsmooth.l1 > 0]))

    def rescaled(self, scale: Floats) -> "PenaltyShape":
        """Return the same penalty for columns that have been divided by `scale`."""
        bounds = self.bounds and (self.bounds[0] * scale, self.bounds[1] * scale)
        return replace(self, bounds=bounds, scales=self.scales / scale)


def checked_penalty_shape(
    factors: Floats, lower: Floats, upper: Floats, names: Sequence[object]
) -> PenaltyShape:
    if (invalid := ~((factors >= 0) & (factors < np.inf))).any():
        index = int(invalid.argmax())
        raise InputError(
            f"penalty_factors must be finite and at least 0, but {names[index]!r} has "
            f"{factors[index]:g}."
        )
    if (invalid := ~((lower <= upper) & (lower < np.inf) & (upper > -np.inf))).any():
        index = int(invalid.argmax())
        raise InputError(
            f"lower_bounds and upper_bounds leave no value for {names[index]!r}: they are "
            f"{lower[index]:g} and {upper[index]:g}."
        )
    is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    return PenaltyShape(factors, (lower.copy(), upper.copy()) if is_bounded else None)


@dataclass(slots=True)
class Fit:
    """The coefficients at one penalty."""

    intercepts: Floats
    coef: Floats
    solutions: Sequence[Solution]  # One for each subproblem.
    present: Mask | None = None  # Which classes had rows, if not all.

    @classmethod
    def of(
        cls, objectives: Sequence[Objective], solutions: Sequence[Solution], solver: Solver
    ) -> "Fit":
        """Multinomial coefficients sum to zero, unless a gradient descent left them otherwise."""
        for objective, solution in zip(objectives, solutions, strict=True):
            check_finite(solution)
            if descent_solver(solver) is None:
                solution.parameters = objective.sum_to_zero(solution.parameters)
        pairs = [each.split(s.parameters) for each, s in zip(objectives, solutions, strict=True)]
        joined = pairs[0] if len(pairs) == 1 else map(np.concatenate, zip(*pairs, strict=True))
        intercepts, coef = joined
        return cls(intercepts, coef, solutions)

    @property
    def converged(self) -> bool:
        return all(solution.status is Status.CONVERGED for solution in self.solutions)

    @property
    def n_iter(self) -> int:
        return max(len(solution.trace) for solution in self.solutions)


def starts(objectives: Sequence[Objective], start: Fit | None) -> Sequence[Floats | None]:
    n = len(objectives)
    if start is None or start.intercepts.size + start.coef.size != n * objectives[0].size:
        return [None] * n
    intercepts = start.intercepts * objectives[0].has_intercepts
    return list(map(Objective.join, np.split(intercepts, n), np.split(start.coef, n)))


@dataclass(slots=True)
class PenalisedProblem:
    """The objectives and penalty of a path. Both `fit` and the estimators solve through this."""

    subproblems: Sequence[tuple[Family, Source]]
    has_intercept: bool
    penalty_shape: PenaltyShape
    settings: SolverSettings
    uninformed: Container[int] = ()  # Subproblems whose rows say nothing of the coefficients.

    def objectives(self, penalty: Penalty) -> list[Objective]:
        return [Objective(rows, own, penalty, self.has_intercept) for own, rows in self.subproblems]

    def grid(self, size: int, l1_ratio: float) -> Floats:
        """Return log-spaced values of C, starting where every coefficient is zero."""
        objectives = self.objectives(self.penalty_shape.penalty(1.0, 1.0))
        maxima = list(map(self.penalty_shape.lambda_max, objectives))
        if not np.isfinite(maxima).all():
            raise Overflow
        lambda_max, first = (1 + _MARGIN) * max(maxima) or 1.0, objectives[0]
        # With more columns than rows, a weak penalty only interpolates the data.
        span = 1e4 if first.n_rows > first.n_columns else 1e2
        return np.geomspace((l1_ratio or _MIN_L1_RATIO) / lambda_max, span / lambda_max, size)

    def solve(self, Cs: Sequence[float], l1_ratio: float, start: Fit | None = None) -> list[Fit]:
        """Return a fit for each C, in the order given."""
        order = sorted(range(len(Cs)), key=Cs.__getitem__)
        penalties = [self.penalty_shape.penalty(Cs[index], l1_ratio) for index in order]
        objectives = self.objectives(penalties[-1])
        paths = [
            [_at_zero(objective)] * len(Cs)
            if subproblem in self.uninformed
            else self.settings.solve(objective, penalties, first)
            for subproblem, (objective, first) in enumerate(
                zip(objectives, starts(objectives, start), strict=True)
            )
        ]
        fits = {}
        for index, solutions in zip(order, zip(*paths, strict=True), strict=True):
            fits[index] = Fit.of(objectives, solutions, self.settings.solver)
        return [fits[index] for index in range(len(Cs))]


def _at_zero(objective: Objective) -> Solution:
    parameters = objective.feasible(np.zeros(objective.size))
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(objective.evaluate(parameters).gradient).all()
    return Solution(parameters, Status.CONVERGED if is_finite else Status.NOT_FINITE, [0.0])


def log_likelihoods(model_type: ModelType, eta: Floats, intercepts: Floats, y: Integers) -> Floats:
    """Return each row's log-likelihood (n, fits) from eta (fits * k, n), intercepts (fits, m)."""
    observed = y.astype(np.intp) * len(y) + np.arange(len(y))
    by_fit = zip(np.split(eta, len(intercepts)), intercepts, strict=True)
    return np.array([model_type.log_probabilities(*fit).take(observed) for fit in by_fit]).T


def standard_errors(scores: Floats) -> Floats:
    """Return the standard errors of the means over folds, which are the first axis."""
    return scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1))


def best_index(scores: Floats, Cs: Floats, one_standard_error: bool) -> tuple[int, int]:
    """Index the best l1_ratio and C in scores (folds, ratios, Cs). Ties go to the smaller C."""
    scores = scores[~np.isnan(scores).all(axis=(1, 2))]
    if not len(scores) or np.isnan(means := scores.mean(axis=0)).all():
        raise InputError("scoring is undefined on these folds. Choose another scorer or cv.")
    ratio, index = np.unravel_index(np.nanargmax(means), means.shape)
    margin = standard_errors(scores)[ratio, index] if one_standard_error else 0.0
    is_close = means[ratio] >= means[ratio, index] - margin
    return int(ratio), int(np.where(is_close, Cs, np.inf).argmin())
