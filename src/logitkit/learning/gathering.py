"""From a table and the user's options to the rows and terms of a fit."""

import ast
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitkit.arrays import Integers, Mask
from logitkit.data.cells import UNNAMED, Cells, Table, check_columns
from logitkit.data.columns import Column, Labels, Numbers, read_numbers
from logitkit.data.labels import read_labels
from logitkit.data.weights import check_weights
from logitkit.errors import InputError, counted, listing
from logitkit.families import choose_rule
from logitkit.features.inputs import NumberInput
from logitkit.features.observations import Columns, Observations
from logitkit.features.target import Target
from logitkit.learning import screening
from logitkit.learning.classes import choose_classes, missing_as_written, read_target, target_cells
from logitkit.learning.formula import Formula, Piece, parse_formula
from logitkit.learning.lowering import uses
from logitkit.learning.reading import read_columns
from logitkit.learning.recipes import Plan, can_estimate, number_input
from logitkit.options import FitOptions, split_commas
from logitkit.threads import in_parallel


@dataclass(frozen=True, slots=True)
class Gathered:
    plan: Plan
    rows: Observations
    target: Target
    offset: NumberInput | None
    left_out: dict[str, str]  # Columns, with the reason for each.
    notes: list[str]


def choose_formula(names: list[str], text: str | None, options: FitOptions) -> Formula:
    if (text is None) == (options.target is None):
        raise InputError("Give either a target column or a formula such as 'y ~ age + group'.")
    roles = [name for name in (options.weights, options.offset) if name is not None]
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
            f"The target {formula.response.name!r} cannot also be a term, weight or offset."
        )
    return formula


def _columns_of(piece: Piece) -> list[str]:
    return [name for name, _ in uses(piece.tree)]


def gather(table: Table, text: str | None, options: FitOptions) -> Gathered:
    options = replace(
        options,
        exclude=split_commas(options.exclude, table.names),
        categorical=split_commas(options.categorical, table.names),
    )
    formula = choose_formula(table.names, text, options)
    n_rows, cells = _read(table, formula, options)
    response = target_cells(formula.response, cells, n_rows, options.case)
    outcome = read_target(response, options)
    weights = None if options.weights is None else read_numbers(cells[options.weights])
    offsets = None if options.offset is None else read_numbers(cells[options.offset])

    left_out: dict[str, str] = {}
    if text is None:
        columns = _screened(formula, cells, n_rows, options, left_out)
        categories = set(columns.labels)
    else:
        needs = (need for piece in formula.pieces() for need in uses(piece.tree))
        columns, categories = read_columns(needs, cells, n_rows, options.case, options.categorical)

    notes = [f"The file was read as {table.encoding}."] if table.encoding else []
    markers = missing_as_written(response, outcome)
    if (
        kept := _usable_rows(columns, outcome, markers, weights, offsets, options, notes)
    ) is not None:
        columns, outcome = columns.take(kept), outcome.take(kept)
        weights, offsets = weights and weights.take(kept), offsets and offsets.take(kept)
    by_row = None if weights is None else weights.values
    is_expression = not isinstance(formula.response.tree, ast.Name)
    target, labels = choose_classes(response, outcome, by_row, options, is_expression, notes)
    rule = choose_rule(options.multiclass, len(target.classes))
    shifts = None if offsets is None else offsets.values
    rows = Observations(columns, labels, len(target.classes), rule, by_row, shifts)
    if text is None:
        rows, formula = _without_constants(rows, formula, left_out)
    plan = Plan(formula, categories, options.case == "merge")
    offset = None if offsets is None else number_input(offsets, by_row)
    return Gathered(plan, rows, target, offset, left_out, notes)


def _read(table: Table, formula: Formula, options: FitOptions) -> tuple[int, dict[str, Cells]]:
    needs = [need for piece in (formula.response, *formula.pieces()) for need in uses(piece.tree)]
    roles = [name for name in (options.weights, options.offset) if name is not None]
    names = list(dict.fromkeys([name for name, _ in needs] + roles))
    as_text = {name for name, use in needs if use == "label"}.union(options.categorical)
    as_text.update(filter(screening.is_named_as_identifier, names))
    n_rows, cells = table.read(names, as_text)
    if n_rows == 0:
        raise InputError("The table is empty: it has a header but no rows.")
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


def _usable_rows(
    columns: Columns,
    outcome: Labels,
    markers: str,
    weights: Numbers | None,
    offsets: Numbers | None,
    options: FitOptions,
    notes: list[str],
) -> Integers | None:
    """Return None if all are. Each kind of row that is left out adds a note."""
    usable = np.ones(columns.n_rows, dtype=bool)

    def leave_out(mask: Mask | None, reason: str) -> None:
        if mask is not None and (count := np.count_nonzero(mask & usable)):
            usable[mask] = False
            notes.append(f"Left out: {counted(int(count), 'row')} with {reason}.")
            if not usable.any():
                raise InputError(f"No rows are left once those with {reason} are left out.")

    leave_out(outcome.missing, f"no value for {outcome.name}{markers}")
    if weights is not None:
        if options.missing == "drop":
            leave_out(weights.missing, "no weight")
        check_weights(weights.values[usable], f"column {weights.name!r}")
        leave_out(weights.values == 0, "a weight of zero")
    missing = {} if options.missing == "impute" else columns.missing()
    if offsets is not None and offsets.missing is not None:
        missing[offsets.name] = offsets.missing
    if options.missing == "drop" and missing:
        leave_out(np.any([*missing.values()], axis=0), f"a missing value in {listing(missing, 4)}")
    for name, mask in missing.items():
        if (mask & usable).any():
            raise InputError(
                f"Column {name!r} has no value in {columns.name_rows(mask & usable)}. "
                "Fill those cells, or set missing to 'drop'."
            )
    return None if usable.all() else np.flatnonzero(usable)
