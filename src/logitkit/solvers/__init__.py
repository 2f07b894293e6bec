"""Optimisers for an `Objective`. They return a status, and neither print nor warn."""

from logitkit.solvers.default import solve, solve_path
from logitkit.solvers.driver import FULL_PRECISION, TIGHT_TOLERANCE, Solution, Status, check_finite

__all__ = [
    "FULL_PRECISION",
    "TIGHT_TOLERANCE",
    "Solution",
    "Status",
    "check_finite",
    "solve",
    "solve_path",
]
