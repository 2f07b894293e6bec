"""Rows so far out that their curvature hides, by rounding, what all the others ask for."""

import numpy as np

from logitkit.arrays import Mask
from logitkit.data.source import Block
from logitkit.solvers.objective import Objective

# In squares of the columns' typical sizes.
_FAR = 1e9
_PROBE_ROWS = 64


def without_outliers(objective: Objective) -> Objective | None:
    """Return None if there are none, or if a class has nothing else."""
    squares = np.quantile(np.square(objective.source.probe(_PROBE_ROWS)), 0.75, axis=0)
    units = 1 / np.where(squares > 0, squares, np.inf)[None]

    def is_near(block: Block) -> Mask:
        pieces = block.pieces(block.matrix.block_rows)
        return np.concatenate([own.matrix.squared().matmul(units)[0] < _FAR for own in pieces])

    rest = objective.on(objective.source.changed(lambda block: block.times(is_near(block))))
    totals = rest.class_totals
    return (
        rest if totals.all() and totals.sum() < objective.class_totals.sum() * (1 - 1e-12) else None
    )
