"""Give the columns of a table in parts the meanings that they would have in memory.

The rules that read a whole column read its stand-in. Each part is then read to match.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from logitkit.data.cells import Cells, HeldTable
from logitkit.data.columns import Column, Labels, Numbers, read_numbers
from logitkit.errors import InputError
from logitkit.features.observations import Columns
from logitkit.learning.outcomes import Outcomes
from logitkit.parts import Parts
from logitkit.parts.census import MOST_VALUES, comparable, stand_ins

_BYTES_PER_LABEL = 600
_LABELS_IN_ANY_ROOM = 100_000


class Meaning(NamedTuple):
    """A table's columns, each read as what it was found to be."""

    outcomes: Outcomes
    columns: Columns
    categories: set[str]  # Those that are labels when named bare.
    left_out: dict[str, str]
    cells: dict[str, Cells]
    repeating: list[str]  # The identifiers that repeat, and that no option or formula names.


def interpret_parts(
    tables: Parts[HeldTable],
    counted: Collection[str],
    interpret: Callable[[dict[str, Cells]], Meaning],
) -> tuple[Meaning, Parts[tuple[Outcomes, Columns]]]:
    names = tables.first(lambda table: table.names)
    meaning = interpret(cells := stand_ins(tables, names, counted, MOST_VALUES))
    sampled = [name for name in _label_names(meaning) if not cells[name].is_complete]
    if sampled:
        _check_room([cells[name] for name in sampled], tables.keeper.room)
        meaning = interpret(cells | stand_ins(tables, sampled, sampled, None))
    spellings = {name: comparable(meaning.cells[name].series) for name in _label_names(meaning)}
    outcomes, columns = meaning.outcomes, meaning.columns

    def read(table: HeldTable) -> tuple[Outcomes, Columns]:
        def like(column: Column) -> Column:
            own = table.cells[column.name]
            if isinstance(column, Numbers):
                return _numbers_like(column, own)
            return _labels_like(column, spellings[column.name], own)

        own = Columns.of(table.n_rows, list(map(like, columns.all())), first_row=table.first_row)
        return outcomes.changed(like), own

    return meaning, tables.map(read)


def _label_names(meaning: Meaning) -> set[str]:
    columns = meaning.outcomes.target, meaning.outcomes.clusters, *meaning.columns.all()
    return {column.name for column in columns if isinstance(column, Labels)}


def _check_room(columns: list[Cells], room: float) -> None:
    most = int(max(room / _BYTES_PER_LABEL, _LABELS_IN_ANY_ROOM))
    if sum(cells.n_distinct for cells in columns) > most:
        largest = max(columns, key=lambda cells: cells.n_distinct)
        raise InputError(
            f"Column {largest.name!r} has about {largest.n_distinct:,} labels, and there is memory "
            f"for {most:,} in all. Leave it out, group its labels, or raise memory_limit."
        )


def _numbers_like(column: Numbers, cells: Cells) -> Numbers:
    if column.decimal is not None:
        cells = replace(cells, decimal=column.decimal, is_decimal_given=True)
    own = read_numbers(cells)
    if own.kind != column.kind and not (own.missing is not None and own.missing.all()):
        raise InputError(f"Column {cells.name!r} holds both {own.kind}s and {column.kind}s.")
    return replace(column, values=own.values, missing=own.missing)


def _labels_like(column: Labels, spellings: pl.Series, cells: Cells) -> Labels:
    codes = comparable(cells.series).replace_strict(
        spellings, pl.Series(column.codes), default=-1, return_dtype=pl.Int32
    )
    return replace(column, codes=codes.to_numpy())
