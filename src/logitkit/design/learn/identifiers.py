"""Detect columns that identify a row or a subject. One that repeats may define clusters."""

import re
from collections.abc import Iterable
from functools import partial
from math import inf

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats
from logitkit.columns.raw import RawColumn
from logitkit.columns.types import CategoricalColumn, holds_dates, is_readable, sample_values
from logitkit.core import Sums, WeightType
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.inputs import MANY_LEVELS
from logitkit.design.learn.spec import RARE_COUNT
from logitkit.options import FitOptions

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)([\W_]|$))|[a-z](Id|ID)$|编号|序号")
_SUBJECTS = (
    "patient|subject|subj|participant|respondent|person|customer|client|borrower|member|employee"
)
_SHORT_SUBJECTS = "pat|pt|cust|emp|user|student|acct|account|household|hh|usubj|case|record|study"
_NUMBER = r"[\W_]?(id|no|nr|nbr|num|number|key)\.?"
_SUBJECT_NAME = re.compile(
    rf"(?i)[peu]?id|seqn|mrn|ssn|({_SUBJECTS})({_NUMBER}|[\W_]?code)?"
    rf"|({_SHORT_SUBJECTS}){_NUMBER}|id(code|{_NUMBER})"
)
# These are identifiers only if their values hardly ever repeat.
_POSSIBLE_NAME = re.compile(
    rf"(?i).+{_NUMBER}|(.*[\W_])?(serial|seq|ref|code)|no|nr|obs|key|case|ticket"
)
_WORD_IN_ID = re.compile(r"(?i).*(ac|lip|[pc]a|val|cov|flu|[aeiou].?o|hum|liqu|hybr|sol|\bb|_b)id")
# An identifier shared by this many rows, such as a shop's, is a useful category.
_ROWS_PER_LEVEL = 20
# If a smaller share of values repeat, they are typos, too few to change a standard error.
_MIN_REPEATED_SHARE = 0.02
# A bare name such as "patient" could also be that of a rating.
_MIN_SUBJECTS = 12
_UNIQUE_SHARE, _MIN_UNIQUE = 0.98, 20


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))


def may_be_identifier(name: str) -> bool:
    return is_named_as_identifier(name) or bool(
        _POSSIBLE_NAME.fullmatch(name) and not _WORD_IN_ID.fullmatch(name)
    )


def is_discrete(series: pl.Series) -> bool:
    return not series.dtype.is_float() or bool((series == series.round()).all())


def is_identifier(raw: RawColumn) -> bool:
    series = raw.series
    if not (may_be_identifier(raw.name) and is_readable(series) and is_discrete(series)):
        return False
    if _IDENTIFIER_NAME.search(raw.name):
        return raw.n_distinct > 2
    are_codes = sample_values(raw).cast(pl.String).str.contains("[0-9]").to_numpy()
    if not _SUBJECT_NAME.fullmatch(raw.name):
        # A measurement of so many rows would have repeated.
        is_unique = raw.n_distinct >= max(_UNIQUE_SHARE * raw.n_present, _MIN_UNIQUE)
        return is_unique and not series.cast(pl.String).str.contains(r"[.,]\d*[1-9]|^-").any()
    is_many = raw.n_distinct >= _MIN_SUBJECTS
    return is_many and float(are_codes.mean()) > 0.9 and not holds_dates(raw)


def is_category(raw: RawColumn) -> bool:
    return _ROWS_PER_LEVEL * raw.n_distinct <= raw.n_rows


def repeating(columns: Iterable[RawColumn]) -> list[RawColumn]:
    """Return the identifiers whose values repeat, from the fewest distinct values to the most."""

    def repeats(raw: RawColumn) -> bool:
        if raw.counts is None:
            counts = raw.series.drop_nulls().unique_counts().to_numpy()
        else:
            counts = raw.counts[raw.series.is_not_null().to_numpy()]
        return int(np.count_nonzero(counts > 1)) > _MIN_REPEATED_SHARE * len(counts)

    found = (raw for raw in columns if is_identifier(raw) and repeats(raw))
    return sorted(found, key=lambda raw: raw.n_distinct)


def may_infer_cluster(options: FitOptions) -> bool:
    """A penalised fit has no standard errors, so it needs clusters only for resampling."""
    is_resampled = options.C == "cv" or options.validate is not None
    is_open = options.cluster is None and options.cov is None
    return is_open and (is_resampled or not options.is_penalised)


def identifies_subjects(raw: RawColumn, options: FitOptions) -> bool:
    """Return whether an identifier is a cluster and not a predictor, whatever the other columns."""
    if not is_category(raw):
        return True
    is_subject = _SUBJECT_NAME.fullmatch(raw.name) is not None
    return is_subject and not options.is_penalised


def cluster_aliasing_a_column(rows: Dataset, names: list[str], options: FitOptions) -> str | None:
    """Find a categorical within whose levels another column is constant, and so aliased."""
    candidates = () if options.is_penalised else names
    return next((name for name in candidates if _determines_another(rows, name)), None)


def cluster_of_rare_levels(rows: Dataset, options: FitOptions) -> str | None:
    """Find a categorical whose levels are all rare, so that pooling would make it constant."""
    for name, column in rows.template.columns.categoricals.items() if options.rare is None else ():
        if len(column.levels) > MANY_LEVELS and name not in options.categorical:
            (counts,) = rows.partitions.reduce(partial(_counts, name, rows.weight_type))
            if counts[:-1].max() < RARE_COUNT:
                return name
    return None


def _counts(name: str, weight_type: WeightType, rows: Observations) -> Sums:
    return [rows.columns.categoricals[name].totals(weight_type.counts(rows.weights))]


class _Limits:
    """The maximum and the negated minimum within each level, of shape (2, columns, levels)."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def __add__(self, other: "_Limits") -> "_Limits":
        return _Limits(np.fmax(self.values, other.values))


def _determines_another(rows: Dataset, name: str) -> bool:
    def sums(partition: Observations) -> Sums:
        levels = partition.columns.categoricals[name]
        others = [column for column in partition.columns.all() if column is not levels]
        limits = np.full((2, len(others), len(levels.levels) + 1), -inf)
        for i, column in enumerate(others):
            if isinstance(column, CategoricalColumn):
                values = np.where(column.codes < 0, np.nan, column.codes)
            else:
                values = column.values
            np.fmax.at(limits[0, i], levels.codes, values)
            np.fmax.at(limits[1, i], levels.codes, -values)
        return [_Limits(limits[..., :-1])]

    highs, negated_lows = rows.partitions.reduce(sums)[0].values
    varies = highs.max(axis=1) > -negated_lows.max(axis=1)
    return bool(((highs <= -negated_lows).all(axis=1) & varies).any())
