"""Maximum-likelihood fits of one problem with different columns left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Cholesky, Objective, Point
from logitkit.inference.aliasing import Aliasing
from logitkit.inference.results import Subproblem
from logitkit.solvers import FLAT, Status, check_finite, solve

# How far a step on another point's Hessian may understate what is left to gain.
_SAFETY = 10.0


@dataclass(frozen=True)
class Submodel:
    objective: Objective
    omitted: Mask  # With those that are aliased.

    @property
    def n_parameters(self) -> int:
        identified = self.objective.identified()
        return self.objective.size if identified is None else int(identified.sum())


class Submodels:
    def __init__(self, subproblem: Subproblem) -> None:
        self._penalised_problem, self._aliasing = subproblem, Aliasing(subproblem)

    def without(self, omitted: Mask) -> Submodel:
        omitted = omitted | self._aliasing.given(omitted)
        return Submodel(self._penalised_problem.objective(omitted), omitted)

    def fit(self, submodel: Submodel, near: Point | None = None) -> Point:
        """The optimum with its Hessian; under separation, a point near the infimum."""
        objective, start = submodel.objective, None
        if near is not None:
            start = self._start(submodel, near)[0]
            null = objective.null_parameters()
            start = min(objective.losses([null, start]), key=lambda point: point.value).parameters
        check_finite(solution := solve(objective, start, tolerance=FLAT * FLAT))
        if (
            solution.status is Status.DIVERGING
            or solution.last is None
            or solution.last.hessian is None
        ):
            return objective.evaluate(solution.parameters, hessian=True)
        return solution.last

    def least_losses(self, submodels: Sequence[Submodel], near: Point) -> list[float]:
        """A safe floor under each one's optimum, from a pass that they all share."""
        floors = []
        starts = [self._start(each, near) for each in submodels]
        losses = self._penalised_problem.objective().losses([start for start, _ in starts])
        for loss, (_, factor) in zip(losses, starts, strict=True):
            gap = loss.gradient.dot(factor.solve(loss.gradient)) / 2
            is_sound = factor.is_complete and np.isfinite(loss.value + gap)
            floors.append(loss.value - _SAFETY * gap if is_sound else -np.inf)
        return floors

    @staticmethod
    def _start(submodel: Submodel, near: Point) -> tuple[Floats, Cholesky]:
        """The submodel's optimum on the quadratic at `near`."""
        assert near.hessian is not None
        free = submodel.objective.free
        start = near.parameters if free is None else near.parameters * free
        factor = Cholesky(near.hessian, submodel.objective.identified())
        return start - factor.solve(
            near.gradient + near.hessian @ (start - near.parameters)
        ), factor
