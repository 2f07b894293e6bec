"""Newton's method on the whole Hessian."""

from logitkit.arrays import Floats
from logitkit.solvers.driver import Proposal
from logitkit.solvers.factor import Factor
from logitkit.solvers.objective import Objective, Point


class Newton:
    """With `rough`, Hessians are summed in single precision for as long as that is accurate."""

    exact = True

    def __init__(self, objective: Objective, rough: bool = False) -> None:
        self._objective, self._rough = objective, rough
        self._identified = objective.identified()
        self.latest_factor: Factor

    def evaluate(self, parameters: Floats) -> Point:
        return self._objective.evaluate(parameters, hessian=True, rough=self._rough)

    def propose(self, point: Point) -> Proposal:
        assert point.hessian is not None
        self.latest_factor = factor = Factor(point.hessian, self._identified)
        if self._rough and not factor.tolerates_single_precision:
            self._rough = False
            return self.propose(self.evaluate(point.parameters))
        step = -factor.solve(point.gradient)
        return Proposal(step, -float(point.gradient.dot(step)) / 2, trusted=True)
