"""The sandwich estimator of covariance, which is robust to a wrong variance and to clustering."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Block, Likelihood, Matrix, Objective, Sums, WeightType, add_up
from logitkit.design.dataset import Dataset
from logitkit.inference.leverage import CHUNK_CELLS, MAX_LEVERAGE, Rows, reduce_rows

_COPIES = 8  # Copies of the clusters' sums in memory while partitions are merged.
_MIN_MEMORY = 5e7  # Bytes that are assumed to be available.


def sandwich_root(
    objective: Objective, parameters: Floats, root: Floats, rows: Dataset, uses_leverage: bool
) -> tuple[Floats, float, int]:
    """Turn a `root` of the inverse Hessian into one of the sandwich, with no small-sample factor.

    Also return the number of independent units, and how many of them have a leverage of 1.
    """
    inverse = root.T @ root if uses_leverage else None
    if rows.template.groups is None:
        meat, n_units, n_leverage_one = _by_row(objective, parameters, inverse, rows.weight_type)
    else:
        meat, n_units, n_leverage_one = _by_group(objective, parameters, inverse, rows)
    values, vectors = np.linalg.eigh(root @ meat @ root.T)
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ root, n_units, n_leverage_one


def _by_row(
    objective: Objective, parameters: Floats, inverse: Floats | None, weight_type: WeightType
) -> Sums:
    """Return the meat (the summed outer products of gradients) and `sandwich_root`'s counts."""

    def frequencies(block: Block) -> Floats:
        if block.weights is None:
            return np.ones(len(block.y))
        counts = weight_type.counts(block.weights)
        return 1.0 * (block.weights > 0) if counts is None else counts

    def products(block: Block, matrix: Matrix, by_intercept: Floats, by_eta: Floats) -> Sums:
        roots = np.sqrt(np.maximum(frequencies(block), 1))
        by_intercept, by_eta = by_intercept / roots, by_eta / roots
        pairs = ((by_intercept * residuals, by_eta * residuals) for residuals in by_eta)
        meat = objective.assemble_hessian(matrix, by_intercept @ by_intercept.T, pairs)
        return meat, frequencies(block).sum()

    def hc0(block: Block) -> Sums:
        matrix, rows = objective.block_likelihood(block, parameters)
        return *products(block, matrix, rows.intercept_residuals(), rows.residuals), 0

    def hc3(rows: Rows) -> Sums:
        counts = np.maximum(frequencies(rows.block), 1)
        hats = rows.hats()
        leverages = np.linalg.eigvals(hats).real.max(axis=1) if hats.shape[1] > 1 else hats[:, 0, 0]
        is_one = leverages / counts > MAX_LEVERAGE
        residuals = rows.left_out_residuals(np.where(is_one, np.inf, counts)) * ~is_one
        return *products(rows.block, rows.matrix, residuals, residuals), is_one.sum()

    if inverse is None:
        return objective.hessian_source.reduce(hc0)
    return reduce_rows(objective, parameters, inverse, hc3)


class _GroupSums:
    """A column of sums for each group: its rows, frequency, weight, leverage and gradient.

    If groups `are_sorted`, all but the first and last are complete, and go into the meat at once.
    """

    def __init__(self, groups: Integers, values: Iterable[Floats], are_sorted: bool) -> None:
        self.meat: Any = 0.0
        self.n_units, self.n_leverage_one, self._are_sorted = 0.0, 0, are_sorted
        self._merge(groups, values)

    def __iadd__(self, other: Self) -> Self:
        self.meat, self.n_units = self.meat + other.meat, self.n_units + other.n_units
        self.n_leverage_one += other.n_leverage_one
        if np.array_equal(self._groups, other._groups):
            self._sums += other._sums
        else:
            groups = np.append(self._groups, other._groups)
            self._merge(groups, np.hstack([self._sums, other._sums]))
        return self

    def _merge(self, groups: Integers, values: Iterable[Floats]) -> None:
        self._groups, indices = _distinct(groups)
        self._sums = np.array([np.bincount(indices, row) for row in values], dtype=float)
        if self._are_sorted and len(self._groups) > 2:
            self.flush(slice(1, -1))

    def flush(self, groups: slice) -> None:
        """Add these groups to the meat, and drop their sums."""
        sums = self._sums[:, groups].T
        frequencies = sums[:, 1] / sums[:, 0] * (sums[:, 2] > 0)
        counts = np.maximum(frequencies, 1)
        is_one = (leverages := sums[:, 3] / counts) > MAX_LEVERAGE
        divisors = np.where(is_one, np.inf, np.sqrt(counts) * (1 - leverages))
        gradients = sums[:, 4:] / divisors[:, None]
        self.n_leverage_one += int(is_one.sum())
        self.meat = self.meat + gradients.T @ gradients
        self.n_units = self.n_units + frequencies.sum()
        self._groups, self._sums = np.delete(self._groups, groups), np.delete(self._sums, groups, 1)


def _distinct(groups: Integers) -> tuple[Integers, Integers]:
    """Like `np.unique` with `return_inverse`, but by counting where that beats sorting."""
    if not len(groups) or np.ptp(groups) > 8 * len(groups):
        return np.unique(groups, return_inverse=True)
    is_present = np.bincount(offsets := groups - (low := groups.min())) > 0
    return low + np.flatnonzero(is_present), (is_present.cumsum() - 1).take(offsets)


def _by_group(
    objective: Objective, parameters: Floats, inverse: Floats | None, rows: Dataset
) -> Sums:
    """Like `_by_row`, where the independent unit is a cluster or a row of binomial trials."""
    are_sorted = rows.n_clusters is None
    # If the sums of all clusters do not fit in memory, each pass takes some of the clusters.
    size = _COPIES * 8 * (objective.size + 4) * (rows.n_clusters or 0)
    n_passes = int(size / max(rows.partitions.backend.memory_budget, _MIN_MEMORY)) + 1
    # A merge takes time in proportion to the clusters, so a chunk should have more rows than that.
    step = max(CHUNK_CELLS // 4 // objective.size + 1, 2 * (rows.n_clusters or 0) // n_passes)

    def grouped(block: Block, matrix: Matrix, likelihood: Likelihood, leverages: Floats) -> Sums:
        ones = np.ones(len(block.y))
        by_row = (ones if each is None else each for each in (block.frequencies, block.weights))
        extras = ones, *by_row, leverages, *likelihood.intercept_residuals()

        def of_chunk(chunk: slice) -> Sums:
            columns = matrix.take(chunk).to_array().T
            products = (each[chunk] * column for each in likelihood.residuals for column in columns)
            values = chain((each[chunk] for each in extras), products)
            return [_GroupSums(np.asarray(block.groups)[chunk], values, are_sorted)]

        return add_up(of_chunk(slice(row, row + step)) for row in range(0, len(ones), step))

    def hc0(pass_index: int, block: Block) -> Sums:
        if n_passes > 1:
            block = block.take(np.flatnonzero(np.asarray(block.groups) % n_passes == pass_index))
        if not len(block.y):
            return [_GroupSums(block.y, np.zeros((objective.size + 4, 0)), are_sorted)]
        return grouped(block, *objective.block_likelihood(block, parameters), 0.0 * block.y)

    def hc3(chunk: Rows) -> Sums:
        return grouped(*chunk[:3], chunk.hats()[:, 0, 0])

    def totals(pass_index: int) -> Sums:
        if inverse is None:
            (sums,) = objective.source.with_blocks_of(step).reduce(partial(hc0, pass_index))
        else:
            (sums,) = reduce_rows(objective, parameters, inverse, hc3)
        sums.flush(slice(None))
        return sums.meat, sums.n_units, sums.n_leverage_one

    return add_up(map(totals, range(n_passes)))
