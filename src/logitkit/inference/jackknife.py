"""The jackknife over clusters. Where they are few, the sandwich is too small, and this is not."""

from collections.abc import Iterator
from functools import partial
from math import sqrt

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.data.source import Block, Sums
from logitkit.errors import InputError
from logitkit.solvers import Cholesky, Objective
from logitkit.solvers.objective import Point

# A cluster that leaves less than this share of a column's curvature had all of it.
_NONE_LEFT = 1e-9
_CELLS_PER_PASS = 2**22


def jackknife_root(objective: Objective, point: Point, clusters: Integers) -> tuple[Floats, Floats]:
    """From one Newton step with each cluster left out. `point` has the Hessian of all rows.

    Also return the directions that one cluster alone determines, along which the root says nothing.
    """
    if len(clusters) < 2:
        raise InputError("cov='jackknife' needs at least two clusters.")
    assert point.hessian is not None
    identified = objective.identified()
    free = np.ones(objective.size, dtype=bool) if identified is None else identified
    steps, directions = [], []
    for gradient, own in _by_cluster(objective, point.parameters, clusters):
        others = point.hessian - own
        is_left = others.diagonal() > _NONE_LEFT * point.hessian.diagonal()
        factor = Cholesky(others, free & is_left, _NONE_LEFT)
        steps.append(factor.solve(gradient))
        lost = np.flatnonzero(factor.dropped & free)
        directions.append((lost[:, None] == np.arange(objective.size)) - factor.solve(others[lost]))
    return np.array(steps) * sqrt(1 - 1 / len(clusters)), np.vstack(directions)


def _by_cluster(
    objective: Objective, at: Floats, clusters: Integers
) -> Iterator[tuple[Floats, Floats]]:
    """The gradient and the Hessian of each one's loss."""

    def sums(chosen: Integers, block: Block) -> Sums:
        found: list[Floats | float] = []
        for cluster in chosen:
            rows = np.flatnonzero(block.groups == cluster)
            found += objective.block_loss(block.take(rows), at, True)[1:] if len(rows) else (0, 0)
        return found

    step = _CELLS_PER_PASS // objective.size**2 + 1
    source = objective.for_matrices.with_blocks_of(max(2**16, 2 * objective.size))
    for first in range(0, len(clusters), step):
        totals = source.reduce(partial(sums, clusters[first : first + step]))
        yield from zip(totals[::2], totals[1::2], strict=True)
