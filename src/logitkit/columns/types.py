"""Columns with a meaning: numbers or labels, with their missing values found."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats, Integers, Mask, Rows
from logitkit._utils.errors import BadRows, InputError, counted
from logitkit.columns import number_text
from logitkit.columns.raw import RawColumn, Table

LabelKind = Literal["text", "number", "yes_no"]
NumberKind = Literal["number", "date", "duration"]  # The last two are in days.

TRUTHS = {"yes": 1, "true": 1, "y": 1, "t": 1, "no": 0, "false": 0, "n": 0, "f": 0}

_PROBE = 100
_MOSTLY = 0.8
_PLAIN = pl.Float64, pl.Int64
_YEAR = r"(?:19|20)\d\d"
_MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?/\d\d?/\d{2,4}|\d\d?[-.]\d\d?[-.]\d{4}|\d\d-\d\d-\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9}\.? \d\d?, \d{4}"
    rf"|\d\d?{_MONTH}\d{{2,4}})([ T:]\d\d?:\d\d.*)?"
)
_PERIOD = re.compile(
    rf"{_MONTH}[-/ ,.']*(\d\d|{_YEAR})|(\d\d?|{_YEAR})[-/ ]?{_MONTH}|{_YEAR}[-/mM](0[1-9]|1[0-2])"
    rf"|(0?[1-9]|1[0-2])[-/]{_YEAR}|{_YEAR}(m[1-9]|[- ]?[qQ][1-4]|年\d\d?月)|[qQ][1-4][-/ ]?{_YEAR}"
)
# Layouts that name the month, and so can be read in only one way. Signs have become spaces.
_NAMED_LAYOUTS = "%d %B %Y", "%d%B%Y", "%B %d %Y"
_MICROSECONDS_A_DAY = 86_400e6
MissingValues = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class NumericColumn:
    name: str
    values: Floats
    missing: Mask | None  # None if nothing is. Missing values are NaN.
    kind: NumberKind = "number"
    decimal: str | None = None  # The mark that its text was read with, if one had to be chosen.
    unit: str | None = None  # The sign that was written with it, such as $ or %.
    is_boolean: bool = False
    missing_values: Sequence[str] = ()  # Codes that were read as missing.

    @property
    def is_percent(self) -> bool:
        return self.unit == "%"

    def take(self, rows: Rows) -> Self:
        missing = None if self.missing is None else _if_any(self.missing[rows])
        return replace(self, values=self.values[rows], missing=missing)


@dataclass(frozen=True, slots=True)
class CategoricalColumn:
    name: str
    codes: Integers  # Places in `labels`, or -1 where missing.
    levels: list[str]  # Some may have no rows.
    kind: LabelKind = "text"
    spellings: Sequence[str] = ()  # Other ways in which they were written.
    missing_values: Sequence[str] = ()  # Read as missing, beside the markers of their kind.

    @property
    def missing(self) -> Mask | None:
        return self.codes < 0 if self.codes.min(initial=0) < 0 else None

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])

    def totals(self, weights: Floats | None = None) -> Floats:
        """The weight of each label, then that of the missing rows."""
        totals = np.bincount(self.codes + 1, weights, len(self.levels) + 1)
        return np.concatenate([totals[1:], totals[:1]], dtype=float)

    def recoded(self, indices: list[int]) -> Integers:
        """Give each row its label's new place."""
        if indices == list(range(len(indices))):
            return self.codes
        return np.array([*indices, -1], dtype=np.int32).take(self.codes)


Column = NumericColumn | CategoricalColumn


def _if_any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def probe(cells: RawColumn) -> pl.Series:
    """The values in a few evenly spread rows."""
    present = cells.series.drop_nulls()
    if cells.counts is None or present.is_empty():
        return present.gather_every(len(present) // _PROBE + 1)
    ends = cells.counts[cells.series.is_not_null().to_numpy()].cumsum()
    return present.gather(
        ends.searchsorted(np.arange(0, ends[-1], ends[-1] // _PROBE + 1), "right")
    )


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def holds_dates(cells: RawColumn, share: float = _MOSTLY) -> bool:
    if cells.series.dtype != pl.String:
        return cells.series.dtype in (pl.Date, pl.Datetime, pl.Time)
    return _share_like(_DATE, cells) > share


def holds_periods(cells: RawColumn) -> bool:
    """Months or quarters of given years, such as Mar-2011."""
    return cells.series.dtype == pl.String and _share_like(_PERIOD, cells) > _MOSTLY


def _share_like(pattern: re.Pattern[str], cells: RawColumn) -> float:
    present = [value.strip() for value in probe(cells) if not number_text.is_marker(value)]
    return sum(1 for value in present if pattern.fullmatch(value)) / max(len(present), 1)


def numbers_if_numeric(cells: RawColumn) -> NumericColumn | None:
    """Return None for a column of labels. Refuse one that is numeric but for a few words."""
    series = cells.series
    if series.dtype in (pl.Enum, pl.Categorical, pl.Boolean):
        return None
    if series.dtype != pl.String or holds_dates(cells):
        return read_numeric(cells)
    if not number_text.are_mostly_numbers(probe(cells).to_list()):
        return None
    numbers, words, decimal, unit = number_text.parse(cells)
    if words.is_empty():
        are_codes = series.str.strip_chars().str.contains(number_text.LEADING_ZERO).any()
        return None if are_codes else replace(_checked(cells, numbers), decimal=decimal, unit=unit)
    n_words, n_numbers = cells.count(words), cells.count(numbers.is_not_null().arg_true())
    rare = n_words <= max(1, cells.count(range(len(series))) / 100)
    few_kinds = (
        series.gather(words).n_unique() <= min(20, numbers.n_unique() / 4)
        and numbers.n_unique() > 12
    )
    if few_kinds or (rare and n_numbers > n_words):
        raise _stray_word(
            cells, words, "Correct those cells, or name it in missing_values or categorical."
        )
    return None


def read_numeric(cells: RawColumn, expects_dates: bool = False) -> NumericColumn:
    """Read a column that must be numeric. True is 1, and a date is its days since 1970."""
    series = cells.series
    if cells.value_codes is not None:
        return _checked(cells, cells.coded())
    if series.dtype == pl.Boolean:
        return replace(_checked(cells, series), is_boolean=True)
    if series.dtype.is_numeric() or series.dtype == pl.Null:
        return _checked(cells, series)
    if series.dtype == pl.Duration:
        return _checked(cells, series.dt.total_microseconds() / _MICROSECONDS_A_DAY, "duration")
    if series.dtype in (pl.Date, pl.Datetime):
        return _checked(cells, series.dt.epoch("us") / _MICROSECONDS_A_DAY, "date")
    check_readable(cells)
    if holds_dates(cells, 0.0 if expects_dates else _MOSTLY) or holds_periods(cells):
        return _checked(cells, _written_dates(cells).dt.epoch("us") / _MICROSECONDS_A_DAY, "date")
    numbers, words, decimal, unit = number_text.parse(cells)
    if words.is_empty():
        return replace(_checked(cells, numbers), decimal=decimal, unit=unit)
    text = series.cast(pl.String).str.strip_chars().str.to_lowercase()
    if text.gather(words).is_in([*TRUTHS]).all():
        truth = text.replace_strict(TRUTHS, default=None, return_dtype=pl.Float64)
        return _checked(cells, numbers.zip_with(truth.is_null(), truth))
    raise _stray_word(cells, words, "Correct or empty those cells.")


def _written_dates(cells: RawColumn) -> pl.Series:
    """Not 01/02/2024, which means different days in different countries. A month is its first."""
    text = cells.series.cast(pl.String).str.strip_chars()
    iso = text.str.replace(" ?(Z|UTC|GMT)$", "+00:00").str.replace(r" ([+-]\d\d:?\d\d)$", "${1}")
    iso = (
        iso.str.replace_all("/", "-").str.replace(" ", "T").str.replace(r"^\d{4}-\d\d$", "${0}-01")
    )
    iso = iso.set(~iso.str.contains(r"^\d{4}-").fill_null(False), None)
    layouts = "%F", "%FT%H:%M", "%FT%H:%M%#z", "%FT%T%.f", "%FT%T%.f%#z"
    readings = [iso.str.to_datetime(f, time_zone="UTC", strict=False) for f in layouts]
    if iso.null_count() > text.null_count():
        named = text.str.replace_all("[-,./ ]+", " ").str.replace(r"^\pL+ \d{4}$", "1 ${0}")
        named = named.set(~named.str.contains(r"\D\d{4}$").fill_null(False), None)
        readings += [
            named.str.to_datetime(f, time_zone="UTC", strict=False) for f in _NAMED_LAYOUTS
        ]
    dates = pl.select(pl.coalesce(readings)).to_series()
    if (unread := dates.is_null() & ~number_text.are_missing(text)).any():
        raise BadRows(
            f"{cells.where(unread.arg_true()[0])}, which is not a date that can be read only one "
            "way. Write dates as 2024-01-31, or name the column in categorical.",
            unread.arg_true().to_numpy(),
            cells.name,
            f"{cells.name} is not a date like 2024-01-31",
        )
    return dates


def is_readable(series: pl.Series) -> bool:
    dtype = series.dtype
    others = pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null
    return dtype.is_numeric() or dtype.is_temporal() or dtype in others


def check_readable(cells: RawColumn) -> None:
    if not is_readable(cells.series):
        raise InputError(
            f"Column {cells.name!r} holds values that are neither numbers nor labels. "
            "Convert it, or leave it out."
        )


def _stray_word(cells: RawColumn, rows: pl.Series, remedy: str) -> InputError:
    count = cells.count(rows)
    others = f" ({counted(count, 'such cell')} were found)" if count > 1 else ""
    if count <= 3 and cells.n_rows > 20 and cells.is_near_an_end(rows[0]):
        remedy += " If that row is a further header line, a total or a footnote, remove it."
    message = f"{cells.where(rows[0])}, where a number is expected{others}. {remedy}"
    return BadRows(message, rows.to_numpy(), cells.name, f"{cells.name} is not a number")


def _checked(cells: RawColumn, numbers: pl.Series, kind: NumberKind = "number") -> NumericColumn:
    values = (
        np.asarray(numbers.to_numpy(), float)
        if numbers.dtype in _PLAIN
        else numbers.cast(pl.Float64).to_numpy()
    )
    if codes := cells.missing_values or ():  # Text such as -9,999 is only now a number.
        values = np.where(np.isin(values, numeric_codes(codes, kind)), np.nan, values)
    with np.errstate(all="ignore"):
        if np.isfinite(np.dot(values, values)):
            return NumericColumn(cells.name, values, None, kind, missing_values=codes)
    if (infinite := np.isinf(values)).any():
        raise BadRows(
            f"{cells.where(int(infinite.argmax()))}, and infinite values cannot be used. "
            "Correct that cell, or empty it to make it missing.",
            infinite.nonzero()[0],
            cells.name,
            f"{cells.name} is infinite",
        )
    return NumericColumn(cells.name, values, _if_any(np.isnan(values)), kind, missing_values=codes)


def numeric_codes(codes: Sequence[str], kind: NumberKind = "number") -> list[float]:
    """Those that a column of this kind could hold, with dates in days."""
    if kind != "date":
        return [float(code) for code in codes if number_text.is_plain(code) or code == "inf"]
    days = pl.Series(codes, dtype=pl.String).str.to_date("%F", strict=False).drop_nulls()
    return days.cast(pl.Int32).cast(pl.Float64).to_list()


def without_codes(cells: RawColumn, codes: Sequence[str] | None) -> RawColumn:
    """With null in place of each code. The column remembers them, for its model to keep."""
    series = cells.series
    if not codes or not is_readable(series) or series.dtype == pl.Duration:
        return cells if codes is None else replace(cells, missing_values=codes)
    numbers = pl.Series(numeric_codes(codes), dtype=pl.Float64)
    if cells.value_codes is not None:  # A labelled value may be named by its number.
        pairs = zip(cast(pl.Enum, series.dtype).categories, cells.value_codes, strict=True)
        codes = [*codes, *(label for label, code in pairs if code in numbers)]
    if series.dtype.is_numeric():
        precision = series.dtype if series.dtype.is_float() else pl.Float64
        is_code = series.cast(precision).is_in(numbers.cast(precision).implode())
    else:
        text = series.cast(pl.String).str.strip_chars()
        as_numbers = text.cast(pl.Float64, strict=False)
        is_code = text.is_in([*codes]) | as_numbers.is_in(numbers.implode())
    kept = pl.when(is_code.fill_null(False)).then(None).otherwise(series)
    return replace(cells, series=pl.select(kept).to_series(), missing_values=codes)


def read_without_codes(
    table: Table, names: Sequence[str], as_text: Collection[str], codes: MissingValues
) -> tuple[int, dict[str, RawColumn]]:
    n_rows, cells = table.read(names, as_text)
    return n_rows, {own.name: without_codes(own, codes.get(own.name)) for own in cells}
