"""Proximal Newton steps for a sparse matrix whose Hessian is too large to form.

Each step's quadratic is minimised by coordinate descent on a copy of the matrix by columns. Rare
words that occur together leave long, flat valleys, which momentum crosses in far fewer sweeps.
"""

from dataclasses import replace

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import MemorySource, Objective, Point
from logitkit.solvers.driver import FLAT, Proposal
from logitkit.solvers.hessians import diagonal_hessian, intercept_factor

_MAX_ROUNDS = 2000
_SWEEPS_A_ROUND = 2
# Descent ends when as many rounds again, at the latest pace, would add this share to the gain.
_SETTLED = 0.1
# How far that gain may still understate the gap.
_SAFETY = 10.0
# Coefficients at zero are tried if they are pulled this nearly as hard as they are held.
_NEARLY = 0.8
# How far one coefficient should move a score in one step, since curvature soon changes.
_REACH = 4.0


class Columns:
    """The transposed matrix, and the size of each column's larger entries."""

    def __init__(self, objective: Objective) -> None:
        from logitkit.core.matrix.sparse import SparseMatrix

        assert isinstance(objective.source, MemorySource)
        self.source, whole = objective.source, objective.source.whole
        transposed = whole.matrix.to_sparse().T.tocsr()
        n_entries = transposed.nnz
        transposed.sum_duplicates()
        if transposed.nnz < n_entries:  # Squaring a cell's parts would understate its curvature.
            self.source = MemorySource(replace(whole, matrix=SparseMatrix.from_scipy(transposed.T)))
        self.matrix = SparseMatrix.from_scipy(transposed)
        ones = np.ones((1, objective.n_rows))
        squares = self.matrix.squared()
        (seconds,) = squares.matmul(ones)
        (fourths,) = squares.squared().matmul(ones)
        self.sizes = np.sqrt(np.where(fourths > 0, fourths / seconds, 1.0))


class ColumnNewton:
    def __init__(self, objective: Objective, columns: Columns, tolerance: float) -> None:
        self._objective, self._columns = objective, columns
        self.exact = tolerance <= FLAT

    def evaluate(self, parameters: Floats) -> Point:
        return self._objective.evaluate(self._objective.feasible(parameters))

    def propose(self, point: Point) -> Proposal:
        model = _Model(self._objective, self._columns, point)
        values = swept = point.parameters
        gain, streak = 0.0, 0
        for rounds in range(1, _MAX_ROUNDS + 1):
            swept_before, gain_before = swept, gain
            swept, more = model.swept(values)
            values = model.carried_on(swept, streak / (streak + 3) * (swept - swept_before))
            gain, streak = model.move_to(values), streak + 1
            if not gain > gain_before:
                values, gain, streak = swept, model.move_to(swept), 0
            if not rounds * max(gain - gain_before, more) > _SETTLED * gain > 0:
                break
        else:
            if abs(gain) <= FLAT * point.value:  # Further digits would be too slow.
                return Proposal(0 * values, 0.0, trusted=False)
        return Proposal(values - point.parameters, _SAFETY * abs(gain), trusted=True)


class _Model:
    """The quadratic at `point`, plus the kinks. It follows how far each row's scores have moved."""

    def __init__(self, objective: Objective, columns: Columns, point: Point) -> None:
        assert objective.nonsmooth is not None
        self._objective, self._columns, self._point = objective, columns.matrix, point
        self._nonsmooth = nonsmooth = objective.nonsmooth
        self._by_column = np.array(objective.penalty.nonsmooth)
        self._intercepts, self._coef = objective.split(point.parameters)
        self._rows = objective.at_rows(columns.source.whole, point.parameters)[1]
        self._scores = np.zeros_like(self._rows.residuals)
        self._own = diagonal_hessian(objective.on(columns.source), point.parameters)
        self._by_intercept = intercept_factor(objective, self._own.intercept_hessian)

        pulls = nonsmooth.pull(point.parameters, point.gradient)
        movable = (point.parameters != 0) | (pulls > _NEARLY * nonsmooth.l1)
        if objective.free is not None:
            movable &= objective.free
        self._movable = [np.flatnonzero(own) for own in objective.split(movable)[1]]
        # Rows that are fitted almost surely have no curvature. This fades with the slopes.
        slopes = objective.split(objective.steepest_slopes(point))[1]
        damping = slopes / (_REACH / columns.sizes + np.abs(self._coef) / 2)
        self._stiffness = objective.penalty.l2 + damping
        self._tilts = -damping * self._coef

    def _changes(self, intercepts: Floats) -> tuple[Floats, Floats]:
        return self._rows.gradient_change(self._scores.copy(), intercepts - self._intercepts)

    def swept(self, values: Floats) -> tuple[Floats, float]:
        """Improve each score's coefficients, then the intercepts. Also return the gain."""
        from logitkit.solvers.proximal.coordinate_kernel import sweep_columns

        objective, rows, columns = self._objective, self._rows, self._columns
        intercepts, coef = objective.split(values := values.copy())
        squares = self._own.diagonal.reshape(coef.shape)
        gain = 0.0
        for a, weights in enumerate(rows.own_curvature()):
            shift, more = sweep_columns(
                columns.starts, columns.indices, columns.entries, self._movable[a], coef[a],
                rows.residuals[a] + self._changes(intercepts)[0][a], weights, self._own.means[a],
                squares[a], self._stiffness[a], self._tilts[a], self._by_column, _SWEEPS_A_ROUND,
            )  # fmt: skip
            intercepts -= shift * objective.family.intercept_map[:, a]
            self._scores[a] = columns.rmatmul((coef[a] - self._coef[a])[None])
            gain += more
        slopes = rows.intercept_gradient + self._changes(intercepts)[1]
        intercepts -= (step := self._by_intercept.solve(slopes))
        return values, gain + float(slopes.dot(step)) / 2

    def carried_on(self, values: Floats, momentum: Floats) -> Floats:
        """No value passes a kink."""
        ahead = values + momentum
        return self._nonsmooth.clip(
            np.where((ahead * values > 0) | (self._nonsmooth.l1 == 0), ahead, 0.0)
        )

    def move_to(self, values: Floats) -> float:
        """Return the gain over the point."""
        objective, point = self._objective, self._point
        intercept_step, coef_step = objective.split(step := values - point.parameters)
        self._scores = self._columns.rmatmul(coef_step)
        by_eta, by_intercept = self._changes(objective.split(values)[0])
        square = np.vdot(by_eta, self._scores) + by_intercept.dot(intercept_step)
        square += np.vdot(self._stiffness * coef_step, coef_step)
        smooth = float(point.gradient.dot(step) + square / 2)
        return -smooth - self._nonsmooth.change(point.parameters, step)
