"""Maximum likelihood, and its replacements under separation: Firth's method or a partial ridge."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from logitkit._utils.progress import announce
from logitkit.core import Objective, Penalty
from logitkit.estimation.problem import Method, Problem, Refit
from logitkit.inference.aliasing import Aliasing
from logitkit.inference.firth import FULL_STARTS, SAME_OPTIMUM, Firth
from logitkit.inference.results import FitResult, Separation, Subproblem
from logitkit.inference.separation import separating_candidates, separating_terms
from logitkit.solvers import FULL_PRECISION, TIGHT_TOLERANCE, Status, check_finite, solve
from logitkit.solvers.settings import SolverSettings

_PROBE_ROWS, _NEGLIGIBLE_STEP = 32, 1e-6
# The standard deviation of a separated term's prior, where Firth's method is unavailable. It
# applies to the effect of an indicator, or of two standard deviations of a numeric column.
_PRIOR_STD = 2.5


def maximise(problem: Problem, subproblem: Subproblem, refit: Refit | None) -> FitResult:
    options, aliasing = problem.options, Aliasing(subproblem)
    aliased = aliasing.given()
    objective = subproblem.objective(aliased)
    # On the way to Firth's estimates, the maximum serves only to test for separation.
    tolerance = TIGHT_TOLERANCE if options.method == "firth" or refit else FULL_PRECISION
    start = None
    if refit and refit.start and not (aliased.any() or options.descent):
        initial = np.array([refit.start.get(term, 0.0) for term in problem.terms])
        intercepts, coef = np.split(initial, [len(initial) - len(aliased)])
        start = subproblem.parameters(
            intercepts if subproblem.intercept else np.zeros(1), coef[None]
        )
    (solution,) = SolverSettings(options.solver, tolerance, seed=options.seed).solve(
        objective, [objective.penalty], start
    )
    check_finite(solution)
    fit = FitResult(subproblem, objective, solution, -solution.value, aliased)
    if aliased.any():
        # One random combination of the null vectors represents the whole null space.
        vectors = aliasing.null_vectors(aliased)
        shape = subproblem.family.n_etas, len(vectors)
        mixed = np.random.default_rng(0).uniform(0.5, 1.5, shape) @ vectors
        fit.undetermined = subproblem.reported(
            Objective.join(subproblem.family.intercept_map @ mixed[:, 0], mixed[:, 1:])
        )
    if options.descent:
        return fit
    if (candidates := separating_candidates(objective, fit.last_point())) is not None:
        announce("Testing for separation")
        sizes = objective.column_sizes[subproblem.indices]
        importance = np.abs(subproblem.contrasts(solution.parameters) * sizes).max(axis=0)
        importance[: len(importance) - len(aliased)] = np.inf
        by_term = subproblem.contrasts(candidates.directions) * sizes
        if (named := separating_terms(candidates, by_term, importance)) is not None:
            unbounded = np.abs(by_term).max(axis=0) > 1e-9
            fit.separation = Separation(
                named, candidates.is_complete, candidates.directions, unbounded
            )
    if fit.separation is None and solution.status is Status.DIVERGING:
        solution.status, fit.is_flat = Status.CONVERGED, True
    return fit


@dataclass
class Unpenalised(Method):
    """A method that starts from each subproblem's maximum-likelihood fit, finite or not."""

    maxima: list[FitResult]
    is_maximum = True

    @abstractmethod
    def estimate(self, problem: Problem, maximum: FitResult) -> FitResult: ...

    def fit(self, problem: Problem) -> list[FitResult]:
        fits = [self.estimate(problem, maximum) for maximum in self.maxima]
        self.notes += dict.fromkeys(note for fit in fits for note in self._caveats(problem, fit))
        return fits

    def with_errors(self, problem: Problem, fit: FitResult) -> FitResult:
        if fit.solution.status is Status.CONVERGED and self.covariance is not None:
            announce("Finding standard errors")
            point = fit.last_point()
            factor = fit.objective.factor(point.parameters, np.asarray(point.hessian))
            if factor.is_complete:
                self.covariance.compute(fit, factor, problem.rows, problem.options)
        return fit

    def _caveats(self, problem: Problem, fit: FitResult) -> Iterator[str]:
        options = problem.options
        if fit.is_flat and options.method != "firth":
            yield (
                "The likelihood is almost flat, from an outlier or near separation. Try "
                "method='firth'."
            )
        if options.descent:
            yield "Separation is not tested under gradient descent."
        if fit.root is not None and self.covariance is not None:
            yield from self.covariance.caveats(fit, problem.rows)
        if fit.limits is None:
            return
        if fit.restarts.is_cut_short:
            yield (
                "WARNING: Firth's likelihood has several maxima here, so some intervals may be too "
                "narrow. ci='profile' searches longer. Fewer terms, or C='cv', would serve better."
            )
        if options.ci == "profile" and np.isnan(fit.limits[:, np.isfinite(fit.values)]).any():
            yield "Some profile limits could not be found, and are null."
        elif np.isnan(fit.limits[:, fit.is_separated]).any():
            yield (
                "Some separated terms have no interval or p-value, which would take long to find. "
                "Set ci='profile' to get them."
            )


class MaximumLikelihood(Unpenalised):
    name = "ml"

    def estimate(self, problem: Problem, maximum: FitResult) -> FitResult:
        solution, objective = maximum.solution, maximum.objective
        if self.covariance is not None and solution.last is not None:
            # A step that is negligible for the loss may still show in a weak term's error.
            step = np.abs(objective.split(solution.parameters - solution.last.parameters)[1])
            sizes = np.abs(objective.source.probe(_PROBE_ROWS)).max(axis=0)
            if (step * np.maximum(sizes, 1.0) > _NEGLIGIBLE_STEP).any():
                solution.last = None
        return self.with_errors(problem, maximum)


@dataclass
class FirthMethod(Unpenalised):
    is_thorough: bool = True  # Whether to try random starts.
    name = "firth"

    def estimate(self, problem: Problem, maximum: FitResult) -> FitResult:
        announce("Finding Firth's estimates")
        end = maximum.last_point()
        firth = Firth(maximum.objective, problem.rows.unit_weight, known=end)
        is_finite = maximum.separation is None and maximum.solution.status is Status.CONVERGED
        best, restarts = firth.highest_maximum(end.parameters, is_finite, self.is_thorough)
        if restarts.is_cut_short and problem.options.ci == "profile":
            restarts.n_starts, restarts.is_cut_short = 2 * FULL_STARTS, False
        start = replace(maximum, objective=firth, restarts=restarts)
        while True:
            fit = replace(start, solution=best, loglik=-firth.unpenalised_loss(best))
            self.with_errors(problem, fit)
            # A profile may have passed through a point above the supposed maximum.
            lowest = restarts.optima[0]
            if not lowest.value < best.value - SAME_OPTIMUM:
                return fit
            if (higher := restarts.try_start(firth, lowest.parameters, best)) is best:
                return fit
            best = higher


class PartialRidge(Unpenalised):
    """A weak normal prior on the separated columns alone leaves the other terms as they are."""

    name = "partial_ridge"
    remedy = (
        "the separated terms have a normal prior with a standard deviation of "
        f"{_PRIOR_STD}. The others have none."
    )

    def estimate(self, problem: Problem, maximum: FitResult) -> FitResult:
        if maximum.separation is None:
            return self.with_errors(problem, maximum)
        unbounded = maximum.separation.unbounded.max(axis=0)
        is_separated = unbounded[-len(problem.order) :][problem.order]
        precisions = problem.rows.unit_weight * (problem.typical_changes / _PRIOR_STD) ** 2
        objective = maximum.objective.with_penalty(Penalty(precisions * is_separated))
        check_finite(solution := solve(objective, tolerance=FULL_PRECISION))
        solution.last, loglik = None, -objective.loss(solution.parameters).value
        fit = replace(maximum, objective=objective, solution=solution, loglik=loglik)
        return self.with_errors(problem, fit)
