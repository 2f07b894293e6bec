"""Fisher scoring with L-BFGS corrections, for objectives whose `hessian` is the information."""

from math import inf

from logitkit.arrays import Floats
from logitkit.solvers.driver import Proposal, Solution, Status, minimise
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.secants import Secants

# Steps converge more slowly than Newton's, so the last one cannot make up for an earlier stop.
_TOLERANCE = 1e-16
_RAPID = 1e-5
# Below this gap, steps that set no new low have met the rounding error of the gradient.
_ROUNDING = 1e-11
_PATIENCE = 5
# Where the information is all but singular, each step can take a whole line search.
_MAX_EVALUATIONS = 800


class _Scoring:
    exact = False

    def __init__(self, objective: Objective, held: Floats | None, max_evaluations: int) -> None:
        self._objective, self._evaluations_left = objective, max_evaluations
        self._held = held
        self._secants = Secants()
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

        self._secants.learn(point)
        step = -self._secants.solve(point.gradient, first_guess)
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
