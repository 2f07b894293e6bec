"""Row samples that stand in well for the whole objective."""

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Block, Objective

_SHARE = 1 / 7
# The rows per parameter that make a sample worth fitting, and its Gram matrix worth using.
_ROWS_TO_FIT = 30
_ROWS_FOR_GRAM = 4
_PROBE_ROWS = 2000
_PROBE_CELLS = 2**18
# A column whose sum of squares rests on fewer of the probe's rows is rare or heavy-tailed.
_FEW_ROWS = 12
# In squares of the columns' typical sizes.
_FAR = 1e9
_TYPICAL_ROWS = 64


def share(objective: Objective) -> float:
    return min(_SHARE, objective.source.max_sample / objective.n_rows)


def suits_fit(objective: Objective) -> bool:
    return share(objective) * objective.n_rows >= max(_ROWS_TO_FIT * objective.size, 2000)


def suits_gram(objective: Objective) -> bool:
    return share(objective) * objective.n_rows > _ROWS_FOR_GRAM * objective.n_columns


def sample(objective: Objective) -> tuple[Objective, bool]:
    """Draw a share of the rows, favouring those that carry the most curvature.

    These are the rows of rare classes and, where columns are rare or heavy-tailed, the rows that
    stand out. Finding the second kind costs a pass, which evenly filled columns are spared.
    Return the sample, and whether the columns were even.
    """
    totals = objective.class_totals
    size = share(objective) * objective.n_rows
    by_class = size / np.sqrt(totals).sum() / np.sqrt(totals)
    by_column = _column_importance(objective)

    def chances(block: Block) -> Floats:
        chance = by_class.take(block.y)
        if by_column is not None:
            standing_out = block.matrix.squared().matmul(by_column)[0]
            chance = 0.5 * chance + 0.4 * size / totals.sum() * standing_out
        return chance if block.weights is None else chance * block.weights

    is_even = by_column is None
    source = objective.source.with_blocks_of(2**16 if is_even else 0)
    return objective.on(source.sample(chances)), is_even


def _column_importance(objective: Objective) -> Floats | None:
    """Weights (1, p) that turn a row's squares into a number whose mean is about 1."""
    p = objective.n_columns
    squares = np.square(objective.source.probe(min(_PROBE_ROWS, _PROBE_CELLS // (p + 1) + 64)))
    sums = squares.sum(axis=0)
    if (sums**2 > _FEW_ROWS * np.einsum("np,np->p", squares, squares)).all():
        return None
    return len(squares) / p / np.where(sums > 0, sums, 1e-30)[None]


def without_outliers(objective: Objective) -> Objective | None:
    """Return None if there are none, or if a class has nothing else."""
    squares = np.quantile(np.square(objective.source.probe(_TYPICAL_ROWS)), 0.75, axis=0)
    units = 1 / np.where(squares > 0, squares, np.inf)[None]

    def is_near(block: Block) -> Mask:
        pieces = block.pieces(block.matrix.block_rows)
        return np.concatenate([own.matrix.squared().matmul(units)[0] < _FAR for own in pieces])

    rest = objective.on(objective.source.changed(lambda block: block.times(is_near(block))))
    totals = rest.class_totals
    return (
        rest if totals.all() and totals.sum() < objective.class_totals.sum() * (1 - 1e-12) else None
    )
