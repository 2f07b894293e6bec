"""The method for a penalty with kinks."""

from functools import cached_property

from logitkit.arrays import Floats
from logitkit.solvers.column_newton import ColumnNewton, Columns
from logitkit.solvers.driver import Proposal, Solution, Status, minimise
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.plan import diagonal_rung, ladder, suits_columns
from logitkit.solvers.proximal import Proximal

# Copying the matrix by columns and sweeping it costs about as much as this many plain steps.
_COLUMNS_COST = 10


def proximal_for(objective: Objective) -> Proximal:
    if suits_columns(objective):
        return _ThenByColumns([diagonal_rung(objective)])
    return Proximal(ladder(objective))


class _ThenByColumns(Proximal):
    """A diagonal is enough while the penalty is strong. Once it proves slow, it is given up."""

    def propose(self, point: Point) -> Proposal | None:
        is_slow = self._objective.kinks is not None and self._all_waste > _COLUMNS_COST
        return None if is_slow else super().propose(point)

    def minimise(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        first = super().minimise(objective, start, tolerance, max_steps)
        if first.status is not Status.STALLED or objective.kinks is None:
            return first
        method = ColumnNewton(objective, self._columns, tolerance)
        trace = first.trace[:-1]
        solution = minimise(objective, method, first.parameters, tolerance, max_steps - len(trace))
        solution.trace = trace + solution.trace
        return solution

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self._objective)
