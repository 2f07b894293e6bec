"""Find the columns that earlier ones determine."""

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data.source import Block, Sums
from logitkit.inference.problem import Problem
from logitkit.matrix import Matrix
from logitkit.solvers import Factor

# The least share of a column's spread, squared, that must be its own.
_ALIASED = 1e-13
# Columns that are this clearly independent on a few rows are independent on all.
_CLEARLY_INDEPENDENT = 1e-6
_PROBE_ROWS_PER_COLUMN = 20


def aliased_columns(problem: Problem) -> Mask:
    """In the recipe's order. Neither the columns' units nor the sizes of weights matter."""
    n, p = problem.source.shape
    # A sample must be large to hold every level of a category.
    size = max(_PROBE_ROWS_PER_COLUMN * (p + 1), n // 10 if problem.recipe.labels else 0)
    if n >= 5 * size:
        sample = problem.design.matrix.take(np.arange(0, n, n // size))
        if not _dropped(problem, _gram(sample.loaded()), _CLEARLY_INDEPENDENT).any():
            return np.zeros(p, dtype=bool)

    def sums(block: Block) -> Sums:
        return [_gram(block.matrix.loaded())]

    return _dropped(problem, problem.source.with_blocks_of(2 * p).reduce(sums)[0], _ALIASED)


def _gram(matrix: Matrix) -> Floats:
    """With a column of ones first."""
    n, p = matrix.shape
    gram, ones = np.empty((p + 1, p + 1)), np.ones(n)
    gram[0, 0], gram[1:, 1:] = n, matrix.gram(ones)
    gram[0, 1:] = gram[1:, 0] = matrix.rmatmul(ones[None])[0]
    return gram


def _dropped(problem: Problem, gram: Floats, tolerance: float) -> Mask:
    order = np.concatenate([[0], 1 + np.argsort(problem.design.order)])
    free = (order > 0) | problem.recipe.intercept
    return Factor(gram[np.ix_(order, order)], free, tolerance).dropped[1:]
