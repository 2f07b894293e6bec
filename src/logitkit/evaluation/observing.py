"""Read a table's outcomes as a fitted model knows them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.arrays import Mask
from logitkit.data.cells import Cells, Table, check_columns, check_has_rows
from logitkit.data.columns import Labels, Numbers, read_numbers
from logitkit.data.labels import find_label, read_labels
from logitkit.data.tables import open_table
from logitkit.errors import InputError, listing
from logitkit.features.observations import Columns, Observations
from logitkit.features.target import Target
from logitkit.learning.classes import missing_as_written, target_cells
from logitkit.learning.formula import Piece
from logitkit.learning.lowering import uses
from logitkit.learning.outcomes import Outcomes
from logitkit.model import Model, check_model
from logitkit.model.record import Record
from logitkit.options import ReadOptions


@dataclass(frozen=True, slots=True)
class Observed:
    table: Table
    rows: Observations  # Those with an outcome. Their labels are places in the model's classes.
    n_input_rows: int
    notes: list[str]


def observe(model: Model, data: Any, as_in_training: bool = False, **read_options: Any) -> Observed:
    """`as_in_training` needs the weights and clusters too, and drops the rows that the fit did."""
    check_model(model)
    target, roles = model.record.target, model.record.roles
    table = open_table(data, ReadOptions.checked(**read_options))
    columns = model.scorer.read(table)
    response = Piece.expression(target.name) if target.is_expression else Piece.column(target.name)
    needed = [*(name for name, _ in uses(response.tree)), roles.trials]
    if as_in_training:
        needed += [roles.weights, roles.cluster]
    elif roles.weights in table.names:
        needed.append(roles.weights)
    names = list(dict.fromkeys(filter(None, needed)))
    if table.vectors is None:
        check_columns(names, table.names, ", which says what happened in each row")
    as_text = [target.name] if target.kind == "text" else []
    cells = dict(zip(names, table.read(names, as_text)[1], strict=True))
    check_has_rows(columns.n_rows)

    written = target_cells(response, cells, columns.n_rows, roles.case)
    found = read_numbers(written) if roles.trials else _as_classes(written, target, roles.case)
    outcomes = Outcomes.read(found, cells, roles)
    if (offset := model.record.offset) is not None:
        given = columns.numbers[offset.column]
        filled = Numbers(offset.column, offset.filled(given), None)
        outcomes = replace(outcomes, offsets=given if as_in_training else filled)
    notes: list[str] = []
    drops = as_in_training and bool(roles.complete)
    judged = _completeness(table, roles.complete, columns.n_rows) if drops else columns
    markers = missing_as_written(written, found)
    n_input_rows = columns.n_rows
    if (
        kept := outcomes.usable_rows(judged, "drop" if drops else "impute", markers, notes)
    ) is not None:
        columns, outcomes = columns.take(kept), outcomes.take(kept)
    if isinstance(outcomes.target, Labels):
        rows = outcomes.observations(
            columns, outcomes.target.codes, len(target.classes), model.record.rule
        )
    else:
        rows = outcomes.counted_observations(columns)
    return Observed(table, rows, n_input_rows, notes)


def complete_rows(record: Record, observed: Observed) -> Mask:
    """Which of the rows a fit like this one would keep, if it dropped those with missing values."""
    columns, kept = observed.rows.columns, np.ones(observed.n_input_rows, dtype=bool)
    if record.roles.complete:
        for mask in (
            _completeness(observed.table, record.roles.complete, len(kept)).missing().values()
        ):
            kept &= ~mask
    return kept if columns.row_numbers is None else kept[columns.row_numbers]


def _as_classes(cells: Cells, target: Target, case: str | None) -> Labels:
    column, classes = (
        read_labels(cells, case or "keep", is_target=True),
        list(map(str, target.classes)),
    )
    places = [find_label(label, classes, target.kind) for label in column.labels]
    if unknown := [
        label for label, place in zip(column.labels, places, strict=True) if place is None
    ]:
        raise InputError(
            f"{target.name!r} holds {listing(unknown)}, but the model's classes are "
            f"{listing(target.classes, 20)}. Correct or remove those rows."
        )
    return replace(column, codes=column.recoded([place or 0 for place in places]), labels=classes)


def _completeness(table: Table, complete: dict[str, bool], n_rows: int) -> Columns:
    """Selection may have removed some of the columns whose missing values dropped rows."""
    names = [name for name in complete if name in table.names]
    labels = [name for name in names if complete[name]]
    read = [
        read_labels(cells, "keep") if complete[cells.name] else read_numbers(cells)
        for cells in table.read(names, labels)[1]
    ]
    return Columns.of(n_rows, read)
