"""Maximum likelihood, and the estimates that replace it where it has no finite answer."""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.fitting.study import Study
from logitkit.inference.aliasing import Aliasing
from logitkit.inference.estimates import Estimates, check_finite
from logitkit.inference.firth import Firth
from logitkit.inference.problem import Problem
from logitkit.inference.restarts import DISTINCT, FULL_STARTS, Restarts
from logitkit.inference.separating_terms import separating_terms
from logitkit.inference.separation import separating_candidates
from logitkit.inference.uncertainty import Optimum, Separation, add_uncertainty
from logitkit.progress import announce
from logitkit.solvers import FULL_PRECISION, Objective, Penalty, Solution, Status, solve
from logitkit.solvers.choice import solve_with
from logitkit.solvers.driver import FLAT
from logitkit.solvers.objective import Point

_PROBE_ROWS, _STILL = 32, 1e-6
# The standard deviation of a separated term's prior, where Firth's cannot be had. It is for an
# indicator, or for two standard deviations of a number.
PRIOR_DEVIATION = 2.5


@dataclass(frozen=True)
class Refit:
    """A repeat of a fit on other rows. It is only scored, so it needs no errors."""

    guesses: dict[str, float]  # Where it may start, by term of a single equation.


@dataclass
class Attempt:
    """The search for one problem's maximum likelihood."""

    problem: Problem
    aliased: Mask
    objective: Objective
    solution: Solution
    separation: Separation | None = None
    is_flat: bool = False  # Whether the maximum is finite, but as flat as if it were not.
    may_stop_short: bool = False  # Whether profile limits may, among many of Firth's maxima.
    undetermined: Floats | None = None


def maximise(study: Study, problem: Problem, terms: list[str], refit: Refit | None) -> Attempt:
    options, aliasing = study.options, Aliasing(problem)
    aliased = aliasing.given()
    objective = problem.objective(aliased)
    # On the way to Firth's estimates, the maximum serves only to test for separation.
    tolerance = FLAT if options.method == "firth" or refit else FULL_PRECISION
    start = None
    if refit and refit.guesses and not (aliased.any() or options.descent):
        guess = np.array([refit.guesses.get(term, 0.0) for term in terms])
        intercepts, coef = np.split(guess, [len(guess) - len(aliased)])
        start = problem.parameters(intercepts if problem.intercept else np.zeros(1), coef[None])
    (solution,) = solve_with(
        options.solver, objective, [objective.penalty], start, tolerance, seed=options.seed
    )
    check_finite(solution)
    attempt = Attempt(problem, aliased, objective, solution)
    if aliased.any():
        # A random mixture of the directions that change no score stands for them all.
        vectors = aliasing.null_vectors(aliased)
        mixed = (
            np.random.default_rng(0).uniform(0.5, 1.5, (problem.family.n_scores, len(vectors)))
            @ vectors
        )
        attempt.undetermined = problem.reported(
            Objective.join(problem.family.intercept_map @ mixed[:, 0], mixed[:, 1:])
        )
    if options.descent:
        return attempt
    if (candidates := separating_candidates(objective, _end(objective, solution))) is not None:
        announce("Testing for separation")
        sizes = objective.column_sizes[problem.places]
        importance = np.abs(problem.contrasts(solution.parameters) * sizes).max(axis=0)
        importance[: len(importance) - len(aliased)] = np.inf
        by_term = problem.contrasts(candidates.directions) * sizes
        if (named := separating_terms(candidates, by_term, importance)) is not None:
            unbounded = np.abs(by_term).max(axis=0) > 1e-9
            attempt.separation = Separation(
                named, candidates.is_complete, candidates.directions, unbounded
            )
    if attempt.separation is None and solution.status is Status.DIVERGING:
        solution.status, attempt.is_flat = Status.CONVERGED, True
    return attempt


def ml_estimates(study: Study, attempt: Attempt, cov: str | None) -> Estimates:
    """With no `cov`, there are no standard errors."""
    objective, solution = attempt.objective, attempt.solution
    if cov is not None and _has_moved(objective, solution):
        solution.last = None
    return _estimates(study, attempt, objective, solution, solution.value, cov)


def firth_estimates(study: Study, attempt: Attempt, cov: str | None, is_refit: bool) -> Estimates:
    announce("Finding Firth's estimates")
    end = _end(attempt.objective, attempt.solution)
    firth = Firth(attempt.objective, study.rows.unit_weight, known=end)
    is_finite = attempt.separation is None and attempt.solution.status is Status.CONVERGED
    best, restarts = firth.highest_maximum(end.parameters, is_finite, is_thorough=not is_refit)
    if restarts.is_cut_short and study.options.ci == "profile":
        restarts.n_starts, restarts.is_cut_short = 2 * FULL_STARTS, False
    attempt.may_stop_short = restarts.is_cut_short
    while True:
        found = _estimates(study, attempt, firth, best, firth.plain_loss(best), cov, restarts)
        # A profile may have passed through a point above the supposed maximum.
        lowest = restarts.found[0]
        if not lowest.value < best.value - DISTINCT:
            return found
        if (higher := restarts.try_start(firth, lowest.parameters, best)) is best:
            return found
        best = higher


def partial_ridge_estimates(study: Study, attempt: Attempt, cov: str | None) -> Estimates:
    """A weak normal prior on the separated columns alone leaves the other terms as they are."""
    assert attempt.separation is not None
    is_separated = attempt.separation.unbounded.max(axis=0)[-len(study.order) :][study.order]
    precisions = study.rows.unit_weight * (study.steps / PRIOR_DEVIATION) ** 2
    objective = attempt.objective.with_penalty(Penalty(precisions * is_separated))
    check_finite(solution := solve(objective, tolerance=FULL_PRECISION))
    solution.last = None
    loss = objective.loss(solution.parameters).value
    return _estimates(study, attempt, objective, solution, loss, cov)


def _estimates(
    study: Study,
    attempt: Attempt,
    objective: Objective,
    solution: Solution,
    loss: float,
    cov: str | None,
    restarts: Restarts | None = None,
) -> Estimates:
    problem = attempt.problem
    found = Estimates(problem.reported(solution.parameters), -loss, solution, attempt.aliased)
    found.undetermined = attempt.undetermined
    undefined = found.values.shape[1] - len(attempt.aliased) + np.flatnonzero(attempt.aliased)
    found.values[:, undefined] = np.nan
    if solution.status is Status.CONVERGED and cov is not None:
        announce("Finding standard errors")
        end = _end(objective, solution)
        optimum = Optimum(problem, objective, end, restarts or Restarts(), attempt.separation)
        add_uncertainty(found, optimum, cov, study.rows, study.options)
    return found


def _has_moved(objective: Objective, solution: Solution) -> bool:
    """A step that is negligible for the loss may still show in a weak term's standard error."""
    if solution.last is None:
        return False
    step = np.abs(objective.split(solution.parameters - solution.last.parameters)[1])
    sizes = np.abs(objective.source.probe(_PROBE_ROWS)).max(axis=0)
    return bool((step * np.maximum(sizes, 1.0) > _STILL).any())


def _end(objective: Objective, solution: Solution) -> Point:
    """The solver's last point, with its Hessian."""
    if solution.last is None or solution.last.hessian is None:
        solution.last = objective.evaluate(solution.parameters, hessian=True)
    return solution.last
