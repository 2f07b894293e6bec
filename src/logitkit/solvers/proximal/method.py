"""Proximal quasi-Newton steps, for penalties with kinks and for sequences of penalties.

What it learns is about the loss alone, so it all carries over from one penalty to the next.
"""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from math import inf, log, nan

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Objective, Point
from logitkit.solvers.driver import FLAT, ConvergenceRate, Proposal, Solution, Status, minimise
from logitkit.solvers.hessians import Curvature, intercept_factor
from logitkit.solvers.plan import (
    HessianApproximation,
    diagonal_approximation,
    hessian_options,
    suits_columns,
)
from logitkit.solvers.proximal.column_newton import ColumnNewton, Columns
from logitkit.solvers.proximal.quadratic import Quadratic

_MEMORY = 10
# A step that gains this share of the objective will not be the last.
_PLENTY = 1e-5
# The factor by which a step on a fresh Hessian might shrink the gap. Slower steps waste passes.
_IDEAL_RATE = 1e-3
# Correlated columns may hide this many times the gap that a diagonal shows.
_HIDDEN_BY_DIAGONAL = 30
_CLOSE = 100
# Copying the matrix by columns and sweeping it costs about as much as this many plain steps.
_COLUMNS_COST = 10


class Proximal:
    """The curvature is measured again, or better, once slow steps have wasted what that costs."""

    def __init__(self, hessian_options: Sequence[HessianApproximation]) -> None:
        self._approximations, self._approximation = hessian_options, hessian_options[0]
        self._curvature: Curvature | None = None
        self._pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        self._loss: Point | None = None
        self._answer: Floats | None = None
        self._passes, self._convergence = 0, ConvergenceRate()
        self._waste = self._all_waste = 0.0
        self._patience = 1.0

    def minimise_from_sample(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        """With no start, first fit a sample as closely as its own noise deserves."""
        draw = self._approximation.sample
        if start is None and draw is not None and (sample := draw()).class_totals.all():
            sample = sample.with_penalty(objective.penalty)
            method, noise = Proximal(hessian_options(sample)), sample.size / sample.n_rows
            solution = method.minimise_from_sample(sample, None, noise, 20)
            start = solution.parameters if solution.status is Status.CONVERGED else None
        return self.minimise(objective, start, tolerance, max_steps)

    def minimise(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        if start is None:
            start = objective.null_parameters()
        elif start is self._answer and self._loss is not None:
            start = self._loss.parameters  # One negligible step back, and needs no pass.
        self._objective, self._tolerance = objective, tolerance
        self.exact = tolerance <= FLAT and self._approximations[-1].is_exact
        trace: list[float] = []
        for _ in range(2):
            self._convergence, self._gain = ConvergenceRate(self._convergence.rate), 0.0
            solution = minimise(objective, self, start, tolerance, max_steps - len(trace))
            solution.trace = trace + solution.trace
            if solution.status is not Status.STALLED:
                break
            start, trace = solution.parameters, solution.trace[:-1]
            self._approximation, self._curvature = self._approximations[-1], None
            self._pairs.clear()
        self._answer = (
            solution.parameters if solution.status is Status.CONVERGED and not self.exact else None
        )
        return solution

    def remember(self, loss: Point) -> None:
        if self._loss is not None and np.isfinite(loss.value):
            moved = loss.parameters - self._loss.parameters
            if moved.any():
                self._pairs.append((moved, loss.gradient - self._loss.gradient))
        self._loss = loss if np.isfinite(loss.value) else self._loss

    def evaluate(self, parameters: Floats) -> Point:
        parameters = self._objective.feasible(parameters)
        loss = self._loss
        if loss is None or not np.array_equal(parameters, loss.parameters):
            self._passes += 1
            self.remember(loss := self._objective.loss(parameters))
        return self._objective.penalised_point(loss)

    def propose(self, point: Point) -> Proposal | None:
        if (gap := self._gap_by_slopes(point)) <= self._tolerance * point.value:
            return Proposal(np.zeros(self._objective.size), gap, trusted=False)
        if is_fresh := self._is_due():
            self._measure(point)
        self._slopes = self._slope_size(point)
        step, gain = self._step(point)
        if gain > 0 and self._gain > 0:
            waste = 1 - min(max(log(gain / self._gain) / log(_IDEAL_RATE), 0), 1)
            self._waste, self._all_waste = self._waste + waste, self._all_waste + waste
        self._gain = gain
        if not gain > 0 and (self._pairs or not is_fresh):
            # Rounding can spoil a model that is old or much corrected, so ask a new one.
            self._curvature = None
            self._pairs.clear()
            return self.propose(point)
        if not gain > 0:
            return Proposal(step, abs(gain), trusted=False)
        self._convergence.record(self._passes, gain)
        if is_fresh and self._approximation.is_exact:
            return Proposal(step, gain, trusted=True)
        if self.exact and gain <= FLAT * point.value:
            self._approximation, self._curvature, self._gain = self._approximations[-1], None, 0.0
            return self.propose(point)
        assert self._curvature is not None
        if not len(self._curvature.gram):
            return Proposal(step, _HIDDEN_BY_DIAGONAL * self._convergence.gap(), trusted=False)
        if self._convergence.is_rapid:
            return Proposal(step, gain / 2, trusted=True)
        return Proposal(step, self._convergence.gap(), trusted=False)

    def _gap_by_slopes(self, point: Point) -> float:
        """After a step from close by, the fall in the slopes shows the gap with no more solving."""
        if self.exact or not 0 < self._gain < _CLOSE * self._tolerance * point.value:
            return inf
        return _HIDDEN_BY_DIAGONAL * self._gain * self._slope_size(point) / self._slopes

    def _slope_size(self, point: Point) -> float:
        curvature = self._curvature
        if self.exact or curvature is None or not len(curvature.gram):
            return nan
        slopes = self._objective.steepest_slopes(point)[-len(curvature.diagonal) :]
        own = np.outer(curvature.pattern.diagonal(), curvature.gram.diagonal()).ravel()
        return np.sum(slopes**2 / (own + curvature.diagonal), where=slopes > 0)

    def _is_due(self) -> bool:
        for approximation in self._approximations:
            if self._approximation.steps < approximation.steps <= self._all_waste:
                self._approximation, self._curvature, self._patience = approximation, None, 1.0
        return self._curvature is None or self._waste >= self._patience * (
            self._approximation.steps - 1
        )

    def _measure(self, point: Point) -> None:
        slopes = self._objective.split(point.gradient)[1].ravel()
        for approximation in self._approximations[
            self._approximations.index(self._approximation) :
        ]:
            curvature = approximation.measure(point.parameters)
            self._approximation, self._curvature = approximation, curvature
            if not slopes[curvature.diagonal == 0].any():  # Else a sample has missed a column.
                break
        self._whitening = intercept_factor(
            self._objective, curvature.intercept_hessian
        ).inverse_root()
        self._waste = 0.0
        if self._approximation.is_exact:
            self._pairs.clear()
        else:
            self._patience *= 2

    def _movable(self, point: Point, has_gram: bool) -> Integers:
        """The intercepts, then the coefficients that the next step may change."""
        objective, curvature = self._objective, self._curvature
        assert curvature is not None
        m = objective.family.n_intercepts
        movable = (
            np.ones(objective.size, dtype=bool) if objective.free is None else objective.free.copy()
        )
        if objective.nonsmooth and not has_gram:
            wanted = (
                objective.nonsmooth.pull(point.parameters, point.gradient) > objective.nonsmooth.l1
            )
            for moved in (point.parameters, *(moved for moved, _ in self._pairs)):
                wanted |= moved != 0
            movable &= wanted
        movable[m:] &= (curvature.diagonal > 0) | (point.parameters[m:] != 0)
        movable[:m] = True
        return np.flatnonzero(movable)

    def _step(self, point: Point) -> tuple[Floats, float]:
        """Minimise the model in coordinates where the intercepts are centred and whitened."""
        objective, curvature, whitening = self._objective, self._curvature, self._whitening
        assert curvature is not None
        m, has_gram = len(whitening), len(curvature.gram) > 0
        movable = self._movable(point, has_gram)
        indices, ridge = movable[m:] - m, objective.ridge[movable]
        coupling = curvature.coupling(indices)

        def inner(gradients: Floats) -> Floats:
            by_intercept = gradients[..., :m]
            by_coef = gradients[..., m:] - by_intercept @ coupling
            return np.concatenate([by_intercept @ whitening.T, by_coef], axis=-1)

        diagonal = np.concatenate([np.ones(m), curvature.diagonal[indices]])
        model = Quadratic(
            diagonal, curvature.pattern, curvature.gram, indices if has_gram else indices[:0],
            np.empty((0, len(movable))), np.empty(0), curvature.quick_gram,
        )  # fmt: skip
        if self._pairs:
            steps = np.array([moved[movable] for moved, _ in self._pairs])
            changes = inner(np.array([change[movable] for _, change in self._pairs]))
            centred = steps[:, :m] + steps[:, m:] @ coupling.T
            steps[:, :m] = centred @ (whitening @ curvature.intercept_hessian).T
            model = model.learnt(steps, changes, ridge)
        else:
            model.diagonal = diagonal + ridge

        start = point.parameters[movable]
        start[:m] = 0.0
        nonsmooth = objective.nonsmooth and objective.nonsmooth.take(movable)
        found, gain = model.minimise(
            start, inner(point.gradient[movable]), nonsmooth, _PLENTY * point.value
        )
        step = np.zeros(objective.size)
        step[movable] = found
        step[:m] = found[:m] @ whitening - coupling @ found[m:]
        return step, gain


def proximal_for(objective: Objective) -> Proximal:
    if suits_columns(objective):
        return _ThenByColumns([diagonal_approximation(objective)])
    return Proximal(hessian_options(objective))


class _ThenByColumns(Proximal):
    """A diagonal is enough while the penalty is strong. Once it proves slow, it is given up."""

    def propose(self, point: Point) -> Proposal | None:
        is_slow = self._objective.nonsmooth is not None and self._all_waste > _COLUMNS_COST
        return None if is_slow else super().propose(point)

    def minimise(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        first = super().minimise(objective, start, tolerance, max_steps)
        if first.status is not Status.STALLED or objective.nonsmooth is None:
            return first
        method = ColumnNewton(objective, self._columns, tolerance)
        trace = first.trace[:-1]
        solution = minimise(objective, method, first.parameters, tolerance, max_steps - len(trace))
        solution.trace = trace + solution.trace
        return solution

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self._objective)
