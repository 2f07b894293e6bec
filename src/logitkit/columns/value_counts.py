"""Summarise the columns of a partitioned table by their value counts, for type inference.

A summary has each distinct value once, with its count. If there are too many, it keeps those with
the smallest hashes (a bottom-k sketch), a sample that no reordering or partitioning can change.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from logitkit.backends.partitions import Partitions
from logitkit.columns.raw import MemoryTable, RawColumn, ValueCounts
from logitkit.columns.types import is_readable
from logitkit.core import Sums

MAX_VALUES = 4096
_HEAD_ROWS = 1000
_HASH_RANGE = 2.0**64


def summarise_columns(
    tables: Partitions[MemoryTable],
    names: Sequence[str],
    counted: Collection[str],
    max_values: int | None,
) -> dict[str, RawColumn]:
    """Summarise each column. Clear measurements keep only their first rows, unless `counted`."""

    def sketches(table: MemoryTable) -> Sums:
        return [_Sketch.of(table.columns[name], name in counted, max_values) for name in names]

    return {t.template.name: t.to_column() for t in tables.reduce(sketches)} if names else {}


def comparable(series: pl.Series) -> pl.Series:
    """Cast to a type whose values compare and hash alike in every partition and process."""
    if series.dtype in (pl.Enum, pl.Categorical):
        return series.cast(pl.String)
    return series.fill_nan(None) + 0.0 if series.dtype.is_float() else series


@dataclass
class _Sketch:
    template: RawColumn  # The column with no rows.
    values: pl.DataFrame  # Each value, its count and its first row.
    n_rows: int
    n_present: int
    max_values: int | None
    is_head: bool = False
    is_complete: bool = True

    @classmethod
    def of(cls, raw: RawColumn, is_counted: bool, max_values: int | None) -> "_Sketch":
        series = raw.series
        template = replace(raw, series=raw.series.clear())
        if (rows := _head_if_enough(series, is_counted)) is not None:
            values = pl.DataFrame({"value": series.gather(rows), "row": raw.first_row + rows})
            return cls(template, values, len(series), series.count(), max_values, True, False)
        series = comparable(series)
        groups = pl.DataFrame({"value": series}).with_row_index("row").group_by("value")
        first_row = pl.col("row").min().cast(pl.Int64) + raw.first_row
        values = groups.agg(count=pl.len().cast(pl.Int64), row=first_row)
        return cls(template, values, len(series), series.count(), max_values)._truncated()

    def __add__(self, other: "_Sketch") -> "_Sketch":
        merged = replace(
            other if other.is_head and not self.is_head else self,
            n_rows=self.n_rows + other.n_rows,
            n_present=self.n_present + other.n_present,
            is_complete=self.is_complete and other.is_complete,
        )
        if not merged.is_head:
            both = pl.concat([self.values, other.values]).group_by("value")
            merged.values = both.agg(pl.col("count").sum(), pl.col("row").min())
        return merged._truncated()

    def _truncated(self) -> "_Sketch":
        if self.max_values is not None and not self.is_head and len(self.values) > self.max_values:
            self.values = self.values.bottom_k(self.max_values, by=_HASH)
            self.is_complete = False
        return self

    def to_column(self) -> RawColumn:
        values = self.values.sort("row")
        counts = np.ones(len(values)) if self.is_head else values["count"].to_numpy() * 1.0
        n_distinct = len(values)
        if not (self.is_complete or self.is_head):
            estimate = int(n_distinct * _HASH_RANGE / values.select(_HASH.max()).item())
            are_unique = counts.max() == 1 and estimate > 0.9 * self.n_rows
            n_distinct = self.n_rows if are_unique else min(estimate, self.n_rows - 1)
        rows = values["row"].to_numpy()
        value_counts = ValueCounts(
            counts, rows, self.n_rows, self.n_present, n_distinct, self.is_complete
        )
        series = values["value"].cast(self.template.series.dtype)
        return replace(self.template, series=series, value_counts=value_counts)


_HASH = pl.when(pl.col("value").is_null()).then(0).otherwise(pl.col("value").hash())


def _head_if_enough(series: pl.Series, is_counted: bool) -> np.ndarray | None:
    """Return the first rows' indices if a fraction or a repeat there rules out a serial number."""
    if not is_readable(series):
        return np.zeros(1, dtype=np.int64)
    if is_counted or not series.dtype.is_numeric():
        return None
    head = series.head(_HEAD_ROWS).cast(pl.Float64).to_numpy()
    present = head[~np.isnan(head)]
    is_measured = (present != present.round()).any() or len(np.unique(present)) < len(present)
    return np.arange(len(head)) if is_measured else None
