"""Frames as tables."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from logitkit.data.cells import FEW_ROWS, LARGE_CELLS, Cells, Table, column_names
from logitkit.errors import InputError
from logitkit.options import ReadOptions


def from_python(data: Any) -> pl.DataFrame:
    if isinstance(data, Mapping):  # Polars would keep an array of objects opaque.
        data = {name: _listed(column) for name, column in data.items()}
    try:
        return pl.DataFrame(data, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise InputError(f"The data cannot be read as a table: {error}") from error


def _listed(column: Any) -> Any:
    if not (isinstance(column, np.ndarray) and column.dtype == object):
        return column
    return [None if value != value else value for value in column.tolist()]


def from_arrow(table: Any) -> pl.DataFrame:
    frame = pl.DataFrame(table.rename_columns(column_names(table.column_names)))
    for name, column in zip(frame.columns, table.columns, strict=True):
        if getattr(column.type, "ordered", False):
            ranked = pl.Enum([str(label) for label in column.unique().dictionary.to_pylist()])
            frame = frame.with_columns(frame[name].cast(pl.String).cast(ranked))
    return frame


class PolarsTable(Table):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, options: ReadOptions) -> None:
        try:
            self._frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The lazy frame cannot be collected: {error}") from error
        self._decimal = options.decimal or "."
        self.names = column_names(self._frame.columns)
        self._is_decimal_given, self.notes = options.decimal is not None, []
        self.is_large = self._frame.height * self._frame.width > LARGE_CELLS

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        columns = dict(zip(self.names, self._frame.get_columns(), strict=True))
        return self._frame.height, [
            Cells(
                name,
                columns[name],
                columns[name].dtype == pl.Enum,
                self._decimal,
                self._is_decimal_given,
            )
            for name in names
        ]


class PandasTable(Table):
    """Only the columns in use are converted, and float columns are not copied."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._decimal = frame, options.decimal or "."
        self.names = column_names(frame.columns.tolist())
        self._is_decimal_given, self.notes = options.decimal is not None, []
        self.is_large = len(frame) * len(self.names) > LARGE_CELLS

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        keys = dict(zip(self.names, self._frame.columns.tolist(), strict=True))
        return len(self._frame), [self._cells(name, self._frame[keys[name]]) for name in names]

    def _cells(self, name: str, column: Any) -> Cells:
        dtype = column.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return Cells(name, pl.Series(column.to_numpy()))
        if dtype.name == "category":
            labels = [str(label) for label in dtype.categories]
            choices = pl.Series([None, *labels], dtype=pl.Enum(list(dict.fromkeys(labels))))
            series = choices[column.array.codes.astype(np.uint32) + 1]
            return Cells(name, series, bool(dtype.ordered), self._decimal, self._is_decimal_given)
        if len(column) <= FEW_ROWS and dtype.name in ("str", "object"):
            values = column.to_numpy(object, na_value=None).tolist()
            if all(value is None or type(value) is str for value in values):
                return Cells(
                    name,
                    pl.Series(values, dtype=pl.String),
                    False,
                    self._decimal,
                    self._is_decimal_given,
                )
        if dtype.name.startswith("period"):
            column = column.dt.start_time
        elif dtype.name.startswith("interval"):
            column = column.astype("string")
        try:
            series = pl.Series(pl.from_pandas(column))
        except (
            ValueError,
            TypeError,
            NotImplementedError,
            OverflowError,
            pl.exceptions.PolarsError,
        ):
            series = pl.Series(pl.from_pandas(column.astype("string")))  # Mixed, as from Excel.
        return Cells(name, series, False, self._decimal, self._is_decimal_given)
