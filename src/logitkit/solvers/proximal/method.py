"""The proximal quasi-Newton method, for non-smooth penalties and for regularisation paths.

Its Hessian and L-BFGS history describe the loss alone, so they carry over between penalties.
"""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from math import inf, log, nan

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Objective, Point
from logitkit.solvers.driver import (
    TIGHT_TOLERANCE,
    ConvergenceRate,
    Proposal,
    Solution,
    Status,
    minimise,
)
from logitkit.solvers.hessians import Curvature, intercept_factor
from logitkit.solvers.plan import (
    HessianApproximation,
    diagonal_approximation,
    hessian_approximations,
    is_wide_sparse,
)
from logitkit.solvers.proximal.column_newton import ColumnMatrix, ColumnNewton
from logitkit.solvers.proximal.quadratic import Quadratic

_LBFGS_MEMORY = 10
# A step that lowers the objective by this fraction will not be the last, so it can be inexact.
_LARGE_DECREASE = 1e-5
# The factor by which a step on a fresh Hessian might shrink the gap. Slower steps waste passes.
_IDEAL_RATE = 1e-3
# With correlated columns, the gap may be this many times what a diagonal Hessian predicts.
_DIAGONAL_SAFETY = 30
_CLOSE = 100  # Within this many tolerances of the optimum, the subgradient can estimate the gap.
# Copying the matrix by columns and sweeping it costs about as much as this many diagonal steps.
_COLUMNS_COST = 10


class Proximal:
    """The Hessian is recomputed, or upgraded, once slow steps have wasted what that would cost."""

    def __init__(self, approximations: Sequence[HessianApproximation]) -> None:
        self._approximations, self._approximation = approximations, approximations[0]
        self._curvature: Curvature | None = None
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_LBFGS_MEMORY)
        self._loss: Point | None = None
        self._last_optimum: Floats | None = None
        self._passes, self._convergence = 0, ConvergenceRate()
        self._waste = self._total_waste = 0.0
        self._patience = 1.0

    def minimise_from_sample(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        """With no `start`, first fit a sample, to a tolerance that matches its sampling error."""
        draw = self._approximation.sample
        if start is None and draw is not None and (sample := draw()).class_totals.all():
            sample = sample.with_penalty(objective.penalty)
            method, noise = Proximal(hessian_approximations(sample)), sample.size / sample.n_rows
            solution = method.minimise_from_sample(sample, None, noise, 20)
            start = solution.parameters if solution.status is Status.CONVERGED else None
        return self.minimise(objective, start, tolerance, max_steps)

    def minimise(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution:
        if start is None:
            start = objective.null_parameters()
        elif start is self._last_optimum and self._loss is not None:
            start = self._loss.parameters  # It is one negligible step back, and needs no pass.
        self._objective, self._tolerance = objective, tolerance
        self.exact = tolerance <= TIGHT_TOLERANCE and self._approximations[-1].is_exact
        trace: list[float] = []
        for _ in range(2):
            self._convergence, self._decrease = ConvergenceRate(self._convergence.rate), 0.0
            solution = minimise(objective, self, start, tolerance, max_steps - len(trace))
            solution.trace = trace + solution.trace
            if solution.status is not Status.STALLED:
                break
            start, trace = solution.parameters, solution.trace[:-1]
            self._approximation, self._curvature = self._approximations[-1], None
            self._history.clear()
        is_reusable = solution.status is Status.CONVERGED and not self.exact
        self._last_optimum = solution.parameters if is_reusable else None
        return solution

    def record_loss(self, loss: Point) -> None:
        if self._loss is not None and np.isfinite(loss.value):
            step = loss.parameters - self._loss.parameters
            if step.any():
                self._history.append((step, loss.gradient - self._loss.gradient))
        self._loss = loss if np.isfinite(loss.value) else self._loss

    def evaluate(self, parameters: Floats) -> Point:
        parameters = self._objective.feasible(parameters)
        loss = self._loss
        if loss is None or not np.array_equal(parameters, loss.parameters):
            self._passes += 1
            self.record_loss(loss := self._objective.loss(parameters))
        return self._objective.penalised_point(loss)

    def propose(self, point: Point) -> Proposal | None:
        if (gap := self._gap_from_subgradient(point)) <= self._tolerance * point.value:
            return Proposal(np.zeros(self._objective.size), gap, trusted=False)
        if is_fresh := self._needs_hessian():
            self._compute_hessian(point)
        self._last_norm = self._subgradient_norm(point)
        step, decrease = self._step(point)
        if decrease > 0 and self._decrease > 0:
            waste = 1 - min(max(log(decrease / self._decrease) / log(_IDEAL_RATE), 0), 1)
            self._waste, self._total_waste = self._waste + waste, self._total_waste + waste
        self._decrease = decrease
        if not decrease > 0 and (self._history or not is_fresh):
            # Rounding can spoil a Hessian that is old or has had many updates, so recompute it.
            self._curvature = None
            self._history.clear()
            return self.propose(point)
        if not decrease > 0:
            return Proposal(step, abs(decrease), trusted=False)
        self._convergence.record(self._passes, decrease)
        if is_fresh and self._approximation.is_exact:
            return Proposal(step, decrease, trusted=True)
        if self.exact and decrease <= TIGHT_TOLERANCE * point.value:
            self._approximation, self._curvature = self._approximations[-1], None
            self._decrease = 0.0
            return self.propose(point)
        assert self._curvature is not None
        if not len(self._curvature.gram):
            return Proposal(step, _DIAGONAL_SAFETY * self._convergence.gap(), trusted=False)
        if self._convergence.is_rapid:
            return Proposal(step, decrease / 2, trusted=True)
        return Proposal(step, self._convergence.gap(), trusted=False)

    def _gap_from_subgradient(self, point: Point) -> float:
        """Estimate the gap from how far a small step shrank the subgradient, to save a solve."""
        if self.exact or not 0 < self._decrease < _CLOSE * self._tolerance * point.value:
            return inf
        return _DIAGONAL_SAFETY * self._decrease * self._subgradient_norm(point) / self._last_norm

    def _subgradient_norm(self, point: Point) -> float:
        curvature = self._curvature
        if self.exact or curvature is None or not len(curvature.gram):
            return nan
        sizes = self._objective.subgradient_sizes(point)[-len(curvature.diagonal) :]
        diagonal = np.outer(curvature.eta_hessian.diagonal(), curvature.gram.diagonal()).ravel()
        return np.sum(sizes**2 / (diagonal + curvature.diagonal), where=sizes > 0)

    def _needs_hessian(self) -> bool:
        for approximation in self._approximations:
            if self._approximation.cost < approximation.cost <= self._total_waste:
                self._approximation, self._curvature, self._patience = approximation, None, 1.0
        allowed_waste = self._patience * (self._approximation.cost - 1)
        return self._curvature is None or self._waste >= allowed_waste

    def _compute_hessian(self, point: Point) -> None:
        gradient = self._objective.split(point.gradient)[1].ravel()
        first = self._approximations.index(self._approximation)
        for approximation in self._approximations[first:]:
            curvature = approximation.compute(point.parameters)
            self._approximation, self._curvature = approximation, curvature
            if not gradient[curvature.diagonal == 0].any():  # Else a sample has missed a column.
                break
        factor = intercept_factor(self._objective, curvature.intercept_hessian)
        self._whitening = factor.inverse_root()
        self._waste = 0.0
        if self._approximation.is_exact:
            self._history.clear()
        else:
            self._patience *= 2

    def _movable(self, point: Point, has_gram: bool) -> Integers:
        """Return the indices of the intercepts, then of the coefficients that may change next."""
        objective, curvature = self._objective, self._curvature
        assert curvature is not None
        m, free, nonsmooth = objective.family.n_intercepts, objective.free, objective.nonsmooth
        movable = np.ones(objective.size, dtype=bool) if free is None else free.copy()
        if nonsmooth and not has_gram:
            wanted = nonsmooth.descent_slope(point.parameters, point.gradient) > nonsmooth.l1
            for step in (point.parameters, *(step for step, _ in self._history)):
                wanted |= step != 0
            movable &= wanted
        movable[m:] &= (curvature.diagonal > 0) | (point.parameters[m:] != 0)
        movable[:m] = True
        return np.flatnonzero(movable)

    def _step(self, point: Point) -> tuple[Floats, float]:
        """Minimise the quadratic model, in coordinates with centred and whitened intercepts."""
        objective, curvature, whitening = self._objective, self._curvature, self._whitening
        assert curvature is not None
        m, has_gram = len(whitening), len(curvature.gram) > 0
        movable = self._movable(point, has_gram)
        indices, ridge = movable[m:] - m, objective.ridge[movable]
        coupling = curvature.coupling(indices)

        def whitened(gradients: Floats) -> Floats:
            by_intercept = gradients[..., :m]
            by_coef = gradients[..., m:] - by_intercept @ coupling
            return np.concatenate([by_intercept @ whitening.T, by_coef], axis=-1)

        diagonal = np.concatenate([np.ones(m), curvature.diagonal[indices]])
        model = Quadratic(
            diagonal, curvature.eta_hessian, curvature.gram, indices if has_gram else indices[:0],
            np.empty((0, len(movable))), np.empty(0), curvature.fast_gram,
        )  # fmt: skip
        if self._history:
            steps = np.array([step[movable] for step, _ in self._history])
            changes = whitened(np.array([change[movable] for _, change in self._history]))
            centred = steps[:, :m] + steps[:, m:] @ coupling.T
            steps[:, :m] = centred @ (whitening @ curvature.intercept_hessian).T
            model = model.with_bfgs_updates(steps, changes, ridge)
        else:
            model.diagonal = diagonal + ridge

        start = point.parameters[movable]
        start[:m] = 0.0
        nonsmooth = objective.nonsmooth and objective.nonsmooth.take(movable)
        gradient = whitened(point.gradient[movable])
        found, decrease = model.minimise(start, gradient, nonsmooth, _LARGE_DECREASE * point.value)
        step = np.zeros(objective.size)
        step[movable] = found
        step[:m] = found[:m] @ whitening - coupling @ found[m:]
        return step, decrease


def proximal_for(objective: Objective) -> Proximal:
    if is_wide_sparse(objective):
        return _DiagonalThenColumns([diagonal_approximation(objective)])
    return Proximal(hessian_approximations(objective))


class _DiagonalThenColumns(Proximal):
    """Use a diagonal Hessian while the penalty is strong, and `ColumnNewton` once that is slow."""

    def propose(self, point: Point) -> Proposal | None:
        is_slow = self._objective.nonsmooth is not None and self._total_waste > _COLUMNS_COST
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
    def _columns(self) -> ColumnMatrix:
        return ColumnMatrix(self._objective)
