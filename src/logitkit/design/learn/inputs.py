"""Learn each input column's missing rows, imputed value, range and levels."""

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


class MissingRows(NamedTuple):
    """A summary of the rows in which one column is missing."""

    n_rows: int = 0
    n_missing: int = 0  # Counted in rows of the user's table.
    weight: float = 0.0
    pattern: int = 0  # A hash, equal for two columns only if they lack the same rows.
    by_class: Floats = np.zeros(0)  # The number of observations in each class.

    @property
    def needs_indicator(self) -> bool:
        return bool(self.by_class.sum() >= _ROWS_FOR_INDICATOR)


def missing_rows(rows: Dataset) -> list[MissingRows]:
    """Return one summary for each of `columns.all()`."""
    weight_type = rows.weight_type

    def sums(partition: Observations) -> Sums:
        columns = partition.columns.all()
        return [x for c in columns for x in _missing_sums(partition, c.missing, weight_type)]

    found = rows.partitions.reduce(sums)
    by_column = (found[start : start + 5] for start in range(0, len(found), 5))
    return [MissingRows(*fields) if fields[0] else MissingRows() for fields in by_column]


def missing_rows_by_name(rows: Dataset) -> dict[str, MissingRows]:
    """Return the summaries of the columns that have missing values."""
    pairs = zip(rows.template.columns.all(), missing_rows(rows), strict=True)
    return {column.name: missing for column, missing in pairs if missing.n_rows}


def _missing_sums(rows: Observations, missing: Mask | None, weight_type: WeightType) -> Sums:
    if missing is None:
        return 0, 0, 0.0, 0, 0.0
    n_rows = int(missing.sum())
    weights = None if rows.weights is None else rows.weights[missing]
    digest = blake2b(np.packbits(missing).tobytes(), salt=rows.columns.first_row.to_bytes(8))
    by_class = np.bincount(rows.y[missing], weight_type.counts(weights), rows.n_classes)
    weight = n_rows if weights is None else weights.sum()
    return n_rows, rows.count(missing), weight, int.from_bytes(digest.digest()), by_class * 1.0


def column_medians(
    rows: Dataset, values: Callable[[Observations], list[Floats]], missing: Sequence[MissingRows]
) -> list[float]:
    """Return the weighted median of each of `values`, or 0 if it is entirely missing."""
    can_repeat = rows.weight_type.are_frequencies and rows.class_totals.sum() <= 3 * rows.n_rows
    if rows.partitions.is_whole and can_repeat:
        frequencies = (
            None if rows.template.weights is None else rows.template.weights.astype(np.intp)
        )

        def middle(pair: tuple[Floats, MissingRows]) -> float:
            x = pair[0] if frequencies is None else pair[0].repeat(frequencies)
            return median(x[~np.isnan(x)] if pair[1].n_rows else x)

        return list(in_parallel(middle, zip(values(rows.template), missing, strict=True)))
    totals = [(rows.class_totals.sum() - m.weight) * (m.n_rows < rows.n_rows) for m in missing]
    series = rows.partitions.map(lambda data: [(x, data.weights) for x in values(data)])
    return medians(series, rows.n_rows, totals)


def numeric_inputs(rows: Dataset, missing: Sequence[MissingRows]) -> list[NumericInput]:
    def values(partition: Observations) -> list[Floats]:
        return [column.values for column in partition.columns.numbers.values()]

    columns = rows.template.columns.numbers.values()
    found = rows.partitions.reduce(lambda partition: [*in_parallel(extremes, values(partition))])
    imputed = column_medians(rows, values, missing)
    return [
        structs.replace(
            numeric_input(column, value, m.n_missing),
            limits=(min(seen), max(seen)) if seen else None,
            has_two_values=len(set(seen)) == 2,
        )
        for column, value, m, seen in zip(columns, imputed, missing, found, strict=True)
    ]


def extremes(values: Floats) -> list[float]:
    """Return the minimum, the maximum, and one value between them if there is any."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for some in values[:100], values:
        if (is_inner := (low < some) & (some < high)).any():
            return [float(low), float(high), float(some[is_inner.argmax()])]
    return [float(low), float(high)] if low <= high else []


def numeric_input(column: NumericColumn, imputed: float, n_missing: int = 0) -> NumericInput:
    parsing = column.kind, column.decimal, column.is_percent, column.is_boolean
    return NumericInput(column.name, imputed, n_missing, *parsing, [*column.missing_values])


def categorical_inputs(
    rows: Dataset, missing: Sequence[MissingRows], ignore_case: bool, rare: Mapping[str, int]
) -> list[CategoricalInput]:
    columns = rows.template.columns.categoricals.values()
    # Only frequency weights say how many observations a row represents.
    are_counts = rows.weight_type.are_frequencies

    def sums(partition: Observations) -> Sums:
        categoricals = partition.columns.categoricals.values()
        weighted = [column.totals(partition.weights) for column in categoricals]
        return weighted if are_counts else weighted + [column.totals() for column in categoricals]

    totals = rows.partitions.reduce(sums) if columns else []
    counts = totals if are_counts else totals[len(columns) :]
    return [
        categorical_input(column, total, ignore_case, m, count[:-1] < rare.get(column.name, 0))
        for column, total, count, m in zip(columns, totals, counts, missing, strict=False)
    ]


def categorical_input(
    column: CategoricalColumn,
    totals: Floats,
    ignore_case: bool,
    missing: MissingRows,
    is_rare: Mask | None = None,
) -> CategoricalInput:
    """Learn a column's levels. `totals` has the weight of each, then that of the missing rows."""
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
    if missing.needs_indicator or not levels:
        if MISSING_LEVEL not in levels:
            levels, shares = [*levels, MISSING_LEVEL], [*shares, 0.0]
        fill = levels.index(MISSING_LEVEL)
    shares[fill] += totals[-1]
    shares = (np.array(shares) / totals.sum()).tolist()
    coding = levels, shares, fill, missing.n_missing, column.kind, ignore_case, pooled
    return CategoricalInput(column.name, *coding, [*column.spellings], [*column.missing_values])
