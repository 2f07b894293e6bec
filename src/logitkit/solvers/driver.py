"""The one loop that every method runs in: choose a direction, test for the end, take a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import inf, isfinite, log, sqrt
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import InputError
from logitkit._utils.progress import announce
from logitkit.core import Objective, Point
from logitkit.solvers.plan import SolverPlan

# The relative gap at which a surface counts as flat. One more Newton step would square it.
FLAT = 1e-9
# At this gap the Hessian gives standard errors to seven digits, and its step gives exact estimates.
FULL_PRECISION = 1e-14
# An unpenalised loss that has shrunk by this factor is on its way to zero.
_VANISHED = 1e-13
_MAX_SEPARATION_CHECKS = 8
# Exact steps that shrink the gap by less than this are following an exponential tail.
_CREEPING = 0.2
_FAR = 1e-3
if TYPE_CHECKING:
    pass

# Enough unit steps along an exponential tail for its rows to drop out of every sum.
_LONG_STEP = 100.0
_SUFFICIENT_DECREASE = 1e-4
# A shortened step that leaves the slope steeper than this share of the first is too short.
_STILL_STEEP = 0.9
_MAX_TRIALS = 30
# How far the approximation may understate the gap while steps still converge quickly.
_SAFETY = 4.0
_WINDOW = 4
# At this rate the approximation is as good as the Hessian: one more step at least halves the gap.
_RAPID = 0.01


class Status(Enum):
    CONVERGED = auto()
    DIVERGING = auto()  # The infimum lies at infinity: the classes are separated.
    OUT_OF_STEPS = auto()
    STALLED = auto()  # This method can do no more, though a stronger one may.
    NOT_FINITE = auto()  # The objective is NaN or infinite at the start.
    # Only the textbook solvers, whose steps are the user's, end in these ways.
    SHORT = auto()  # The steps were taken, and the optimum is further on.
    OVERSHOT = auto()  # The objective has risen: the rate is too high.
    BLOWN_UP = auto()  # It has overflowed.


@dataclass(slots=True)
class Solution:
    parameters: Floats
    status: Status
    trace: list[float]  # The objective at the start and after each step.
    last: Point | None = None  # Where the method last looked: at most one negligible step back.
    plan: SolverPlan | None = None  # None for the textbook solvers.

    @property
    def value(self) -> float:
        return self.trace[-1]


def check_finite(solution: Solution) -> None:
    if solution.status is Status.NOT_FINITE:
        raise Overflow


class Overflow(InputError):
    def __str__(self) -> str:
        return "Some values are so large that sums overflow. Rescale those columns."


def combined_trace(solutions: Sequence[Solution]) -> Floats:
    """The sum over separate fits, each staying at its last value once it has ended."""
    total = np.zeros(max(len(solution.trace) for solution in solutions))
    for solution in solutions:
        total += solution.trace + solution.trace[-1:] * (len(total) - len(solution.trace))
    return total


class Proposal(NamedTuple):
    step: Floats
    gap: float  # How far the objective is above its optimum, if the surface is a bowl.
    trusted: bool  # Whether the step is close enough to Newton's to be taken unchecked at the end.


class StepRule(Protocol):
    # Whether steps solve the Newton equations, and so reveal a tail that leads to infinity.
    exact: bool

    def evaluate(self, parameters: Floats) -> Point: ...

    def propose(self, point: Point) -> Proposal | None:
        """Return None to give up."""


def minimise(
    objective: Objective, method: StepRule, start: Floats, tolerance: float, max_steps: int
) -> Solution:
    """Step from `start` until the objective is within `tolerance` of its optimum, relatively.

    Neither that gap nor the steps depend on the units of the columns or of the weights.
    """
    announce(f"Fitting {objective.n_rows:,} rows")
    point = method.evaluate(start)
    trace = [point.value]

    def end(status: Status) -> Solution:
        return Solution(point.parameters, status, trace, point)

    if not isfinite(point.value + point.gradient.sum()):
        return end(Status.NOT_FINITE)
    flat = max(tolerance, FLAT)
    last_gap = inf
    checks_left = _MAX_SEPARATION_CHECKS if method.exact and flat < 1e-4 else 0
    while (proposal := method.propose(point)) is not None:
        step, gap, trusted = proposal
        following, is_creeping, last_gap = None, gap > _CREEPING * last_gap, gap
        if gap <= flat * point.value:
            moving = still_moving(objective, point, step, flat) if checks_left else None
            if checks_left and (moving is not None or is_creeping):
                rise = sqrt(flat) if moving is None else flat
                following = check_separation(objective, method, point, step, flat, rise)
                checks_left -= following is not None
            if following is point and moving is not None:
                diverging = objective.split(moving & objective.unrestrained)[1].any()
                return end(Status.DIVERGING if diverging else Status.CONVERGED)
            if following is point:
                following, checks_left = None, 0
            if following is None and moving is None and gap <= tolerance * point.value:
                solution = end(Status.CONVERGED)
                solution.parameters = point.parameters + step if trusted else point.parameters
                return solution
        elif point.value <= _VANISHED * trace[0] and not objective.penalty.is_everywhere:
            return end(Status.DIVERGING)
        if len(trace) > max_steps:
            return end(Status.OUT_OF_STEPS)
        if following is None:
            step = _stretched(step, point) if objective.nonsmooth is None else step
            following = line_search(method.evaluate, point, step, objective)
        if following is None:
            at_rounding_error = method.exact and gap <= 100 * flat * point.value
            return end(Status.CONVERGED if at_rounding_error else Status.STALLED)
        point = following
        trace.append(point.value)
        announce(f"Fitting {objective.n_rows:,} rows: step {len(trace) - 1}")
    return end(Status.STALLED)


def _stretched(step: Floats, point: Point) -> Floats:
    """Curvature falls as the scores spread out, so far from the optimum such steps fall short."""
    promise = -float(point.gradient.dot(step)) / 2
    if promise > _FAR * point.value and point.gradient.dot(point.parameters) <= promise:
        return step * (1 + sqrt(min(promise / point.value, 0.5)))
    return step


def still_moving(objective: Objective, point: Point, step: Floats, flat: float) -> Mask | None:
    """Find parameters whose step is large both for their own size and for their column's."""
    lengths = np.abs(step)
    moving = lengths > 1e-3 * np.abs(point.parameters)
    if moving.any():
        moving &= lengths * objective.column_sizes > 3 * sqrt(flat)
    return moving if moving.any() else None


def check_separation(
    objective: Objective, method: "StepRule", point: Point, step: Floats, flat: float, rise: float
) -> Point | None:
    """Return a point to go on from, `point` if the tail is all there is, or None if it is none.

    It is none if the leap raises the objective by more than the share `rise`.
    """
    far = method.evaluate(point.parameters + _LONG_STEP * step)
    if not far.value <= point.value * (1 + rise):
        return None
    onward = method.propose(far)
    if onward is None or not onward.gap > 1000 * flat * point.value:
        return point
    return line_search(method.evaluate, far, onward.step, objective) or point


@dataclass(slots=True)
class _Trial:
    length: float
    value: float
    slope: float


_UNTRIED = _Trial(1.0, inf, inf)


def line_search(
    evaluate: Callable[[Floats], Point], start: Point, step: Floats, objective: Objective
) -> Point | None:
    """Try the whole step, then shorter ones. Return None if none lowers the objective."""
    # Kinks are convex, so the chord across the step bounds them from above.
    nonsmooth = objective.nonsmooth
    chord = 0.0 if nonsmooth is None else nonsmooth.change(start.parameters, step)
    slope = float(start.gradient.dot(step)) + chord
    if not slope < 0:
        return None
    short, long = _Trial(0.0, start.value, slope), _UNTRIED
    length, best = 1.0, None
    for _ in range(_MAX_TRIALS):
        point = evaluate(start.parameters + (step if length == 1 else length * step))
        trial = _Trial(length, point.value, float(point.gradient.dot(step)) + chord)
        lower = trial.value <= start.value + _SUFFICIENT_DECREASE * length * slope
        # Near the optimum rounding hides the decrease in value, but the slope still shows it.
        lower |= trial.value <= start.value * (1 + objective.rounding) and trial.slope <= -slope / 2
        if not (lower and isfinite(trial.slope)):
            long = trial
        elif length == 1 or trial.slope >= _STILL_STEEP * slope:
            return point
        else:
            short, best = trial, point
        length = short.length + (long.length - short.length) * _share_to_minimum(short, long)
    return best


def _share_to_minimum(short: _Trial, long: _Trial) -> float:
    width = long.length - short.length
    rise = long.value - short.value - width * short.slope
    turn = width * (long.slope - short.slope)
    if not 0 < rise < turn < inf:
        return 0.1
    # The loss is a parabola near its minimum and a V from afar, where the two tangents meet.
    is_parabola = 1.8 < turn / rise < 2.2 and short.length == 0
    return min(0.9, max(1e-9, -width * short.slope / turn if is_parabola else 1 - rise / turn))


class ConvergenceRate:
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
