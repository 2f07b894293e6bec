"""From a table and the user's options to the rows and terms of a fit."""

import ast
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.data.cells import UNNAMED, Cells, Table, check_columns, check_has_rows
from logitkit.data.columns import Column, Labels, read_numbers
from logitkit.data.labels import read_labels
from logitkit.errors import InputError, listing
from logitkit.families import choose_rule
from logitkit.features.inputs import NumberInput
from logitkit.features.observations import Columns, Observations
from logitkit.features.target import Roles, Target
from logitkit.learning import screening
from logitkit.learning.classes import (
    choose_classes,
    counted_target,
    missing_as_written,
    read_target,
    target_cells,
)
from logitkit.learning.formula import Formula, Piece, parse_formula
from logitkit.learning.lowering import uses
from logitkit.learning.outcomes import Outcomes
from logitkit.learning.reading import read_columns
from logitkit.learning.recipes import Plan, can_estimate, number_input
from logitkit.options import MAX_CLASSES, FitOptions, split_commas
from logitkit.threads import in_parallel


@dataclass(frozen=True, slots=True)
class Gathered:
    plan: Plan
    rows: Observations
    target: Target
    roles: Roles
    offset: NumberInput | None
    left_out: dict[str, str]  # Columns, with the reason for each.
    notes: list[str]


def choose_formula(names: list[str], text: str | None, options: FitOptions) -> Formula:
    if (text is None) == (options.target is None):
        raise InputError("Give either a target column or a formula such as 'y ~ age + group'.")
    roles = _roles(options).columns()
    check_columns([*roles, *options.exclude, *options.categorical], names)
    candidates = [name for name in names if name not in {*roles, *options.exclude}]
    if text is None:
        target = str(options.target).strip()
        check_columns([target], names)
        terms = [(Piece.column(name),) for name in candidates if name != target]
        formula = Formula(Piece.column(target), list(terms))
    else:
        formula = parse_formula(text, candidates)
        if predicted := set(_columns_of(formula.response)).intersection(candidates):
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


def gather(table: Table, text: str | None, options: FitOptions) -> Gathered:
    options = _with_names_split(options, table)
    if table.vectors is not None:
        if text is not None or options.select:
            raise InputError("An svmlight file has no named terms, for a formula or for select.")
        options = replace(options, target=table.names[0])
    if options.target is not None:
        check_columns([options.target], table.names, hint=table.hint)
    formula = choose_formula(table.names, text, options)
    n_rows, cells = _read(table, [formula.response, *formula.pieces()], options)
    response = target_cells(formula.response, cells, n_rows, options.case)
    outcome = read_numbers(response) if options.trials else read_target(response, options)
    outcomes = Outcomes.read(outcome, cells, roles := _roles(options))

    columns, categories, left_out = _predictors(
        formula, cells, n_rows, options, screens=text is None
    )
    columns = replace(columns, vectors=table.vectors)
    notes = list(table.notes)
    markers = missing_as_written(response, outcome)
    if options.missing == "drop":
        complete = {column.name: isinstance(column, Labels) for column in columns.all()}
        roles = structs.replace(roles, complete=complete)
    if (kept := outcomes.usable_rows(columns, options.missing, markers, notes)) is not None:
        columns, outcomes = columns.take(kept), outcomes.take(kept)
    is_expression = not isinstance(formula.response.tree, ast.Name)
    if isinstance(outcomes.target, Labels):
        target, labels = choose_classes(
            response, outcomes.target, outcomes.by_row, options, is_expression, notes
        )
        rule = choose_rule(options.multiclass, len(target.classes))
        rows = outcomes.observations(columns, labels, len(target.classes), rule)
    else:
        rows = outcomes.counted_observations(columns)
        target = counted_target(response.name, is_expression, rows)
    if text is None and table.vectors is None:
        rows, formula = _without_constants(rows, formula, left_out)
    plan = Plan(formula, categories, options.case == "merge", options.rare)
    offset = number_input(outcomes.offsets, outcomes.by_row) if outcomes.offsets else None
    return Gathered(plan, rows, target, roles, offset, left_out, notes)


def gather_predictors(
    table: Table, text: str | None, options: FitOptions, y: Any
) -> tuple[Plan, Observations, dict[str, str]]:
    """The same for a table with no target. Also return the columns left out, and why."""
    options = _with_names_split(options, table)
    # A stand-in for the target lets the formula and the table be read as they are for a fit.
    target = "_" * (1 + max(map(len, table.names), default=0))
    if text is not None and "~" in text.strip().removeprefix("~"):
        raise InputError("Give only the right side of the formula, and X without the target.")
    whole = None if text is None else f"{target} ~ {text.rpartition('~')[2]}"
    options = replace(options, target=target if text is None else None)
    formula = choose_formula([*table.names, target], whole, options)
    n_rows, cells = _read(table, list(formula.pieces()), options)
    columns, categories, left_out = _predictors(
        formula, cells, n_rows, options, screens=text is None
    )
    classes, labels = np.unique(
        np.zeros(n_rows) if y is None else _sortable(np.ravel(y)), return_inverse=True
    )
    if len(labels) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}."
        )
    if len(classes) > MAX_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        classes, labels = classes[:1], labels * 0
    rows = Observations(columns, labels, len(classes), "binomial", None, None)
    if text is None:
        rows, formula = _without_constants(rows, formula, left_out)
    return Plan(formula, categories, options.case == "merge", options.rare), rows, left_out


def _sortable(labels: Any) -> Any:
    return labels.astype(str) if labels.dtype == object else labels


def _with_names_split(options: FitOptions, table: Table) -> FitOptions:
    exclude, categorical = (
        split_commas(n, table.names) for n in (options.exclude, options.categorical)
    )
    return replace(options, exclude=exclude, categorical=categorical)


def _predictors(
    formula: Formula, cells: dict[str, Cells], n_rows: int, options: FitOptions, screens: bool
) -> tuple[Columns, set[str], dict[str, str]]:
    """The columns, those that are labels when named bare, and those left out."""
    left_out: dict[str, str] = {}
    if screens:
        columns = _screened(formula, cells, n_rows, options, left_out)
        return columns, set(columns.labels), left_out
    needs = (need for piece in formula.pieces() for need in uses(piece.tree))
    return *read_columns(needs, cells, n_rows, options.case, options.categorical), left_out


def _roles(options: FitOptions) -> Roles:
    return Roles(options.weights, options.trials, options.offset, options.cluster, options.case, {})


def _read(table: Table, pieces: list[Piece], options: FitOptions) -> tuple[int, dict[str, Cells]]:
    needs = [need for piece in pieces for need in uses(piece.tree)]
    names = list(dict.fromkeys([name for name, _ in needs] + _roles(options).columns()))
    as_text = {name for name, use in needs if use == "label"}.union(options.categorical)
    as_text.update([options.cluster] if options.cluster else [])
    as_text.update(filter(screening.is_named_as_identifier, names))
    n_rows, cells = table.read(names, as_text)
    check_has_rows(n_rows)
    return n_rows, dict(zip(names, cells, strict=True))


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


def _without_constants(
    rows: Observations, formula: Formula, left_out: dict[str, str]
) -> tuple[Observations, Formula]:
    may_matter = partial(can_estimate, rows=rows)
    kept = [c for c in rows.columns.all() if not screening.is_constant(c, may_matter)]
    names = {column.name for column in kept}
    left_out |= {c.name: "constant" for c in rows.columns.all() if c.name not in names}
    if not kept:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in [*left_out.items()][:8])
        raise InputError(
            f"No column is left to predict from.{reasons} A formula uses what it names."
        )
    columns = replace(Columns.of(rows.columns.n_rows, kept), row_numbers=rows.columns.row_numbers)
    terms = [term for term in formula.terms if term[0].name in names]
    return replace(rows, columns=columns), replace(formula, terms=terms)
