"""Several files as one table: those in a folder, or those that match a pattern."""

import glob
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from logitkit.data import number_text
from logitkit.data.cells import Cells, HeldTable, Table
from logitkit.data.forms import Forms
from logitkit.errors import InputError, listing
from logitkit.files import PathLike, expanded

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = {
    "a Delta Lake": ("_delta_log", "polars.read_delta"),
    "an Iceberg": ("metadata/*.metadata.json", "polars.scan_iceberg"),
    "a Hudi": (".hoodie", "Hudi's own reader"),
}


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
) -> HeldTable:
    """Text that is plainly numbers becomes numbers, so that parts with an NA match the others."""
    if table.vectors is not None:
        raise InputError("svmlight is read as one file in memory, not from a folder or in parts.")
    n_rows, read = table.read([name for name in names if name in table.names], as_text)
    cells = {own.name: own for own in read}
    for name in names:
        if name not in cells:
            cells[name] = Cells(
                name, pl.repeat(constants[name], n_rows, dtype=pl.String, eager=True)
            )
        if name not in as_text:
            cells[name] = number_text.as_numbers_if_plain(cells[name])
    return HeldTable(n_rows, cells)


class JoinedTable(Table):
    def __init__(self, members: Sequence[Member], tables: Sequence[Table]) -> None:
        self._files = list(zip(members, tables, strict=True))
        self.names = shared_names(members, (table.names for table in tables))
        self.notes = list(dict.fromkeys(note for table in tables for note in table.notes))
        self.is_large = len(tables) > 8 or tables[0].is_large
        self.hint, self.index_names = tables[0].hint, tables[0].index_names
        self.descriptions = tables[0].descriptions

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        parts = [held(table, names, as_text, member.constants) for member, table in self._files]
        forms = sum(map(Forms.of, parts[1:]), Forms.of(parts[0]))
        if again := forms.partly_text().difference(as_text):
            return self.read(names, {*as_text, *again})
        by_part = [forms.aligned(part).read(names)[1] for part in parts]
        return sum(part.n_rows for part in parts), [
            replace(own[0], series=pl.concat([cells.series for cells in own]))
            for own in zip(*by_part, strict=True)
        ]
