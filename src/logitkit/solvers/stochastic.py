"""One pass of per-row descent over rows in memory."""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.data.source import Block, MemorySource
from logitkit.families import Binomial, Multinomial, Ordinal
from logitkit.matrix.sparse import SparseMatrix
from logitkit.options import StochasticGradientDescent
from logitkit.solvers import row_kernel
from logitkit.solvers.objective import Objective
from logitkit.threads import prefetched

_FAMILIES = {
    Binomial: row_kernel.BINOMIAL,
    Multinomial: row_kernel.MULTINOMIAL,
    Ordinal: row_kernel.ORDINAL,
}
_CHUNK_ENTRIES = 2**18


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
        rows = (
            matrix.block_rows
            if isinstance(matrix, SparseMatrix)
            else _CHUNK_ENTRIES // objective.size
        )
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
        for chunk in prefetched(
            self._gathered, np.split(rows, range(self._chunk, len(rows), self._chunk))
        ):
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

    def _gathered(
        self, rows: Integers
    ) -> tuple[Floats, Integers | None, Integers, Integers, Floats, Floats]:
        in_order = not self._solver.shuffle and rows[-1] - rows[0] < len(rows)
        block: Block = self._whole.take(slice(rows[0], rows[-1] + 1) if in_order else rows)
        matrix, n = block.matrix, len(rows)
        # Weights of mean 1 leave a step as long as it would be without them.
        mean_weight = self._objective.class_totals.sum() / len(self._rows)
        weights = np.ones(n) if block.weights is None else block.weights / mean_weight
        offsets = np.zeros(n) if block.offsets is None else np.array(block.offsets)
        by_row = block.labels.astype(np.intp), weights, offsets
        if isinstance(matrix, SparseMatrix):
            return matrix.entries, matrix.indices, matrix.starts, *by_row
        starts = np.arange(n + 1, dtype=np.uint64) * np.uint64(matrix.shape[1])
        return np.require(matrix.to_array(), requirements=["C", "W"]).ravel(), None, starts, *by_row
