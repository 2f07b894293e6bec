"""Read the columns that a formula uses, infer their types, and evaluate the target.

For a partitioned table, types are inferred from each column's value counts, so that they are the
same as in memory. Each partition is then converted to match.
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
from logitkit.columns.value_counts import MAX_VALUES, comparable, summarise_columns
from logitkit.design.dataset import Columns
from logitkit.design.learn import identifiers, screening
from logitkit.design.learn.classes import read_target
from logitkit.design.learn.factors import FactorBuilder, Use, columns_of, uses
from logitkit.design.learn.inputs import MissingRows, categorical_input, numeric_input
from logitkit.design.learn.outcomes import Outcomes
from logitkit.design.spec.expressions import Expression
from logitkit.design.spec.target import Roles
from logitkit.design.spec.terms import DesignSpec
from logitkit.design.spec.transform import Transform, check_defined
from logitkit.formula import Formula, ParsedFactor
from logitkit.io.partitioned import PartitionedTable
from logitkit.options import FitOptions

_BYTES_PER_LEVEL = 600
_LEVELS_ALWAYS_ALLOWED = 100_000


class TypedColumns(NamedTuple):
    """A table's columns, each converted to its inferred type."""

    outcomes: Outcomes
    columns: Columns
    categories: set[str]  # The columns that are categorical without C().
    left_out: dict[str, str]
    raw: dict[str, RawColumn]
    repeating: list[str]  # The identifiers that repeat, and that no option or formula names.


def infer_partitioned_types(
    tables: Partitions[MemoryTable],
    counted: Collection[str],
    infer: Callable[[dict[str, RawColumn]], TypedColumns],
) -> tuple[TypedColumns, Partitions[tuple[Outcomes, Columns]]]:
    names = tables.first(lambda table: table.names)
    typed = infer(raw := summarise_columns(tables, names, counted, MAX_VALUES))
    sampled = [name for name in _categorical_names(typed) if not raw[name].is_complete]
    if sampled:
        _check_memory([raw[name] for name in sampled], tables.backend.memory_budget)
        typed = infer(raw | summarise_columns(tables, sampled, sampled, None))
    spellings = {name: comparable(typed.raw[name].series) for name in _categorical_names(typed)}
    outcomes, columns = typed.outcomes, typed.columns

    def read(table: MemoryTable) -> tuple[Outcomes, Columns]:
        def like(column: Column) -> Column:
            source = table.columns[column.name]
            if isinstance(column, NumericColumn):
                return _numeric_like(column, source)
            return _categorical_like(column, spellings[column.name], source)

        converted = Columns.of(table.n_rows, [*map(like, columns.all())], first_row=table.first_row)
        return outcomes.map_columns(like), converted

    return typed, tables.map(read)


def _categorical_names(typed: TypedColumns) -> set[str]:
    columns = typed.outcomes.target, typed.outcomes.clusters, *typed.columns.all()
    return {column.name for column in columns if isinstance(column, CategoricalColumn)}


def _check_memory(columns: list[RawColumn], budget: float) -> None:
    max_levels = int(max(budget / _BYTES_PER_LEVEL, _LEVELS_ALWAYS_ALLOWED))
    if sum(raw.n_distinct for raw in columns) > max_levels:
        largest = max(columns, key=lambda raw: raw.n_distinct)
        raise InputError(
            f"Column {largest.name!r} has about {largest.n_distinct:,} labels, and there is memory "
            f"for {max_levels:,} in all. Leave it out, group its labels, or raise memory_limit."
        )


def _numeric_like(column: NumericColumn, raw: RawColumn) -> NumericColumn:
    if column.decimal is not None:
        raw = replace(raw, decimal=column.decimal, is_decimal_given=True)
    parsed = read_numeric(raw)
    if parsed.kind != column.kind and not (parsed.missing is not None and parsed.missing.all()):
        raise InputError(f"Column {raw.name!r} holds both {parsed.kind}s and {column.kind}s.")
    return replace(column, values=parsed.values, missing=parsed.missing)


def _categorical_like(
    column: CategoricalColumn, spellings: pl.Series, raw: RawColumn
) -> CategoricalColumn:
    codes = comparable(raw.series).replace_strict(
        spellings, pl.Series(column.codes), default=-1, return_dtype=pl.Int32
    )
    return replace(column, codes=codes.to_numpy())


def infer_types(
    table: Table | PartitionedTable, formula: Formula, options: FitOptions, drops_unusable: bool
) -> tuple[TypedColumns, Partitions[tuple[Outcomes, Columns]]]:
    """Read and convert the columns. With `drops_unusable`, leave out those that cannot predict."""
    response, case = formula.response, options.case
    factors = [response, *formula.factors()]
    is_column = isinstance(response.tree, ast.Name)

    named = {*columns_of([response, *formula.written]), *options.exclude, *options.categorical}
    named.update(roles_of(options).columns())
    named.update(repeated_names(table.names), table.index_names)
    id_names = [n for n in table.names if n not in named and identifiers.is_named_as_identifier(n)]
    if options.cluster is not None:
        id_names = []

    def typed_columns(raw: dict[str, RawColumn]) -> TypedColumns:
        target, roles = raw[response.name], roles_of(options)
        outcome = read_numeric(target) if options.trials else read_target(target, options)
        repeating = identifiers.repeating(raw[name] for name in id_names)
        terms = formula
        if drops_unusable and identifiers.may_infer_cluster(options):
            subjects = (c.name for c in repeating if identifiers.identifies_subjects(c, options))
            if (cluster := next(subjects, None)) is not None:
                roles = structs.replace(roles, cluster=cluster, is_cluster_inferred=True)
                terms = replace(formula, terms=[t for t in formula.terms if t[0].name != cluster])
        return TypedColumns(
            Outcomes.read(outcome, raw, roles),
            *predictors(terms, raw, target.n_rows, options, drops_unusable),
            raw,
            [c.name for c in repeating],
        )

    factors += map(ParsedFactor.column, id_names)
    if isinstance(table, Table):
        n_rows, raw = read_raw_columns(table, factors, options)
        target = evaluate_target(response, raw, n_rows, case, lenient=False)
        typed = typed_columns(raw | {response.name: target})
        columns = replace(typed.columns, vectors=table.vectors)
        return typed, Partitions.of((typed.outcomes, columns))

    def with_target(partition: MemoryTable) -> MemoryTable:
        target = evaluate_target(response, partition.columns, partition.n_rows, case)
        columns = partition.columns | {response.name: target}
        return MemoryTable(partition.n_rows, columns, partition.first_row)

    def checked_types(raw: dict[str, RawColumn]) -> TypedColumns:
        if not is_column:  # A level that the target names must occur in some partition.
            inputs = (raw[name] for name, use in uses(response.tree) if use == "label")
            is_sampled = not all(column.is_complete for column in inputs)
            target_expression(response, raw, 0, case, lenient=is_sampled)
        return typed_columns(raw)

    names, as_text = _columns_to_read(factors, options)
    partitions = table.read_and_store(names, as_text := as_text | {response.name}, needs_rows=True)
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
    partitions = partitions if is_column else partitions.map(with_target)
    return infer_partitioned_types(partitions, counted, checked_types)


def predictors(
    formula: Formula,
    raw: dict[str, RawColumn],
    n_rows: int,
    options: FitOptions,
    drops_unusable: bool,
) -> tuple[Columns, set[str], dict[str, str]]:
    """Return the columns, the names of those categorical without C(), and those left out."""
    left_out: dict[str, str] = {}
    if drops_unusable:
        columns = _screened(formula, raw, n_rows, options, left_out)
        return columns, set(columns.categoricals), left_out
    needs = (need for factor in formula.factors() for need in uses(factor.tree))
    return *read_columns(needs, raw, n_rows, options.case, options.categorical), left_out


def roles_of(options: FitOptions) -> Roles:
    codes = {str(name): [*values] for name, values in (options.missing_values or {}).items()}
    columns = options.weights, options.trials, options.offset, options.cluster
    return Roles(*columns, options.case, {}, options.weight_type, codes)


def _columns_to_read(
    factors: list[ParsedFactor], options: FitOptions
) -> tuple[list[str], set[str]]:
    """Return the columns to read, and those of them to leave as text."""
    needs = [need for factor in factors for need in uses(factor.tree)]
    names = list(dict.fromkeys([name for name, _ in needs] + roles_of(options).columns()))
    as_text = {name for name, use in needs if use == "label"}.union(options.categorical)
    as_text.update([options.cluster] if options.cluster else [])
    return names, as_text.union(filter(identifiers.is_named_as_identifier, names))


def read_raw_columns(
    table: Table, factors: list[ParsedFactor], options: FitOptions
) -> tuple[int, dict[str, RawColumn]]:
    names, as_text = _columns_to_read(factors, options)
    n_rows, raw = read_without_codes(table, names, as_text, roles_of(options).missing_values)
    check_has_rows(n_rows)
    return n_rows, raw


def _screened(
    formula: Formula,
    raw: dict[str, RawColumn],
    n_rows: int,
    options: FitOptions,
    left_out: dict[str, str],
) -> Columns:
    def read(name: str) -> Column | str:
        if name in options.categorical:
            return read_categorical(raw[name], options.case)
        return screening.read_or_reject(raw[name], options.case)

    names = [factor.name for factor in formula.factors()]
    results = dict(zip(names, in_parallel(read, names), strict=True))
    for name, result in results.items():
        if isinstance(result, str) and not (result == "empty" and name.startswith(UNNAMED)):
            left_out[name] = result
    return Columns.of(n_rows, [c for c in results.values() if not isinstance(c, str)])


def read_columns(
    needs: Iterable[tuple[str, Use]],
    raw: dict[str, RawColumn],
    n_rows: int,
    case: str | None,
    categorical: Collection[str] = (),
    is_target: bool = False,
) -> tuple[Columns, set[str]]:
    """Convert the columns as needed. Also return those that are categorical without C()."""

    def read(need: tuple[str, Use]) -> Column:
        name, use = need
        if use == "number":
            return read_numeric(raw[name])
        if use == "either" and name not in categorical:
            return numbers_if_numeric(raw[name]) or read_categorical(raw[name], case, is_target)
        return read_categorical(raw[name], case, is_target)

    needs = list(dict.fromkeys(needs))
    columns = list(in_parallel(read, needs))
    categories = {
        name
        for (name, use), column in zip(needs, columns, strict=True)
        if use == "either" and isinstance(column, CategoricalColumn)
    }
    first_row = raw[needs[0][0]].first_row if needs else 0
    return Columns.of(n_rows, columns, first_row=first_row), categories


def evaluate_target(
    factor: ParsedFactor,
    raw: dict[str, RawColumn],
    n_rows: int,
    case: str | None,
    lenient: bool = True,
) -> RawColumn:
    """Evaluate a left side such as I(delay > 15), which is missing wherever an input is.

    Unless `lenient`, each level that it names must occur in `raw`.
    """
    if isinstance(factor.tree, ast.Name):
        return raw[factor.name]
    expression, inputs, columns = target_expression(factor, raw, n_rows, case, lenient)
    rows = Transform(inputs).prepare(columns)
    with np.errstate(all="ignore"):
        values = np.array(np.broadcast_to(expression.evaluate(rows), n_rows), dtype=float)
    is_missing = np.any([np.zeros(n_rows, bool), *rows.missing.values()], axis=0)
    check_defined(factor.name, np.isfinite(values) | is_missing, columns)
    values[is_missing] = np.nan
    return RawColumn(factor.name, pl.Series(values), first_row=columns.first_row)


def target_expression(
    factor: ParsedFactor, raw: dict[str, RawColumn], n_rows: int, case: str | None, lenient: bool
) -> tuple[Expression, DesignSpec, Columns]:
    # As in any target, NA is missing, unless the expression uses it as a level.
    texts = (str(node.value) for node in ast.walk(factor.tree) if isinstance(node, ast.Constant))
    if not (is_target := not any(text.lower() in {*MISSING_LABELS, "."} for text in texts)):
        raw = {n: replace(c, missing_values=c.missing_values or ()) for n, c in raw.items()}
    columns, categories = read_columns(uses(factor.tree), raw, n_rows, case, (), is_target)
    numbers = [numeric_input(column, 0.0) for column in columns.numbers.values()]
    categoricals = [
        categorical_input(c, c.totals(), case == "merge", MissingRows())
        for c in columns.categoricals.values()
    ]
    inputs = DesignSpec(numbers, categoricals, [], False)
    return FactorBuilder(inputs, categories, None, lenient).expression(factor.tree), inputs, columns
