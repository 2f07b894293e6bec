"""Proximal Newton steps for a sparse matrix whose Hessian is too large to form.

Each step's quadratic is minimised by coordinate descent on a column-major copy of the matrix. Rare
columns that occur together make it ill-conditioned, so Nesterov momentum saves many sweeps.
"""

from dataclasses import replace

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import MemorySource, Objective, Point
from logitkit.solvers.driver import TIGHT_TOLERANCE, Proposal
from logitkit.solvers.hessians import diagonal_hessian, intercept_factor

_MAX_ROUNDS = 2000
_SWEEPS_PER_ROUND = 2
# Descent ends when as many rounds again, at the latest rate, would add under this fraction.
_TOLERANCE = 0.1
# The factor by which the decrease found may still understate the gap.
_SAFETY = 10.0
# A zero coefficient is tried if its gradient is at least this fraction of its L1 penalty.
_SCREENING = 0.8
# The most that one coefficient should move eta in a step, since the curvature soon changes.
_MAX_ETA_STEP = 4.0


class ColumnMatrix:
    """The transposed matrix, and the size of each column's larger entries."""

    def __init__(self, objective: Objective) -> None:
        from logitkit.core.matrix.sparse import SparseMatrix

        assert isinstance(objective.source, MemorySource)
        self.source, whole = objective.source, objective.source.whole
        transposed = whole.matrix.to_sparse().T.tocsr()
        n_entries = transposed.nnz
        transposed.sum_duplicates()
        if transposed.nnz < n_entries:  # Squaring duplicates apart would understate the curvature.
            self.source = MemorySource(replace(whole, matrix=SparseMatrix.from_scipy(transposed.T)))
        self.matrix = SparseMatrix.from_scipy(transposed)
        ones = np.ones((1, objective.n_rows))
        squares = self.matrix.squared()
        (sum_squares,) = squares.matmul(ones)
        (sum_fourths,) = squares.squared().matmul(ones)
        self.sizes = np.sqrt(np.where(sum_fourths > 0, sum_fourths / sum_squares, 1.0))


class ColumnNewton:
    def __init__(self, objective: Objective, columns: ColumnMatrix, tolerance: float) -> None:
        self._objective, self._columns = objective, columns
        self.exact = tolerance <= TIGHT_TOLERANCE

    def evaluate(self, parameters: Floats) -> Point:
        return self._objective.evaluate(self._objective.feasible(parameters))

    def propose(self, point: Point) -> Proposal:
        model = _QuadraticModel(self._objective, self._columns, point)
        values = swept = point.parameters
        decrease, streak = 0.0, 0
        for rounds in range(1, _MAX_ROUNDS + 1):
            swept_before, previous = swept, decrease
            swept, extra = model.sweep(values)
            values = model.extrapolated(swept, streak / (streak + 3) * (swept - swept_before))
            decrease, streak = model.move_to(values), streak + 1
            if not decrease > previous:
                values, decrease, streak = swept, model.move_to(swept), 0
            if not rounds * max(decrease - previous, extra) > _TOLERANCE * decrease > 0:
                break
        else:
            if abs(decrease) <= TIGHT_TOLERANCE * point.value:  # Further digits would be too slow.
                return Proposal(0 * values, 0.0, trusted=False)
        return Proposal(values - point.parameters, _SAFETY * abs(decrease), trusted=True)


class _QuadraticModel:
    """The quadratic model at `point` plus the non-smooth penalty. It tracks the change in eta."""

    def __init__(self, objective: Objective, columns: ColumnMatrix, point: Point) -> None:
        assert objective.nonsmooth is not None
        self._objective, self._columns, self._point = objective, columns.matrix, point
        self._nonsmooth = nonsmooth = objective.nonsmooth
        self._by_column = np.array(objective.penalty.nonsmooth)
        self._intercepts, self._coef = objective.split(point.parameters)
        self._rows = objective.block_likelihood(columns.source.whole, point.parameters)[1]
        self._eta_step = np.zeros_like(self._rows.residuals)
        self._hessian = diagonal_hessian(objective.on(columns.source), point.parameters)
        self._by_intercept = intercept_factor(objective, self._hessian.intercept_hessian)

        projected = nonsmooth.descent_slope(point.parameters, point.gradient)
        movable = (point.parameters != 0) | (projected > _SCREENING * nonsmooth.l1)
        if objective.free is not None:
            movable &= objective.free
        self._movable = [np.flatnonzero(mask) for mask in objective.split(movable)[1]]
        # Rows with probabilities near 0 or 1 add no curvature. This damping fades at the optimum.
        subgradient = objective.split(objective.subgradient_sizes(point))[1]
        damping = subgradient / (_MAX_ETA_STEP / columns.sizes + np.abs(self._coef) / 2)
        self._ridge = objective.penalty.l2 + damping
        self._linear = -damping * self._coef

    def _changes(self, intercepts: Floats) -> tuple[Floats, Floats]:
        return self._rows.gradient_change(self._eta_step.copy(), intercepts - self._intercepts)

    def sweep(self, values: Floats) -> tuple[Floats, float]:
        """Update each equation's coefficients, then the intercepts. Also return the decrease."""
        from logitkit.solvers.proximal.coordinate_kernel import sweep_columns

        objective, rows, columns = self._objective, self._rows, self._columns
        intercepts, coef = objective.split(values := values.copy())
        means, squares = self._hessian.means, self._hessian.diagonal.reshape(coef.shape)
        decrease = 0.0
        for a, weights in enumerate(rows.diagonal_curvature()):
            shift, extra = sweep_columns(
                columns.starts, columns.indices, columns.entries, self._movable[a], coef[a],
                rows.residuals[a] + self._changes(intercepts)[0][a], weights, means[a],
                squares[a], self._ridge[a], self._linear[a], self._by_column, _SWEEPS_PER_ROUND,
            )  # fmt: skip
            intercepts -= shift * objective.family.intercept_map[:, a]
            self._eta_step[a] = columns.rmatmul((coef[a] - self._coef[a])[None])
            decrease += extra
        gradient = rows.intercept_gradient + self._changes(intercepts)[1]
        intercepts -= (step := self._by_intercept.solve(gradient))
        return values, decrease + float(gradient.dot(step)) / 2

    def extrapolated(self, values: Floats, momentum: Floats) -> Floats:
        """Add the momentum. No value crosses a bound, nor zero if it has an L1 penalty."""
        ahead = values + momentum
        may_move = (ahead * values > 0) | (self._nonsmooth.l1 == 0)
        return self._nonsmooth.clip(np.where(may_move, ahead, 0.0))

    def move_to(self, values: Floats) -> float:
        """Set the current values, and return the model's decrease from `point`."""
        objective, point = self._objective, self._point
        intercept_step, coef_step = objective.split(step := values - point.parameters)
        self._eta_step = self._columns.rmatmul(coef_step)
        by_eta, by_intercept = self._changes(objective.split(values)[0])
        square = np.vdot(by_eta, self._eta_step) + by_intercept.dot(intercept_step)
        square += np.vdot(self._ridge * coef_step, coef_step)
        smooth = float(point.gradient.dot(step) + square / 2)
        return -smooth - self._nonsmooth.change(point.parameters, step)
