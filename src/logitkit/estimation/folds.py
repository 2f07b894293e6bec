"""Split rows into stratified or grouped folds for cross-validation."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logitkit._utils.arrays import Integers, Mask
from logitkit._utils.errors import InputError
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations

# Maps a partition's index and rows to each row's fold.
FoldAssigner = Callable[[int, Observations], Integers]


def split(rows: Dataset, n_folds: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield training and held-out rows. A class that lies in one fold is never held out.

    A row keeps all its frequency weight or trials, since identical observations on both sides
    would predict each other.
    """
    assign = fold_assigner(rows, n_folds, seed)
    assigned = rows.partitions.numbered().map(lambda pair: (pair[1], assign(*pair))).persisted()

    def by_class(pair: tuple[Observations, Integers]) -> Sums:
        (partition, folds), k = pair, pair[0].n_classes
        return [np.bincount(folds * k + partition.y, minlength=n_folds * k).reshape(-1, k)]

    (counts,) = assigned.reduce(by_class)
    can_hold_out = np.count_nonzero(counts, axis=0) > 1
    if not can_hold_out.any():
        raise InputError("There are too few rows or clusters to cross-validate.")
    for fold in np.flatnonzero(counts[:, can_hold_out].any(axis=1)).tolist():
        training, held_out = (
            Dataset.persisted(assigned.map(partial(_fold_rows, fold, can_hold_out, is_held_out)))
            for is_held_out in (False, True)
        )
        yield training, held_out


def _fold_rows(
    fold: int, can_hold_out: Mask, is_held_out: bool, assigned: tuple[Observations, Integers]
) -> Observations:
    rows, folds = assigned
    return rows.take(np.flatnonzero(((folds == fold) & can_hold_out[rows.y]) == is_held_out))


def fold_assigner(rows: Dataset, n_folds: int, seed: int) -> FoldAssigner:
    """Stratify by class, or keep clusters whole. The folds do not depend on the partitioning."""
    keys = np.random.default_rng(seed).integers(2**63, size=(4, 2), dtype=np.uint64)
    if (clusters := rows.cluster_codes) is not None:
        folds = _shuffled(np.arange(len(clusters)), len(clusters), keys) % n_folds
        return lambda _, partition: folds[clusters.searchsorted(np.asarray(partition.clusters))]

    def strata(partition: Observations) -> Integers:
        if partition.trials is None:
            return partition.y
        units = np.unique(partition.trials.units, return_inverse=True)[1]
        return (np.bincount(units, partition.y) == 0).astype(np.intp)  # Those with no event.

    (sizes,) = rows.partitions.reduce(lambda p: [[np.bincount(strata(p), minlength=p.n_classes)]])
    before = np.cumsum(sizes, axis=0) - sizes
    totals = np.sum(sizes, axis=0)

    def assign(index: int, partition: Observations) -> Integers:
        row_strata = strata(partition)
        positions = np.empty(partition.count(), dtype=np.intp)
        for stratum in np.unique(row_strata):
            members = np.flatnonzero(row_strata == stratum)
            ranks = before[index, stratum] + np.arange(len(members))
            shuffled = _shuffled(ranks, int(totals[stratum]), keys)
            positions[members] = totals[:stratum].sum() + shuffled
        if partition.trials is not None:
            positions = positions[np.unique(partition.trials.units, return_inverse=True)[1]]
        return positions % n_folds

    return assign


def _shuffled(ranks: Integers, size: int, keys: Integers) -> Integers:
    """Apply a random permutation of `range(size)` to `ranks`, without storing the permutation.

    Each step permutes the integers of `bits` bits. Results past the end go again (cycle walking).
    """
    bits = max((size - 1).bit_length(), 4)
    indices = ranks.astype(np.uint64)
    pending = np.arange(len(ranks))
    while len(pending):
        values = indices[pending]
        for shift, factor in keys:
            values = ((values + shift) * (factor | 1)) & (2**bits - 1)
            values ^= values >> bits // 2
        indices[pending], pending = values, pending[values >= size]
    return indices.astype(np.intp)
