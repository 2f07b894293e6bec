"""Maximum-likelihood fits of nested models, for stepwise selection and likelihood-ratio tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Cholesky, Objective, Point
from logitkit.inference.aliasing import Aliasing
from logitkit.inference.results import Subproblem
from logitkit.solvers import TIGHT_TOLERANCE, Status, check_finite, solve

# A Newton decrement on another point's Hessian may understate the gain by up to this factor.
_SAFETY_FACTOR = 10.0


@dataclass(frozen=True)
class Submodel:
    objective: Objective
    omitted: Mask  # Including the aliased columns.

    @property
    def n_parameters(self) -> int:
        identified = self.objective.identified()
        return self.objective.size if identified is None else int(identified.sum())


class Submodels:
    def __init__(self, subproblem: Subproblem) -> None:
        self._subproblem, self._aliasing = subproblem, Aliasing(subproblem)

    def without(self, omitted: Mask) -> Submodel:
        omitted = omitted | self._aliasing.given(omitted)
        return Submodel(self._subproblem.objective(omitted), omitted)

    def fit(self, submodel: Submodel, near: Point | None = None) -> Point:
        """Return the optimum with its Hessian; under separation, a point near the infimum."""
        objective, start = submodel.objective, None
        if near is not None:
            start = self._start(submodel, near)[0]
            null = objective.null_parameters()
            start = min(objective.losses([null, start]), key=lambda point: point.value).parameters
        check_finite(
            solution := solve(objective, start, tolerance=TIGHT_TOLERANCE * TIGHT_TOLERANCE)
        )
        last = solution.last
        if solution.status is Status.DIVERGING or last is None or last.hessian is None:
            return objective.evaluate(solution.parameters, hessian=True)
        return last

    def lower_bounds(self, submodels: Sequence[Submodel], near: Point) -> list[float]:
        """Return a conservative lower bound on each submodel's minimum, from one shared pass."""
        bounds = []
        starts = [self._start(each, near) for each in submodels]
        losses = self._subproblem.objective().losses([start for start, _ in starts])
        for loss, (_, factor) in zip(losses, starts, strict=True):
            gain = loss.gradient.dot(factor.solve(loss.gradient)) / 2
            is_reliable = factor.is_complete and np.isfinite(loss.value + gain)
            bounds.append(loss.value - _SAFETY_FACTOR * gain if is_reliable else -np.inf)
        return bounds

    @staticmethod
    def _start(submodel: Submodel, near: Point) -> tuple[Floats, Cholesky]:
        """Minimise the quadratic approximation at `near` over the submodel's parameters."""
        assert near.hessian is not None
        free = submodel.objective.free
        start = near.parameters if free is None else near.parameters * free
        factor = Cholesky(near.hessian, submodel.objective.identified())
        gradient = near.gradient + near.hessian @ (start - near.parameters)
        return start - factor.solve(gradient), factor
