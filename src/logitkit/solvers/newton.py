"""Newton's method on the whole Hessian."""

from collections import deque
from collections.abc import Callable
from math import inf

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Cholesky, Objective, Point
from logitkit.core.cholesky import plain_inverse
from logitkit.solvers.driver import FLAT, ConvergenceRate, Proposal, Solution, Status, minimise
from logitkit.solvers.hessians import Preconditioner

# Within this relative gap the Hessian hardly changes.
_CLOSE = 1e-5
# An old Hessian is believed only if the gap that it gives has shrunk by this factor.
_STILL_GOOD = 1e-3
_MEMORY = 20
_MAX_PRODUCTS = 2000
# Steps converge more slowly than Newton's, so the last one cannot make up for an earlier stop.
_TOLERANCE = 1e-16
_RAPID = 1e-5
# Below this gap, steps that set no new low have met the rounding error of the gradient.
_ROUNDING = 1e-11
_PATIENCE = 5
# Where the information is all but singular, each step can take a whole line search.
_MAX_EVALUATIONS = 800


class Newton:
    """Hessians are no better than `tolerance` needs: single precision, or one step old."""

    exact = True
    has_doubted = False  # Whether any Hessian has lost most of its digits.

    def __init__(self, objective: Objective, tolerance: float) -> None:
        self._objective = objective
        self._identified = objective.identified()
        self._float32 = tolerance > FLAT
        self._may_reuse = tolerance >= FLAT and objective.penalty.is_everywhere
        self._reuse_below, self._has_tried = 0.0, False
        self._hessian: Floats
        self._solve: Callable[[Floats], Floats]

    def evaluate(self, parameters: Floats) -> Point:
        """A step that has failed once may fail often, so its later trials get no Hessian."""
        is_wanted = not (self._reuse_below or self._has_tried)
        self._has_tried = True
        return self._objective.evaluate(parameters, is_wanted, self._float32)

    def latest_factor(self) -> Cholesky:
        return Cholesky(self._hessian, self._identified)

    def propose(self, point: Point) -> Proposal:
        limit, self._reuse_below, self._has_tried = self._reuse_below, 0.0, False
        if point.hessian is None and not limit:
            return self.propose(self.evaluate(point.parameters))
        if point.hessian is not None and not self._factorise(point.parameters, point.hessian):
            self._float32 = False
            return self.propose(self.evaluate(point.parameters))
        step = -self._solve(point.gradient)
        gap = -float(point.gradient.dot(step)) / 2
        if point.hessian is None and gap > limit:
            return self.propose(self.evaluate(point.parameters))
        if self._may_reuse and FLAT * point.value < gap < _CLOSE * point.value:
            self._reuse_below = _STILL_GOOD * gap
        return Proposal(step, gap, trusted=True)

    def _factorise(self, parameters: Floats, hessian: Floats) -> bool:
        """Return whether this Hessian is precise enough."""
        self._hessian = hessian
        if self._identified is None and (inverse := plain_inverse(hessian)) is not None:
            self._solve = inverse.dot
            return True
        factor = (
            self.latest_factor() if self._float32 else self._objective.factor(parameters, hessian)
        )
        self._solve = factor.solve
        self.has_doubted |= not self._float32 and factor.is_doubtful
        return not self._float32 or factor.tolerates_single_precision


class LbfgsHistory:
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
        self._history = LbfgsHistory()
        self._scale = 1.0
        self._passes = 0
        self._convergence = ConvergenceRate()

    def evaluate(self, parameters: Floats) -> Point:
        self._passes += 1
        return self._objective.evaluate(parameters)

    def propose(self, point: Point) -> Proposal | None:
        if self._history.learn(point):
            _, change, curvature = self._history.pairs[-1]
            self._scale = curvature / float(change.dot(self._inverse.solve(change)))
        step = -self._history.solve(point.gradient, lambda g: self._scale * self._inverse.solve(g))
        gap = -float(point.gradient.dot(step)) / 2
        if not gap > 0:
            return None
        convergence, goal = self._convergence, self._tolerance * point.value
        convergence.record(self._passes, gap)
        if (
            self._passes > max(1, self._patience / 4)
            and convergence.passes_to(goal) > self._patience
        ):
            return None
        if self._tolerance <= FLAT and convergence.rate < 0.25:
            return Proposal(step, convergence.gap_after_step(), trusted=True)
        if convergence.is_rapid:
            return Proposal(step, self._inverse.gap_bound(point.gradient) / 2, trusted=True)
        if (gap := convergence.gap()) <= goal:
            gap = max(gap, self._inverse.gap_bound(point.gradient))
        return Proposal(step, gap, trusted=False)


class TruncatedNewton:
    exact = True

    def __init__(
        self,
        objective: Objective,
        precondition: Callable[[Floats], Preconditioner],
        tolerance: float,
    ) -> None:
        self._objective, self._precondition, self._tolerance = objective, precondition, tolerance
        self.evaluate = objective.evaluate

    def propose(self, point: Point) -> Proposal:
        hessian = self._objective.hessian_operator(point.parameters)
        inverse = self._precondition(point.parameters)
        step = np.zeros_like(point.gradient)
        residual = -point.gradient
        search = inverse.solve(residual)
        size = first_size = float(residual.dot(search))
        gain = 0.0  # The decrease that the quadratic model promises for `step`.
        for count in range(1, _MAX_PRODUCTS + 1):
            product = hessian(search)
            curvature = float(search.dot(product))
            if not curvature > 0:
                break
            length = size / curvature
            step += length * search
            residual -= length * product
            latest_gain = length * size / 2
            gain += latest_gain
            preconditioned = inverse.solve(residual)
            size, previous_size = float(residual.dot(preconditioned)), size
            # A step far from the optimum is not worth refining; a claim to be there must be sure.
            at_end = gain <= self._tolerance * point.value
            if at_end:
                done = inverse.gap_bound(residual) <= self._tolerance * point.value / 4
                done &= count * latest_gain <= 0.1 * gain or size <= 1e-4 * first_size
            else:
                done = count * latest_gain <= min(0.5, 3 * (gain / point.value) ** 0.5) * gain
            if done or size <= 1e-20 * first_size:
                break
            search = preconditioned + size / previous_size * search
        return Proposal(step, gain, trusted=True)


class _Scoring:
    exact = False

    def __init__(self, objective: Objective, held: Floats | None, max_evaluations: int) -> None:
        self._objective, self._evaluations_left = objective, max_evaluations
        self._held = held
        self._history = LbfgsHistory()
        self.gap = self._least = inf
        self._since_least = 0

    def evaluate(self, parameters: Floats) -> Point:
        self._evaluations_left -= 1
        return self._objective.evaluate(parameters, hessian=True)

    def propose(self, point: Point) -> Proposal | None:
        assert point.hessian is not None
        factor = self._objective.factor(point.parameters, point.hessian)
        held = self._held

        def first_guess(gradient: Floats) -> Floats:
            step = factor.solve(gradient)
            if held is None:
                return step
            along = factor.solve(held)
            return step - along * held.dot(step) / held.dot(along)

        self._history.learn(point)
        step = -self._history.solve(point.gradient, first_guess)
        gap_before = self.gap
        self.gap = -float(point.gradient.dot(step)) / 2
        self._since_least = 0 if self.gap < self._least / 2 else self._since_least + 1
        self._least = min(self._least, self.gap)
        is_at_rounding = self._since_least > _PATIENCE and self.gap <= _ROUNDING * point.value
        if is_at_rounding or self._evaluations_left <= 0:
            return None
        # In a large fit the information is nearly the Hessian, and the last step is as good.
        is_rapid = gap_before < inf and self.gap < _RAPID * gap_before
        return Proposal(step, self.gap * (100 * _RAPID if is_rapid else 1), trusted=True)


def minimise_by_scoring(
    objective: Objective,
    start: Floats,
    held: Floats | None = None,
    tolerance: float = _TOLERANCE,
    max_evaluations: int = _MAX_EVALUATIONS,
) -> Solution:
    """`held @ parameters` keeps the value that it has at the start."""
    method = _Scoring(objective, held, max_evaluations)
    solution = minimise(objective, method, start, tolerance, max_evaluations)
    if method.gap <= _ROUNDING * solution.value:
        solution.status = Status.CONVERGED
    return solution
