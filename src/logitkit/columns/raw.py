"""A table as it was stored, before any column is given a meaning."""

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
    """How a series of distinct values stands for a longer column."""

    counts: Floats  # The rows that hold each value.
    rows: Integers  # The first of them.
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
    first_row: int = 0  # If this is a part of the column.
    value_counts: ValueCounts | None = None
    missing_values: Sequence[str] | None = None  # The codes that the user has named, if any.
    # If the file labels numeric codes, the code of each category of the Enum.
    value_codes: Sequence[float] | None = None

    def is_near_an_end(self, index: int) -> bool:
        """Where further header lines, totals and footnotes lie."""
        return min(row := self.row(index), self.n_rows + 1 - row) <= 3

    def coded(self) -> pl.Series:
        """The numbers that the labels stand for."""
        return pl.Series(self.value_codes, dtype=pl.Float64).gather(self.series.to_physical())

    @property
    def n_rows(self) -> int:
        return len(self.series) if self.value_counts is None else self.value_counts.n_rows

    @property
    def n_present(self) -> int:
        return self.series.count() if self.value_counts is None else self.value_counts.n_present

    @property
    def n_distinct(self) -> int:
        """Null counts as a value."""
        return self.series.n_unique() if self.value_counts is None else self.value_counts.n_distinct

    @property
    def is_complete(self) -> bool:
        return self.value_counts is None or self.value_counts.is_complete

    @property
    def counts(self) -> Floats | None:
        return None if self.value_counts is None else self.value_counts.counts

    def count(self, indices: Any) -> int:
        """The rows that these entries stand for."""
        return (
            len(indices)
            if self.value_counts is None
            else int(self.value_counts.counts[indices].sum())
        )

    def row(self, index: int) -> int:
        """Counted from 1."""
        return 1 + (
            self.first_row + index
            if self.value_counts is None
            else int(self.value_counts.rows[index])
        )

    def where(self, index: int) -> str:
        return f"Column {self.name!r} holds {self.series[index]!r} in row {self.row(index):,}"


class Table:
    names: list[str]  # One may occur twice, as long as it is not read.
    index_names: Sequence[str] = ()  # Columns that label the rows, and predict only if named.
    descriptions: Mapping[str, str] = {}  # The variable labels of a statistical package.
    notes: list[str]  # What was guessed in reading it.
    is_large: bool  # Enough to repay the start of threads.
    hint = ""  # What may explain a column that is not found.
    is_whole, first_row = True, 0  # Unless this is a part of the user's table.
    vectors: Any = None  # A sparse matrix of features that have numbers for names.
    zero_based: bool | None = None  # Whether those count from 0, if the user has said.

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        """Return the number of rows and these columns. A text file leaves `as_text` unparsed."""
        raise NotImplementedError


class MemoryTable(Table):
    """Columns that have been read, from one part of a larger table."""

    is_whole = False

    def __init__(self, n_rows: int, cells: dict[str, RawColumn], first_row: int = 0) -> None:
        self.n_rows, self.cells, self.first_row = n_rows, cells, first_row
        self.names = list(cells)
        self.notes = []
        self.is_large = False

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        return self.n_rows, [self.cells[name] for name in names]

    def from_row(self, first_row: int) -> "MemoryTable":
        cells = {name: replace(own, first_row=first_row) for name, own in self.cells.items()}
        return MemoryTable(self.n_rows, cells, first_row)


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
