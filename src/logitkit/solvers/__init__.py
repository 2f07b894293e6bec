"""Optimisers for an `Objective`. They return a status, and neither print nor warn."""

from logitkit.solvers.default import solve, solve_path
from logitkit.solvers.driver import FLAT, FULL_PRECISION, Solution, Status, check_finite

__all__ = ["FLAT", "FULL_PRECISION", "Solution", "Status", "check_finite", "solve", "solve_path"]
