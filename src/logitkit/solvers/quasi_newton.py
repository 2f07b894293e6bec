"""L-BFGS on exact gradients, starting from an approximate inverse Hessian."""

from collections import deque
from math import inf, log

from logitkit.arrays import Floats
from logitkit.solvers.driver import FLAT, Proposal
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.preconditioners import Preconditioner

_MEMORY = 20
# How far the approximation may understate the gap while steps still converge quickly.
_SAFETY = 4.0
_WINDOW = 4
# At this rate the approximation is as good as the Hessian: one more step at least halves the gap.
_RAPID = 0.01


class QuasiNewton:
    """Fast convergence is the evidence that the gap estimate can be trusted.

    The method therefore gives up, and never reports convergence, once it slows to a rate at which
    reaching `tolerance` would take more than `patience` passes. A flat surface is always
    confirmed by an exact method, so there the gap that is expected after the step is enough.
    """

    exact = False

    def __init__(
        self, objective: Objective, inverse: Preconditioner, tolerance: float, patience: float
    ) -> None:
        self._objective, self._inverse = objective, inverse
        self._tolerance, self._patience = tolerance, patience
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self._previous: Point | None = None
        self._scale = 1.0
        self._passes = 0
        self._history: list[tuple[int, float]] = []

    def evaluate(self, parameters: Floats) -> Point:
        self._passes += 1
        return self._objective.evaluate(parameters)

    def propose(self, point: Point) -> Proposal | None:
        self._learn(point)
        step = -self._solve(point.gradient)
        gap = -float(point.gradient.dot(step)) / 2
        if not gap > 0:
            return None
        self._history.append((self._passes, gap))
        if len(self._history) == 1:
            return Proposal(step, inf, trusted=False)
        passes_then, gap_then = self._history[max(-_WINDOW - 1, -len(self._history))]
        rate = (gap / gap_then) ** (1 / (self._passes - passes_then))
        target = self._tolerance * point.value / _SAFETY
        too_slow = rate > 0.85 or log(target / gap) / log(rate) > self._patience
        if too_slow and self._passes > self._patience / 4:
            return None
        if self._tolerance <= FLAT and rate < 1 / _SAFETY:
            return Proposal(step, _SAFETY * rate * gap, trusted=True)
        if rate < _RAPID:
            return Proposal(step, self._inverse.gap_bound(point.gradient) / 2, trusted=True)
        estimate = _SAFETY * gap / (1 - rate) if rate < 1 else inf
        if estimate <= self._tolerance * point.value:
            estimate = max(estimate, self._inverse.gap_bound(point.gradient))
        return Proposal(step, estimate, trusted=False)

    def _learn(self, point: Point) -> None:
        if self._previous is not None:
            moved = point.parameters - self._previous.parameters
            change = point.gradient - self._previous.gradient
            curvature = float(moved.dot(change))
            if curvature > 0:
                self._pairs.append((moved, change, curvature))
                self._scale = curvature / float(change.dot(self._inverse.solve(change)))
        self._previous = point

    def _solve(self, gradient: Floats) -> Floats:
        shares = []
        for moved, change, curvature in reversed(self._pairs):
            shares.append(moved.dot(gradient) / curvature)
            gradient = gradient - shares[-1] * change
        result = self._scale * self._inverse.solve(gradient)
        for moved, change, curvature in self._pairs:
            result += (shares.pop() - change.dot(result) / curvature) * moved
        return result
