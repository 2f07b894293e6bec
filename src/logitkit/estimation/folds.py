"""Split rows for cross-validation."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logitkit._utils.arrays import Integers, Mask
from logitkit._utils.errors import InputError
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations

# From a part's place and rows to each row's fold.
Dealer = Callable[[int, Observations], Integers]


def split(rows: Dataset, n_folds: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield training and held-out rows. A class that lies in one fold is never held out.

    A row goes whole with its weight or trials, since its copies would predict each other.
    """
    deal = row_dealer(rows, n_folds, seed)
    dealt = rows.partitions.numbered().map(lambda pair: (pair[1], deal(*pair))).kept()

    def by_class(pair: tuple[Observations, Integers]) -> Sums:
        (partition, folds), k = pair, pair[0].n_classes
        return [np.bincount(folds * k + partition.y, minlength=n_folds * k).reshape(-1, k)]

    (counts,) = dealt.reduce(by_class)
    may_leave = np.count_nonzero(counts, axis=0) > 1
    if not may_leave.any():
        raise InputError("There are too few rows or clusters to cross-validate.")
    for fold in np.flatnonzero(counts[:, may_leave].any(axis=1)).tolist():
        training, held_out = (
            Dataset.kept(dealt.map(partial(_side, fold, may_leave, is_held_out)))
            for is_held_out in (False, True)
        )
        yield training, held_out


def _side(
    fold: int, may_leave: Mask, is_held_out: bool, dealt: tuple[Observations, Integers]
) -> Observations:
    rows, folds = dealt
    return rows.take(np.flatnonzero(((folds == fold) & may_leave[rows.y]) == is_held_out))


def row_dealer(rows: Dataset, n_folds: int, seed: int) -> Dealer:
    """Deal out each class's rows evenly, or whole groups. It matters not how rows are parted."""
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

    def deal(index: int, partition: Observations) -> Integers:
        own = strata(partition)
        numbers = np.empty(partition.count(), dtype=np.intp)
        for stratum in np.unique(own):
            members = np.flatnonzero(own == stratum)
            ranks = before[index, stratum] + np.arange(len(members))
            numbers[members] = totals[:stratum].sum() + _shuffled(ranks, int(totals[stratum]), keys)
        if partition.trials is not None:
            numbers = numbers[np.unique(partition.trials.units, return_inverse=True)[1]]
        return numbers % n_folds

    return deal


def _shuffled(ranks: Integers, size: int, keys: Integers) -> Integers:
    """Where a shuffle of `size` things puts these, with no need to hold them all.

    Each step permutes the numbers of so many bits. Those that land past the end go round again.
    """
    bits = max((size - 1).bit_length(), 4)
    indices = ranks.astype(np.uint64)
    open_ = np.arange(len(ranks))
    while len(open_):
        own = indices[open_]
        for shift, factor in keys:
            own = ((own + shift) * (factor | 1)) & (2**bits - 1)
            own ^= own >> bits // 2
        indices[open_], open_ = own, open_[own >= size]
    return indices.astype(np.intp)
