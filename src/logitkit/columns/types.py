"""Numeric and categorical columns, and the parsing of numbers, dates and missing-value codes."""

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

_SAMPLE_SIZE = 100
_MIN_DATE_SHARE = 0.8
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
# Date formats that name the month, and so are unambiguous. Punctuation has become spaces.
_MONTH_NAME_FORMATS = "%d %B %Y", "%d%B%Y", "%B %d %Y"
_MICROSECONDS_A_DAY = 86_400e6
MissingValues = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class NumericColumn:
    name: str
    values: Floats
    missing: Mask | None  # None if no value is missing. Missing values are NaN.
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
    codes: Integers  # Indices into `levels`, or -1 where missing.
    levels: list[str]  # Some may have no rows.
    kind: LabelKind = "text"
    spellings: Sequence[str] = ()  # Other spellings of the levels.
    missing_values: Sequence[str] = ()  # Read as missing, as well as the standard markers.

    @property
    def missing(self) -> Mask | None:
        return self.codes < 0 if self.codes.min(initial=0) < 0 else None

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])

    def totals(self, weights: Floats | None = None) -> Floats:
        """Return the total weight of each level, followed by that of the missing rows."""
        totals = np.bincount(self.codes + 1, weights, len(self.levels) + 1)
        return np.concatenate([totals[1:], totals[:1]], dtype=float)

    def recoded(self, indices: list[int]) -> Integers:
        """Return the codes with level i mapped to `indices[i]`."""
        if indices == list(range(len(indices))):
            return self.codes
        return np.array([*indices, -1], dtype=np.int32).take(self.codes)


Column = NumericColumn | CategoricalColumn


def _if_any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def sample_values(raw: RawColumn) -> pl.Series:
    """Return the non-null values of about 100 evenly spaced rows."""
    present = raw.series.drop_nulls()
    if raw.counts is None or present.is_empty():
        return present.gather_every(len(present) // _SAMPLE_SIZE + 1)
    ends = raw.counts[raw.series.is_not_null().to_numpy()].cumsum()
    rows = np.arange(0, ends[-1], ends[-1] // _SAMPLE_SIZE + 1)
    return present.gather(ends.searchsorted(rows, "right"))


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def holds_dates(raw: RawColumn, share: float = _MIN_DATE_SHARE) -> bool:
    if raw.series.dtype != pl.String:
        return raw.series.dtype in (pl.Date, pl.Datetime, pl.Time)
    return _share_matching(_DATE, raw) > share


def holds_periods(raw: RawColumn) -> bool:
    """Return whether the column holds months or quarters of given years, such as Mar-2011."""
    return raw.series.dtype == pl.String and _share_matching(_PERIOD, raw) > _MIN_DATE_SHARE


def _share_matching(pattern: re.Pattern[str], raw: RawColumn) -> float:
    present = [v.strip() for v in sample_values(raw) if not number_text.is_missing_marker(v)]
    return sum(1 for value in present if pattern.fullmatch(value)) / max(len(present), 1)


def numbers_if_numeric(raw: RawColumn) -> NumericColumn | None:
    """Return None for a categorical column. Refuse one that is numeric but for a few words."""
    series = raw.series
    if series.dtype in (pl.Enum, pl.Categorical, pl.Boolean):
        return None
    if series.dtype != pl.String or holds_dates(raw):
        return read_numeric(raw)
    if not number_text.are_mostly_numbers(sample_values(raw).to_list()):
        return None
    numbers, words, decimal, unit = number_text.parse(raw)
    if words.is_empty():
        if series.str.strip_chars().str.contains(number_text.LEADING_ZERO).any():
            return None  # Values like 007 are codes.
        return replace(_numeric_column(raw, numbers), decimal=decimal, unit=unit)
    n_words, n_numbers = raw.count(words), raw.count(numbers.is_not_null().arg_true())
    rare = n_words <= max(1, raw.count(range(len(series))) / 100)
    few_kinds = (
        series.gather(words).n_unique() <= min(20, numbers.n_unique() / 4)
        and numbers.n_unique() > 12
    )
    if few_kinds or (rare and n_numbers > n_words):
        remedy = "Correct those cells, or name it in missing_values or categorical."
        raise _non_numeric_error(raw, words, remedy)
    return None


def read_numeric(raw: RawColumn, expects_dates: bool = False) -> NumericColumn:
    """Read a column that must be numeric. True is 1, and a date is its days since 1970."""
    series = raw.series
    if raw.value_codes is not None:
        return _numeric_column(raw, raw.coded())
    if series.dtype == pl.Boolean:
        return replace(_numeric_column(raw, series), is_boolean=True)
    if series.dtype.is_numeric() or series.dtype == pl.Null:
        return _numeric_column(raw, series)
    if series.dtype == pl.Duration:
        days = series.dt.total_microseconds() / _MICROSECONDS_A_DAY
        return _numeric_column(raw, days, "duration")
    if series.dtype in (pl.Date, pl.Datetime):
        return _numeric_column(raw, series.dt.epoch("us") / _MICROSECONDS_A_DAY, "date")
    check_readable(raw)
    if holds_dates(raw, 0.0 if expects_dates else _MIN_DATE_SHARE) or holds_periods(raw):
        return _numeric_column(raw, _parse_dates(raw).dt.epoch("us") / _MICROSECONDS_A_DAY, "date")
    numbers, words, decimal, unit = number_text.parse(raw)
    if words.is_empty():
        return replace(_numeric_column(raw, numbers), decimal=decimal, unit=unit)
    text = series.cast(pl.String).str.strip_chars().str.to_lowercase()
    if text.gather(words).is_in([*TRUTHS]).all():
        truth = text.replace_strict(TRUTHS, default=None, return_dtype=pl.Float64)
        return _numeric_column(raw, numbers.zip_with(truth.is_null(), truth))
    raise _non_numeric_error(raw, words, "Correct or empty those cells.")


def _parse_dates(raw: RawColumn) -> pl.Series:
    """Parse dates, refusing ambiguous ones like 01/02/2024. A month is read as its first day."""
    text = raw.series.cast(pl.String).str.strip_chars()
    iso = text.str.replace(" ?(Z|UTC|GMT)$", "+00:00").str.replace(r" ([+-]\d\d:?\d\d)$", "${1}")
    iso = iso.str.replace_all("/", "-").str.replace(" ", "T")
    iso = iso.str.replace(r"^\d{4}-\d\d$", "${0}-01")
    iso = iso.set(~iso.str.contains(r"^\d{4}-").fill_null(False), None)
    formats = "%F", "%FT%H:%M", "%FT%H:%M%#z", "%FT%T%.f", "%FT%T%.f%#z"
    readings = [iso.str.to_datetime(f, time_zone="UTC", strict=False) for f in formats]
    if iso.null_count() > text.null_count():
        named = text.str.replace_all("[-,./ ]+", " ").str.replace(r"^\pL+ \d{4}$", "1 ${0}")
        named = named.set(~named.str.contains(r"\D\d{4}$").fill_null(False), None)
        readings += [
            named.str.to_datetime(f, time_zone="UTC", strict=False) for f in _MONTH_NAME_FORMATS
        ]
    dates = pl.select(pl.coalesce(readings)).to_series()
    if (unread := dates.is_null() & ~number_text.are_missing(text)).any():
        raise BadRows(
            f"{raw.where(unread.arg_true()[0])}, which is not a date that can be read only one "
            "way. Write dates as 2024-01-31, or name the column in categorical.",
            unread.arg_true().to_numpy(),
            raw.name,
            f"{raw.name} is not a date like 2024-01-31",
        )
    return dates


def is_readable(series: pl.Series) -> bool:
    dtype = series.dtype
    others = pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null
    return dtype.is_numeric() or dtype.is_temporal() or dtype in others


def check_readable(raw: RawColumn) -> None:
    if not is_readable(raw.series):
        raise InputError(
            f"Column {raw.name!r} holds values that are neither numbers nor labels. "
            "Convert it, or leave it out."
        )


def _non_numeric_error(raw: RawColumn, rows: pl.Series, remedy: str) -> InputError:
    count = raw.count(rows)
    others = f" ({counted(count, 'such cell')} were found)" if count > 1 else ""
    if count <= 3 and raw.n_rows > 20 and raw.is_near_an_end(rows[0]):
        remedy += " If that row is a further header line, a total or a footnote, remove it."
    message = f"{raw.where(rows[0])}, where a number is expected{others}. {remedy}"
    return BadRows(message, rows.to_numpy(), raw.name, f"{raw.name} is not a number")


def _numeric_column(
    raw: RawColumn, numbers: pl.Series, kind: NumberKind = "number"
) -> NumericColumn:
    numbers = numbers if numbers.dtype in (pl.Float64, pl.Int64) else numbers.cast(pl.Float64)
    values = np.asarray(numbers.to_numpy(), float)
    if codes := raw.missing_values or ():  # Text such as -9,999 is only now a number.
        values = np.where(np.isin(values, numeric_codes(codes, kind)), np.nan, values)
    with np.errstate(all="ignore"):
        if np.isfinite(np.dot(values, values)):
            return NumericColumn(raw.name, values, None, kind, missing_values=codes)
    if (infinite := np.isinf(values)).any():
        raise BadRows(
            f"{raw.where(int(infinite.argmax()))}, and infinite values cannot be used. "
            "Correct that cell, or empty it to make it missing.",
            infinite.nonzero()[0],
            raw.name,
            f"{raw.name} is infinite",
        )
    return NumericColumn(raw.name, values, _if_any(np.isnan(values)), kind, missing_values=codes)


def numeric_codes(codes: Sequence[str], kind: NumberKind = "number") -> list[float]:
    """Return the missing-value codes that a column of this kind could hold, with dates in days."""
    if kind != "date":
        return [float(code) for code in codes if number_text.is_plain(code) or code == "inf"]
    days = pl.Series(codes, dtype=pl.String).str.to_date("%F", strict=False).drop_nulls()
    return days.cast(pl.Int32).cast(pl.Float64).to_list()


def without_codes(raw: RawColumn, codes: Sequence[str] | None) -> RawColumn:
    """Replace missing-value codes with null, and record them so that the model can store them."""
    series = raw.series
    if not codes or not is_readable(series) or series.dtype == pl.Duration:
        return raw if codes is None else replace(raw, missing_values=codes)
    numbers = pl.Series(numeric_codes(codes), dtype=pl.Float64)
    if raw.value_codes is not None:  # A labelled value may be named by its number.
        pairs = zip(cast(pl.Enum, series.dtype).categories, raw.value_codes, strict=True)
        codes = [*codes, *(label for label, code in pairs if code in numbers)]
    if series.dtype.is_numeric():
        precision = series.dtype if series.dtype.is_float() else pl.Float64
        is_code = series.cast(precision).is_in(numbers.cast(precision).implode())
    else:
        text = series.cast(pl.String).str.strip_chars()
        as_numbers = text.cast(pl.Float64, strict=False)
        is_code = text.is_in([*codes]) | as_numbers.is_in(numbers.implode())
    kept = pl.when(is_code.fill_null(False)).then(None).otherwise(series)
    return replace(raw, series=pl.select(kept).to_series(), missing_values=codes)


def read_without_codes(
    table: Table, names: Sequence[str], as_text: Collection[str], codes: MissingValues
) -> tuple[int, dict[str, RawColumn]]:
    n_rows, columns = table.read(names, as_text)
    return n_rows, {raw.name: without_codes(raw, codes.get(raw.name)) for raw in columns}
