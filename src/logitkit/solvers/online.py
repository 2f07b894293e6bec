"""Fit batches as they arrive, keeping only a quadratic in the place of those gone by."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Objective, Penalty, Point
from logitkit.core.penalty import NonSmooth
from logitkit.solvers.driver import FLAT, Solution, Status, minimise
from logitkit.solvers.hessians import Curvature, diagonal_hessian, exact_hessian
from logitkit.solvers.newton import Newton
from logitkit.solvers.plan import HessianApproximation
from logitkit.solvers.proximal.method import Proximal

# Past this many parameters, only the Hessian's diagonal is kept.
_MAX_SQUARE = 1024
_MAX_STEPS = 100


class Remembering(Objective):
    """One batch's objective, plus the second-order expansion `past` of all earlier losses."""

    def __init__(self, batch: Objective, past: Point) -> None:
        super().__init__(batch.source, batch.family, batch.penalty, batch.has_intercepts)
        assert past.hessian is not None
        self._past, self._past_hessian = past, past.hessian

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        point = super().loss(parameters, hessian, float32)
        past = self._past
        moved = parameters - past.parameters
        change = self._past_times(moved)
        point.value += past.value + float(moved.dot(past.gradient + change / 2))
        point.gradient += past.gradient + change
        if point.hessian is not None:
            point.hessian += self._past_hessian
        return point

    def hessian_operator(self, parameters: Floats) -> Callable[[Floats], Floats]:
        own = super().hessian_operator(parameters)
        return lambda direction: own(direction) + self._past_times(direction)

    def _past_times(self, vector: Floats) -> Floats:
        past = self._past_hessian
        return past * vector if past.ndim == 1 else past.dot(vector)

    def diagonal(self, parameters: Floats) -> Curvature:
        own = diagonal_hessian(self, parameters)
        m = self.family.n_intercepts
        corner = own.intercept_hessian + np.diag(self._past_hessian[:m])
        return replace(
            own,
            intercept_hessian=corner,
            diagonal=own.diagonal + self._past_hessian[m:],
            means=0 * own.means,
        )


def update(batch: Objective, past: Point | None, start: Floats) -> tuple[Solution, Point]:
    """Return the optimum so far, and the expansion to give with the next batch."""
    if past is None:
        information = _information(batch, start)
        past = Point(start, 0.0, np.zeros(batch.size), 0 * information)
        if (
            batch.class_totals.all()
            and (first := _update(batch, past))[0].status is Status.CONVERGED
        ):
            return first
        # A batch that lacks a class, or is separated, is held in place by one row's information.
        past.hessian = information / batch.n_rows
    return _update(batch, past)


def as_if_seen(batch: Objective, optimum: Floats, weight: float) -> Point:
    """The expansion of a finished fit of this total weight, taking its rows to be like these."""
    share = weight / batch.class_totals.sum()
    pull = batch.ridge * optimum + (
        0 if batch.nonsmooth is None else batch.nonsmooth.l1 * np.sign(optimum)
    )
    return Point(
        optimum, share * batch.loss(optimum).value, -pull, share * _information(batch, optimum)
    )


def _information(batch: Objective, at: Floats) -> Floats:
    if batch.size <= _MAX_SQUARE:
        return np.asarray(batch.loss(at, hessian=True).hessian)
    own = diagonal_hessian(batch, at)
    return np.append(own.intercept_hessian.diagonal(), own.diagonal)


def _update(batch: Objective, past: Point) -> tuple[Solution, Point]:
    is_square, l2 = batch.size <= _MAX_SQUARE, batch.penalty.l2
    if (
        not is_square and batch.nonsmooth is None
    ):  # Coordinate descent is what solves a diagonal model.
        batch = batch.with_penalty(Penalty(l2, NonSmooth(0 * l2, l2 - np.inf, l2 + np.inf)))
    objective = Remembering(batch, past)
    if objective.nonsmooth is None:
        solution = minimise(objective, Newton(objective, FLAT), past.parameters, FLAT, _MAX_STEPS)
    else:
        measure = partial(exact_hessian, objective) if is_square else objective.diagonal
        method = Proximal(
            [HessianApproximation(measure, 1 if is_square else 3, is_exact=is_square)]
        )
        solution = method.minimise(
            objective, past.parameters, FLAT if is_square else 1e-4, _MAX_STEPS
        )
    loss = objective.loss(solution.parameters)
    return solution, replace(
        loss, hessian=_information(batch, loss.parameters) + np.asarray(past.hessian)
    )
