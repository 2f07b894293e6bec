"""Checks on clusters: too few, too unequal, or matched sets, which robust errors cannot fix."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import counted, listing
from logitkit.checks.sizes import SMALL_GROUPS_REMEDY, level_codes, level_names
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.inference.covariance import FEW_CLUSTERS
from logitkit.model.record import Check, Record

_MIN_CLUSTERS = 5
# In simulations, intervals cover under 93% for a level with fewer effective clusters than these.
# The jackknife needs more as the others grow many, since they all count in its degrees of freedom.
_MIN_BY_LEVEL = {"jackknife": (3.5, 5.5), "cluster": (15, 15)}
_MIN_MATCHED_SETS = 10


def cluster_checks(record: Record, rows: Dataset) -> Iterator[Check]:
    if record.statistics.cov is None or (codes := rows.cluster_codes) is None:
        return

    def sums(partition: Observations) -> Sums:
        cells = codes.searchsorted(np.asarray(partition.clusters)) * rows.n_classes + partition.y
        return [np.bincount(cells, partition.weights, len(codes) * rows.n_classes)]

    totals = rows.partitions.reduce(sums)[0].reshape(len(codes), -1)
    name, sizes = record.roles.cluster, totals.sum(axis=1)
    if rows.n_classes == 2 and len(codes) >= _MIN_MATCHED_SETS and (totals == 1).all(axis=0).any():
        yield Check(
            "matched_sets",
            name,
            f"Every {name} has exactly one row of some class, so these look like matched sets, "
            f"and pooling them biases the odds ratios. {SMALL_GROUPS_REMEDY}",
        )
    if n_lacking := int(np.count_nonzero(codes < 0)):
        yield Check(
            "missing_cluster",
            name,
            f"{name} is missing in {counted(n_lacking, 'row')}. Each is taken as a cluster of its "
            "own, so if they belong with others, the errors are too small. Fill those cells.",
        )
    remedy = " Set cov='jackknife'." if record.statistics.cov == "cluster" else ""
    if reason := _too_few(name, sizes):
        reasons = [(name, f"{reason}, so the errors are themselves uncertain.")]
    else:
        reasons = [*_levels_in_few_clusters(record, rows, sizes)]
    yield from (Check("few_clusters", column, text + remedy) for column, text in reasons)


def _too_few(name: str | None, sizes: Floats) -> str | None:
    effective, n = sizes.sum() ** 2 / sizes.dot(sizes), len(sizes)
    if n < _MIN_CLUSTERS:
        return f"There are only {n} clusters of {name}"
    if effective < min(n, FEW_CLUSTERS) * (0.5 if n < FEW_CLUSTERS else 0.8):
        return f"The clusters of {name} are so unequal that they count as {effective:.0f}"
    return None


def _levels_in_few_clusters(
    record: Record, rows: Dataset, sizes: Floats
) -> Iterator[tuple[str | None, str]]:
    """A level's standard error depends only on the clusters in which that level occurs."""
    minimum = np.clip(len(sizes) / 6, *_MIN_BY_LEVEL[str(record.statistics.cov)])
    for column, (levels, high) in level_names(record.spec, rows).items():
        (totals,) = rows.partitions.reduce(partial(_by_level, column, high, len(levels)))
        is_small = (totals > 0) & (totals < minimum * sizes.max())
        if not is_small.any():
            continue
        (found,) = rows.partitions.reduce(partial(_small_cells, column, high, is_small))
        level, cluster, weights = (np.concatenate(each) for each in zip(*found, strict=True))
        cells, cell = np.unique(cluster * len(levels) + level, return_inverse=True)
        squares = np.bincount(cells % len(levels), np.bincount(cell, weights) ** 2, len(levels))
        if few := [
            levels[at] for at in np.flatnonzero(totals**2 < minimum * squares) if levels[at]
        ]:
            yield (
                column,
                f"The rows where {column} is {listing(few, 4)} lie in few clusters, so the "
                "errors of those terms may be too small.",
            )


def _by_level(column: str, high: float | None, n_levels: int, partition: Observations) -> Sums:
    codes = level_codes(column, high, partition) + 1
    return [np.bincount(codes, partition.weights, n_levels + 1)[1:] * 1.0]


def _small_cells(column: str, high: float | None, is_small: Mask, partition: Observations) -> Sums:
    levels = level_codes(column, high, partition)
    chosen = np.append(is_small, False)[levels]
    weights = np.ones(len(levels)) if partition.weights is None else partition.weights
    return [[(levels[chosen], np.asarray(partition.clusters, np.int64)[chosen], weights[chosen])]]
