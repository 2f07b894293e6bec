"""L-BFGS on exact gradients, starting from an approximate inverse Hessian."""

from logitkit.arrays import Floats
from logitkit.solvers.driver import FLAT, Proposal
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.pace import Pace
from logitkit.solvers.preconditioners import Preconditioner
from logitkit.solvers.secants import Secants


class QuasiNewton:
    """It gives up once reaching `tolerance` would take more than `patience` passes.

    A flat surface is always confirmed by an exact method, so there a likely gap is enough.
    """

    exact = False

    def __init__(
        self, objective: Objective, inverse: Preconditioner, tolerance: float, patience: float
    ) -> None:
        self._objective, self._inverse = objective, inverse
        self._tolerance, self._patience = tolerance, patience
        self._secants = Secants()
        self._scale = 1.0
        self._passes = 0
        self._pace = Pace()

    def evaluate(self, parameters: Floats) -> Point:
        self._passes += 1
        return self._objective.evaluate(parameters)

    def propose(self, point: Point) -> Proposal | None:
        if self._secants.learn(point):
            _, change, curvature = self._secants.pairs[-1]
            self._scale = curvature / float(change.dot(self._inverse.solve(change)))
        step = -self._secants.solve(point.gradient, lambda g: self._scale * self._inverse.solve(g))
        gap = -float(point.gradient.dot(step)) / 2
        if not gap > 0:
            return None
        pace, goal = self._pace, self._tolerance * point.value
        pace.record(self._passes, gap)
        if self._passes > max(1, self._patience / 4) and pace.passes_to(goal) > self._patience:
            return None
        if self._tolerance <= FLAT and pace.rate < 0.25:
            return Proposal(step, pace.gap_after_step(), trusted=True)
        if pace.is_rapid:
            return Proposal(step, self._inverse.gap_bound(point.gradient) / 2, trusted=True)
        if (gap := pace.gap()) <= goal:
            gap = max(gap, self._inverse.gap_bound(point.gradient))
        return Proposal(step, gap, trusted=False)
