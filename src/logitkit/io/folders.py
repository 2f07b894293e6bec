"""Several files as one table: those in a folder, or those that match a pattern."""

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

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = {
    "a Delta Lake": ("_delta_log", "polars.read_delta"),
    "an Iceberg": ("metadata/*.metadata.json", "polars.scan_iceberg"),
    "a Hudi": (".hoodie", "Hudi's own reader"),
}
_CODED = "coded"  # In place of a decimal mark, for numbers that have labels.


class Member(NamedTuple):
    path: Path
    constants: Mapping[str, str | None]  # Columns that are written as folders, like year=2024.


def find_files(given: PathLike) -> list[Member]:
    """In the order of their names, with part-2 before part-10."""
    path = expanded(given)
    if path.is_dir():
        root, found = path, glob.glob(f"{glob.escape(str(path))}/**", recursive=True)  # noqa: PTH207
    elif not path.exists() and glob.has_magic(str(path)):
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        found = glob.glob(str(path), recursive=True)  # noqa: PTH207
    else:
        return [Member(Path(given), {})]
    members = []
    for folder in {root.resolve(), *root.resolve().parents, *(Path(own).parent for own in found)}:
        _check_unversioned(folder)
    for file in map(Path, sorted(found, key=_in_natural_order)):
        *folders, _ = steps = file.relative_to(root).parts or ("",)
        is_bookkeeping = any(step.startswith("_") and "=" not in step for step in steps)
        if file.is_file() and file.stat().st_size and not is_bookkeeping:
            pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
            members.append(Member(file, {k: None if v == _NO_VALUE else v for k, v in pairs}))
    if not members:
        raise InputError(f"Cannot read {given}: it has no files with data. Check the path.")
    return members


def _check_unversioned(folder: Path) -> None:
    for kind, (pattern, remedy) in _VERSIONED.items():
        if next(folder.glob(pattern), None) is not None:
            raise InputError(
                f"{folder} is {kind} table, whose files also hold rows that were deleted or "
                f"replaced. Read it with {remedy}, and give the frame."
            )


def _in_natural_order(name: str) -> list[str | int]:
    return [int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", name))]


def shared_names(members: Sequence[Member], names: Iterable[Sequence[str]]) -> list[str]:
    """The first file's columns. The others must have the same, in any order."""
    each = (
        [*own, *(name for name in member.constants if name not in own)]
        for member, own in zip(members, names, strict=True)
    )
    first = next(each)
    for member, own in zip(members[1:], each, strict=True):
        lacking = [n for n in first if n not in own]
        extra = [n for n in own if n not in first]
        if lacking or extra:
            faults = [f"lacks {listing(lacking)}"] * bool(lacking)
            faults += [f"has {listing(extra)} besides"] * bool(extra)
            raise InputError(
                f"{member.path} has other columns than {members[0].path}: it "
                f"{' and '.join(faults)}. Mend it, or choose files with a pattern like '*.csv'."
            )
    return first


def held(
    table: Table,
    names: Sequence[str],
    as_text: Collection[str],
    constants: Mapping[str, str | None],
) -> MemoryTable:
    """Text that is plainly numbers becomes numbers, so that parts with an NA match the others."""
    if table.vectors is not None:
        raise InputError("svmlight is read as one file in memory, not from a folder or in parts.")
    n_rows, read = table.read([name for name in names if name in table.names], as_text)
    cells = {own.name: own for own in read}
    for name in names:
        if name not in cells:
            cells[name] = RawColumn(
                name, pl.repeat(constants[name], n_rows, dtype=pl.String, eager=True)
            )
        if name not in as_text:
            cells[name] = number_text.as_numbers_if_plain(cells[name])
    return MemoryTable(n_rows, cells)


class JoinedTable(Table):
    def __init__(self, members: Sequence[Member], tables: Sequence[Table]) -> None:
        self._files = list(zip(members, tables, strict=True))
        self.names = shared_names(members, (table.names for table in tables))
        self.notes = list(dict.fromkeys(note for table in tables for note in table.notes))
        self.is_large = len(tables) > 8 or tables[0].is_large
        self.hint, self.index_names = tables[0].hint, tables[0].index_names
        self.descriptions = tables[0].descriptions

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        parts = [held(table, names, as_text, member.constants) for member, table in self._files]
        forms = sum(map(ColumnTypes.of, parts[1:]), ColumnTypes.of(parts[0]))
        if again := forms.partly_text().difference(as_text):
            return self.read(names, {*as_text, *again})
        by_partition = [forms.aligned(part).read(names)[1] for part in parts]
        return sum(part.n_rows for part in parts), [
            replace(own[0], series=pl.concat([cells.series for cells in own]))
            for own in zip(*by_partition, strict=True)
        ]


class ColumnTypes(dict[str, set[tuple[pl.DataType, str | None]]]):
    """For each column, the types and decimal marks that it has in the parts that have values."""

    @classmethod
    def of(cls, table: MemoryTable) -> "ColumnTypes":
        return cls(
            (name, {(own.series.dtype, _CODED if own.value_codes else own.decimal)})
            if own.series.count()
            else (name, set())
            for name, own in table.cells.items()
        )

    @classmethod
    def declared(cls, table: MemoryTable) -> "ColumnTypes":
        """By the types alone, for a table whose rows have not been read."""
        return cls(
            (name, set() if own.series.dtype == pl.Null else {(own.series.dtype, None)})
            for name, own in table.cells.items()
        )

    def __add__(self, other: "ColumnTypes") -> "ColumnTypes":
        return ColumnTypes((name, own | other[name]) for name, own in self.items())

    def partly_text(self) -> set[str]:
        """Where 1 was read as a number, only the file can say how it was written."""
        types = {name: {dtype for dtype, _ in own} for name, own in self.items()}
        return {name for name, own in types.items() if own >= {pl.String(), pl.Float64()}}

    def aligned(self, table: MemoryTable, first_row: int = 0) -> MemoryTable:
        """The part with each column in a form that all parts can take."""
        cells = table.from_row(first_row).cells
        cells |= {name: self._aligned(cells[name]) for name in self}
        return MemoryTable(table.n_rows, cells, first_row)

    def _aligned(self, cells: RawColumn) -> RawColumn:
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
