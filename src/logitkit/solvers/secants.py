"""What recent steps have shown of the curvature: the memory of L-BFGS."""

from collections import deque
from collections.abc import Callable

from logitkit.arrays import Floats
from logitkit.solvers.objective import Point

_MEMORY = 20


class Secants:
    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self._previous: Point | None = None

    def learn(self, point: Point) -> bool:
        """Return whether the step to this point showed any curvature."""
        previous, self._previous = self._previous, point
        if previous is None:
            return False
        moved, change = point.parameters - previous.parameters, point.gradient - previous.gradient
        if (curvature := float(moved.dot(change))) > 0:
            self.pairs.append((moved, change, curvature))
        return curvature > 0

    def solve(self, gradient: Floats, first_guess: Callable[[Floats], Floats]) -> Floats:
        """Apply the inverse Hessian `first_guess`, corrected by each pair."""
        shares = []
        for moved, change, curvature in reversed(self.pairs):
            shares.append(moved.dot(gradient) / curvature)
            gradient = gradient - shares[-1] * change
        result = first_guess(gradient)
        for moved, change, curvature in self.pairs:
            result = result + (shares.pop() - change.dot(result) / curvature) * moved
        return result
