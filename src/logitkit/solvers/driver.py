"""The iteration that all descent methods share, and the `Solution` that it returns.

A `StepRule` proposes each step. This module has the stopping rule, the separation check, the Armijo
line search and the estimate of the convergence rate. The gap is the objective less its minimum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import inf, isfinite, log, sqrt
from typing import NamedTuple, Protocol

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import InputError
from logitkit._utils.progress import announce
from logitkit.core import Objective, Point
from logitkit.solvers.plan import SolverPlan

# The relative gap that counts as stationary. One more Newton step would square it.
TIGHT_TOLERANCE = 1e-9
# At this gap the Hessian gives standard errors to seven digits, and its step gives exact estimates.
FULL_PRECISION = 1e-14
# An unpenalised loss that has shrunk by this factor is tending to zero: complete separation.
_VANISHED = 1e-13
_MAX_SEPARATION_CHECKS = 8
# Newton steps that leave more than this fraction of the gap converge linearly, as in separation.
_LINEAR_RATE = 0.2
_FAR_GAP = 1e-3  # Above this relative gap, steps are lengthened.
# After this many Newton steps along a separating direction, the separated rows' loss vanishes.
_LONG_STEP = 100.0
_ARMIJO = 1e-4
# Wolfe's curvature condition: a shortened step must bring the slope below this fraction.
_WOLFE = 0.9
_MAX_TRIALS = 30
# The factor by which an approximate Hessian may understate the gap while convergence is fast.
_SAFETY = 4.0
_WINDOW = 4
# At this rate the approximation is as good as the Hessian: one more step at least halves the gap.
_RAPID = 0.01


class Status(Enum):
    CONVERGED = auto()
    DIVERGING = auto()  # The infimum lies at infinity: the classes are separated.
    OUT_OF_STEPS = auto()
    STALLED = auto()  # This method can make no progress, though a stronger one may.
    NOT_FINITE = auto()  # The objective is NaN or infinite at the start.
    # Only gradient descent, whose learning rate and step count the user sets, ends in these ways.
    NOT_CONVERGED = auto()  # All the steps were taken without reaching the optimum.
    OVERSHOT = auto()  # The objective has risen: the learning rate is too high.
    BLOWN_UP = auto()  # The objective has overflowed.


@dataclass(slots=True)
class Solution:
    parameters: Floats
    status: Status
    trace: list[float]  # The objective at the start and after each step.
    last: Point | None = None  # The last point evaluated: at most one negligible step back.
    plan: SolverPlan | None = None  # None for gradient descent.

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
    """Sum the traces of separate fits, padding each with its last value."""
    total = np.zeros(max(len(solution.trace) for solution in solutions))
    for solution in solutions:
        total += solution.trace + solution.trace[-1:] * (len(total) - len(solution.trace))
    return total


class Proposal(NamedTuple):
    step: Floats
    gap: float  # The estimated gap. For Newton's method, half the squared Newton decrement.
    trusted: bool  # Whether the step is so near Newton's that the last one needs no line search.


class StepRule(Protocol):
    # Whether steps solve the Newton equations, as the separation check requires.
    exact: bool

    def evaluate(self, parameters: Floats) -> Point: ...

    def propose(self, point: Point) -> Proposal | None:
        """Return None to give up."""


def minimise(
    objective: Objective, method: StepRule, start: Floats, tolerance: float, max_steps: int
) -> Solution:
    """Iterate from `start` until the gap is at most `tolerance` times the objective.

    Neither that relative gap nor the steps depend on the units of the columns or of the weights.
    """
    announce(f"Fitting {objective.n_rows:,} rows")
    point = method.evaluate(start)
    trace = [point.value]

    def end(status: Status) -> Solution:
        return Solution(point.parameters, status, trace, point)

    if not isfinite(point.value + point.gradient.sum()):
        return end(Status.NOT_FINITE)
    tight = max(tolerance, TIGHT_TOLERANCE)
    last_gap = inf
    checks_left = _MAX_SEPARATION_CHECKS if method.exact and tight < 1e-4 else 0
    while (proposal := method.propose(point)) is not None:
        step, gap, trusted = proposal
        new_point, is_linear, last_gap = None, gap > _LINEAR_RATE * last_gap, gap
        if gap <= tight * point.value:
            moving = _still_moving(objective, point, step, tight) if checks_left else None
            if checks_left and (moving is not None or is_linear):
                rise = sqrt(tight) if moving is None else tight
                new_point = _check_separation(objective, method, point, step, tight, rise)
                checks_left -= new_point is not None
            if new_point is point and moving is not None:
                diverging = objective.split(moving & objective.is_unpenalised)[1].any()
                return end(Status.DIVERGING if diverging else Status.CONVERGED)
            if new_point is point:
                new_point, checks_left = None, 0
            if new_point is None and moving is None and gap <= tolerance * point.value:
                solution = end(Status.CONVERGED)
                solution.parameters = point.parameters + step if trusted else point.parameters
                return solution
        elif point.value <= _VANISHED * trace[0] and not objective.penalty.covers_all_columns:
            return end(Status.DIVERGING)
        if len(trace) > max_steps:
            return end(Status.OUT_OF_STEPS)
        if new_point is None:
            step = _lengthened(step, point) if objective.nonsmooth is None else step
            new_point = _line_search(method.evaluate, point, step, objective)
        if new_point is None:
            at_rounding_error = method.exact and gap <= 100 * tight * point.value
            return end(Status.CONVERGED if at_rounding_error else Status.STALLED)
        point = new_point
        trace.append(point.value)
        announce(f"Fitting {objective.n_rows:,} rows: step {len(trace) - 1}")
    return end(Status.STALLED)


def _lengthened(step: Floats, point: Point) -> Floats:
    """Lengthen a step far from the optimum, where it falls short as curvature drops with |eta|."""
    decrease = -float(point.gradient.dot(step)) / 2
    if decrease > _FAR_GAP * point.value and point.gradient.dot(point.parameters) <= decrease:
        return step * (1 + sqrt(min(decrease / point.value, 0.5)))
    return step


def _still_moving(objective: Objective, point: Point, step: Floats, tight: float) -> Mask | None:
    """Find the parameters whose step is large, both relative to their value and in terms of eta."""
    lengths = np.abs(step)
    moving = lengths > 1e-3 * np.abs(point.parameters)
    if moving.any():
        moving &= lengths * objective.column_sizes > 3 * sqrt(tight)
    return moving if moving.any() else None


def _check_separation(
    objective: Objective, method: StepRule, point: Point, step: Floats, tight: float, rise: float
) -> Point | None:
    """Check for separation by trying 100 times the Newton step.

    Return None if the objective rises by more than the fraction `rise`, `point` if it can fall no
    further, or else a point to resume from.
    """
    far = method.evaluate(point.parameters + _LONG_STEP * step)
    if not far.value <= point.value * (1 + rise):
        return None
    onward = method.propose(far)
    if onward is None or not onward.gap > 1000 * tight * point.value:
        return point
    return _line_search(method.evaluate, far, onward.step, objective) or point


@dataclass(slots=True)
class _Trial:
    length: float
    value: float
    slope: float


_UNTRIED = _Trial(1.0, inf, inf)


def _line_search(
    evaluate: Callable[[Floats], Point], start: Point, step: Floats, objective: Objective
) -> Point | None:
    """Backtrack from the full step until the Armijo condition holds, or else return None."""
    # The non-smooth penalty is convex, so its chord across the step bounds it from above.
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
        lower = trial.value <= start.value + _ARMIJO * length * slope
        # Near the optimum rounding hides the decrease in value, but the slope still shows it.
        lower |= trial.value <= start.value * (1 + objective.rounding) and trial.slope <= -slope / 2
        if not (lower and isfinite(trial.slope)):
            long = trial
        elif length == 1 or trial.slope >= _WOLFE * slope:
            return point
        else:
            short, best = trial, point
        length = short.length + (long.length - short.length) * _interpolate(short, long)
    return best


def _interpolate(short: _Trial, long: _Trial) -> float:
    width = long.length - short.length
    rise = long.value - short.value - width * short.slope
    slope_change = width * (long.slope - short.slope)
    if not 0 < rise < slope_change < inf:
        return 0.1
    # The loss is quadratic near its minimum. From afar it is V-shaped, so intersect the tangents.
    is_parabola = 1.8 < slope_change / rise < 2.2 and short.length == 0
    fraction = -width * short.slope / slope_change if is_parabola else 1 - rise / slope_change
    return min(0.9, max(1e-9, fraction))


class ConvergenceRate:
    """Track the convergence rate, which shows how far predicted decreases can be trusted."""

    def __init__(self, rate: float = inf) -> None:
        self._history: list[tuple[int, float]] = []
        self.rate = rate  # The factor by which the predicted decrease shrinks in one pass.

    def record(self, passes: int, decrease: float) -> None:
        self._history.append((passes, decrease))
        passes_then, decrease_then = self._history[max(-_WINDOW - 1, -len(self._history))]
        if passes > passes_then:
            self.rate = (decrease / decrease_then) ** (1 / (passes - passes_then))

    @property
    def is_rapid(self) -> bool:
        return self.rate < _RAPID

    def gap(self) -> float:
        """Estimate the gap conservatively, by summing a geometric series."""
        return _SAFETY * self._history[-1][1] / (1 - self.rate) if self.rate < 1 else inf

    def gap_after_step(self) -> float:
        """Predict the gap after the next step, for use when an exact method will confirm it."""
        return self.rate * self.gap()

    def passes_to(self, gap: float) -> float:
        return log(gap / self.gap()) / log(self.rate) if 0 < self.rate < 0.85 and gap else inf
