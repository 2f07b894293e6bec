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
from logitkit.backends.partitions import Partitions
from logitkit.columns.categorical import read_categorical
from logitkit.columns.number_text import MISSING_LABELS
from logitkit.columns.raw import (
    UNNAMED,
    MemoryTable,
    RawColumn,
    Table,
    check_has_rows,
    repeated_names,
)
from logitkit.columns.types import (
    CategoricalColumn,
    Column,
    NumericColumn,
    numbers_if_numeric,
    read_numeric,
    read_without_codes,
)
from logitkit.columns.value_counts import MOST_VALUES, comparable, stand_ins
from logitkit.design.dataset import Columns
from logitkit.design.learn import identifiers, screening
from logitkit.design.learn.classes import read_target
from logitkit.design.learn.factors import FactorBuilder, Use, columns_of, uses
from logitkit.design.learn.inputs import Gap, categorical_input, numeric_input
from logitkit.design.learn.outcomes import Outcomes
from logitkit.design.spec.expressions import Expression
from logitkit.design.spec.target import Roles
from logitkit.design.spec.terms import DesignSpec
from logitkit.design.spec.transform import Transform, check_defined
from logitkit.formula import Formula, ParsedFactor
from logitkit.io.partitioned import PartitionedTable
from logitkit.options import FitOptions

_BYTES_PER_LABEL = 600
_LABELS_IN_ANY_ROOM = 100_000


class TypedColumns(NamedTuple):
    """A table's columns, each read as what it was found to be."""

    outcomes: Outcomes
    columns: Columns
    categories: set[str]  # Those that are labels when named bare.
    left_out: dict[str, str]
    cells: dict[str, RawColumn]
    repeating: list[str]  # The identifiers that repeat, and that no option or formula names.


def infer_partitioned_types(
    tables: Partitions[MemoryTable],
    counted: Collection[str],
    infer_types: Callable[[dict[str, RawColumn]], TypedColumns],
) -> tuple[TypedColumns, Partitions[tuple[Outcomes, Columns]]]:
    names = tables.first(lambda table: table.names)
    meaning = infer_types(cells := stand_ins(tables, names, counted, MOST_VALUES))
    sampled = [name for name in _label_names(meaning) if not cells[name].is_complete]
    if sampled:
        _check_room([cells[name] for name in sampled], tables.backend.room)
        meaning = infer_types(cells | stand_ins(tables, sampled, sampled, None))
    spellings = {name: comparable(meaning.cells[name].series) for name in _label_names(meaning)}
    outcomes, columns = meaning.outcomes, meaning.columns

    def read(table: MemoryTable) -> tuple[Outcomes, Columns]:
        def like(column: Column) -> Column:
            own = table.cells[column.name]
            if isinstance(column, NumericColumn):
                return _numbers_like(column, own)
            return _labels_like(column, spellings[column.name], own)

        own = Columns.of(table.n_rows, list(map(like, columns.all())), first_row=table.first_row)
        return outcomes.changed(like), own

    return meaning, tables.map(read)


def _label_names(meaning: TypedColumns) -> set[str]:
    columns = meaning.outcomes.target, meaning.outcomes.clusters, *meaning.columns.all()
    return {column.name for column in columns if isinstance(column, CategoricalColumn)}


def _check_room(columns: list[RawColumn], room: float) -> None:
    most = int(max(room / _BYTES_PER_LABEL, _LABELS_IN_ANY_ROOM))
    if sum(cells.n_distinct for cells in columns) > most:
        largest = max(columns, key=lambda cells: cells.n_distinct)
        raise InputError(
            f"Column {largest.name!r} has about {largest.n_distinct:,} labels, and there is memory "
            f"for {most:,} in all. Leave it out, group its labels, or raise memory_limit."
        )


def _numbers_like(column: NumericColumn, cells: RawColumn) -> NumericColumn:
    if column.decimal is not None:
        cells = replace(cells, decimal=column.decimal, is_decimal_given=True)
    own = read_numeric(cells)
    if own.kind != column.kind and not (own.missing is not None and own.missing.all()):
        raise InputError(f"Column {cells.name!r} holds both {own.kind}s and {column.kind}s.")
    return replace(column, values=own.values, missing=own.missing)


def _labels_like(
    column: CategoricalColumn, spellings: pl.Series, cells: RawColumn
) -> CategoricalColumn:
    codes = comparable(cells.series).replace_strict(
        spellings, pl.Series(column.codes), default=-1, return_dtype=pl.Int32
    )
    return replace(column, codes=codes.to_numpy())


def infer_types(
    table: Table | PartitionedTable, formula: Formula, options: FitOptions, screens: bool
) -> tuple[TypedColumns, Partitions[tuple[Outcomes, Columns]]]:
    """If it `screens`, columns that cannot predict are left out."""
    response, case = formula.response, options.case
    factors = [response, *formula.factors()]
    is_column = isinstance(response.tree, ast.Name)

    named = {*columns_of([response, *formula.written]), *options.exclude, *options.categorical}
    named.update(roles_of(options).columns())
    named.update(repeated_names(table.names), table.index_names)
    suspects = [n for n in table.names if n not in named and identifiers.is_named_as_identifier(n)]
    if options.cluster is not None:
        suspects = []

    def typed_columns(cells: dict[str, RawColumn]) -> TypedColumns:
        target, roles = cells[response.name], roles_of(options)
        outcome = read_numeric(target) if options.trials else read_target(target, options)
        repeating = identifiers.repeating(cells[name] for name in suspects)
        terms = formula
        if screens and identifiers.may_infer_cluster(options):
            subjects = (own.name for own in repeating if identifiers.names_subjects(own, options))
            if (cluster := next(subjects, None)) is not None:
                roles = structs.replace(roles, cluster=cluster, is_cluster_inferred=True)
                terms = replace(formula, terms=[t for t in formula.terms if t[0].name != cluster])
        return TypedColumns(
            Outcomes.read(outcome, cells, roles),
            *predictors(terms, cells, target.n_rows, options, screens),
            cells,
            [own.name for own in repeating],
        )

    factors += map(ParsedFactor.column, suspects)
    if isinstance(table, Table):
        n_rows, cells = read_raw_columns(table, factors, options)
        target = target_cells(response, cells, n_rows, case, lenient=False)
        meaning = typed_columns(cells | {response.name: target})
        return meaning, Partitions.of(
            (meaning.outcomes, replace(meaning.columns, vectors=table.vectors))
        )

    def with_target(partition: MemoryTable) -> MemoryTable:
        target = target_cells(response, partition.cells, partition.n_rows, case)
        return MemoryTable(
            partition.n_rows, partition.cells | {response.name: target}, partition.first_row
        )

    def checked_types(cells: dict[str, RawColumn]) -> TypedColumns:
        if not is_column:  # A part may lack a label that the target names, but the whole may not.
            is_sure = all(cells[n].is_complete for n, use in uses(response.tree) if use == "label")
            target_expression(response, cells, 0, case, lenient=not is_sure)
        return typed_columns(cells)

    names, as_text = _wanted(factors, options)
    partitions = table.kept(names, as_text := as_text | {response.name}, needs_rows=True)
    if codes := roles_of(options).missing_values:
        partitions = partitions.map(
            lambda partition: MemoryTable(
                *read_without_codes(partition, partition.names, (), codes), partition.first_row
            )
        )
    begin("Preparing the columns")
    counted = as_text.union(
        n for n in names if screening.is_named_as_index(n) or identifiers.may_be_identifier(n)
    )
    return infer_partitioned_types(
        partitions if is_column else partitions.map(with_target), counted, checked_types
    )


def predictors(
    formula: Formula, cells: dict[str, RawColumn], n_rows: int, options: FitOptions, screens: bool
) -> tuple[Columns, set[str], dict[str, str]]:
    """The columns, those that are labels when named bare, and those left out."""
    left_out: dict[str, str] = {}
    if screens:
        columns = _screened(formula, cells, n_rows, options, left_out)
        return columns, set(columns.categoricals), left_out
    needs = (need for factor in formula.factors() for need in uses(factor.tree))
    return *read_columns(needs, cells, n_rows, options.case, options.categorical), left_out


def roles_of(options: FitOptions) -> Roles:
    codes = {str(name): [*own] for name, own in (options.missing_values or {}).items()}
    columns = options.weights, options.trials, options.offset, options.cluster
    return Roles(*columns, options.case, {}, options.weight_type, codes)


def _wanted(factors: list[ParsedFactor], options: FitOptions) -> tuple[list[str], set[str]]:
    """The columns to read, and those of them to leave as text."""
    needs = [need for factor in factors for need in uses(factor.tree)]
    names = list(dict.fromkeys([name for name, _ in needs] + roles_of(options).columns()))
    as_text = {name for name, use in needs if use == "label"}.union(options.categorical)
    as_text.update([options.cluster] if options.cluster else [])
    return names, as_text.union(filter(identifiers.is_named_as_identifier, names))


def read_raw_columns(
    table: Table, factors: list[ParsedFactor], options: FitOptions
) -> tuple[int, dict[str, RawColumn]]:
    names, as_text = _wanted(factors, options)
    n_rows, cells = read_without_codes(table, names, as_text, roles_of(options).missing_values)
    check_has_rows(n_rows)
    return n_rows, cells


def _screened(
    formula: Formula,
    cells: dict[str, RawColumn],
    n_rows: int,
    options: FitOptions,
    left_out: dict[str, str],
) -> Columns:
    def read(name: str) -> Column | str:
        if name in options.categorical:
            return read_categorical(cells[name], options.case)
        return screening.read_or_reject(cells[name], options.case)

    names = [factor.name for factor in formula.factors()]
    results = dict(zip(names, in_parallel(read, names), strict=True))
    for name, result in results.items():
        if isinstance(result, str) and not (result == "empty" and name.startswith(UNNAMED)):
            left_out[name] = result
    return Columns.of(n_rows, [c for c in results.values() if not isinstance(c, str)])


def read_columns(
    needs: Iterable[tuple[str, Use]],
    cells: dict[str, RawColumn],
    n_rows: int,
    case: str | None,
    categorical: Collection[str] = (),
    is_target: bool = False,
) -> tuple[Columns, set[str]]:
    """Also return the columns that are labels when named bare."""

    def read(need: tuple[str, Use]) -> Column:
        name, use = need
        if use == "number":
            return read_numeric(cells[name])
        if use == "either" and name not in categorical:
            return numbers_if_numeric(cells[name]) or read_categorical(cells[name], case, is_target)
        return read_categorical(cells[name], case, is_target)

    needs = list(dict.fromkeys(needs))
    columns = list(in_parallel(read, needs))
    categories = {
        name
        for (name, use), column in zip(needs, columns, strict=True)
        if use == "either" and isinstance(column, CategoricalColumn)
    }
    first_row = cells[needs[0][0]].first_row if needs else 0
    return Columns.of(n_rows, columns, first_row=first_row), categories


def target_cells(
    factor: ParsedFactor,
    cells: dict[str, RawColumn],
    n_rows: int,
    case: str | None,
    lenient: bool = True,
) -> RawColumn:
    """Work out a left side such as I(delay > 15), which is missing wherever an input is.

    Unless `lenient`, each label that it names must be among these cells.
    """
    if isinstance(factor.tree, ast.Name):
        return cells[factor.name]
    expression, inputs, columns = target_expression(factor, cells, n_rows, case, lenient)
    rows = Transform(inputs).prepare(columns)
    with np.errstate(all="ignore"):
        values = np.array(np.broadcast_to(expression.evaluate(rows), n_rows), dtype=float)
    is_missing = np.any([np.zeros(n_rows, bool), *rows.missing.values()], axis=0)
    check_defined(factor.name, np.isfinite(values) | is_missing, columns)
    values[is_missing] = np.nan
    return RawColumn(factor.name, pl.Series(values), first_row=columns.first_row)


def target_expression(
    factor: ParsedFactor, cells: dict[str, RawColumn], n_rows: int, case: str | None, lenient: bool
) -> tuple[Expression, DesignSpec, Columns]:
    # As in any target, NA is missing, unless the expression takes it for a label.
    texts = (str(node.value) for node in ast.walk(factor.tree) if isinstance(node, ast.Constant))
    if not (is_target := not any(text.lower() in {*MISSING_LABELS, "."} for text in texts)):
        cells = {n: replace(c, missing_values=c.missing_values or ()) for n, c in cells.items()}
    columns, categories = read_columns(uses(factor.tree), cells, n_rows, case, (), is_target)
    numbers = [numeric_input(column, 0.0) for column in columns.numbers.values()]
    labels = [
        categorical_input(c, c.totals(), case == "merge", Gap())
        for c in columns.categoricals.values()
    ]
    inputs = DesignSpec(numbers, labels, [], False)
    return FactorBuilder(inputs, categories, None, lenient).expression(factor.tree), inputs, columns
