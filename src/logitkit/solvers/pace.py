"""What the speed of convergence says about the gap, when the Hessian is only approximate."""

from math import inf, log

# How far the approximation may understate the gap while steps still converge quickly.
_SAFETY = 4.0
_WINDOW = 4
# At this rate the approximation is as good as the Hessian: one more step at least halves the gap.
_RAPID = 0.01


class Pace:
    """Fast convergence is the evidence that the gains which a method promises can be believed."""

    def __init__(self, rate: float = inf) -> None:
        self._history: list[tuple[int, float]] = []
        self.rate = rate  # The factor by which the promised gain shrinks in a pass.

    def record(self, passes: int, gain: float) -> None:
        self._history.append((passes, gain))
        passes_then, gain_then = self._history[max(-_WINDOW - 1, -len(self._history))]
        if passes > passes_then:
            self.rate = (gain / gain_then) ** (1 / (passes - passes_then))

    @property
    def is_rapid(self) -> bool:
        return self.rate < _RAPID

    def gap(self) -> float:
        """A safe estimate."""
        return _SAFETY * self._history[-1][1] / (1 - self.rate) if self.rate < 1 else inf

    def gap_after_step(self) -> float:
        """A likely one, for when an exact method will confirm it."""
        return self.rate * self.gap()

    def passes_to(self, gap: float) -> float:
        return log(gap / self.gap()) / log(self.rate) if 0 < self.rate < 0.85 and gap else inf
