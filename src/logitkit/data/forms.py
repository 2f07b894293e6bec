"""Give each column one type in all the parts of a table."""

from dataclasses import replace

import polars as pl

from logitkit.data.cells import Cells, HeldTable
from logitkit.errors import InputError, listing

_CODED = "coded"  # In place of a decimal mark, for numbers that have labels.


class Forms(dict[str, set[tuple[pl.DataType, str | None]]]):
    """For each column, the types and decimal marks that it has in the parts that have values."""

    @classmethod
    def of(cls, table: HeldTable) -> "Forms":
        return cls(
            (name, {(own.series.dtype, _CODED if own.value_codes else own.decimal)})
            if own.series.count()
            else (name, set())
            for name, own in table.cells.items()
        )

    @classmethod
    def declared(cls, table: HeldTable) -> "Forms":
        """By the types alone, for a table whose rows have not been read."""
        return cls(
            (name, set() if own.series.dtype == pl.Null else {(own.series.dtype, None)})
            for name, own in table.cells.items()
        )

    def __add__(self, other: "Forms") -> "Forms":
        return Forms((name, own | other[name]) for name, own in self.items())

    def partly_text(self) -> set[str]:
        """Where 1 was read as a number, only the file can say how it was written."""
        types = {name: {dtype for dtype, _ in own} for name, own in self.items()}
        return {name for name, own in types.items() if own >= {pl.String(), pl.Float64()}}

    def aligned(self, table: HeldTable, first_row: int = 0) -> HeldTable:
        """The part with each column in a form that all parts can take."""
        cells = table.from_row(first_row).cells
        cells |= {name: self._aligned(cells[name]) for name in self}
        return HeldTable(table.n_rows, cells, first_row)

    def _aligned(self, cells: Cells) -> Cells:
        forms, series = self[cells.name], cells.series
        if any(dtype.is_numeric() for dtype, _ in forms):  # Some file has codes with no label.
            forms = {(pl.Float64(), None) if own[1] == _CODED else own for own in forms}
            if cells.value_codes:
                series, cells = cells.coded(), replace(cells, value_codes=None)
        marks = {mark for dtype, mark in forms if dtype == pl.String}
        if marks >= {".", ","}:
            raise InputError("Some files have decimal points, and some commas. Write them alike.")
        if series.dtype != (dtype := _common_type({dtype for dtype, _ in forms})):
            cells = replace(cells, value_codes=None)
            try:
                series = _as_type(series, dtype)
            except pl.exceptions.PolarsError as error:
                raise InputError(
                    f"Column {cells.name!r} holds different kinds of value in different parts: "
                    f"{listing(sorted({str(own) for own, _ in forms}))}. Write them alike."
                ) from error
        decimal = max(marks, key=bool, default=None) or cells.decimal
        is_ordered = cells.ordered and dtype == pl.Enum
        return replace(cells, series=series, ordered=is_ordered, decimal=decimal)


def _as_type(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype not in (pl.String, pl.Categorical):
        return series.cast(dtype)
    if series.dtype.is_float():  # Where the others are text, 2.0 was written as 2.
        series = series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return series.cast(pl.String).cast(dtype)


def _common_type(types: set[pl.DataType]) -> pl.DataType:
    if len(types) < 2:
        return next(iter(types), pl.String())
    others = types - {pl.Boolean()}
    if all(dtype.is_numeric() for dtype in others):
        return pl.Int64() if all(dtype.is_integer() for dtype in others) else pl.Float64()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in types):
        return pl.Datetime()
    is_category = any(dtype in (pl.Enum, pl.Categorical) for dtype in types)
    return pl.Categorical() if is_category else pl.String()
