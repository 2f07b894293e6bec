"""From a table and the user's options to the rows and terms of a fit."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, cast

import numpy as np
from msgspec import structs

from logitkit.data.cells import Table
from logitkit.data.columns import Labels
from logitkit.data.source import Sums
from logitkit.errors import InputError
from logitkit.families import choose_model_type
from logitkit.features.dataset import Dataset
from logitkit.features.inputs import NumberInput
from logitkit.features.observations import Columns, Observations
from logitkit.features.recipe import Numbering
from logitkit.features.target import Roles, Target
from logitkit.learning import identifiers, screening
from logitkit.learning.classes import choose_classes, counted_target, missing_as_written
from logitkit.learning.formula import Piece
from logitkit.learning.inputs import Gap, fills, gaps_by_name, number_input
from logitkit.learning.interpreting import interpret
from logitkit.learning.lowering import columns_of
from logitkit.learning.missing import MissingPolicy, with_markers_alone
from logitkit.learning.outcomes import Omissions, Outcomes
from logitkit.learning.recipes import Plan
from logitkit.learning.stand_ins import Meaning
from logitkit.learning.terms import choose_formula, with_named_markers_kept, with_names_split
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
    gaps: dict[str, Gap]
    missing: MissingPolicy
    mostly_empty: list[str]
    is_event_guessed: bool
    repeating: list[str]  # Identifiers that repeat, and that the fit takes no account of.
    descriptions: Mapping[str, str]


def gather(table: Table | PartedTable, text: str | None, options: FitOptions) -> Gathered:
    options = with_names_split(options, table.names)
    if table.vectors is not None:
        if text is not None or options.select:
            raise InputError("An svmlight file has no named terms, for a formula or for select.")
        options = replace(options, target=table.names[0])
    formula = choose_formula(table.names, text, options, table.index_names, table.hint)
    options = with_named_markers_kept(options, formula)
    meaning, readings = interpret(table, formula, options, screens=text is None)
    roles, notes, left_out = meaning.outcomes.roles, list(table.notes), meaning.left_out
    if text is None or formula.has_dot:
        unused = set(table.index_names).difference(columns_of(formula.written), options.exclude)
        left_out |= dict.fromkeys(
            sorted(unused - {*roles.columns(), *options.categorical, formula.response.name}),
            "a row index",
        )
    if options.missing == "drop":
        complete = {column.name: isinstance(column, Labels) for column in meaning.columns.all()}
        roles = structs.replace(roles, complete=complete)
    rows, target, is_guess = _observed(
        meaning, readings, formula.response, options, notes, table.names
    )
    roles = structs.replace(roles, weight_type=_weight_type(rows, options))
    screens = text is None and table.vectors is None
    if screens:
        rows, roles = _clustered(rows, roles, meaning, options)
        rows, formula = screening.without_constants(rows, formula, left_out)
    gaps, mostly_empty = gaps_by_name(rows), list[str]()
    if gaps and screens and options.missing == "auto" and not options.is_penalised:
        formula, mostly_empty = with_markers_alone(formula, rows, gaps)
    offset = None
    if meaning.outcomes.offsets is not None:
        (fill,) = fills(rows, lambda part: [np.asarray(part.offsets)], [Gap()])
        offset = number_input(meaning.outcomes.offsets, fill)
    used = {roles.cluster, *columns_of(formula.pieces())}
    plan = Plan.of(formula, meaning.categories, options)
    if table.vectors is not None:
        plan = replace(plan, numbering=Numbering.of(table.vectors, table.zero_based))
    return Gathered(
        plan=plan,
        rows=rows,
        target=target,
        roles=roles,
        offset=offset,
        left_out=left_out,
        notes=notes,
        gaps=gaps,
        missing=MissingPolicy.of(formula, gaps, options),
        mostly_empty=mostly_empty,
        is_event_guessed=is_guess,
        repeating=[name for name in meaning.repeating if name not in used],
        descriptions=table.descriptions,
    )


def _weight_type(rows: Dataset, options: FitOptions) -> Literal["frequency", "sampling"] | None:
    if options.weights is None:
        return None
    if options.weight_type == "frequency" and rows.weight_type.name != "frequency":
        raise InputError(
            f"Frequencies are whole numbers, and some in {options.weights!r} are not. Correct "
            "them, or set weight_type to 'sampling'."
        )
    if options.weight_type is None and rows.weight_type.are_frequencies and rows.mean_weight > 1:
        raise InputError(
            f"The weights in {options.weights!r} are whole numbers, which can be read in two ways "
            "with very different errors. Set weight_type to 'frequency' if each counts identical "
            "rows, or to 'sampling' if the rows are a sample, as in a survey."
        )
    return rows.weight_type.name


def _clustered(
    rows: Dataset, roles: Roles, meaning: Meaning, options: FitOptions
) -> tuple[Dataset, Roles]:
    """Take a category for the cluster, if its content shows that it cannot be a term."""
    if identifiers.may_infer_cluster(options):
        names = [name for name in meaning.repeating if name in meaning.categories]
        name = identifiers.cluster_fixing_a_column(rows, names, options)
        if name is None and roles.cluster is None:
            name = identifiers.cluster_of_rare_labels(rows, options)
        if name is not None:
            parts = rows.parts.map(lambda part: part.clustered_by(part.columns.labels[name].codes))
            rows = Dataset(parts).without_columns([name])
            roles = structs.replace(roles, cluster=name, is_cluster_inferred=True)
    if roles.is_cluster_inferred and (asked := options.changed("ci", "select")):
        raise InputError(
            f"{roles.cluster!r} repeats, so the rows are in clusters, and {asked[0]} needs them "
            f"to be independent. Remove {asked[0]}, or if they are, exclude that column."
        )
    return rows, roles


def _observed(
    meaning: Meaning,
    readings: Parts[tuple[Outcomes, Columns]],
    response: Piece,
    options: FitOptions,
    notes: list[str],
    names: list[str],
) -> tuple[Dataset, Target, bool]:
    """The rows that can be used, with their classes, and whether the event is a guess."""
    cells, outcome = meaning.cells[response.name], meaning.outcomes.target
    is_expression = not isinstance(response.tree, ast.Name)
    usable = readings.map(partial(_usable, options.missing)).kept()
    omissions, *by_label = usable.reduce(_tallies)
    omissions.markers = missing_as_written(cells, outcome)
    notes += map(str, omissions.notices(response.name))
    if not isinstance(outcome, Labels):
        binary = choose_model_type(options.multiclass, 2)
        rows = Dataset.kept(
            usable.map(lambda own: own.outcomes.counted_observations(own.columns, binary))
        )
        return rows, counted_target(response.name, is_expression, rows.class_totals), False
    totals, counts = by_label
    target, places, is_guess = choose_classes(
        cells, outcome, totals, counts, options, is_expression, notes, names
    )
    model_type = choose_model_type(options.multiclass, len(target.classes))

    def classified(own: _Usable) -> Observations:
        labels = cast(Labels, own.outcomes.target).recoded(places)
        return own.outcomes.observations(own.columns, labels, model_type)

    return Dataset.kept(usable.map(classified)), target, is_guess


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
