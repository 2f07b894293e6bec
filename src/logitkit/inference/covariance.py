"""Standard errors: from the model's own information, or robust to the model being wrong."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.problem import Problem
from logitkit.solvers import Objective, Solution


def standard_errors(
    problem: Problem, objective: Objective, solution: Solution, cov: str, frequencies: bool
) -> Floats:
    """Return (equations, terms). Those that the data do not determine are NaN."""
    at = solution.parameters
    factor = objective.factor(
        at, objective.hessian(at) if solution.hessian is None else solution.hessian
    )
    root = factor.inverse_root()
    if cov == "model":
        parts = problem.reported(root)
    else:
        values, vectors = np.linalg.eigh(root @ objective.score_products(at, frequencies) @ root.T)
        parts = problem.reported((vectors * np.sqrt(np.maximum(values, 0))).T @ root)
    errors = np.hypot.reduce(parts, axis=0)
    return np.where(factor.is_complete & (errors > 0), errors, np.nan)
