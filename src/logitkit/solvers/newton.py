"""Step rules for smooth objectives: Newton's method, L-BFGS, Newton-CG and Fisher scoring."""

from collections import deque
from collections.abc import Callable
from math import inf

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Cholesky, Objective, Point
from logitkit.core.cholesky import direct_inverse
from logitkit.solvers.driver import (
    TIGHT_TOLERANCE,
    ConvergenceRate,
    Proposal,
    Solution,
    Status,
    minimise,
)
from logitkit.solvers.hessians import Preconditioner

# Within this relative gap the Hessian hardly changes.
_REUSE_GAP = 1e-5
# A reused Hessian is trusted only if the gap that it gives has shrunk by this factor.
_REUSE_RATE = 1e-3
_LBFGS_MEMORY = 20
_MAX_CG_STEPS = 2000
# Fisher scoring converges linearly, so its last step cannot make up for an early stop.
_SCORING_TOLERANCE = 1e-16
_RAPID = 1e-5
# Below this gap, steps that fail to halve it have met the rounding error of the gradient.
_ROUNDING = 1e-11
_PATIENCE = 5
# Where the information matrix is nearly singular, each step can take a whole line search.
_MAX_EVALUATIONS = 800


class Newton:
    """Newton's method. Where `tolerance` allows, the Hessian is float32 or one step old."""

    exact = True
    was_ill_conditioned = False  # Whether any Hessian has lost most of its digits.

    def __init__(self, objective: Objective, tolerance: float) -> None:
        self._objective = objective
        self._identified = objective.identified()
        self._float32 = tolerance > TIGHT_TOLERANCE
        self._may_reuse = tolerance >= TIGHT_TOLERANCE and objective.penalty.covers_all_columns
        self._reuse_below, self._has_tried = 0.0, False
        self._hessian: Floats
        self._solve: Callable[[Floats], Floats]

    def evaluate(self, parameters: Floats) -> Point:
        """Only the first trial of a line search gets a Hessian, since later ones often fail too."""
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
        if self._may_reuse and TIGHT_TOLERANCE * point.value < gap < _REUSE_GAP * point.value:
            self._reuse_below = _REUSE_RATE * gap
        return Proposal(step, gap, trusted=True)

    def _factorise(self, parameters: Floats, hessian: Floats) -> bool:
        """Return whether this Hessian is precise enough."""
        self._hessian = hessian
        if self._identified is None and (inverse := direct_inverse(hessian)) is not None:
            self._solve = inverse.dot
            return True
        is_float32, objective = self._float32, self._objective
        factor = self.latest_factor() if is_float32 else objective.factor(parameters, hessian)
        self._solve = factor.solve
        self.was_ill_conditioned |= not is_float32 and factor.is_ill_conditioned
        return not is_float32 or factor.tolerates_float32


class LbfgsHistory:
    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_LBFGS_MEMORY)
        self._previous: Point | None = None

    def update(self, point: Point) -> bool:
        """Record the step to this point. Return whether it met the curvature condition s'y > 0."""
        previous, self._previous = self._previous, point
        if previous is None:
            return False
        s, y = point.parameters - previous.parameters, point.gradient - previous.gradient
        if (curvature := float(s.dot(y))) > 0:
            self.pairs.append((s, y, curvature))
        return curvature > 0

    def solve(self, gradient: Floats, initial_inverse: Callable[[Floats], Floats]) -> Floats:
        """Apply the inverse Hessian by the two-loop recursion, starting from `initial_inverse`."""
        alphas = []
        for s, y, curvature in reversed(self.pairs):
            alphas.append(s.dot(gradient) / curvature)
            gradient = gradient - alphas[-1] * y
        result = initial_inverse(gradient)
        for s, y, curvature in self.pairs:
            result = result + (alphas.pop() - y.dot(result) / curvature) * s
        return result


class Lbfgs:
    """Preconditioned L-BFGS. It gives up if `tolerance` would take more than `patience` passes.

    An exact method always confirms a gap of FLAT or less, so a predicted gap is enough there.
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
        if self._history.update(point):
            _, change, curvature = self._history.pairs[-1]
            self._scale = curvature / float(change.dot(self._inverse.solve(change)))
        step = -self._history.solve(point.gradient, lambda g: self._scale * self._inverse.solve(g))
        gap = -float(point.gradient.dot(step)) / 2
        if not gap > 0:
            return None
        convergence, target_gap = self._convergence, self._tolerance * point.value
        convergence.record(self._passes, gap)
        can_judge = self._passes > max(1, self._patience / 4)
        if can_judge and convergence.passes_to(target_gap) > self._patience:
            return None
        if self._tolerance <= TIGHT_TOLERANCE and convergence.rate < 0.25:
            return Proposal(step, convergence.gap_after_step(), trusted=True)
        if convergence.is_rapid:
            return Proposal(step, self._inverse.gap_bound(point.gradient) / 2, trusted=True)
        if (gap := convergence.gap()) <= target_gap:
            gap = max(gap, self._inverse.gap_bound(point.gradient))
        return Proposal(step, gap, trusted=False)


class NewtonCG:
    """Truncated Newton: preconditioned conjugate gradients solve for each step."""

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
        direction = inverse.solve(residual)
        size = first_size = float(residual.dot(direction))
        decrease = 0.0  # The decrease that the quadratic model predicts for `step`.
        for count in range(1, _MAX_CG_STEPS + 1):
            product = hessian(direction)
            curvature = float(direction.dot(product))
            if not curvature > 0:
                break
            length = size / curvature
            step += length * direction
            residual -= length * product
            increment = length * size / 2
            decrease += increment
            preconditioned = inverse.solve(residual)
            size, previous_size = float(residual.dot(preconditioned)), size
            # A step far from the optimum is not worth refining, but the last one must be accurate.
            at_end = decrease <= self._tolerance * point.value
            if at_end:
                done = inverse.gap_bound(residual) <= self._tolerance * point.value / 4
                done &= count * increment <= 0.1 * decrease or size <= 1e-4 * first_size
            else:
                forcing = min(0.5, 3 * (decrease / point.value) ** 0.5)
                done = count * increment <= forcing * decrease
            if done or size <= 1e-20 * first_size:
                break
            direction = preconditioned + size / previous_size * direction
        return Proposal(step, decrease, trusted=True)


class _FisherScoring:
    """Fisher scoring, with L-BFGS corrections from the information towards the Hessian."""

    exact = False

    def __init__(
        self, objective: Objective, constraint: Floats | None, max_evaluations: int
    ) -> None:
        self._objective, self._evaluations_left = objective, max_evaluations
        self._held = constraint
        self._history = LbfgsHistory()
        self.gap = self._best_gap = inf
        self._since_best = 0

    def evaluate(self, parameters: Floats) -> Point:
        self._evaluations_left -= 1
        return self._objective.evaluate(parameters, hessian=True)

    def propose(self, point: Point) -> Proposal | None:
        assert point.hessian is not None
        factor = self._objective.factor(point.parameters, point.hessian)
        constraint = self._held

        def initial_inverse(gradient: Floats) -> Floats:
            step = factor.solve(gradient)
            if constraint is None:
                return step
            along = factor.solve(constraint)
            return step - along * constraint.dot(step) / constraint.dot(along)

        self._history.update(point)
        step = -self._history.solve(point.gradient, initial_inverse)
        gap_before = self.gap
        self.gap = -float(point.gradient.dot(step)) / 2
        self._since_best = 0 if self.gap < self._best_gap / 2 else self._since_best + 1
        self._best_gap = min(self._best_gap, self.gap)
        is_at_rounding = self._since_best > _PATIENCE and self.gap <= _ROUNDING * point.value
        if is_at_rounding or self._evaluations_left <= 0:
            return None
        # In a large fit the information is nearly the Hessian, and the last step is as good.
        is_rapid = gap_before < inf and self.gap < _RAPID * gap_before
        return Proposal(step, self.gap * (100 * _RAPID if is_rapid else 1), trusted=True)


def minimise_by_scoring(
    objective: Objective,
    start: Floats,
    constraint: Floats | None = None,
    tolerance: float = _SCORING_TOLERANCE,
    max_evaluations: int = _MAX_EVALUATIONS,
) -> Solution:
    """Minimise by Fisher scoring, keeping any `held @ parameters` at its starting value."""
    method = _FisherScoring(objective, constraint, max_evaluations)
    solution = minimise(objective, method, start, tolerance, max_evaluations)
    if method.gap <= _ROUNDING * solution.value:
        solution.status = Status.CONVERGED
    return solution
