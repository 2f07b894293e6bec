"""Objectives, and the functions that minimise them. Solvers neither print nor warn."""

from logitkit.solvers.auto import solve
from logitkit.solvers.driver import FULL_PRECISION, Solution, Status
from logitkit.solvers.factor import Factor
from logitkit.solvers.objective import Objective
from logitkit.solvers.penalty import Penalty

__all__ = ["FULL_PRECISION", "Factor", "Objective", "Penalty", "Solution", "Status", "solve"]
