"""Sandwich covariances, which are robust to a wrong variance and to clusters."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Block, Likelihood, Matrix, Objective, Sums, WeightType, add_up
from logitkit.design.dataset import Dataset
from logitkit.inference.leverage import PIECE_CELLS, SURE_LEVERAGE, Rows, reduce_rows

_COPIES = 8  # Of the clusters' sums, while those of parts are merged.
_ANY_ROOM = 5e7


def sandwich_root(
    objective: Objective, at: Floats, root: Floats, rows: Dataset, by_leverage: bool
) -> tuple[Floats, float, int]:
    """From a `root` of the inverse Hessian to one of the sandwich, with no small-sample factor.

    Also return the number of independent units, and of those with a leverage of 1.
    """
    inverse = root.T @ root if by_leverage else None
    if rows.outline.groups is None:
        meat, n_units, n_deciding = _by_row(objective, at, inverse, rows.weight_type)
    else:
        meat, n_units, n_deciding = _by_group(objective, at, inverse, rows)
    values, vectors = np.linalg.eigh(root @ meat @ root.T)
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ root, n_units, n_deciding


def _by_row(
    objective: Objective, at: Floats, inverse: Floats | None, weight_type: WeightType
) -> Sums:
    """The sum of each gradient times itself, the observations, and those with a leverage of 1."""

    def frequencies(block: Block) -> Floats:
        if block.weights is None:
            return np.ones(len(block.y))
        counts = weight_type.counts(block.weights)
        return 1.0 * (block.weights > 0) if counts is None else counts

    def products(block: Block, matrix: Matrix, by_intercept: Floats, by_eta: Floats) -> Sums:
        roots = np.sqrt(np.maximum(frequencies(block), 1))
        by_intercept, by_eta = by_intercept / roots, by_eta / roots
        partitions = ((by_intercept * own, by_eta * own) for own in by_eta)
        return objective.chained(matrix, by_intercept @ by_intercept.T, partitions), frequencies(
            block
        ).sum()

    def plain(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, at)
        return *products(block, matrix, rows.intercept_residuals(), rows.residuals), 0

    def left_out(rows: Rows) -> Sums:
        shares = np.maximum(frequencies(rows.block), 1)
        hats = rows.hats()
        leverages = np.linalg.eigvals(hats).real.max(axis=1) if hats.shape[1] > 1 else hats[:, 0, 0]
        decides = leverages / shares > SURE_LEVERAGE
        residuals = rows.left_out_residuals(np.where(decides, np.inf, shares)) * ~decides
        return *products(rows.block, rows.matrix, residuals, residuals), decides.sum()

    if inverse is None:
        return objective.for_matrices.reduce(plain)
    return reduce_rows(objective, at, inverse, left_out)


class _GroupSums:
    """A column of sums for each group: its rows, copies, weight and leverage, then its gradient.

    If groups `are_runs` of ascending numbers, all but the first and last are whole, and are closed.
    """

    def __init__(self, groups: Integers, values: Iterable[Floats], are_runs: bool) -> None:
        self.meat: Any = 0.0
        self.n_units, self.n_deciding, self._are_runs = 0.0, 0, are_runs
        self._merge(groups, values)

    def __iadd__(self, other: Self) -> Self:
        self.meat, self.n_units = self.meat + other.meat, self.n_units + other.n_units
        self.n_deciding += other.n_deciding
        if np.array_equal(self._groups, other._groups):
            self._sums += other._sums
        else:
            self._merge(
                np.append(self._groups, other._groups), np.hstack([self._sums, other._sums])
            )
        return self

    def _merge(self, groups: Integers, values: Iterable[Floats]) -> None:
        self._groups, indices = _distinct(groups)
        self._sums = np.array([np.bincount(indices, own) for own in values], dtype=float)
        if self._are_runs and len(self._groups) > 2:
            self.close(slice(1, -1))

    def close(self, groups: slice) -> None:
        """Add these to the meat, and forget them."""
        sums = self._sums[:, groups].T
        frequencies = sums[:, 1] / sums[:, 0] * (sums[:, 2] > 0)
        shares = np.maximum(frequencies, 1)
        decides = (leverages := sums[:, 3] / shares) > SURE_LEVERAGE
        eta = sums[:, 4:] / np.where(decides, np.inf, np.sqrt(shares) * (1 - leverages))[:, None]
        self.n_deciding += int(decides.sum())
        self.meat = self.meat + eta.T @ eta
        self.n_units = self.n_units + frequencies.sum()
        self._groups, self._sums = np.delete(self._groups, groups), np.delete(self._sums, groups, 1)


def _distinct(groups: Integers) -> tuple[Integers, Integers]:
    """Also return each one's place among them. Counting beats sorting where they are dense."""
    if not len(groups) or np.ptp(groups) > 8 * len(groups):
        return np.unique(groups, return_inverse=True)
    is_present = np.bincount(offsets := groups - (low := groups.min())) > 0
    return low + np.flatnonzero(is_present), (is_present.cumsum() - 1).take(offsets)


def _by_group(objective: Objective, at: Floats, inverse: Floats | None, rows: Dataset) -> Sums:
    """The same, where an observation is a cluster or a row of trials."""
    are_runs = rows.n_clusters is None
    # If there is no room for the sums of all clusters, each pass takes a share of them.
    size = _COPIES * 8 * (objective.size + 4) * (rows.n_clusters or 0)
    n_passes = int(size / max(rows.partitions.backend.room, _ANY_ROOM)) + 1
    # Merging costs as much as the clusters are many, so a piece should have more rows than that.
    step = max(PIECE_CELLS // 4 // objective.size + 1, 2 * (rows.n_clusters or 0) // n_passes)

    def grouped(block: Block, matrix: Matrix, likelihood: Likelihood, leverages: Floats) -> Sums:
        ones = np.ones(len(block.y))
        by_row = (ones if own is None else own for own in (block.frequencies, block.weights))
        extras = ones, *by_row, leverages, *likelihood.intercept_residuals()

        def of_piece(piece: slice) -> Sums:
            columns = matrix.take(piece).to_array().T
            products = (own[piece] * column for own in likelihood.residuals for column in columns)
            values = chain((own[piece] for own in extras), products)
            return [_GroupSums(np.asarray(block.groups)[piece], values, are_runs)]

        return add_up(of_piece(slice(at, at + step)) for at in range(0, len(ones), step))

    def plain(turn: int, block: Block) -> Sums:
        if n_passes > 1:
            block = block.take(np.flatnonzero(np.asarray(block.groups) % n_passes == turn))
        if not len(block.y):
            return [_GroupSums(block.y, np.zeros((objective.size + 4, 0)), are_runs)]
        return grouped(block, *objective.at_rows(block, at), 0.0 * block.y)

    def totals(turn: int) -> Sums:
        if inverse is None:
            (found,) = objective.source.with_blocks_of(step).reduce(partial(plain, turn))
        else:
            (found,) = reduce_rows(
                objective, at, inverse, lambda own: grouped(*own[:3], own.hats()[:, 0, 0])
            )
        found.close(slice(None))
        return found.meat, found.n_units, found.n_deciding

    return add_up(map(totals, range(n_passes)))
