"""Which columns a fit by `target` leaves out, because they cannot predict new rows."""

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
    probe,
)
from logitkit.design.dataset import Dataset
from logitkit.design.learn.identifiers import is_category, is_discrete, is_identifier
from logitkit.design.learn.inputs import gaps
from logitkit.formula import Formula

# What pandas and R call a column that has no name.
_UNNAMED = re.compile(rf"{UNNAMED}\d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__|__null_dask_index__")
_DIGITS_OF_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?")
_INDEX_NAME = re.compile(rf"{_UNNAMED.pattern}|(?i:row_?names?|row_?number|index)")


def read_or_reject(cells: RawColumn, case: str | None) -> Column | str:
    """Return the column, or the reason for leaving it out."""
    series = cells.series
    if not is_readable(series):
        return "neither numbers nor labels"
    if holds_dates(cells) or holds_periods(cells):
        return "dates"
    named_index = is_named_as_index(cells.name) and is_discrete(series)
    if named_index and cells.n_present == cells.n_rows == cells.n_distinct:
        return "a row index"
    if is_unnamed(cells.name):
        return "no name" if cells.n_present else "empty"
    if is_identifier(cells):
        return read_categorical(cells, case) if is_category(cells) else "an identifier"
    column = numbers_if_numeric(cells) or _reason_for_text(cells) or read_categorical(cells, case)
    if isinstance(column, NumericColumn) and _are_dates(column.values):
        return "dates"
    if isinstance(column, NumericColumn) and _is_serial(column, cells):
        return "a serial number"
    if not isinstance(column, str) and column.missing is not None and column.missing.all():
        return "empty"
    return column


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def is_named_as_index(name: str) -> bool:
    return _INDEX_NAME.fullmatch(name) is not None


def _reason_for_text(cells: RawColumn) -> str | None:
    """Labels that seldom repeat."""
    sample = probe(cells)
    if 2 * sample.n_unique() <= len(sample):
        return None
    distinct = cells.n_distinct - (cells.n_present < cells.n_rows)
    if 2 * distinct <= cells.n_present or distinct <= min(10, cells.n_rows - 1):
        return None
    words = np.mean([len(label.split()) for label in sample.cast(pl.String)])
    return "free text" if words > 3 else "labels that seldom repeat"


def without_constants(
    rows: Dataset, formula: Formula, left_out: dict[str, str]
) -> tuple[Dataset, Formula]:
    left_out |= dict.fromkeys(constants := _constants(rows), "constant")
    names = {column.name for column in rows.outline.columns.all()}.difference(constants)
    if not names:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in [*left_out.items()][:8])
        raise InputError(
            f"No column is left to predict from.{reasons} A formula uses what it names."
        )
    if constants:
        rows = rows.without_columns(constants)
    return rows, replace(formula, terms=[term for term in formula.terms if term[0].name in names])


def _constants(rows: Dataset) -> list[str]:
    """One value and blanks, as in a tick box, is no constant if being missing may matter."""
    columns = rows.outline.columns.all()
    if min(counts := count_values(rows), default=2) > 1:
        return []
    found = zip(columns, counts, gaps(rows), strict=True)
    return [column.name for column, count, gap in found if count < 2 - gap.is_marked]


def count_values(rows: Dataset) -> list[int]:
    """For each column 0, 1, or 2 if it has more than one."""
    values = rows.partitions.reduce(
        lambda partition: [_two_values(own) for own in partition.columns.all()]
    )
    return [min(len(set(own)), 2) for own in values]


def _two_values(column: Column) -> list[float]:
    """They differ, if any two do."""
    values = column.codes if isinstance(column, CategoricalColumn) else column.values
    if (missing := column.missing) is not None:
        values = values[~missing]
    for some in values[:100], values:
        if (differs := some != some[:1]).any():
            return [some[0], some[differs.argmax()]]
    return values[:1].tolist()


def _are_dates(values: Floats) -> bool:
    """As in 201903 and 20190331."""
    first = next((value for value in values[:100].tolist() if value == value), 0)
    if not (190_000 < first < 210_000 or 19_000_000 < first < 21_000_000):
        return False
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    return len(distinct) > 2 and all(_DIGITS_OF_DATE.fullmatch(f"{own:.10g}") for own in distinct)


def _is_serial(column: NumericColumn, cells: RawColumn) -> bool:
    """Whole numbers packed so closely that measurements would have repeated."""
    values, n = column.values, cells.n_rows
    head = values[:1000]
    if column.missing is not None or (head != head.round()).any() or len(set(head)) < len(head):
        return False
    expected_repeats = len(values) * n / (2 * np.ptp(values) + 2)
    counts_rows = values[0] in (0, 1) and len(values) == n >= 20 and (np.diff(values) == 1).all()
    return bool(counts_rows or (expected_repeats > 25 and cells.n_distinct == n))
