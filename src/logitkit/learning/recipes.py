"""Learn a recipe from training rows: fills, levels, indicators of missing values, and coding."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
from msgspec.structs import replace

from logitkit.arrays import Floats, Mask
from logitkit.data.columns import Column, Labels, NumberKind, Numbers
from logitkit.errors import InputError
from logitkit.features.expressions import Missing, Value
from logitkit.features.inputs import MISSING_LEVEL, POOLED_LEVEL, LabelInput, NumberInput
from logitkit.features.observations import Observations
from logitkit.features.recipe import Factor, Numeric, Recipe, Vector
from logitkit.learning.coding import code_terms
from logitkit.learning.formula import Formula
from logitkit.learning.lowering import Lowering
from logitkit.threads import in_parallel

MAX_COEFFICIENTS = 20_000
MAX_DEGREE = 8
MANY_LEVELS = 100
# Fewer missing rows than this say too little about the effect of being missing.
_ROWS_FOR_INDICATOR = 10


@dataclass(frozen=True, slots=True)
class Plan:
    """What a recipe is to contain, whichever rows it is learnt from."""

    formula: Formula
    categories: set[str]  # Columns that are labels when named bare.
    ignore_case: bool = False
    rare: int = 0  # Labels with fewer rows are pooled, if their column has very many.
    kept_terms: set[str] | None = None  # After selection.
    is_fold: bool = False  # A part of the rows may lack a label, or any value of a column.
    guesses: dict[str, float] | None = None  # Where a refit may start, by term.


def learn_recipe(plan: Plan, rows: Observations) -> Recipe:
    columns = rows.columns
    if not plan.is_fold:
        for column in columns.all():
            _check_not_empty(column)
    numbers = list(in_parallel(lambda c: number_input(c, rows.weights), columns.numbers.values()))
    labels = [
        label_input(
            column, rows.weights, plan.ignore_case, can_estimate(column.missing, rows), plan.rare
        )
        for column in columns.labels.values()
    ]
    if rows.trials is not None:
        counts = {name: rows.count(mask) for name, mask in columns.missing().items()}
        numbers = [replace(known, n_missing=counts.get(known.column, 0)) for known in numbers]
        labels = [replace(known, n_missing=counts.get(known.column, 0)) for known in labels]
    if columns.vectors is not None:
        return Recipe([], [], [], True, Vector(np.unique(columns.vectors.indices).tolist() or [0]))
    inputs = Recipe(numbers, labels, [], False)
    lowering = Lowering(inputs, columns, plan.categories, rows.weights, plan.is_fold)
    factors = {piece: lowering.factor(piece) for piece in plan.formula.pieces()}
    terms = [[factors[piece] for piece in term] for term in plan.formula.terms]
    if any(len(term) > MAX_DEGREE for term in terms):
        raise InputError(f"An interaction may have at most {MAX_DEGREE} factors.")
    _check_bins(terms, plan.formula.intercept)
    terms += [[indicator] for indicator in _indicators(plan, rows, list(factors.values()))]
    intercept = plan.formula.intercept
    recipe = Recipe(numbers, labels, list(code_terms(terms, intercept)), intercept)
    n_equations = 1 if rows.rule in ("binomial", "ordinal") else rows.n_classes
    if (size := n_equations * recipe.n_columns) > MAX_COEFFICIENTS:
        widths = [span.stop - span.start for span in recipe.spans]
        raise InputError(
            f"The terms expand to {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            f"Leave out {recipe.products[np.argmax(widths)].term}, or group its labels."
        )
    return recipe if plan.kept_terms is None else recipe.with_terms(plan.kept_terms)


def _check_bins(terms: list[list[Factor]], intercept: bool) -> None:
    """Bins are compared with the lowest, which then needs a term to stand for it."""
    present = {frozenset(factor.name for factor in term) for term in (*terms, *[[]] * intercept)}
    for term in terms:
        for bins in (factor for factor in term if isinstance(factor, Numeric) and factor.labels):
            if (rest := frozenset(f.name for f in term if f is not bins)) not in present:
                needed = ":".join(sorted(rest)) or "an intercept"
                raise InputError(
                    f"{bins.name} leaves out its lowest bin, so the formula needs {needed} too."
                )


def number_input(column: Numbers, weights: Floats | None) -> NumberInput:
    if column.missing is None:
        return NumberInput(column.name, median(column.values, weights), 0, *_form(column))
    present, fill = ~column.missing, 0.0
    if present.any():
        fill = median(column.values[present], None if weights is None else weights[present])
    return NumberInput(column.name, fill, int(column.missing.sum()), *_form(column))


def _form(column: Numbers) -> tuple[NumberKind, str | None, bool]:
    return column.kind, column.decimal, column.is_percent


def median(values: Floats, weights: Floats | None) -> float:
    """With whole-number weights, that of the rows repeated."""
    if weights is None:
        middle = len(values) // 2
        parted = np.partition(values, middle)
        below = parted[middle] if len(values) % 2 else parted[:middle].max()
        return float(below / 2 + parted[middle] / 2)
    order = values.argsort()
    running = weights[order].cumsum()
    half = running[-1] / 2
    below, above = running.searchsorted(half, "left"), running.searchsorted(half, "right")
    return float(values[order[below]] / 2 + values[order[above]] / 2)


def label_input(
    column: Labels,
    weights: Floats | None,
    ignore_case: bool,
    own_level: bool = False,
    rare: int = 0,
) -> LabelInput:
    totals = column.totals(weights)
    present = np.flatnonzero(totals[:-1])
    levels, shares = [column.labels[place] for place in present], list(totals[present])
    pooled: list[str] = []
    if len(levels) > MANY_LEVELS:
        is_rare = column.totals(None if weights is None else _as_counts(weights))[present] < rare
        if is_rare.sum() > 1:
            is_rare |= np.array(levels) == POOLED_LEVEL
            pooled = list(compress(levels, is_rare))
            levels = [*compress(levels, ~is_rare), POOLED_LEVEL]
            shares = [*compress(shares, ~is_rare), sum(compress(shares, is_rare))]
    fill = int(np.argmax(shares or 0))
    if own_level or not levels:
        if MISSING_LEVEL not in levels:
            levels, shares = [*levels, MISSING_LEVEL], [*shares, 0.0]
        fill = levels.index(MISSING_LEVEL)
    shares[fill] += totals[-1]
    n_missing = int(np.count_nonzero(column.codes < 0)) if totals[-1] else 0
    shares = (np.array(shares) / totals.sum()).tolist()
    return LabelInput(
        column.name, levels, shares, fill, n_missing, column.kind, ignore_case, pooled
    )


def _as_counts(weights: Floats) -> Floats:
    """Only frequencies say how many observations a row is."""
    return weights if (weights == weights.round()).all() else np.ones(len(weights))


def _check_not_empty(column: Column) -> None:
    if (missing := column.missing) is not None and missing.all():
        raise InputError(f"Column {column.name!r} has no values in the rows used. Leave it out.")


def can_estimate(missing: Mask | None, rows: Observations) -> bool:
    """Whether an effect of being missing would have a finite and useful estimate."""
    if missing is None:
        return False
    weights = None if rows.weights is None else _as_counts(rows.weights)[missing]
    by_class = np.bincount(rows.labels[missing], weights, rows.n_classes)
    classes_needed = 2 if rows.rule == "ordinal" else rows.n_classes
    has_classes = np.count_nonzero(by_class) >= classes_needed
    return bool(has_classes and by_class.sum() >= _ROWS_FOR_INDICATOR)


def _indicators(plan: Plan, rows: Observations, factors: list[Factor]) -> Iterator[Numeric]:
    """One for each pattern of missing rows that no other term already marks."""
    expressions = (e for f in factors if isinstance(f, Numeric) for e in f.columns)
    nodes = [node for expression in expressions for node in expression.nodes()]
    written = {node.column for node in nodes if isinstance(node, Missing)}
    in_use = {node.column for node in nodes if isinstance(node, Value)}
    missing = rows.columns.missing()
    marked = {
        missing[name].tobytes() for name in missing if name in written or name in plan.categories
    }
    for name in rows.columns.numbers:
        is_useful = name in in_use and can_estimate(missing.get(name), rows)
        if is_useful and (pattern := missing[name].tobytes()) not in marked:
            marked.add(pattern)
            yield Numeric(f"missing({name})", [Missing(name)])
