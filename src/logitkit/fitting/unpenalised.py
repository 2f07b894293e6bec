"""Maximum likelihood, with standard errors."""

import numpy as np

from logitkit.errors import InputError, listing
from logitkit.fitting.study import Study
from logitkit.inference.aliasing import aliased_columns
from logitkit.inference.covariance import standard_errors
from logitkit.inference.estimates import Estimates, check_finite
from logitkit.inference.problem import Problem
from logitkit.progress import announce
from logitkit.solvers import FULL_PRECISION, Status
from logitkit.solvers.choice import solve_with


def likelihood_estimates(study: Study, problem: Problem, cov: str) -> Estimates:
    options, aliased = study.options, aliased_columns(problem)
    objective = problem.objective(aliased)
    (solution,) = solve_with(
        options.solver, objective, [objective.penalty], None, FULL_PRECISION, seed=options.seed
    )
    check_finite(solution)
    if solution.runaway is not None:
        runaway = solution.runaway[problem.places].any(axis=0)[-len(aliased) :]
        raise InputError(
            f"The classes are separated by {listing(np.compress(runaway, study.recipe.column_names).tolist())}, so no finite estimates exist. "
        )
    estimates = Estimates(
        problem.reported(solution.parameters), -solution.value, solution, None, aliased
    )
    undefined = problem.places.shape[1] - len(aliased) + np.flatnonzero(aliased)
    estimates.values[:, undefined] = np.nan
    if solution.status is Status.CONVERGED:
        announce("Finding standard errors")
        estimates.errors = standard_errors(
            problem, objective, solution, cov, study.rows.are_frequencies
        )
        estimates.errors[:, undefined] = np.nan
    return estimates
