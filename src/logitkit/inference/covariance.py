"""Standard errors: from the model's own information, or robust to the model being wrong."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.problem import Problem
from logitkit.solvers import Factor, Objective, Solution


def standard_errors(problem: Problem, objective: Objective, solution: Solution, cov: str) -> Floats:
    """Return (equations, terms). Those that the data do not determine are NaN."""
    hessian = solution.last.hessian
    if hessian is None:
        hessian = objective.evaluate(solution.parameters, hessian=True).hessian
        assert hessian is not None
    factor = Factor(hessian, objective.identified())
    if cov == "model":
        variances = np.square(problem.reported(factor.inverse_root())).sum(axis=0)
    else:
        bread = problem.reported(factor.inverse())
        meat = objective.score_products(solution.parameters, problem.rows.are_frequencies)
        variances = (bread * np.tensordot(meat, bread, 1)).sum(axis=0)
    return np.sqrt(np.where(factor.is_complete & (variances > 0), variances, np.nan))
