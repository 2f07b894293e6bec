"""Maximum likelihood, or Firth's estimates where that has no finite answer."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.fitting.study import Study
from logitkit.inference.aliasing import Aliasing
from logitkit.inference.covariance import covariance_root
from logitkit.inference.estimates import Estimates, check_finite
from logitkit.inference.firth import Firth
from logitkit.inference.problem import Problem
from logitkit.inference.profile import profile_limits
from logitkit.inference.separating_terms import separating_terms
from logitkit.inference.separation import separating_candidates
from logitkit.normal import critical_value
from logitkit.progress import announce
from logitkit.solvers import FULL_PRECISION, Objective, Solution, Status
from logitkit.solvers.choice import solve_with
from logitkit.solvers.driver import FLAT
from logitkit.solvers.objective import Point

_PROBE_ROWS, _STILL = 32, 1e-6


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
    separating: Mask | None = None  # By reported term.
    is_complete: bool = False  # Whether that separation is.
    is_flat: bool = False  # Whether the maximum is finite, but as flat as if it were not.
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
        attempt.separating = separating_terms(candidates, by_term, importance)
        attempt.is_complete = candidates.is_complete
    if attempt.separating is None and solution.status is Status.DIVERGING:
        solution.status, attempt.is_flat = Status.CONVERGED, True
    return attempt


def estimates(study: Study, attempt: Attempt, use_firth: bool, cov: str | None) -> Estimates:
    """With no `cov`, there are no standard errors."""
    problem = attempt.problem
    plain = attempt.objective
    solution = attempt.solution
    rows = study.rows
    objective, loss, unit = plain, solution.value, 1.0
    if use_firth:
        announce("Finding Firth's estimates")
        end = _end(plain, solution)
        unit = 1.0 if rows.are_frequencies else rows.mean_weight
        objective = Firth(plain, unit, known=end)
        is_finite = attempt.separating is None and solution.status is Status.CONVERGED
        solution = objective.best_of_starts(end.parameters, is_finite)
        loss = objective.plain_loss(solution)
    found = Estimates(problem.reported(solution.parameters), -loss, solution, attempt.aliased)
    found.undetermined = attempt.undetermined
    undefined = found.values.shape[1] - len(attempt.aliased) + np.flatnonzero(attempt.aliased)
    found.values[:, undefined] = np.nan
    if solution.status is not Status.CONVERGED or cov is None:
        return found

    announce("Finding standard errors")
    if not use_firth and _has_moved(objective, solution):
        solution.last = None
    end = _end(objective, solution)
    assert end.hessian is not None
    factor = objective.factor(end.parameters, end.hessian)
    if factor.is_complete:
        root = covariance_root(plain, solution.parameters, factor, cov, rows)
        found.root = problem.reported(root * (sqrt(unit) if cov == "model" else 1))
    if found.root is not None and cov != "model":
        # Where scores cancel exactly within every group, a sandwich holds only rounding error.
        by_model = np.hypot.reduce(problem.reported(factor.inverse_root())) * sqrt(
            min(rows.mean_weight, 1)
        )
        found.root *= np.hypot.reduce(found.root) > 1e-6 * by_model
    if factor.is_complete and study.options.ci == "profile":
        defined = np.isfinite(found.values)
        contrasts = problem.reported(np.eye(objective.size))[:, defined].T
        z = critical_value(study.options.level) * sqrt(unit)
        found.limits = np.full((2, *defined.shape), np.nan)
        found.limits[:, defined] = profile_limits(objective, end, factor, contrasts, z)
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
