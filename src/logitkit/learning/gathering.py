"""From a table and the user's options to the rows and terms of a fit."""

import ast
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec import structs

from logitkit.data.cells import Table, check_columns
from logitkit.data.columns import Labels
from logitkit.data.source import Sums
from logitkit.errors import InputError, listing
from logitkit.families import choose_rule
from logitkit.features.dataset import Dataset
from logitkit.features.inputs import NumberInput
from logitkit.features.observations import Columns, Observations
from logitkit.features.target import Roles, Target
from logitkit.learning import screening
from logitkit.learning.classes import choose_classes, counted_target, missing_as_written
from logitkit.learning.formula import Formula, Piece, parse_formula
from logitkit.learning.inputs import Gap, fills, number_input
from logitkit.learning.interpreting import interpret, predictors, read_cells, roles_of
from logitkit.learning.lowering import uses
from logitkit.learning.outcomes import Omissions, Outcomes
from logitkit.learning.recipes import Plan
from logitkit.learning.stand_ins import Meaning
from logitkit.options import MAX_CLASSES, FitOptions, split_commas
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


def choose_formula(names: list[str], text: str | None, options: FitOptions) -> Formula:
    if (text is None) == (options.target is None):
        raise InputError("Give either a target column or a formula such as 'y ~ age + group'.")
    roles = roles_of(options).columns()
    check_columns([*roles, *options.exclude, *options.categorical], names)
    candidates = [name for name in names if name not in {*roles, *options.exclude}]
    if text is None:
        target = str(options.target).strip()
        check_columns([target], names)
        terms = [(Piece.column(name),) for name in candidates if name != target]
        formula = Formula(Piece.column(target), list(terms))
    else:
        formula = parse_formula(text, candidates)
        predicted = _columns_of(formula.response)
        if "." in text:  # A dot must not stand for what is predicted.
            formula = parse_formula(text, [name for name in candidates if name not in predicted])
    in_response = _columns_of(formula.response)
    in_terms = {name for piece in formula.pieces() for name in _columns_of(piece)}
    check_columns((name for piece in formula.written for name in _columns_of(piece)), names)
    if clash := sorted(in_terms.union(in_response).intersection(options.exclude)):
        raise InputError(f"{listing(clash)} cannot be both used and excluded. Choose one.")
    if isinstance(formula.response.tree, ast.Name) and formula.response.name in {*in_terms, *roles}:
        raise InputError(
            f"The target {formula.response.name!r} cannot also be a term or have another role."
        )
    return formula


def _columns_of(piece: Piece) -> list[str]:
    return [name for name, _ in uses(piece.tree)]


def gather(table: Table | PartedTable, text: str | None, options: FitOptions) -> Gathered:
    options = _with_names_split(options, table.names)
    if table.vectors is not None:
        if text is not None or options.select:
            raise InputError("An svmlight file has no named terms, for a formula or for select.")
        options = replace(options, target=table.names[0])
    if options.target is not None:
        check_columns([options.target], table.names, hint=table.hint)
    formula, roles = choose_formula(table.names, text, options), roles_of(options)
    meaning, readings = interpret(table, formula, options, screens=text is None)
    if options.missing == "drop":
        complete = {column.name: isinstance(column, Labels) for column in meaning.columns.all()}
        roles = structs.replace(roles, complete=complete)
    notes, left_out = list(table.notes), meaning.left_out
    rows, target = _observed(meaning, readings, formula.response, options, notes)
    if text is None and table.vectors is None:
        rows, formula = _without_constants(rows, formula, left_out)
    plan, offset = Plan(formula, meaning.categories, options.case == "merge", options.rare), None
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


def gather_predictors(
    table: Table, text: str | None, options: FitOptions, y: Any
) -> tuple[Plan, Dataset, dict[str, str]]:
    """The same for a table with no target. Also return the columns left out, and why."""
    options = _with_names_split(options, table.names)
    # A stand-in for the target lets the formula and the table be read as they are for a fit.
    target = "_" * (1 + max(map(len, table.names), default=0))
    if text is not None and "~" in text.strip().removeprefix("~"):
        raise InputError("Give only the right side of the formula, and X without the target.")
    whole = None if text is None else f"{target} ~ {text.rpartition('~')[2]}"
    options = replace(options, target=target if text is None else None)
    formula = choose_formula([*table.names, target], whole, options)
    n_rows, cells = read_cells(table, list(formula.pieces()), options)
    columns, categories, left_out = predictors(formula, cells, n_rows, options, text is None)
    classes, labels = np.unique(
        np.zeros(n_rows) if y is None else _sortable(np.ravel(y)), return_inverse=True
    )
    if len(labels) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}."
        )
    if len(classes) > MAX_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        classes, labels = classes[:1], labels * 0
    rows = Dataset.of(Observations(columns, labels, len(classes), "binomial", None, None))
    if text is None:
        rows, formula = _without_constants(rows, formula, left_out)
    return Plan(formula, categories, options.case == "merge", options.rare), rows, left_out


def _sortable(labels: Any) -> Any:
    return labels.astype(str) if labels.dtype == object else labels


def _with_names_split(options: FitOptions, names: list[str]) -> FitOptions:
    exclude, categorical = (split_commas(n, names) for n in (options.exclude, options.categorical))
    return replace(options, exclude=exclude, categorical=categorical)


def _without_constants(
    rows: Dataset, formula: Formula, left_out: dict[str, str]
) -> tuple[Dataset, Formula]:
    left_out |= dict.fromkeys(constants := screening.constants(rows), "constant")
    names = {column.name for column in rows.outline.columns.all()}.difference(constants)
    if not names:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in [*left_out.items()][:8])
        raise InputError(
            f"No column is left to predict from.{reasons} A formula uses what it names."
        )
    if constants:
        rows = Dataset(rows.parts.map(lambda part: replace(part, columns=part.columns.only(names))))
    return rows, replace(formula, terms=[term for term in formula.terms if term[0].name in names])
