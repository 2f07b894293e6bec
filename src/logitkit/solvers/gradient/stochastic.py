"""Epochs of stochastic gradient descent: shuffle the rows in memory and call the kernel."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.threads import in_parallel
from logitkit.core import Binomial, DenseMatrix, MemorySource, Multinomial, Objective, Ordinal
from logitkit.core.matrix.sparse import SparseMatrix
from logitkit.options import StochasticGradientDescent
from logitkit.solvers.gradient import row_kernel

_FAMILIES = {
    Binomial: row_kernel.BINOMIAL,
    Multinomial: row_kernel.MULTINOMIAL,
    Ordinal: row_kernel.ORDINAL,
}
_CHUNK_ENTRIES = 2**21


class Epochs:
    def __init__(
        self, objective: Objective, solver: StochasticGradientDescent, seed: object
    ) -> None:
        assert isinstance(objective.source, MemorySource)
        self._objective, self._solver, self._whole = objective, solver, objective.source.whole
        weights = self._whole.weights
        self._rows = np.arange(objective.n_rows) if weights is None else np.flatnonzero(weights)
        self._random = np.random.default_rng(seed)  # type: ignore[arg-type]
        self.batch_size = min(solver.batch_size, len(self._rows))
        matrix = self._whole.matrix
        self._in_place = isinstance(matrix, SparseMatrix) or (
            isinstance(matrix, DenseMatrix) and matrix.is_plain
        )
        rows = len(self._rows) if self._in_place else _CHUNK_ENTRIES // objective.size
        self._chunk = self.batch_size * (rows // self.batch_size + 1)
        self._upcoming: Iterator[tuple[Integers, Any]] = map(self._order, [None])
        self._step_penalty = lru_cache(1)(self._penalty_at)

    def run(self, parameters: Floats, rate: float, max_steps: int) -> tuple[Floats, int, bool]:
        """Run one epoch. Return the parameters, the steps taken, and whether a step met `tol`."""
        objective, solver = self._objective, self._solver
        rows, arguments = next(self._upcoming)
        self._upcoming = (in_parallel if self._in_place else map)(self._order, [None])
        if (limit := max_steps * self.batch_size) < len(rows):
            rows, arguments = rows[:limit], None
        intercepts, coef = objective.split(parameters := parameters.copy())
        penalty, is_uniform = self._step_penalty(rate)
        if not (penalty[:, 0] > 0).all():  # The penalty alone would overshoot zero.
            return parameters * np.nan, 0, False
        min_norm = float(solver.tol if solver.stop == "step" else 0)
        mode = _FAMILIES[type(objective.family)], int(self.batch_size), is_uniform, min_norm
        rates = float(rate), float(rate * objective.has_intercepts)
        special_mode = None if mode == row_kernel.USUAL_MODE else mode
        settings: Any = intercepts, coef, penalty, *rates, special_mode
        steps = 0
        for first in range(0, len(rows), self._chunk):
            chunk = arguments or self._row_arguments(rows[first : first + self._chunk])
            taken, stopped = row_kernel.descend_rows(*chunk, *settings)
            steps += taken
            if stopped:
                break
        return parameters, steps, stopped

    def _order(self, _: None) -> tuple[Integers, Any]:
        """Order the rows of an epoch. Another thread can do this during the epoch before."""
        rows = self._random.permutation(self._rows) if self._solver.shuffle else self._rows
        return rows, self._row_arguments(rows) if self._in_place else None

    def _penalty_at(self, rate: float) -> tuple[Floats, bool]:
        objective, l2 = self._objective, self._objective.penalty.l2
        step_size = rate / objective.class_totals.sum()
        nonsmooth = objective.penalty.nonsmooth
        penalty = np.empty((len(l2), 4))
        penalty[:, 0] = 1 - step_size * l2
        penalty[:, 1:] = 0, -np.inf, np.inf
        if nonsmooth is not None:
            penalty[:, 1:] = np.transpose(nonsmooth) * [step_size, 1, 1]
        free = objective.free
        fixed = np.zeros(0, bool) if free is None else ~objective.split(free)[1][0]
        penalty[np.flatnonzero(fixed), 2:] = 0
        is_plain_ridge = nonsmooth is None and not fixed.any()
        return penalty, is_plain_ridge and len(l2) > 0 and bool(np.ptp(l2) == 0)

    def _row_arguments(self, rows: Integers) -> tuple[Any, ...]:
        """Return the kernel's first arguments: these rows' entries, y, weights and offsets."""
        whole, n = self._whole, len(rows)
        # Weights of mean 1 leave a step as long as it would be without them.
        mean_weight = self._objective.class_totals.sum() / len(self._rows)
        weights = np.ones(n) if whole.weights is None else whole.weights[rows] / mean_weight
        offsets = np.zeros(n) if whole.offsets is None else whole.offsets[rows]
        by_row = (whole.y[rows].astype(np.intp), weights, offsets)
        matrix = whole.matrix
        if isinstance(matrix, SparseMatrix):
            starts, stops = matrix.starts[rows], matrix.starts[1:][rows]
            return matrix.entries, matrix.indices, starts, stops, *by_row
        if not self._in_place:
            matrix, rows = matrix.take(rows), np.arange(n)
        starts = (rows * matrix.shape[1]).view(np.uint64)
        return matrix.to_array().ravel(), None, starts, starts + matrix.shape[1], *by_row
