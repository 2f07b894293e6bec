"""Newton's method with conjugate gradients, for Hessians too large to form."""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.driver import Proposal
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.preconditioners import Preconditioner

_MAX_PRODUCTS = 2000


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
