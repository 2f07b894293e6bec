"""Fit batches as they arrive, keeping only a quadratic in the place of those gone by."""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers import curvature
from logitkit.solvers.driver import FLAT, Solution, Status, minimise
from logitkit.solvers.ladder import Rung
from logitkit.solvers.newton import Newton
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.proximal import Proximal

MAX_REMEMBERED = 1024  # Parameters: the quadratic holds their square.
_MAX_STEPS = 100


class Remembering(Objective):
    """One batch's objective, plus the second-order expansion `past` of all earlier losses."""

    def __init__(self, batch: Objective, past: Point) -> None:
        super().__init__(batch.source, batch.family, batch.penalty, batch.has_intercepts)
        assert past.hessian is not None
        self._past, self._past_hessian = past, past.hessian

    def loss(self, parameters: Floats, hessian: bool = False, rough: bool = False) -> Point:
        point, past = super().loss(parameters, hessian, rough), self._past
        moved = parameters - past.parameters
        change = self._past_hessian.dot(moved)
        point.value += past.value + float(moved.dot(past.gradient + change / 2))
        point.gradient += past.gradient + change
        if point.hessian is not None:
            point.hessian += self._past_hessian
        return point

    def hessian_operator(self, parameters: Floats) -> Callable[[Floats], Floats]:
        own = super().hessian_operator(parameters)
        return lambda direction: own(direction) + self._past_hessian.dot(direction)


def update(batch: Objective, past: Point | None, start: Floats) -> tuple[Solution, Point]:
    """Return the optimum so far, and the expansion to give with the next batch."""
    if past is None:
        past = Point(start, 0.0, np.zeros(batch.size), np.zeros((batch.size, batch.size)))
        if (
            batch.class_totals.all()
            and (first := _update(batch, past))[0].status is Status.CONVERGED
        ):
            return first
        # A batch that lacks a class, or is separated, is held in place by one row's information.
        anchor = batch.loss(start, hessian=True).hessian
        assert anchor is not None
        past.hessian = anchor / batch.n_rows
    return _update(batch, past)


def as_if_seen(batch: Objective, optimum: Floats, weight: float) -> Point:
    """The expansion of a finished fit of this total weight, taking its rows to be like these."""
    loss, share = batch.loss(optimum, hessian=True), weight / batch.class_totals.sum()
    assert loss.hessian is not None
    pull = batch.ridge * optimum + (0 if batch.kinks is None else batch.kinks.l1 * np.sign(optimum))
    return Point(optimum, share * loss.value, -pull, share * loss.hessian)


def _update(batch: Objective, past: Point) -> tuple[Solution, Point]:
    objective = Remembering(batch, past)
    if objective.kinks is None:
        solution = minimise(objective, Newton(objective, FLAT), past.parameters, FLAT, _MAX_STEPS)
    else:
        method = Proximal([Rung(lambda at: curvature.exact(objective, at), 1, is_exact=True)])
        solution = method.minimise(objective, past.parameters, FLAT, _MAX_STEPS)
    return solution, objective.loss(solution.parameters, hessian=True)
