"""Leave out columns that cannot predict new rows, such as dates, identifiers and constants.

This applies only to a fit by `target`. A formula uses whatever it names.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit.columns.categorical import read_categorical
from logitkit.columns.raw import UNNAMED, RawColumn
from logitkit.columns.types import (
    CategoricalColumn,
    Column,
    NumericColumn,
    holds_dates,
    holds_periods,
    is_readable,
    numbers_if_numeric,
    sample_values,
)
from logitkit.design.dataset import Dataset
from logitkit.design.learn.identifiers import is_category, is_discrete, is_identifier
from logitkit.design.learn.inputs import missing_rows
from logitkit.formula import Formula

# What pandas and R call a column that has no name.
_UNNAMED = re.compile(rf"{UNNAMED}\d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__|__null_dask_index__")
_DIGITS_OF_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?")
_INDEX_NAME = re.compile(rf"{_UNNAMED.pattern}|(?i:row_?names?|row_?number|index)")


def read_or_reject(raw: RawColumn, case: str | None) -> Column | str:
    """Return the column, or the reason for leaving it out."""
    series = raw.series
    if not is_readable(series):
        return "neither numbers nor labels"
    if holds_dates(raw) or holds_periods(raw):
        return "dates"
    named_index = is_named_as_index(raw.name) and is_discrete(series)
    if named_index and raw.n_present == raw.n_rows == raw.n_distinct:
        return "a row index"
    if is_unnamed(raw.name):
        return "no name" if raw.n_present else "empty"
    if is_identifier(raw):
        return read_categorical(raw, case) if is_category(raw) else "an identifier"
    column = numbers_if_numeric(raw) or _reason_for_text(raw) or read_categorical(raw, case)
    if isinstance(column, NumericColumn) and _are_dates(column.values):
        return "dates"
    if isinstance(column, NumericColumn) and _is_serial(column, raw):
        return "a serial number"
    if not isinstance(column, str) and column.missing is not None and column.missing.all():
        return "empty"
    return column


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def is_named_as_index(name: str) -> bool:
    return _INDEX_NAME.fullmatch(name) is not None


def _reason_for_text(raw: RawColumn) -> str | None:
    """Return the reason to leave out a text column whose values seldom repeat, or None."""
    sample = sample_values(raw)
    if 2 * sample.n_unique() <= len(sample):
        return None
    distinct = raw.n_distinct - (raw.n_present < raw.n_rows)
    if 2 * distinct <= raw.n_present or distinct <= min(10, raw.n_rows - 1):
        return None
    words = np.mean([len(label.split()) for label in sample.cast(pl.String)])
    return "free text" if words > 3 else "labels that seldom repeat"


def without_constants(
    rows: Dataset, formula: Formula, left_out: dict[str, str]
) -> tuple[Dataset, Formula]:
    left_out |= dict.fromkeys(constants := _constants(rows), "constant")
    names = {column.name for column in rows.template.columns.all()}.difference(constants)
    if not names:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in [*left_out.items()][:8])
        raise InputError(
            f"No column is left to predict from.{reasons} A formula uses what it names."
        )
    if constants:
        rows = rows.without_columns(constants)
    return rows, replace(formula, terms=[term for term in formula.terms if term[0].name in names])


def _constants(rows: Dataset) -> list[str]:
    """Find constant columns. One value and blanks is not constant if it earns an indicator."""
    columns = rows.template.columns.all()
    if min(counts := count_values(rows), default=2) > 1:
        return []
    found = zip(columns, counts, missing_rows(rows), strict=True)
    return [column.name for column, count, m in found if count < 2 - m.needs_indicator]


def count_values(rows: Dataset) -> list[int]:
    """Count each column's distinct values, up to 2."""
    by_column = rows.partitions.reduce(lambda data: [*map(_two_values, data.columns.all())])
    return [min(len(set(values)), 2) for values in by_column]


def _two_values(column: Column) -> list[float]:
    """Return two different values if there are any, and otherwise at most one."""
    values = column.codes if isinstance(column, CategoricalColumn) else column.values
    if (missing := column.missing) is not None:
        values = values[~missing]
    for some in values[:100], values:
        if (differs := some != some[:1]).any():
            return [some[0], some[differs.argmax()]]
    return values[:1].tolist()


def _are_dates(values: Floats) -> bool:
    """Return whether the numbers are dates such as 201903 and 20190331."""
    first = next((value for value in values[:100].tolist() if value == value), 0)
    if not (190_000 < first < 210_000 or 19_000_000 < first < 21_000_000):
        return False
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    return len(distinct) > 2 and all(_DIGITS_OF_DATE.fullmatch(f"{x:.10g}") for x in distinct)


def _is_serial(column: NumericColumn, raw: RawColumn) -> bool:
    """Detect unique integers that are packed so closely that measurements would have repeated."""
    values, n = column.values, raw.n_rows
    head = values[:1000]
    if column.missing is not None or (head != head.round()).any() or len(set(head)) < len(head):
        return False
    expected_repeats = len(values) * n / (2 * np.ptp(values) + 2)
    counts_rows = values[0] in (0, 1) and len(values) == n >= 20 and (np.diff(values) == 1).all()
    return bool(counts_rows or (expected_repeats > 25 and raw.n_distinct == n))
