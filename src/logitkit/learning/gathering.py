"""From a table and the user's options to the rows and terms of a fit."""

import ast
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from msgspec import structs

from logitkit.data.cells import Table, check_columns
from logitkit.data.columns import Labels
from logitkit.data.source import Sums
from logitkit.errors import InputError
from logitkit.families import choose_rule
from logitkit.features.dataset import Dataset
from logitkit.features.inputs import NumberInput
from logitkit.features.observations import Columns, Observations
from logitkit.features.target import Roles, Target
from logitkit.learning import screening
from logitkit.learning.classes import choose_classes, counted_target, missing_as_written
from logitkit.learning.formula import Piece
from logitkit.learning.inputs import Gap, fills, number_input
from logitkit.learning.interpreting import interpret, roles_of
from logitkit.learning.outcomes import Omissions, Outcomes
from logitkit.learning.recipes import Plan
from logitkit.learning.stand_ins import Meaning
from logitkit.learning.terms import choose_formula, with_names_split
from logitkit.options import FitOptions
from logitkit.parts import Parts
from logitkit.parts.tables import PartedTable


@dataclass(frozen=True, slots=True)
class Gathered:
    plan: Plan
    rows: Dataset
    target: Target
    roles: Roles
    offset: NumberInput | None
    left_out: dict[str, str]  # Columns, with the reason for each.
    notes: list[str]


def gather(table: Table | PartedTable, text: str | None, options: FitOptions) -> Gathered:
    options = with_names_split(options, table.names)
    if table.vectors is not None:
        if text is not None or options.select:
            raise InputError("An svmlight file has no named terms, for a formula or for select.")
        options = replace(options, target=table.names[0])
    if options.target is not None:
        check_columns([options.target], table.names, hint=table.hint)
    formula = choose_formula(table.names, text, options)
    roles = roles_of(options)
    meaning, readings = interpret(table, formula, options, screens=text is None)
    if options.missing == "drop":
        complete = {column.name: isinstance(column, Labels) for column in meaning.columns.all()}
        roles = structs.replace(roles, complete=complete)
    notes, left_out = list(table.notes), meaning.left_out
    rows, target = _observed(meaning, readings, formula.response, options, notes)
    if text is None and table.vectors is None:
        rows, formula = screening.without_constants(rows, formula, left_out)
    plan = Plan(formula, meaning.categories, options.case == "merge", options.rare)
    offset = None
    if meaning.outcomes.offsets is not None:
        (fill,) = fills(rows, lambda part: [np.asarray(part.offsets)], [Gap()])
        offset = number_input(meaning.outcomes.offsets, fill)
    return Gathered(plan, rows, target, roles, offset, left_out, notes)


def _observed(
    meaning: Meaning,
    readings: Parts[tuple[Outcomes, Columns]],
    response: Piece,
    options: FitOptions,
    notes: list[str],
) -> tuple[Dataset, Target]:
    """The rows that can be used, with their classes."""
    cells, outcome = meaning.cells[response.name], meaning.outcomes.target
    is_expression = not isinstance(response.tree, ast.Name)
    usable = readings.map(partial(_usable, options.missing)).kept()
    omissions, *by_label = usable.reduce(_tallies)
    omissions.markers = missing_as_written(cells, outcome)
    notes += omissions.notes(response.name)
    if not isinstance(outcome, Labels):
        rows = Dataset.kept(usable.map(lambda own: own.outcomes.counted_observations(own.columns)))
        return rows, counted_target(response.name, is_expression, rows.class_totals)
    totals, counts = by_label
    target, places = choose_classes(cells, outcome, totals, counts, options, is_expression, notes)
    n_classes = len(target.classes)
    rule = choose_rule(options.multiclass, n_classes)

    def classified(own: _Usable) -> Observations:
        labels = cast(Labels, own.outcomes.target).recoded(places)
        return own.outcomes.observations(own.columns, labels, n_classes, rule)

    return Dataset.kept(usable.map(classified)), target


class _Usable(NamedTuple):
    outcomes: Outcomes
    columns: Columns
    omissions: Omissions


def _usable(missing: str, reading: tuple[Outcomes, Columns]) -> _Usable:
    outcomes, columns = reading
    kept, omissions = outcomes.usable_rows(columns, missing)
    if kept is None:
        return _Usable(outcomes, columns, omissions)
    return _Usable(outcomes.take(kept), columns.take(kept), omissions)


def _tallies(usable: _Usable) -> Sums:
    target, weights = usable.outcomes.target, usable.outcomes.by_row
    if not isinstance(target, Labels):
        return [usable.omissions]
    counts = target.totals()[:-1]
    return (
        usable.omissions,
        counts.copy() if weights is None else target.totals(weights)[:-1],
        counts,
    )
