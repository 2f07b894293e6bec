"""Open whatever a user passes as data."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from logitkit.data.cells import LARGE_CELLS, Cells, Table, column_names
from logitkit.data.delimited import DelimitedTable
from logitkit.errors import InputError
from logitkit.files import PathLike, read_bytes
from logitkit.options import ReadOptions
from logitkit.progress import announce


def open_table(data: Any, options: ReadOptions) -> Table:
    if isinstance(data, DelimitedTable | PandasTable | PolarsTable):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_file(data, options)
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return PandasTable(data, options)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return PolarsTable(data, options)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        return PolarsTable(_from_arrow(data), options)
    if isinstance(data, Mapping) or (isinstance(data, list) and _holds_records(data)):
        return PolarsTable(_from_python(data), options)
    raise InputError(
        f"The data must be a path or a pandas, Polars or Arrow frame, not {type(data).__name__}. "
        "For arrays, use logitkit.LogisticRegression."
    )


def _open_file(path: PathLike, options: ReadOptions) -> Table:
    announce(f"Reading {Path(path).name}")
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        try:
            return PolarsTable(pl.read_parquet(content), options)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path} is a damaged Parquet file. Write it again.") from error
    return DelimitedTable(content, str(path), options)


def _holds_records(rows: list[Any]) -> bool:
    return bool(rows) and all(isinstance(row, Mapping) for row in rows)


def _from_python(data: Any) -> pl.DataFrame:
    try:
        return pl.DataFrame(data, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise InputError(f"The data cannot be read as a table: {error}") from error


def _from_arrow(table: Any) -> pl.DataFrame:
    frame = pl.DataFrame(table.rename_columns(column_names(table.column_names)))
    for name, column in zip(frame.columns, table.columns, strict=True):
        if getattr(column.type, "ordered", False):
            ranked = pl.Enum([str(label) for label in column.unique().dictionary.to_pylist()])
            frame = frame.with_columns(frame[name].cast(pl.String).cast(ranked))
    return frame


class PolarsTable:
    encoding: str | None = None

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, options: ReadOptions) -> None:
        try:
            self._frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The lazy frame cannot be collected: {error}") from error
        self._decimal = options.decimal or "."
        self.names = column_names(self._frame.columns)
        self.is_large = self._frame.height * self._frame.width > LARGE_CELLS

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        columns = dict(zip(self.names, self._frame.get_columns(), strict=True))
        return self._frame.height, [
            Cells(name, columns[name], columns[name].dtype == pl.Enum, self._decimal)
            for name in names
        ]


class PandasTable:
    """Only the columns in use are converted, and float columns are not copied."""

    encoding: str | None = None

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._decimal = frame, options.decimal or "."
        self.names = column_names(frame.columns.tolist())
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
            series = choices.gather(column.array.codes.astype(np.uint32) + 1)
            return Cells(name, series, bool(dtype.ordered), self._decimal)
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
        return Cells(name, series, decimal=self._decimal)
