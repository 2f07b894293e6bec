"""Tables over pandas and Polars frames, Arrow tables, and Python dicts and records."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from logitkit._utils.errors import InputError
from logitkit.columns.raw import (
    FEW_ROWS,
    LARGE_CELLS,
    RawColumn,
    Table,
    column_indices,
    column_names,
)
from logitkit.options import ReadOptions

_CONVERSION_ERRORS = ValueError, TypeError, NotImplementedError, OverflowError


def from_python(data: Any) -> pl.DataFrame:
    """Build a frame, first nulling pandas' missing values, which Polars would read as text."""
    if isinstance(data, Mapping):
        data = {name: _clean_column(column) for name, column in data.items()}
    else:
        data = [{name: _na_to_none(value) for name, value in row.items()} for row in data]
    try:
        return pl.DataFrame(data, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise InputError(f"The data cannot be read as a table: {error}") from error


def _clean_column(column: Any) -> Any:
    is_objects = isinstance(column, np.ndarray) and column.dtype == object
    is_listed = is_objects or isinstance(column, list | tuple)
    return list(map(_na_to_none, column)) if is_listed else _na_to_none(column)


def _na_to_none(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return value if value == value else None
    return None if type(value).__name__ in ("NAType", "NaTType") else value


class PolarsTable(Table):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, options: ReadOptions) -> None:
        try:
            self._frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The lazy frame cannot be collected: {error}") from error
        self._decimal = options.decimal or ".", options.decimal is not None
        self.names, self.notes = column_names(self._frame.columns), []
        self.is_large = self._frame.height * self._frame.width > LARGE_CELLS

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        stored = self._frame.get_columns()
        columns = (stored[index] for index in column_indices(names, self.names))
        return self._frame.height, [
            RawColumn(name, series, series.dtype == pl.Enum, *self._decimal)
            for name, series in zip(names, columns, strict=True)
        ]


class PandasMetadata(NamedTuple):
    """What pandas stores beside the columns of a Parquet or Arrow file."""

    index_names: list[str]
    categories: list[str]

    @classmethod
    def of(cls, text: str | bytes | None) -> "PandasMetadata":
        stored: dict[str, Any] = {}
        with suppress(ValueError):
            stored = json.loads(text or "{}")
        index = (entry for entry in stored.get("index_columns", ()) if isinstance(entry, str))
        columns = stored.get("columns", ())
        categories = (c.get("field_name") for c in columns if c.get("pandas_type") == "categorical")
        return cls(column_names(index), column_names(categories))


class ArrowTable(PolarsTable):
    """An Arrow table, with the index and level order that pandas or R stored in its metadata."""

    def __init__(self, table: Any, options: ReadOptions) -> None:
        numbered = table.rename_columns([*map(str, range(table.num_columns))])
        super().__init__(pl.DataFrame(numbered), options)
        self.names, self._table = column_names(table.column_names), table
        metadata = table.schema.metadata or {}
        self.index_names, self._categories = PandasMetadata.of(metadata.get(b"pandas"))
        self._declares_levels = b"pandas" in metadata or b"r" in metadata

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        n_rows, columns = super().read(names)
        return n_rows, list(map(self._with_levels, columns, column_indices(names, self.names)))

    def _with_levels(self, raw: RawColumn, index: int) -> RawColumn:
        column = self._table.column(index)
        is_ordered = getattr(column.type, "ordered", None)
        if is_ordered or (is_ordered is not None and self._declares_levels):
            dictionaries = (pl.Series(chunk.dictionary) for chunk in column.chunks)
            levels = dict.fromkeys(level for each in dictionaries for level in each.cast(pl.String))
            series = raw.series.cast(pl.String).cast(pl.Enum([*levels]))
            return replace(raw, series=series, ordered=is_ordered)
        if raw.name in self._categories:  # Parquet stores a category of numbers as numbers.
            return replace(raw, series=raw.series.cast(pl.String).cast(pl.Categorical))
        return raw


class PandasTable(Table):
    """A pandas frame. Only the columns in use are converted, and floats are not copied."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._decimal = frame, (options.decimal or ".", options.decimal is not None)
        self._keys = frame.columns.tolist()
        self.names, self.notes = column_names(self._keys), []
        self.is_large = len(frame) * len(self.names) > LARGE_CELLS

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        columns = (self._frame[self._keys[index]] for index in column_indices(names, self.names))
        return len(self._frame), list(map(self._raw_column, names, columns))

    def _raw_column(self, name: str, column: Any) -> RawColumn:
        dtype = column.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return RawColumn(name, pl.Series(column.to_numpy()))
        if dtype.name == "category":
            levels = [str(level) for level in dtype.categories]
            choices = pl.Series([None, *levels], dtype=pl.Enum(list(dict.fromkeys(levels))))
            series = choices[column.array.codes.astype(np.uint32) + 1]
            return RawColumn(name, series, bool(dtype.ordered), *self._decimal)
        if len(column) <= FEW_ROWS and dtype.name in ("str", "object"):
            values = column.to_numpy(object, na_value=None).tolist()
            if all(value is None or type(value) is str for value in values):
                return RawColumn(name, pl.Series(values, dtype=pl.String), False, *self._decimal)
        if dtype.name.startswith("period"):
            column = column.dt.start_time
        elif dtype.name.startswith("interval"):
            column = column.astype("string")
        try:
            series = pl.Series(pl.from_pandas(column))
        except (*_CONVERSION_ERRORS, pl.exceptions.PolarsError):
            series = pl.Series(pl.from_pandas(column.astype("string")))  # Mixed, as from Excel.
        return RawColumn(name, series, False, *self._decimal)
