"""Give the columns of a table in parts the meanings that they would have in memory.

The rules that read a whole column read its stand-in. Each part is then read to match.
"""

import ast
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from logitkit._utils.errors import InputError
from logitkit._utils.progress import begin
from logitkit._utils.threads import in_parallel
from logitkit.backends.partitions import Parts
from logitkit.columns.categorical import read_labels
from logitkit.columns.number_text import MISSING_LABELS
from logitkit.columns.raw import UNNAMED, Cells, HeldTable, Table, check_has_rows, repeated_names
from logitkit.columns.types import (
    Column,
    Labels,
    Numbers,
    numbers_if_numeric,
    read_numbers,
    read_without_codes,
)
from logitkit.columns.value_counts import MOST_VALUES, comparable, stand_ins
from logitkit.design.dataset import Columns
from logitkit.design.learn import identifiers, screening
from logitkit.design.learn.classes import read_target
from logitkit.design.learn.factors import Lowering, Use, columns_of, uses
from logitkit.design.learn.inputs import Gap, label_input, number_input
from logitkit.design.learn.outcomes import Outcomes
from logitkit.design.spec.expressions import Expression
from logitkit.design.spec.target import Roles
from logitkit.design.spec.terms import Recipe
from logitkit.design.spec.transform import Replay, check_defined
from logitkit.formula import Formula, Piece
from logitkit.io.partitioned import PartedTable
from logitkit.options import FitOptions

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


def interpret(
    table: Table | PartedTable, formula: Formula, options: FitOptions, screens: bool
) -> tuple[Meaning, Parts[tuple[Outcomes, Columns]]]:
    """If it `screens`, columns that cannot predict are left out."""
    response, case = formula.response, options.case
    pieces = [response, *formula.pieces()]
    is_column = isinstance(response.tree, ast.Name)

    named = {*columns_of([response, *formula.written]), *options.exclude, *options.categorical}
    named.update(roles_of(options).columns())
    named.update(repeated_names(table.names), table.index_names)
    suspects = [n for n in table.names if n not in named and identifiers.is_named_as_identifier(n)]
    if options.cluster is not None:
        suspects = []

    def meaning_of(cells: dict[str, Cells]) -> Meaning:
        target, roles = cells[response.name], roles_of(options)
        outcome = read_numbers(target) if options.trials else read_target(target, options)
        repeating = identifiers.repeating(cells[name] for name in suspects)
        terms = formula
        if screens and identifiers.may_infer_cluster(options):
            subjects = (own.name for own in repeating if identifiers.names_subjects(own, options))
            if (cluster := next(subjects, None)) is not None:
                roles = structs.replace(roles, cluster=cluster, is_cluster_inferred=True)
                terms = replace(formula, terms=[t for t in formula.terms if t[0].name != cluster])
        return Meaning(
            Outcomes.read(outcome, cells, roles),
            *predictors(terms, cells, target.n_rows, options, screens),
            cells,
            [own.name for own in repeating],
        )

    pieces += map(Piece.column, suspects)
    if isinstance(table, Table):
        n_rows, cells = read_cells(table, pieces, options)
        target = target_cells(response, cells, n_rows, case, lenient=False)
        meaning = meaning_of(cells | {response.name: target})
        return meaning, Parts.of(
            (meaning.outcomes, replace(meaning.columns, vectors=table.vectors))
        )

    def with_target(part: HeldTable) -> HeldTable:
        target = target_cells(response, part.cells, part.n_rows, case)
        return HeldTable(part.n_rows, part.cells | {response.name: target}, part.first_row)

    def checked_meaning(cells: dict[str, Cells]) -> Meaning:
        if not is_column:  # A part may lack a label that the target names, but the whole may not.
            is_sure = all(cells[n].is_complete for n, use in uses(response.tree) if use == "label")
            lowered_target(response, cells, 0, case, lenient=not is_sure)
        return meaning_of(cells)

    names, as_text = _wanted(pieces, options)
    parts = table.kept(names, as_text := as_text | {response.name}, needs_rows=True)
    if codes := roles_of(options).missing_values:
        parts = parts.map(
            lambda part: HeldTable(*read_without_codes(part, part.names, (), codes), part.first_row)
        )
    begin("Preparing the columns")
    counted = as_text.union(
        n for n in names if screening.is_named_as_index(n) or identifiers.may_be_identifier(n)
    )
    return interpret_parts(parts if is_column else parts.map(with_target), counted, checked_meaning)


def predictors(
    formula: Formula, cells: dict[str, Cells], n_rows: int, options: FitOptions, screens: bool
) -> tuple[Columns, set[str], dict[str, str]]:
    """The columns, those that are labels when named bare, and those left out."""
    left_out: dict[str, str] = {}
    if screens:
        columns = _screened(formula, cells, n_rows, options, left_out)
        return columns, set(columns.labels), left_out
    needs = (need for piece in formula.pieces() for need in uses(piece.tree))
    return *read_columns(needs, cells, n_rows, options.case, options.categorical), left_out


def roles_of(options: FitOptions) -> Roles:
    codes = {str(name): [*own] for name, own in (options.missing_values or {}).items()}
    columns = options.weights, options.trials, options.offset, options.cluster
    return Roles(*columns, options.case, {}, options.weight_type, codes)


def _wanted(pieces: list[Piece], options: FitOptions) -> tuple[list[str], set[str]]:
    """The columns to read, and those of them to leave as text."""
    needs = [need for piece in pieces for need in uses(piece.tree)]
    names = list(dict.fromkeys([name for name, _ in needs] + roles_of(options).columns()))
    as_text = {name for name, use in needs if use == "label"}.union(options.categorical)
    as_text.update([options.cluster] if options.cluster else [])
    return names, as_text.union(filter(identifiers.is_named_as_identifier, names))


def read_cells(
    table: Table, pieces: list[Piece], options: FitOptions
) -> tuple[int, dict[str, Cells]]:
    names, as_text = _wanted(pieces, options)
    n_rows, cells = read_without_codes(table, names, as_text, roles_of(options).missing_values)
    check_has_rows(n_rows)
    return n_rows, cells


def _screened(
    formula: Formula,
    cells: dict[str, Cells],
    n_rows: int,
    options: FitOptions,
    left_out: dict[str, str],
) -> Columns:
    def read(name: str) -> Column | str:
        if name in options.categorical:
            return read_labels(cells[name], options.case)
        return screening.read_or_reject(cells[name], options.case)

    names = [piece.name for piece in formula.pieces()]
    results = dict(zip(names, in_parallel(read, names), strict=True))
    for name, result in results.items():
        if isinstance(result, str) and not (result == "empty" and name.startswith(UNNAMED)):
            left_out[name] = result
    return Columns.of(n_rows, [c for c in results.values() if not isinstance(c, str)])


def read_columns(
    needs: Iterable[tuple[str, Use]],
    cells: dict[str, Cells],
    n_rows: int,
    case: str | None,
    categorical: Collection[str] = (),
    is_target: bool = False,
) -> tuple[Columns, set[str]]:
    """Also return the columns that are labels when named bare."""

    def read(need: tuple[str, Use]) -> Column:
        name, use = need
        if use == "number":
            return read_numbers(cells[name])
        if use == "either" and name not in categorical:
            return numbers_if_numeric(cells[name]) or read_labels(cells[name], case, is_target)
        return read_labels(cells[name], case, is_target)

    needs = list(dict.fromkeys(needs))
    columns = list(in_parallel(read, needs))
    categories = {
        name
        for (name, use), column in zip(needs, columns, strict=True)
        if use == "either" and isinstance(column, Labels)
    }
    first_row = cells[needs[0][0]].first_row if needs else 0
    return Columns.of(n_rows, columns, first_row=first_row), categories


def target_cells(
    piece: Piece, cells: dict[str, Cells], n_rows: int, case: str | None, lenient: bool = True
) -> Cells:
    """Work out a left side such as I(delay > 15), which is missing wherever an input is.

    Unless `lenient`, each label that it names must be among these cells.
    """
    if isinstance(piece.tree, ast.Name):
        return cells[piece.name]
    expression, inputs, columns = lowered_target(piece, cells, n_rows, case, lenient)
    rows = Replay(inputs).prepare(columns)
    with np.errstate(all="ignore"):
        values = np.array(np.broadcast_to(expression.evaluate(rows), n_rows), dtype=float)
    is_missing = np.any([np.zeros(n_rows, bool), *rows.missing.values()], axis=0)
    check_defined(piece.name, np.isfinite(values) | is_missing, columns)
    values[is_missing] = np.nan
    return Cells(piece.name, pl.Series(values), first_row=columns.first_row)


def lowered_target(
    piece: Piece, cells: dict[str, Cells], n_rows: int, case: str | None, lenient: bool
) -> tuple[Expression, Recipe, Columns]:
    # As in any target, NA is missing, unless the expression takes it for a label.
    texts = (str(node.value) for node in ast.walk(piece.tree) if isinstance(node, ast.Constant))
    if not (is_target := not any(text.lower() in {*MISSING_LABELS, "."} for text in texts)):
        cells = {n: replace(c, missing_values=c.missing_values or ()) for n, c in cells.items()}
    columns, categories = read_columns(uses(piece.tree), cells, n_rows, case, (), is_target)
    numbers = [number_input(column, 0.0) for column in columns.numbers.values()]
    labels = [label_input(c, c.totals(), case == "merge", Gap()) for c in columns.labels.values()]
    inputs = Recipe(numbers, labels, [], False)
    return Lowering(inputs, categories, None, lenient).expression(piece.tree), inputs, columns
