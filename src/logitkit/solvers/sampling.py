"""Importance samples of the rows that approximate the objective, and removal of outliers."""

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Block, Objective

_FRACTION = 1 / 7
# The rows needed per parameter to fit a sample, and per column to use its Gram matrix.
_ROWS_TO_FIT = 30
_ROWS_FOR_GRAM = 4
_PROBE_ROWS = 2000
_PROBE_CELLS = 2**18
# A column whose squares have a lower effective sample size than this is sparse or heavy-tailed.
_MIN_EFFECTIVE_ROWS = 12
# A row is an outlier beyond this squared norm, in units of the columns' typical sizes.
_OUTLIER = 1e9
_TYPICAL_ROWS = 64


def fraction(objective: Objective) -> float:
    return min(_FRACTION, objective.source.max_sample / objective.n_rows)


def suits_fit(objective: Objective) -> bool:
    return fraction(objective) * objective.n_rows >= max(_ROWS_TO_FIT * objective.size, 2000)


def suits_gram(objective: Objective) -> bool:
    return fraction(objective) * objective.n_rows > _ROWS_FOR_GRAM * objective.n_columns


def sample(objective: Objective) -> tuple[Objective, bool]:
    """Sample the rows, favouring those that contribute most to the Hessian.

    These are the rows of rare classes and, if any column is sparse or heavy-tailed, the rows of
    high leverage. Finding the latter costs a pass, which is skipped if there is no such column.
    Return the sample, and whether it is uniform within each class.
    """
    totals = objective.class_totals
    size = fraction(objective) * objective.n_rows
    by_class = size / np.sqrt(totals).sum() / np.sqrt(totals)
    by_column = _column_importance(objective)

    def probabilities(block: Block) -> Floats:
        probability = by_class.take(block.y)
        if by_column is not None:
            leverage = block.matrix.squared().matmul(by_column)[0]
            probability = 0.5 * probability + 0.4 * size / totals.sum() * leverage
        return probability if block.weights is None else probability * block.weights

    is_uniform = by_column is None
    source = objective.source.with_blocks_of(2**16 if is_uniform else 0)
    return objective.on(source.sample(probabilities)), is_uniform


def _column_importance(objective: Objective) -> Floats | None:
    """Return weights (1, p) that turn a row's squares into an approximate leverage of mean 1."""
    p = objective.n_columns
    squares = np.square(objective.source.probe(min(_PROBE_ROWS, _PROBE_CELLS // (p + 1) + 64)))
    sums = squares.sum(axis=0)
    if (sums**2 > _MIN_EFFECTIVE_ROWS * np.einsum("np,np->p", squares, squares)).all():
        return None
    return len(squares) / p / np.where(sums > 0, sums, 1e-30)[None]


def without_outliers(objective: Objective) -> Objective | None:
    """Give outliers zero weight. Return None if there are none, or if a class has nothing else."""
    squares = np.quantile(np.square(objective.source.probe(_TYPICAL_ROWS)), 0.75, axis=0)
    scales = 1 / np.where(squares > 0, squares, np.inf)[None]

    def is_inlier(block: Block) -> Mask:
        chunks = block.pieces(block.matrix.block_rows)
        return np.concatenate([b.matrix.squared().matmul(scales)[0] for b in chunks]) < _OUTLIER

    inliers = objective.on(objective.source.changed(lambda block: block.times(is_inlier(block))))
    totals = inliers.class_totals
    has_outliers = totals.sum() < objective.class_totals.sum() * (1 - 1e-12)
    return inliers if totals.all() and has_outliers else None
