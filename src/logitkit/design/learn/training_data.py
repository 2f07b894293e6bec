"""Turn a table and the user's options into the rows, target and formula of a fit."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from msgspec import structs

from logitkit._utils.errors import InputError, listing
from logitkit.backends.partitions import Partitions
from logitkit.columns.raw import Table, check_columns
from logitkit.columns.types import CategoricalColumn
from logitkit.core import Binomial, Sums
from logitkit.core.families import choose_model_type
from logitkit.design.dataset import Columns, Dataset, Observations
from logitkit.design.learn import identifiers, screening
from logitkit.design.learn.classes import binomial_target, choose_classes, missing_as_written
from logitkit.design.learn.column_types import (
    TypedColumns,
    infer_types,
    predictors,
    read_raw_columns,
    roles_of,
)
from logitkit.design.learn.factors import columns_of
from logitkit.design.learn.inputs import (
    MissingRows,
    column_medians,
    missing_rows_by_name,
    numeric_input,
)
from logitkit.design.learn.missing import MissingPolicy, with_indicators_only
from logitkit.design.learn.outcomes import Omissions, Outcomes
from logitkit.design.learn.screening import is_unnamed
from logitkit.design.learn.spec import DesignPlan
from logitkit.design.spec.inputs import NumericInput
from logitkit.design.spec.target import Roles, Target
from logitkit.design.spec.terms import Numbering
from logitkit.formula import Formula, ParsedFactor, encoded, parse_formula
from logitkit.io.partitioned import PartitionedTable
from logitkit.options import FitOptions, split_commas


@dataclass(frozen=True, slots=True)
class TrainingData:
    plan: DesignPlan
    rows: Dataset
    target: Target
    roles: Roles
    offset: NumericInput | None
    left_out: dict[str, str]  # Columns, with the reason for each.
    notes: list[str]
    gaps: dict[str, MissingRows]
    missing: MissingPolicy
    mostly_empty: list[str]
    is_event_guessed: bool
    repeating: list[str]  # Identifiers that repeat, and that the fit takes no account of.
    descriptions: Mapping[str, str]


def training_data(
    table: Table | PartitionedTable, text: str | None, options: FitOptions
) -> TrainingData:
    options = with_names_split(options, table.names)
    if table.vectors is not None:
        if text is not None or options.select:
            raise InputError("An svmlight file has no named terms, for a formula or for select.")
        options = replace(options, target=table.names[0])
    formula = choose_formula(table.names, text, options, table.index_names, table.hint)
    options = with_named_markers_kept(options, formula)
    typed, partitions = infer_types(table, formula, options, drops_unusable=text is None)
    roles, notes, left_out = typed.outcomes.roles, list(table.notes), typed.left_out
    if text is None or formula.has_dot:
        unused = set(table.index_names).difference(columns_of(formula.written), options.exclude)
        left_out |= dict.fromkeys(
            sorted(unused - {*roles.columns(), *options.categorical, formula.response.name}),
            "a row index",
        )
    if options.missing == "drop":
        complete = {c.name: isinstance(c, CategoricalColumn) for c in typed.columns.all()}
        roles = structs.replace(roles, complete=complete)
    rows, target, is_guess = _observations(
        typed, partitions, formula.response, options, notes, table.names
    )
    roles = structs.replace(roles, weight_type=_weight_type(rows, options))
    drops_unusable = text is None and table.vectors is None
    if drops_unusable:
        rows, roles = _clustered(rows, roles, typed, options)
        rows, formula = screening.without_constants(rows, formula, left_out)
    missing, mostly_empty = missing_rows_by_name(rows), list[str]()
    if missing and drops_unusable and options.missing == "auto" and not options.is_penalised:
        formula, mostly_empty = with_indicators_only(formula, rows, missing)
    offset = None
    if typed.outcomes.offsets is not None:
        (median,) = column_medians(rows, lambda data: [np.asarray(data.offsets)], [MissingRows()])
        offset = numeric_input(typed.outcomes.offsets, median)
    used = {roles.cluster, *columns_of(formula.factors())}
    plan = DesignPlan.of(formula, typed.categories, options)
    if table.vectors is not None:
        plan = replace(plan, numbering=Numbering.of(table.vectors, table.zero_based))
    return TrainingData(
        plan=plan,
        rows=rows,
        target=target,
        roles=roles,
        offset=offset,
        left_out=left_out,
        notes=notes,
        gaps=missing,
        missing=MissingPolicy.of(formula, missing, options),
        mostly_empty=mostly_empty,
        is_event_guessed=is_guess,
        repeating=[name for name in typed.repeating if name not in used],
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
    rows: Dataset, roles: Roles, typed: TypedColumns, options: FitOptions
) -> tuple[Dataset, Roles]:
    """Use a categorical column as the cluster, if its content shows that it cannot be a term."""
    if identifiers.may_infer_cluster(options):
        names = [name for name in typed.repeating if name in typed.categories]
        name = identifiers.cluster_aliasing_a_column(rows, names, options)
        if name is None and roles.cluster is None:
            name = identifiers.cluster_of_rare_levels(rows, options)
        if name is not None:
            partitions = rows.partitions.map(
                lambda partition: partition.clustered_by(partition.columns.categoricals[name].codes)
            )
            rows = Dataset(partitions).without_columns([name])
            roles = structs.replace(roles, cluster=name, is_cluster_inferred=True)
    if roles.is_cluster_inferred and (asked := options.changed("ci", "select")):
        raise InputError(
            f"{roles.cluster!r} repeats, so the rows are in clusters, and {asked[0]} needs them "
            f"to be independent. Remove {asked[0]}, or if they are, exclude that column."
        )
    return rows, roles


def _observations(
    typed: TypedColumns,
    partitions: Partitions[tuple[Outcomes, Columns]],
    response: ParsedFactor,
    options: FitOptions,
    notes: list[str],
    names: list[str],
) -> tuple[Dataset, Target, bool]:
    """Return the usable rows, the target, and whether the event is a guess."""
    raw, outcome = typed.raw[response.name], typed.outcomes.target
    is_expression = not isinstance(response.tree, ast.Name)
    usable = partitions.map(partial(_usable, options.missing)).persisted()
    omissions, *by_level = usable.reduce(_class_sums)
    omissions.markers = missing_as_written(raw, outcome)
    notes += map(str, omissions.notices(response.name))
    if not isinstance(outcome, CategoricalColumn):
        binary = choose_model_type(options.multiclass, 2)
        rows = Dataset.persisted(
            usable.map(lambda u: u.outcomes.counted_observations(u.columns, binary))
        )
        return rows, binomial_target(response.name, is_expression, rows.class_totals), False
    totals, counts = by_level
    target, indices, is_guess = choose_classes(
        raw, outcome, totals, counts, options, is_expression, notes, names
    )
    model_type = choose_model_type(options.multiclass, len(target.classes))

    def classified(partition: _Usable) -> Observations:
        y = cast(CategoricalColumn, partition.outcomes.target).recoded(indices)
        return partition.outcomes.observations(partition.columns, y, model_type)

    return Dataset.persisted(usable.map(classified)), target, is_guess


class _Usable(NamedTuple):
    outcomes: Outcomes
    columns: Columns
    omissions: Omissions


def _usable(missing: str, partition: tuple[Outcomes, Columns]) -> _Usable:
    outcomes, columns = partition
    kept, omissions = outcomes.usable_rows(columns, missing)
    if kept is None:
        return _Usable(outcomes, columns, omissions)
    return _Usable(outcomes.take(kept), columns.take(kept), omissions)


def _class_sums(usable: _Usable) -> Sums:
    target, weights = usable.outcomes.target, usable.outcomes.row_weights
    if not isinstance(target, CategoricalColumn):
        return [usable.omissions]
    counts = target.totals()[:-1]
    totals = counts.copy() if weights is None else target.totals(weights)[:-1]
    return usable.omissions, totals, counts


def choose_formula(
    names: list[str],
    text: str | None,
    options: FitOptions,
    index_names: Sequence[str] = (),
    hint: str = "",
) -> Formula:
    if text is not None and not isinstance(text, str):
        raise InputError(f"formula must be text like 'y ~ x', not {type(text).__name__}.")
    if (text is None) == (options.target is None):
        raise InputError("Give either a target column or a formula such as 'y ~ age + group'.")
    roles = roles_of(options).columns()
    check_columns([*roles, *options.exclude, *options.categorical], names, hint=hint)
    skipped = {*roles, *options.exclude, *set(index_names).difference(options.categorical)}
    if text is None:
        target = str(options.target).strip()
        check_columns([target], names, hint=hint)
        used = (name for name in names if name not in skipped and name != target)
        formula = Formula(ParsedFactor.column(target), [(ParsedFactor.column(n),) for n in used])
    else:
        formula = parse_formula(text, ())
        if formula.has_dot:
            skipped.update(columns_of([formula.response]), filter(is_unnamed, names))
            formula = parse_formula(text, tuple(name for name in names if name not in skipped))
    in_response, in_terms = columns_of([formula.response]), set(columns_of(formula.factors()))
    check_columns(columns_of(formula.written), names, hint=hint)
    if clash := sorted(in_terms.union(in_response).intersection(options.exclude)):
        raise InputError(f"{listing(clash)} cannot be both used and excluded. Choose one.")
    if isinstance(formula.response.tree, ast.Name) and formula.response.name in {*in_terms, *roles}:
        raise InputError(
            f"The target {formula.response.name!r} cannot also be a term or have another role."
        )
    return formula


def with_names_split(options: FitOptions, names: list[str]) -> FitOptions:
    """Split comma-separated names, and give each column the missing values named for all."""
    exclude, categorical = (split_commas(n, names) for n in (options.exclude, options.categorical))
    codes = dict(options.missing_values or {})
    for_all = codes.pop(None, ())
    check_columns(map(str, codes), names, ", which missing_values names")
    codes |= {name: (*codes.get(name, ()), *for_all) for name in names if for_all}
    return replace(options, exclude=exclude, categorical=categorical, missing_values=codes)


def with_named_markers_kept(options: FitOptions, formula: Formula) -> FitOptions:
    """A term such as I(region == 'NA') shows that in its column NA is a label."""
    naming = (
        factor
        for factor in formula.written
        if any(getattr(node, "value", None) in ("NA", ".") for node in ast.walk(factor.tree))
    )
    kept: dict[str | None, Sequence[str]] = dict.fromkeys(columns_of(naming), ())
    return replace(options, missing_values=kept | dict(options.missing_values or {}))


def predictor_data(
    table: Table, text: str | None, options: FitOptions, y: Any
) -> tuple[DesignPlan, Dataset, dict[str, str]]:
    """Prepare predictors with no target. Also return the columns left out, with the reasons."""
    options = with_names_split(options, table.names)
    # A placeholder target lets the formula and the table be read as they are for a fit.
    target = "_" * (1 + max(map(len, table.names), default=0))
    if text is not None and "~" in encoded(text := text.strip().removeprefix("~")):
        raise InputError("Give only the right side of the formula, and X without the target.")
    full_text = None if text is None else f"{target} ~ {text}"
    options = replace(options, target=target if text is None else None)
    formula = choose_formula([*table.names, target], full_text, options, table.index_names)
    options = with_named_markers_kept(options, formula)
    n_rows, raw = read_raw_columns(table, list(formula.factors()), options)
    columns, categories, left_out = predictors(formula, raw, n_rows, options, text is None)
    if y is not None and len(np.ravel(y)) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(np.ravel(y))}."
        )
    rows = Dataset.of(Observations(columns, np.zeros(n_rows, np.int8), Binomial(), None, None))
    if text is None:
        rows, formula = screening.without_constants(rows, formula, left_out)
    return DesignPlan.of(formula, categories, options), rows, left_out
