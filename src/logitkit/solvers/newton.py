"""Newton's method on the whole Hessian."""

from collections.abc import Callable

from logitkit.arrays import Floats
from logitkit.solvers.cholesky import Cholesky, plain_inverse
from logitkit.solvers.driver import FLAT, Proposal
from logitkit.solvers.objective import Objective, Point

# Within this relative gap the Hessian hardly changes.
_CLOSE = 1e-5
# An old Hessian is believed only if the gap that it gives has shrunk by this factor.
_STILL_GOOD = 1e-3


class Newton:
    """Hessians are no better than `tolerance` needs: single precision, or one step old."""

    exact = True
    has_doubted = False  # Whether any Hessian has lost most of its digits.

    def __init__(self, objective: Objective, tolerance: float) -> None:
        self._objective = objective
        self._identified = objective.identified()
        self._rough = tolerance > FLAT
        self._may_reuse = tolerance >= FLAT and objective.penalty.is_everywhere
        self._reuse_below, self._has_tried = 0.0, False
        self._hessian: Floats
        self._solve: Callable[[Floats], Floats]

    def evaluate(self, parameters: Floats) -> Point:
        """A step that has failed once may fail often, so its later trials get no Hessian."""
        is_wanted = not (self._reuse_below or self._has_tried)
        self._has_tried = True
        return self._objective.evaluate(parameters, is_wanted, self._rough)

    def latest_factor(self) -> Cholesky:
        return Cholesky(self._hessian, self._identified)

    def propose(self, point: Point) -> Proposal:
        limit, self._reuse_below, self._has_tried = self._reuse_below, 0.0, False
        if point.hessian is None and not limit:
            return self.propose(self.evaluate(point.parameters))
        if point.hessian is not None and not self._factorise(point.parameters, point.hessian):
            self._rough = False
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
            self.latest_factor() if self._rough else self._objective.factor(parameters, hessian)
        )
        self._solve = factor.solve
        self.has_doubted |= not self._rough and factor.is_doubtful
        return not self._rough or factor.tolerates_single_precision
