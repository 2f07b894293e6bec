"""Tables and columns as they were stored, before type inference, and checks of column names."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import InputError, listing, suggestion

UNNAMED = "Unnamed: "
LARGE_CELLS = 200_000
# Up to this many, a Python loop over cells is quicker than calls into a library.
FEW_ROWS = 200


class ValueCounts(NamedTuple):
    """The counts that let a series of distinct values summarise a longer column."""

    counts: Floats  # The number of rows with each value.
    rows: Integers  # The first row with each value.
    n_rows: int
    n_present: int
    n_distinct: int
    is_complete: bool  # Whether the series has every value, and not just a sample of them.


@dataclass(frozen=True, slots=True)
class RawColumn:
    name: str
    series: pl.Series
    ordered: bool = False  # Whether the categories of an Enum are ranked.
    decimal: str | None = "."  # How to read text like 1,234. None if the table gives no clue.
    is_decimal_given: bool = False
    first_row: int = 0  # Its offset in the whole column, if this is a partition.
    value_counts: ValueCounts | None = None
    missing_values: Sequence[str] | None = None  # The codes that the user has named, if any.
    # If the file labels numeric codes, the code of each category of the Enum.
    value_codes: Sequence[float] | None = None

    def is_near_an_end(self, index: int) -> bool:
        """Return whether a row is where extra header lines, totals and footnotes tend to be."""
        return min(row := self.row(index), self.n_rows + 1 - row) <= 3

    def coded(self) -> pl.Series:
        """Return the numeric codes behind the value labels."""
        return pl.Series(self.value_codes, dtype=pl.Float64).gather(self.series.to_physical())

    @property
    def n_rows(self) -> int:
        return len(self.series) if self.value_counts is None else self.value_counts.n_rows

    @property
    def n_present(self) -> int:
        return self.series.count() if self.value_counts is None else self.value_counts.n_present

    @property
    def n_distinct(self) -> int:
        """The number of distinct values, counting null as one."""
        return self.series.n_unique() if self.value_counts is None else self.value_counts.n_distinct

    @property
    def is_complete(self) -> bool:
        return self.value_counts is None or self.value_counts.is_complete

    @property
    def counts(self) -> Floats | None:
        return None if self.value_counts is None else self.value_counts.counts

    def count(self, indices: Any) -> int:
        """Return the number of rows that these entries of `series` represent."""
        return len(indices) if self.counts is None else int(self.counts[indices].sum())

    def row(self, index: int) -> int:
        """Return the row number, counted from 1, of an entry of `series`."""
        if self.value_counts is None:
            return 1 + self.first_row + index
        return 1 + int(self.value_counts.rows[index])

    def where(self, index: int) -> str:
        return f"Column {self.name!r} holds {self.series[index]!r} in row {self.row(index):,}"


class Table:
    names: list[str]  # A name may occur twice, as long as that column is not read.
    index_names: Sequence[str] = ()  # Row-index columns, which are predictors only if named.
    descriptions: Mapping[str, str] = {}  # The variable labels of a statistical package.
    notes: list[str]  # Guesses made while reading.
    is_large: bool  # Whether it is large enough to be worth starting threads.
    hint = ""  # Added to the error message when a column is not found.
    is_whole, first_row = True, 0  # These differ for a partition of the user's table.
    vectors: Any = None  # A sparse matrix of numbered features, as in an svmlight file.
    zero_based: bool | None = None  # Whether those count from 0, if the user has said.

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        """Return the number of rows and these columns. A text file leaves `as_text` unparsed."""
        raise NotImplementedError


class MemoryTable(Table):
    """Columns that are already in memory, usually one partition of a larger table."""

    is_whole = False

    def __init__(self, n_rows: int, columns: dict[str, RawColumn], first_row: int = 0) -> None:
        self.n_rows, self.columns, self.first_row = n_rows, columns, first_row
        self.names = list(columns)
        self.notes = []
        self.is_large = False

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        return self.n_rows, [self.columns[name] for name in names]

    def from_row(self, first_row: int) -> "MemoryTable":
        columns = {name: replace(raw, first_row=first_row) for name, raw in self.columns.items()}
        return MemoryTable(self.n_rows, columns, first_row)


def column_names(header: Iterable[object]) -> list[str]:
    return [str(cell).strip() or f"{UNNAMED}{index}" for index, cell in enumerate(header)]


def repeated_names(names: Sequence[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}


def column_indices(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    indices = {name: index for index, name in enumerate(names)}
    if len(indices) < len(names) and (repeated := repeated_names(names).intersection(wanted)):
        raise InputError(
            f"More than one column is named {listing(sorted(repeated))}. Rename them, or leave "
            "them out."
        )
    return [indices[name] for name in wanted]


def check_has_rows(n_rows: int) -> None:
    if not n_rows:
        raise InputError("The table is empty: it has a header but no rows.")


def check_columns(
    wanted: Iterable[str], names: Sequence[str], why: str = "", hint: str = ""
) -> None:
    known, wanted = set(names), dict.fromkeys(wanted)
    if absent := [name for name in wanted if name not in known]:
        offer = suggestion(absent[0], names, taken=wanted)
        raise InputError(f"The data has no column {listing(absent)}{why}. {offer}{hint}")
