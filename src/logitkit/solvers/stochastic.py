"""One pass of per-row descent over rows in memory."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.data.source import MemorySource
from logitkit.families import Binomial, Multinomial, Ordinal
from logitkit.matrix import DenseMatrix
from logitkit.matrix.sparse import SparseMatrix
from logitkit.options import StochasticGradientDescent
from logitkit.solvers import row_kernel
from logitkit.solvers.objective import Objective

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

    def run(self, parameters: Floats, rate: float, max_steps: int) -> tuple[Floats, int, bool]:
        """Return the parameters, the steps taken, and whether a step's own gradient ended it."""
        objective, solver = self._objective, self._solver
        if solver.shuffle:
            self._random.shuffle(self._rows)
        rows = self._rows[: max_steps * self.batch_size]
        intercepts, coef = objective.split(parameters := parameters.copy())
        penalty, is_uniform = self._step_penalty(rate)
        if not (penalty[:, 0] > 0).all():  # The penalty alone would overshoot zero.
            return parameters * np.nan, 0, False
        steps = 0
        for first in range(0, len(rows), self._chunk):
            chunk = self._located(rows[first : first + self._chunk])
            taken, stopped = row_kernel.descend_rows(
                *chunk, _FAMILIES[type(objective.family)], intercepts, coef, penalty, is_uniform,
                float(rate), float(rate * objective.has_intercepts), self.batch_size,
                float(solver.tol if solver.stop == "step" else 0),
            )  # fmt: skip
            steps += taken
            if stopped:
                break
        return parameters, steps, stopped

    def _step_penalty(self, rate: float) -> tuple[Floats, bool]:
        objective, l2 = self._objective, self._objective.penalty.l2
        share, kinks = rate / objective.class_totals.sum(), objective.penalty.kinks
        penalty = np.empty((len(l2), 4))
        penalty[:, 0] = 1 - share * l2
        penalty[:, 1:] = (
            (0, -np.inf, np.inf) if kinks is None else np.transpose(kinks) * [share, 1, 1]
        )
        if objective.free is not None:
            penalty[~objective.split(objective.free)[1][0], 2:] = 0
        return penalty, len(l2) > 0 and bool((penalty == [penalty[0, 0], 0, -np.inf, np.inf]).all())

    def _located(self, rows: Integers) -> tuple[Any, ...]:
        """The kernel's first arguments: where these rows' entries lie, and what goes with them."""
        whole, n = self._whole, len(rows)
        # Weights of mean 1 leave a step as long as it would be without them.
        mean_weight = self._objective.class_totals.sum() / len(self._rows)
        weights = np.ones(n) if whole.weights is None else whole.weights[rows] / mean_weight
        offsets = np.zeros(n) if whole.offsets is None else whole.offsets[rows]
        by_row, matrix = (whole.labels[rows].astype(np.intp), weights, offsets), whole.matrix
        if isinstance(matrix, SparseMatrix):
            return (
                matrix.entries,
                matrix.indices,
                matrix.starts[rows],
                matrix.starts[1:][rows],
                *by_row,
            )
        if not self._in_place:
            matrix, rows = matrix.take(rows), np.arange(n)
        starts = (rows * matrix.shape[1]).view(np.uint64)
        return matrix.to_array().ravel(), None, starts, starts + matrix.shape[1], *by_row
