"""Learn what a model must know of each column: its fill, its levels, and where it is missing."""

from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import structs

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.threads import in_parallel
from logitkit.backends.quantiles import median, medians
from logitkit.columns.types import CategoricalColumn, NumericColumn
from logitkit.core import Sums, WeightType
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.inputs import MISSING_LEVEL, POOLED_LEVEL, CategoricalInput, NumericInput

MANY_LEVELS = 100
# Fewer missing rows than this say too little about the effect of being missing.
_ROWS_FOR_INDICATOR = 10


class Gap(NamedTuple):
    """The rows in which one column is missing."""

    n_rows: int = 0
    n_missing: int = 0  # Of the user's rows.
    weight: float = 0.0
    pattern: int = 0  # Equal for two columns only if they lack the same rows.
    by_class: Floats = np.zeros(0)  # Observations.

    @property
    def is_marked(self) -> bool:
        return bool(self.by_class.sum() >= _ROWS_FOR_INDICATOR)


def gaps(rows: Dataset) -> list[Gap]:
    """One for each of `columns.all()`."""
    weight_type = rows.weight_type

    def sums(partition: Observations) -> Sums:
        return [
            own
            for column in partition.columns.all()
            for own in _gap(partition, column.missing, weight_type)
        ]

    found = rows.partitions.reduce(sums)
    return [Gap(*found[at : at + 5]) if found[at] else Gap() for at in range(0, len(found), 5)]


def gaps_by_name(rows: Dataset) -> dict[str, Gap]:
    """Of the columns that have any."""
    pairs = zip(rows.outline.columns.all(), gaps(rows), strict=True)
    return {column.name: gap for column, gap in pairs if gap.n_rows}


def _gap(rows: Observations, missing: Mask | None, weight_type: WeightType) -> Sums:
    if missing is None:
        return 0, 0, 0.0, 0, 0.0
    n_rows = int(missing.sum())
    weights = None if rows.weights is None else rows.weights[missing]
    digest = blake2b(np.packbits(missing).tobytes(), salt=rows.columns.first_row.to_bytes(8))
    by_class = np.bincount(rows.y[missing], weight_type.counts(weights), rows.n_classes)
    weight = n_rows if weights is None else weights.sum()
    return n_rows, rows.count(missing), weight, int.from_bytes(digest.digest()), by_class * 1.0


def fills(
    rows: Dataset, values: Callable[[Observations], list[Floats]], gaps: Sequence[Gap]
) -> list[float]:
    """The median of each of `values`, or 0 if it has none."""
    is_light = rows.weight_type.are_frequencies and rows.class_totals.sum() <= 3 * rows.n_rows
    if rows.partitions.is_whole and is_light:
        frequencies = None if rows.outline.weights is None else rows.outline.weights.astype(np.intp)

        def middle(pair: tuple[Floats, Gap]) -> float:
            own = pair[0] if frequencies is None else pair[0].repeat(frequencies)
            return median(own[~np.isnan(own)] if pair[1].n_rows else own)

        return list(in_parallel(middle, zip(values(rows.outline), gaps, strict=True)))
    totals = [(rows.class_totals.sum() - gap.weight) * (gap.n_rows < rows.n_rows) for gap in gaps]
    series = rows.partitions.map(
        lambda partition: [(own, partition.weights) for own in values(partition)]
    )
    return medians(series, rows.n_rows, totals)


def numeric_inputs(rows: Dataset, gaps: Sequence[Gap]) -> list[NumericInput]:
    def values(partition: Observations) -> list[Floats]:
        return [column.values for column in partition.columns.numbers.values()]

    columns = rows.outline.columns.numbers.values()
    found = rows.partitions.reduce(lambda partition: [*in_parallel(extremes, values(partition))])
    return [
        structs.replace(
            numeric_input(column, fill, gap.n_missing),
            limits=(min(own), max(own)) if own else None,
            has_two_values=len(set(own)) == 2,
        )
        for column, fill, gap, own in zip(
            columns, fills(rows, values, gaps), gaps, found, strict=True
        )
    ]


def extremes(values: Floats) -> list[float]:
    """The least and the greatest value, and one between them if there is any."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for some in values[:100], values:
        if (is_inner := (low < some) & (some < high)).any():
            return [float(low), float(high), float(some[is_inner.argmax()])]
    return [float(low), float(high)] if low <= high else []


def numeric_input(column: NumericColumn, fill: float, n_missing: int = 0) -> NumericInput:
    form = column.kind, column.decimal, column.is_percent, column.is_boolean
    return NumericInput(column.name, fill, n_missing, *form, [*column.missing_values])


def categorical_inputs(
    rows: Dataset, gaps: Sequence[Gap], ignore_case: bool, rare: Mapping[str, int]
) -> list[CategoricalInput]:
    # Only frequencies say how many observations a row is.
    columns = rows.outline.columns.categoricals.values()
    are_counts = rows.weight_type.are_frequencies

    def sums(partition: Observations) -> Sums:
        own = partition.columns.categoricals.values()
        weighed = [column.totals(partition.weights) for column in own]
        return weighed if are_counts else weighed + [column.totals() for column in own]

    totals = rows.partitions.reduce(sums) if columns else []
    counts = totals if are_counts else totals[len(columns) :]
    return [
        categorical_input(column, own, ignore_case, gap, count[:-1] < rare.get(column.name, 0))
        for column, own, count, gap in zip(columns, totals, counts, gaps, strict=False)
    ]


def categorical_input(
    column: CategoricalColumn,
    totals: Floats,
    ignore_case: bool,
    gap: Gap,
    is_rare: Mask | None = None,
) -> CategoricalInput:
    """`totals` has the weight of each label, then that of the missing rows."""
    present = np.flatnonzero(totals[:-1])
    levels = [column.levels[index] for index in present]
    shares = list(totals[present])
    pooled: list[str] = []
    if is_rare is not None and len(levels) > MANY_LEVELS and is_rare[present].sum() > 1:
        is_pooled = is_rare[present] | (np.array(levels) == POOLED_LEVEL)
        pooled = list(compress(levels, is_pooled))
        levels = [*compress(levels, ~is_pooled), POOLED_LEVEL]
        shares = [*compress(shares, ~is_pooled), sum(compress(shares, is_pooled))]
    fill = int(np.argmax(shares or 0))
    if gap.is_marked or not levels:
        if MISSING_LEVEL not in levels:
            levels, shares = [*levels, MISSING_LEVEL], [*shares, 0.0]
        fill = levels.index(MISSING_LEVEL)
    shares[fill] += totals[-1]
    shares = (np.array(shares) / totals.sum()).tolist()
    return CategoricalInput(
        column.name,
        levels,
        shares,
        fill,
        gap.n_missing,
        column.kind,
        ignore_case,
        pooled,
        [*column.spellings],
        [*column.missing_values],
    )
