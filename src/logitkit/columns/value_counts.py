"""Stand-ins for columns that lie in many parts, on which to decide what each one means.

A stand-in has each distinct value once, with its count. Where there are too many, it has those
with the smallest hashes: a fair sample of them that no order or division of the rows can change.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from logitkit.backends.partitions import Partitions
from logitkit.columns.raw import MemoryTable, RawColumn, ValueCounts
from logitkit.columns.types import is_readable
from logitkit.core import Sums

MOST_VALUES = 4096
_GLIMPSE = 1000
_HASHES = 2.0**64


def stand_ins(
    tables: Partitions[MemoryTable],
    names: Sequence[str],
    counted: Collection[str],
    most: int | None,
) -> dict[str, RawColumn]:
    """Of numbers that are plainly measurements, only a few are taken, unless they are `counted`."""

    def tallies(table: MemoryTable) -> Sums:
        return [_Tally.of(table.cells[name], name in counted, most) for name in names]

    return {tally.form.name: tally.stand_in() for tally in tables.reduce(tallies)} if names else {}


def comparable(series: pl.Series) -> pl.Series:
    """In a type whose values are equal, and hash alike, in every part and every process."""
    if series.dtype in (pl.Enum, pl.Categorical):
        return series.cast(pl.String)
    return series.fill_nan(None) + 0.0 if series.dtype.is_float() else series


@dataclass
class _Tally:
    form: RawColumn  # With no rows.
    values: pl.DataFrame  # Each value, its count and its first row.
    n_rows: int
    n_present: int
    most: int | None
    is_glimpse: bool = False
    is_complete: bool = True

    @classmethod
    def of(cls, cells: RawColumn, is_counted: bool, most: int | None) -> "_Tally":
        series = cells.series
        form = replace(cells, series=cells.series.clear())
        if (rows := _glimpse(series, is_counted)) is not None:
            values = pl.DataFrame({"value": series.gather(rows), "row": cells.first_row + rows})
            return cls(form, values, len(series), series.count(), most, True, False)
        series = comparable(series)
        values = (
            pl.DataFrame({"value": series})
            .with_row_index("row")
            .group_by("value")
            .agg(
                count=pl.len().cast(pl.Int64),
                row=pl.col("row").min().cast(pl.Int64) + cells.first_row,
            )
        )
        return cls(form, values, len(series), series.count(), most)._thinned()

    def __add__(self, other: "_Tally") -> "_Tally":
        merged = replace(
            other if other.is_glimpse and not self.is_glimpse else self,
            n_rows=self.n_rows + other.n_rows,
            n_present=self.n_present + other.n_present,
            is_complete=self.is_complete and other.is_complete,
        )
        if not merged.is_glimpse:
            both = pl.concat([self.values, other.values]).group_by("value")
            merged.values = both.agg(pl.col("count").sum(), pl.col("row").min())
        return merged._thinned()

    def _thinned(self) -> "_Tally":
        if self.most is not None and not self.is_glimpse and len(self.values) > self.most:
            self.values = self.values.bottom_k(self.most, by=_HASH)
            self.is_complete = False
        return self

    def stand_in(self) -> RawColumn:
        values = self.values.sort("row")
        counts = np.ones(len(values)) if self.is_glimpse else values["count"].to_numpy() * 1.0
        n_distinct = len(values)
        if not (self.is_complete or self.is_glimpse):
            estimate = int(n_distinct * _HASHES / values.select(_HASH.max()).item())
            are_unique = counts.max() == 1 and estimate > 0.9 * self.n_rows
            n_distinct = self.n_rows if are_unique else min(estimate, self.n_rows - 1)
        rows = values["row"].to_numpy()
        value_counts = ValueCounts(
            counts, rows, self.n_rows, self.n_present, n_distinct, self.is_complete
        )
        series = values["value"].cast(self.form.series.dtype)
        return replace(self.form, series=series, value_counts=value_counts)


_HASH = pl.when(pl.col("value").is_null()).then(0).otherwise(pl.col("value").hash())


def _glimpse(series: pl.Series, is_counted: bool) -> np.ndarray | None:
    """The first rows, if they show a fraction or a repeat, so that these are no serial numbers."""
    if not is_readable(series):
        return np.zeros(1, dtype=np.int64)
    if is_counted or not series.dtype.is_numeric():
        return None
    head = series.head(_GLIMPSE).cast(pl.Float64).to_numpy()
    present = head[~np.isnan(head)]
    is_measured = (present != present.round()).any() or len(np.unique(present)) < len(present)
    return np.arange(len(head)) if is_measured else None
