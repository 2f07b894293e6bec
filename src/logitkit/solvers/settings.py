"""Dispatch to the solver that the user has chosen: the default one, or gradient descent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit._utils.threads import worker_threads
from logitkit.core import Objective, Penalty
from logitkit.options import MAX_STEPS, TOLERANCE, Solver, descent_solver
from logitkit.solvers.default import solve_path
from logitkit.solvers.driver import Solution, Status
from logitkit.solvers.gradient.descent import descend


class SolverSettings(NamedTuple):
    solver: Solver = "auto"
    tolerance: float = TOLERANCE
    max_steps: int = MAX_STEPS
    threads: int | None = None
    seed: object = 0

    def solve(
        self, objective: Objective, penalties: Sequence[Penalty], start: Floats | None = None
    ) -> list[Solution]:
        """Solve at each penalty. Gradient descent has its own limits, and uses no warm starts."""
        if (descent := descent_solver(self.solver)) is None:
            return solve_path(
                objective, penalties, start, self.tolerance, self.max_steps, self.threads
            )
        with np.errstate(all="ignore"), worker_threads(self.threads):
            objectives = map(objective.with_penalty, penalties)
            solutions = [descend(each, descent, start, self.seed) for each in objectives]
        if any(solution.status is Status.BLOWN_UP for solution in solutions):
            raise diverged(descent.learning_rate)
        return solutions


def diverged(rate: float | None) -> InputError:
    return InputError(
        f"The descent diverges at learning_rate={rate}. Lower it, scale the columns, or leave it "
        "as None to have a safe one chosen."
    )
