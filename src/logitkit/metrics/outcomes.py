"""Read a table's outcomes, weights and clusters in the way that a fitted model did."""

from dataclasses import dataclass, replace

import numpy as np

from logitkit._utils.arrays import Mask
from logitkit._utils.errors import InputError, listing
from logitkit.columns.categorical import find_label, read_categorical
from logitkit.columns.raw import RawColumn, Table, check_columns
from logitkit.columns.types import (
    CategoricalColumn,
    NumericColumn,
    read_numeric,
    read_without_codes,
)
from logitkit.design.dataset import Columns, Observations
from logitkit.design.learn.classes import missing_as_written
from logitkit.design.learn.column_types import evaluate_target
from logitkit.design.learn.factors import uses
from logitkit.design.learn.outcomes import Omissions, Outcomes
from logitkit.design.spec.target import Roles, Target
from logitkit.formula import ParsedFactor
from logitkit.io.partitioned import PartitionedTable
from logitkit.model import Model
from logitkit.model.record import Record


@dataclass(frozen=True, slots=True)
class Observed:
    table: Table
    rows: Observations  # Those with an outcome. Their `y` indexes the model's classes.
    n_input_rows: int
    omissions: Omissions


def _response(target: Target) -> ParsedFactor:
    parse = ParsedFactor.expression if target.is_expression else ParsedFactor.column
    return parse(target.name)


def outcome_columns(
    record: Record, table: Table | PartitionedTable, as_in_training: bool = False
) -> tuple[list[str], list[str]]:
    """Return the columns that define the outcome, and those of them to read as text."""
    roles = record.roles
    needs = list(uses(_response(record.target).tree))
    needed = [*(name for name, _ in needs), roles.trials]
    if as_in_training:
        needed += [roles.weights, roles.cluster]
    elif roles.weights in table.names:
        needed.append(roles.weights)
    names = list(dict.fromkeys(filter(None, needed)))
    if table.vectors is None:
        check_columns(names, table.names, ", which says what happened in each row")
    is_text = record.target.kind == "text"
    return names, [name for name, use in needs if use == "label" or (use == "either" and is_text)]


def observe(model: Model, table: Table, as_in_training: bool = False) -> Observed:
    """`as_in_training` needs the weights and clusters too, and drops the rows that the fit did."""
    target, roles = model.record.target, model.record.roles
    columns = model.scorer.read(table)
    response = _response(target)
    names, as_text = outcome_columns(model.record, table, as_in_training)
    cells = read_without_codes(table, names, as_text, roles.missing_values)[1]

    written = evaluate_target(response, cells, columns.n_rows, roles.case)
    response_column = (
        read_numeric(written) if roles.trials else _as_classes(written, target, roles.case)
    )
    outcomes = Outcomes.read(response_column, cells, roles)
    if (offset := model.record.offset) is not None:
        given = columns.numbers[offset.column]
        filled = NumericColumn(offset.column, offset.filled(given), None)
        outcomes = replace(outcomes, offsets=given if as_in_training else filled)
    n_input_rows = columns.n_rows
    needed = (
        completeness(table, roles, n_input_rows)
        if as_in_training
        else Columns.of(n_input_rows, [], first_row=table.first_row)
    )
    kept, omissions = outcomes.usable_rows(needed, "drop" if roles.complete else "impute")
    omissions.markers = missing_as_written(written, response_column)
    if kept is not None:
        columns, outcomes = columns.take(kept), outcomes.take(kept)
    if isinstance(outcomes.target, CategoricalColumn):
        rows = outcomes.observations(columns, outcomes.target.codes, model.record.model_type)
    else:
        rows = outcomes.counted_observations(columns, model.record.model_type)
    return Observed(table, rows, n_input_rows, omissions)


def missing_outcomes(record: Record, table: Table, n_rows: int) -> Mask | None:
    """Return the rows whose target is missing; None if no row's is, or if no row has one."""
    response = _response(record.target)
    names = [name for name, _ in uses(response.tree)]
    if not set(names) <= set(table.names):
        return None
    cells = read_without_codes(table, names, names, record.roles.missing_values)[1]
    written = evaluate_target(response, cells, n_rows, record.roles.case)
    missing = read_categorical(written, "keep", is_target=True).missing
    return None if missing is None or missing.all() else missing


def complete_rows(record: Record, observed: Observed) -> Mask:
    """Return which of the rows a complete-case fit like this one would keep."""
    columns = observed.rows.columns
    kept = np.ones(observed.n_input_rows, dtype=bool)
    if record.roles.complete:
        for mask in completeness(observed.table, record.roles, len(kept)).missing().values():
            kept &= ~mask
    return kept if columns.row_numbers is None else kept[columns.row_numbers]


def _as_classes(cells: RawColumn, target: Target, case: str | None) -> CategoricalColumn:
    column = read_categorical(cells, case or "keep", is_target=True)
    classes = list(map(str, target.classes))
    indices = [find_label(label, classes, target.kind) for label in column.levels]
    if unknown := [
        label for label, index in zip(column.levels, indices, strict=True) if index is None
    ]:
        raise InputError(
            f"{target.name!r} holds {listing(unknown)}, but the model's classes are "
            f"{listing(target.classes, 20)}. Correct or remove those rows."
        )
    return replace(column, codes=column.recoded([index or 0 for index in indices]), levels=classes)


def completeness(table: Table, roles: Roles, n_rows: int) -> Columns:
    """Read the columns whose missing values dropped rows, even those that selection removed."""
    names = [name for name in roles.complete if name in table.names]
    categoricals = [name for name in names if roles.complete[name]]
    cells = read_without_codes(table, names, categoricals, roles.missing_values)[1] if names else {}
    read = [
        read_categorical(c, "keep") if n in categoricals else read_numeric(c)
        for n, c in cells.items()
    ]
    return Columns.of(n_rows, read, first_row=table.first_row)
