"""Fit only the columns that may be non-zero, and check the others against all the rows."""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.solvers.costs import MAX_MATRIX_SIZE
from logitkit.solvers.driver import Solution, Status
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.proximal import Proximal

_FEWEST = 100
# With this many rows for each column, the first gradient already tells which columns will enter.
_AMPLE_ROWS = 10
# A column pulled this nearly as hard as its penalty holds is likely to enter soon.
_NEARLY = 0.7
# While the set still lacks many columns, fitting it precisely would be wasted.
_LOOSE = 1e-2


class WorkingSet:
    """Solves one objective at one penalty after another, keeping the set while it serves."""

    def __init__(self, make_method: Callable[[Objective], Proximal]) -> None:
        self._make_method = make_method
        self._columns: Integers = np.empty(0, dtype=np.intp)
        self._loss: Point | None = None
        self._method: Proximal | None = None

    def minimise(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        start = objective.null_parameters() if start is None else start
        trace: list[float] = []
        solution, goal = None, _LOOSE
        while True:
            if self._method is not None and len(self._columns) == objective.n_columns:
                solution = self._method.minimise(
                    objective, start, tolerance, max_steps - len(trace)
                )
                solution.trace = trace + solution.trace
                return solution
            if self._loss is None or not np.array_equal(start, self._loss.parameters):
                self._loss = objective.loss(start)
            point = objective.penalised_point(self._loss)
            if not np.isfinite(point.value + point.gradient.sum()):
                return Solution(start, Status.NOT_FINITE, [point.value])

            urges = _urges(objective, point)
            n_lacking = np.count_nonzero(urges > 1) - np.count_nonzero(urges[self._columns] > 1)
            if solution and (
                solution.status is Status.OUT_OF_STEPS or (goal == tolerance and not n_lacking)
            ):
                return Solution(start, solution.status, [*trace, point.value])
            goal = tolerance
            if n_lacking or self._method is None:
                self._choose(objective, urges)
                if np.count_nonzero(urges > 1) > len(self._columns):
                    goal = max(tolerance, _LOOSE)
            assert self._method is not None
            places, loss = objective.places(self._columns), self._loss
            self._method.remember(Point(start[places], loss.value, loss.gradient[places]))
            if len(self._columns) == objective.n_columns:
                continue
            part = objective.with_columns(self._columns, self._source)
            solution = self._method.minimise(part, start[places], goal, max_steps - len(trace))
            trace += solution.trace[:-1] or solution.trace
            start = np.zeros(objective.size)
            start[places] = solution.parameters

    def _choose(self, objective: Objective, urges: Floats) -> None:
        p, n_active = objective.n_columns, int(np.count_nonzero(urges == np.inf))
        most = max(n_active + max(_FEWEST, n_active), objective.n_rows // _AMPLE_ROWS)
        size = min(most, int(np.count_nonzero(urges > _NEARLY)) + _FEWEST // 10)
        if 2 * size > p or (size > MAX_MATRIX_SIZE and 20 * size > p):
            self._columns, self._method = np.arange(p), self._make_method(objective)
            return
        self._columns = np.sort(np.argpartition(-urges, size)[:size])
        self._source = objective.source.columns(self._columns)
        self._method = self._make_method(objective.with_columns(self._columns, self._source))


def _urges(objective: Objective, point: Point) -> Floats:
    """For each column, its pull as a multiple of its L1 penalty; infinite if it is not zero."""
    kinks = objective.kinks
    assert kinks is not None
    pull = kinks.pull(point.parameters, point.gradient)
    if objective.free is not None:
        pull *= objective.free
    urges = np.where(point.parameters != 0, np.inf, pull / np.maximum(kinks.l1, 1e-300))
    return objective.split(urges)[1].max(axis=0)
