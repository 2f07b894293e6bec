"""Online fitting: earlier batches are summarised by a quadratic approximation of their loss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Objective, Penalty, Point
from logitkit.core.penalty import NonSmooth
from logitkit.solvers.driver import TIGHT_TOLERANCE, Solution, Status, minimise
from logitkit.solvers.hessians import Curvature, diagonal_hessian, exact_hessian
from logitkit.solvers.newton import Newton
from logitkit.solvers.plan import HessianApproximation
from logitkit.solvers.proximal.method import Proximal

# Past this many parameters, only the Hessian's diagonal is kept.
_MAX_FULL_HESSIAN = 1024
_MAX_STEPS = 100


class _OnlineObjective(Objective):
    """One batch's objective, plus the second-order expansion `past` of all earlier losses."""

    def __init__(self, batch: Objective, past: Point) -> None:
        super().__init__(batch.source, batch.family, batch.penalty, batch.has_intercepts)
        assert past.hessian is not None
        self._past, self._past_hessian = past, past.hessian

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        point = super().loss(parameters, hessian, float32)
        past = self._past
        step = parameters - past.parameters
        change = self._past_times(step)
        point.value += past.value + float(step.dot(past.gradient + change / 2))
        point.gradient += past.gradient + change
        if point.hessian is not None:
            point.hessian += self._past_hessian
        return point

    def hessian_operator(self, parameters: Floats) -> Callable[[Floats], Floats]:
        current = super().hessian_operator(parameters)
        return lambda direction: current(direction) + self._past_times(direction)

    def _past_times(self, vector: Floats) -> Floats:
        past = self._past_hessian
        return past * vector if past.ndim == 1 else past.dot(vector)

    def diagonal(self, parameters: Floats) -> Curvature:
        current = diagonal_hessian(self, parameters)
        m = self.family.n_intercepts
        corner = current.intercept_hessian + np.diag(self._past_hessian[:m])
        diagonal = current.diagonal + self._past_hessian[m:]
        return replace(
            current, intercept_hessian=corner, diagonal=diagonal, means=0 * current.means
        )


def update(batch: Objective, past: Point | None, start: Floats) -> tuple[Solution, Point]:
    """Return the optimum so far, and the quadratic approximation to pass with the next batch."""
    if past is None:
        information = _information(batch, start)
        past = Point(start, 0.0, np.zeros(batch.size), 0 * information)
        has_all_classes = batch.class_totals.all()
        if has_all_classes and (first := _update(batch, past))[0].status is Status.CONVERGED:
            return first
        # If the batch lacks a class or is separated, a unit-information prior keeps the fit finite.
        past.hessian = information / batch.n_rows
    return _update(batch, past)


def approximate_past_loss(batch: Objective, optimum: Floats, weight: float) -> Point:
    """Approximate the loss of an earlier fit of total `weight`, assuming rows like this batch's."""
    ratio = weight / batch.class_totals.sum()
    l1 = 0 if batch.nonsmooth is None else batch.nonsmooth.l1
    gradient = -(batch.ridge * optimum + l1 * np.sign(optimum))  # It cancels the penalty's.
    value = ratio * batch.loss(optimum).value
    return Point(optimum, value, gradient, ratio * _information(batch, optimum))


def _information(batch: Objective, at: Floats) -> Floats:
    if batch.size <= _MAX_FULL_HESSIAN:
        return np.asarray(batch.loss(at, hessian=True).hessian)
    current = diagonal_hessian(batch, at)
    return np.append(current.intercept_hessian.diagonal(), current.diagonal)


def _update(batch: Objective, past: Point) -> tuple[Solution, Point]:
    is_full, l2 = batch.size <= _MAX_FULL_HESSIAN, batch.penalty.l2
    if not is_full and batch.nonsmooth is None:
        # Only the proximal method takes a diagonal Hessian, so give it an empty non-smooth part.
        batch = batch.with_penalty(Penalty(l2, NonSmooth(0 * l2, l2 - np.inf, l2 + np.inf)))
    objective = _OnlineObjective(batch, past)
    if objective.nonsmooth is None:
        solution = minimise(
            objective,
            Newton(objective, TIGHT_TOLERANCE),
            past.parameters,
            TIGHT_TOLERANCE,
            _MAX_STEPS,
        )
    else:
        compute = partial(exact_hessian, objective) if is_full else objective.diagonal
        approximation = HessianApproximation(compute, 1 if is_full else 3, is_exact=is_full)
        method, tolerance = Proximal([approximation]), TIGHT_TOLERANCE if is_full else 1e-4
        solution = method.minimise(objective, past.parameters, tolerance, _MAX_STEPS)
    loss = objective.loss(solution.parameters)
    hessian = _information(batch, loss.parameters) + np.asarray(past.hessian)
    return solution, replace(loss, hessian=hessian)
