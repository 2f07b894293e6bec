"""Checks on sample size: too few events or rows for large-sample intervals to be valid."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import counted, listing
from logitkit.core import Sums, WeightType
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.terms import Categorical, DesignSpec
from logitkit.inference.covariance import FEW_CLUSTERS
from logitkit.model.record import Check, Record

_EVENTS_PER_TERM = 10
_EVENTS_PER_LEVEL = 5
_ROWS_PER_LEVEL, _MANY_LEVELS = 10, 20
_MAX_CLASSES = 10
# A level with few events has a larger standard error than this, so other columns are not counted.
_LARGE_ERROR = 0.35
_EFFECTIVE_EVENTS = 100
SMALL_GROUPS_REMEDY = (
    "Matched sets need a conditional logit with strata, and other small groups a random effect, "
    "(1|group), as in R's clogit and lme4."
)


def small_groups(spec: DesignSpec, rows: Dataset, max_rows: float) -> list[str]:
    """Name the categorical columns with many levels, and at most `max_rows` rows per level."""
    return [
        known.column
        for known in spec.categoricals
        if max(_MANY_LEVELS, rows.sample_size / max_rows) <= len(known.levels)
        and any(isinstance(f, Categorical) and f.column == known.column for f in spec.factors())
    ]


def levels_of_few_rows(record: Record, rows: Dataset) -> Iterator[Check]:
    for name in small_groups(record.spec, rows, _ROWS_PER_LEVEL):
        if record.statistics.C is None:
            n_levels = len(record.spec.categorical_inputs[name].levels)
            yield Check(
                "small_groups",
                name,
                f"{name} has {n_levels:,} levels in {counted(rows.count, 'row')}, and a "
                f"coefficient for each inflates all the others. {SMALL_GROUPS_REMEDY} For effects "
                f"averaged over the groups, leave it out and set cluster={name!r}.",
            )


def effective_counts(rows: Dataset) -> Floats:
    """Return the observations in each class, or Kish's effective sample size if sampled."""
    if rows.weight_type.are_frequencies:
        return rows.class_totals

    def squares(partition: Observations) -> Sums:
        weights = np.asarray(partition.weights)
        row_weights = weights if partition.trials is None else partition.trials.frequencies
        return [np.bincount(partition.y, weights * row_weights, partition.n_classes)]

    return rows.class_totals**2 / rows.partitions.reduce(squares)[0]


def few_events(record: Record, rows: Dataset) -> Iterator[Check]:
    fit = record.statistics
    n_terms = fit.n_parameters / len(record.equations) - len(record.intercept_names())
    if fit.C is not None or n_terms <= 0:
        return
    counts = effective_counts(rows)
    rarest = f"the class {record.target.classes[counts.argmin()]!r}"
    count = counts.min()
    if record.model_type.shares_slopes:  # Ordinal: use the most balanced threshold.
        count = np.minimum(counts.cumsum(), counts.sum() - counts.cumsum()).max()
        rarest = "the smaller side of the most even threshold"
    if count < _EVENTS_PER_TERM * n_terms:
        size = counted(round(count), "row" if rows.weight_type.are_frequencies else "effective row")
        firth = ", method='firth'" * (fit.method == "ml" and record.model_type.supports("firth"))
        yield Check(
            "few_events",
            None,
            f"There are {count / n_terms:.1f} events per term: {rarest} has {size} for "
            f"{counted(round(n_terms), 'term')}. Estimates may be too large, and intervals "
            f"inexact. Use fewer terms{firth} or C='cv'.",
        )


def uneven_weights(record: Record, rows: Dataset) -> Iterator[Check]:
    if record.statistics.cov is None or rows.weight_type.are_frequencies:
        return
    counts = effective_counts(rows)
    if record.roles.trials and record.statistics.cov == "HC0" and rows.count < FEW_CLUSTERS:
        yield Check(
            "few_clusters",
            record.roles.weights,
            f"With sampling weights the errors rest on {counted(rows.count, 'row')}, not on their "
            "trials, and may be too small. Set cov='HC3'.",
        )
    elif counts.min() < _EFFECTIVE_EVENTS and counts.sum() < rows.count / 2:
        yield Check(
            "uneven_weights",
            record.roles.weights,
            f"The weights are so unequal that {counted(rows.count, 'row')} count as "
            f"{counts.sum():,.0f}, and the errors may be too small. Set cov='HC3', or trim them.",
        )


def level_names(spec: DesignSpec, rows: Dataset) -> dict[str, tuple[list[str], float | None]]:
    """Map each categorical or two-valued term to its levels, and the latter's higher value.

    A pooled level is blank.
    """
    found: dict[str, tuple[list[str], float | None]] = {}
    for factor in (each.factors[0] for each in spec.products if len(each.factors) == 1):
        if isinstance(factor, Categorical):
            pooled = set(spec.categorical_inputs[factor.column].pooled)
            levels = rows.template.columns.categoricals[factor.column].levels
            found[factor.column] = ["" if level in pooled else level for level in levels], None
    for known in (spec.numeric_inputs[name] for name in spec.plain_columns):
        if known.has_two_values and known.limits:
            found[known.column] = [f"{value:g}" for value in known.limits], known.limits[1]
    return found


def level_codes(column: str, high: float | None, partition: Observations) -> Integers:
    if high is None:
        return partition.columns.categoricals[column].codes
    return 1 * (partition.columns.numbers[column].values == high)


def sparse_levels(record: Record, rows: Dataset) -> Iterator[Check]:
    spec, is_ordinal = record.spec, record.model_type.shares_slopes
    if record.statistics.cov is None or rows.n_classes > _MAX_CLASSES or is_ordinal:
        return
    errors = np.max([each.errors() for each in record.equations], axis=0)
    errors = errors[len(record.intercept_names()) :]
    names = level_names(spec, rows)
    for each, span in zip(spec.products, spec.spans, strict=True):
        name = getattr(each.factors[0], "column", each.term)
        if len(each.factors) > 1 or name not in names or (errors[span] < _LARGE_ERROR).all():
            continue
        levels, high = names[name]
        tally = partial(_counts_by_class, name, high, len(levels), rows.weight_type)
        (counts,) = rows.partitions.reduce(tally)
        is_sparse = (counts.min(axis=1) < _EVENTS_PER_LEVEL) & counts.any(axis=1)
        if few := [levels[j] for j in is_sparse.nonzero()[0] if levels[j]]:
            yield Check(
                "sparse_level",
                name,
                f"Where {name} is {listing(few, 4)}, some class has under {_EVENTS_PER_LEVEL} "
                "rows, so those odds ratios and their intervals are rough. Merge rare levels.",
            )


def _counts_by_class(
    name: str, high: float | None, n_levels: int, weight_type: WeightType, partition: Observations
) -> Sums:
    """Return the counts (levels, classes)."""
    k = partition.n_classes
    cells = (level_codes(name, high, partition) + 1) * k + partition.y
    counts = np.bincount(cells, weight_type.counts(partition.weights), (n_levels + 1) * k)
    return [counts.reshape(-1, k)[1:] * 1.0]
