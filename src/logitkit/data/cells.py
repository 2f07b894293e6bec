"""A table as it was stored, before any column is given a meaning."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from logitkit.errors import InputError, listing, suggestion

UNNAMED = "Unnamed: "
LARGE_CELLS = 200_000
# Up to this many, a Python loop over cells is quicker than calls into a library.
FEW_ROWS = 200


@dataclass(frozen=True, slots=True)
class Cells:
    name: str
    series: pl.Series
    ordered: bool = False  # Whether the categories of an Enum are ranked.
    decimal: str | None = "."  # How to read text like 1,234. None if the table gives no clue.
    is_decimal_given: bool = False

    def where(self, row: int) -> str:
        return f"Column {self.name!r} holds {self.series[row]!r} in row {row + 1:,}"


class Table:
    names: list[str]
    notes: list[str]  # What was guessed in reading it.
    is_large: bool  # Enough to repay the start of threads.
    hint = ""  # What may explain a column that is not found.
    vectors: Any = None  # A sparse matrix of features that have numbers for names.

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        """Return the number of rows and these columns. A text file leaves `as_text` unparsed."""
        raise NotImplementedError


def column_names(header: Iterable[object]) -> list[str]:
    names = [str(cell).strip() or f"{UNNAMED}{place}" for place, cell in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename them.")
    return names


def check_has_rows(n_rows: int) -> None:
    if not n_rows:
        raise InputError("The table is empty: it has a header but no rows.")


def check_columns(
    wanted: Iterable[str], names: Sequence[str], why: str = "", hint: str = ""
) -> None:
    known = set(names)
    if absent := [name for name in dict.fromkeys(wanted) if name not in known]:
        raise InputError(
            f"The data has no column {listing(absent)}{why}. {suggestion(absent[0], names)}{hint}"
        )
