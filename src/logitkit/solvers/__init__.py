"""Objectives, and the functions that minimise them. Solvers neither print nor warn."""

from logitkit.solvers.auto import solve, solve_path
from logitkit.solvers.cholesky import Cholesky
from logitkit.solvers.driver import FULL_PRECISION, Solution, Status
from logitkit.solvers.objective import Objective
from logitkit.solvers.penalty import Penalty
from logitkit.solvers.shrinkage import Shrinkage

__all__ = [
    "FULL_PRECISION",
    "Cholesky",
    "Objective",
    "Penalty",
    "Shrinkage",
    "Solution",
    "Status",
    "solve",
    "solve_path",
]
