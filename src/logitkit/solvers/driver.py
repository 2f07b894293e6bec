"""The one loop that every method runs in: choose a direction, test for the end, take a step."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import inf, isfinite, sqrt
from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.progress import announce
from logitkit.solvers import tails
from logitkit.solvers.line_search import line_search
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.plan import SolverPlan

# The relative gap at which a surface counts as flat. One more Newton step would square it.
FLAT = 1e-9
# At this gap the Hessian gives standard errors to seven digits, and its step gives exact estimates.
FULL_PRECISION = 1e-14
# An unpenalised loss that has shrunk by this factor is on its way to zero.
_VANISHED = 1e-13
_MAX_LEAPS = 8
# Exact steps that shrink the gap by less than this are following an exponential tail.
_CREEPING = 0.2
_FAR = 1e-3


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


class Stepper(Protocol):
    # Whether steps solve the Newton equations, and so reveal a tail that leads to infinity.
    exact: bool

    def evaluate(self, parameters: Floats) -> Point: ...

    def propose(self, point: Point) -> Proposal | None:
        """Return None to give up."""


def minimise(
    objective: Objective, method: Stepper, start: Floats, tolerance: float, max_steps: int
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
    leaps = _MAX_LEAPS if method.exact and flat < 1e-4 else 0
    while (proposal := method.propose(point)) is not None:
        step, gap, trusted = proposal
        following, is_creeping, last_gap = None, gap > _CREEPING * last_gap, gap
        if gap <= flat * point.value:
            moving = tails.still_moving(objective, point, step, flat) if leaps else None
            if leaps and (moving is not None or is_creeping):
                rise = sqrt(flat) if moving is None else flat
                following = tails.leap(objective, method, point, step, flat, rise)
                leaps -= following is not None
            if following is point and moving is not None:
                diverging = objective.split(moving & objective.unrestrained)[1].any()
                return end(Status.DIVERGING if diverging else Status.CONVERGED)
            if following is point:
                following, leaps = None, 0
            if following is None and moving is None and gap <= tolerance * point.value:
                solution = end(Status.CONVERGED)
                solution.parameters = point.parameters + step if trusted else point.parameters
                return solution
        elif point.value <= _VANISHED * trace[0] and not objective.penalty.is_everywhere:
            return end(Status.DIVERGING)
        if len(trace) > max_steps:
            return end(Status.OUT_OF_STEPS)
        if following is None:
            step = _stretched(step, point) if objective.kinks is None else step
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
