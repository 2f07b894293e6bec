"""Which columns a fit by `target` leaves out, because they cannot predict new rows."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from logitkit.arrays import Mask
from logitkit.data.cells import UNNAMED, Cells
from logitkit.data.columns import (
    Column,
    Labels,
    Numbers,
    holds_dates,
    is_readable,
    numbers_if_numeric,
    probe,
)
from logitkit.data.labels import read_labels

_INDEX_NAME = re.compile(
    rf"{UNNAMED}\d+|\.\.\.1|(?i:row_?names?|row_?number|index)|__index_level_\d+__"
)
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)([\W_]|$))|[a-z](Id|ID)$|编号|序号")
# An identifier shared by this many rows, such as a shop's, is a useful category.
_ROWS_PER_LEVEL = 20


def read_or_reject(cells: Cells, case: str | None) -> Column | str:
    """Return the column, or the reason for leaving it out."""
    series, named_id = cells.series, is_named_as_identifier(cells.name)
    if not is_readable(series):
        return "neither numbers nor labels"
    if holds_dates(cells):
        return "dates"
    named_index = _INDEX_NAME.fullmatch(cells.name) and _is_discrete(series)
    if named_index and series.count() == len(series) == series.n_unique():
        return "a row index"
    if named_id and _is_discrete(series) and (distinct := series.n_unique()) > 2:
        is_category = _ROWS_PER_LEVEL * distinct <= len(series)
        return read_labels(cells, case) if is_category else "an identifier"
    column = numbers_if_numeric(cells) or _reason_for_text(series) or read_labels(cells, case)
    if isinstance(column, Numbers) and _is_serial(column):
        return "a serial number"
    if not isinstance(column, str) and column.missing is not None and column.missing.all():
        return "empty"
    return column


def is_named_as_identifier(name: str) -> bool:
    return _IDENTIFIER_NAME.search(name) is not None


def _is_discrete(series: pl.Series) -> bool:
    return not series.dtype.is_float() or bool((series == series.round()).all())


def _reason_for_text(series: pl.Series) -> str | None:
    """Labels that seldom repeat."""
    sample = probe(series)
    if 2 * sample.n_unique() <= len(sample):
        return None
    distinct = series.drop_nulls().n_unique()
    if 2 * distinct <= series.count() or distinct <= min(10, len(series) - 1):
        return None
    words = np.mean([len(label.split()) for label in sample.cast(pl.String)])
    return "free text" if words > 3 else "labels that seldom repeat"


def is_constant(column: Column, may_matter: Callable[[Mask], bool]) -> bool:
    """One value and blanks, as in a tick box, is no constant if being missing `may_matter`."""
    values = column.codes if isinstance(column, Labels) else column.values
    if (missing := column.missing) is not None:
        if may_matter(missing):
            return bool(missing.all())
        values = values[~missing]
    return bool((values[:100] == values[:1]).all() and (values == values[:1]).all())


def _is_serial(column: Numbers) -> bool:
    """Whole numbers packed so closely that measurements would have repeated."""
    values, n = column.values, len(column.values)
    head = values[:1000]
    if column.missing is not None or (head != head.round()).any() or len(set(head)) < len(head):
        return False
    expected_repeats = n * n / (2 * np.ptp(values) + 2)
    counts_rows = values[0] in (0, 1) and n >= 20 and (np.diff(values) == 1).all()
    return bool(counts_rows or (expected_repeats > 25 and len(np.unique(values)) == n))
