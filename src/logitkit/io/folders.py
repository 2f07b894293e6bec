"""Read the files in a folder, or those that match a pattern, as one table.

`ColumnTypes` reconciles the data types of a column across files or partitions.
"""

import glob
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from logitkit._utils.errors import InputError, listing
from logitkit._utils.files import PathLike, expanded
from logitkit.columns import number_text
from logitkit.columns.raw import MemoryTable, RawColumn, Table

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = {
    "a Delta Lake": ("_delta_log", "polars.read_delta"),
    "an Iceberg": ("metadata/*.metadata.json", "polars.scan_iceberg"),
    "a Hudi": (".hoodie", "Hudi's own reader"),
}
_CODED = "coded"  # Takes the place of a decimal mark, for numeric codes with value labels.


class FileEntry(NamedTuple):
    path: Path
    constants: Mapping[str, str | None]  # Hive-style columns from folder names, like year=2024.


def find_files(given: PathLike) -> list[FileEntry]:
    """List the data files at a path in natural order, with part-2 before part-10."""
    path = expanded(given)
    if path.is_dir():
        root, found = path, glob.glob(f"{glob.escape(str(path))}/**", recursive=True)  # noqa: PTH207
    elif not path.exists() and glob.has_magic(str(path)):
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        found = glob.glob(str(path), recursive=True)  # noqa: PTH207
    else:
        return [FileEntry(Path(given), {})]
    entries = []
    for folder in {root.resolve(), *root.resolve().parents, *(Path(name).parent for name in found)}:
        _check_unversioned(folder)
    for file in map(Path, sorted(found, key=_in_natural_order)):
        *folders, _ = components = file.relative_to(root).parts or ("",)
        is_metadata = any(part.startswith("_") and "=" not in part for part in components)
        if file.is_file() and file.stat().st_size and not is_metadata:
            pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
            entries.append(FileEntry(file, {k: None if v == _HIVE_NULL else v for k, v in pairs}))
    if not entries:
        raise InputError(f"Cannot read {given}: it has no files with data. Check the path.")
    return entries


def _check_unversioned(folder: Path) -> None:
    for kind, (pattern, remedy) in _VERSIONED.items():
        if next(folder.glob(pattern), None) is not None:
            raise InputError(
                f"{folder} is {kind} table, whose files also hold rows that were deleted or "
                f"replaced. Read it with {remedy}, and give the frame."
            )


def _in_natural_order(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", name))]


def shared_names(entries: Sequence[FileEntry], names: Iterable[Sequence[str]]) -> list[str]:
    """Return the first file's column names. Other files must have the same, in any order."""
    by_file = (
        [*columns, *(name for name in entry.constants if name not in columns)]
        for entry, columns in zip(entries, names, strict=True)
    )
    first = next(by_file)
    for entry, columns in zip(entries[1:], by_file, strict=True):
        lacking = [n for n in first if n not in columns]
        extra = [n for n in columns if n not in first]
        if lacking or extra:
            problems = [f"lacks {listing(lacking)}"] * bool(lacking)
            problems += [f"has {listing(extra)} besides"] * bool(extra)
            raise InputError(
                f"{entry.path} has other columns than {entries[0].path}: it "
                f"{' and '.join(problems)}. Mend it, or choose files with a pattern like '*.csv'."
            )
    return first


def load_columns(
    table: Table,
    names: Sequence[str],
    as_text: Collection[str],
    constants: Mapping[str, str | None],
) -> MemoryTable:
    """Load columns into memory, parsing plain numbers so that chunks with an NA match the rest."""
    if table.vectors is not None:
        raise InputError("svmlight is read as one file in memory, not from a folder or in parts.")
    n_rows, read = table.read([name for name in names if name in table.names], as_text)
    columns = {raw.name: raw for raw in read}
    for name in names:
        if name not in columns:
            constant = pl.repeat(constants[name], n_rows, dtype=pl.String, eager=True)
            columns[name] = RawColumn(name, constant)
        if name not in as_text:
            columns[name] = number_text.as_numbers_if_plain(columns[name])
    return MemoryTable(n_rows, columns)


class JoinedTable(Table):
    def __init__(self, entries: Sequence[FileEntry], tables: Sequence[Table]) -> None:
        self._files = list(zip(entries, tables, strict=True))
        self.names = shared_names(entries, (table.names for table in tables))
        self.notes = list(dict.fromkeys(note for table in tables for note in table.notes))
        self.is_large = len(tables) > 8 or tables[0].is_large
        self.hint, self.index_names = tables[0].hint, tables[0].index_names
        self.descriptions = tables[0].descriptions

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        tables = [
            load_columns(table, names, as_text, entry.constants) for entry, table in self._files
        ]
        types = sum(map(ColumnTypes.of, tables[1:]), ColumnTypes.of(tables[0]))
        if mixed := types.partly_text().difference(as_text):
            return self.read(names, {*as_text, *mixed})
        by_file = [types.aligned(table).read(names)[1] for table in tables]
        return sum(table.n_rows for table in tables), [
            replace(chunks[0], series=pl.concat([raw.series for raw in chunks]))
            for chunks in zip(*by_file, strict=True)
        ]


class ColumnTypes(dict[str, set[tuple[pl.DataType, str | None]]]):
    """For each column, its (dtype, decimal mark) pairs over the partitions where it has values."""

    @classmethod
    def of(cls, table: MemoryTable) -> "ColumnTypes":
        return cls(
            (name, {(raw.series.dtype, _CODED if raw.value_codes else raw.decimal)})
            if raw.series.count()
            else (name, set())
            for name, raw in table.columns.items()
        )

    @classmethod
    def declared(cls, table: MemoryTable) -> "ColumnTypes":
        """Use the declared dtypes alone, for a table whose rows have not been read."""
        return cls(
            (name, set() if raw.series.dtype == pl.Null else {(raw.series.dtype, None)})
            for name, raw in table.columns.items()
        )

    def __add__(self, other: "ColumnTypes") -> "ColumnTypes":
        return ColumnTypes((name, types | other[name]) for name, types in self.items())

    def partly_text(self) -> set[str]:
        """Return the columns to read again as text, since parsing numbers lost their spelling."""
        types = {name: {dtype for dtype, _ in entries} for name, entries in self.items()}
        return {name for name, entries in types.items() if entries >= {pl.String(), pl.Float64()}}

    def aligned(self, table: MemoryTable, first_row: int = 0) -> MemoryTable:
        """Return the partition with each column cast to a type that all partitions share."""
        columns = table.from_row(first_row).columns
        columns |= {name: self._aligned_column(columns[name]) for name in self}
        return MemoryTable(table.n_rows, columns, first_row)

    def _aligned_column(self, raw: RawColumn) -> RawColumn:
        types, series = self[raw.name], raw.series
        if any(dtype.is_numeric() for dtype, _ in types):  # Some file has codes with no label.
            types = {(pl.Float64(), None) if t[1] == _CODED else t for t in types}
            if raw.value_codes:
                series, raw = raw.coded(), replace(raw, value_codes=None)
        marks = {mark for dtype, mark in types if dtype == pl.String}
        if marks >= {".", ","}:
            raise InputError("Some files have decimal points, and some commas. Write them alike.")
        if series.dtype != (dtype := _common_type({dtype for dtype, _ in types})):
            raw = replace(raw, value_codes=None)
            try:
                series = _as_type(series, dtype)
            except pl.exceptions.PolarsError as error:
                raise InputError(
                    f"Column {raw.name!r} holds different kinds of value in different parts: "
                    f"{listing(sorted({str(t) for t, _ in types}))}. Write them alike."
                ) from error
        decimal = max(marks, key=bool, default=None) or raw.decimal
        is_ordered = raw.ordered and dtype == pl.Enum
        return replace(raw, series=series, ordered=is_ordered, decimal=decimal)


def _as_type(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype not in (pl.String, pl.Categorical):
        return series.cast(dtype)
    if series.dtype.is_float():  # To match the text partitions, write 2.0 as 2.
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
