"""Parse numbers as people write them (1,234.5, 1.234,5, $12, 7 %, (40)) and missing markers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import NamedTuple

import polars as pl

from logitkit._utils.errors import InputError
from logitkit.columns.raw import RawColumn

# Compared in lower case. The signs and words added for numbers could be real labels elsewhere.
MISSING_LABELS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "(null)", "#null!", "\\n"}
)
# Stata's missing-value codes, and the errors of a spreadsheet formula over an empty cell.
MISSING_CODES = frozenset(
    {".", *(f".{sign}" for sign in f"_{ascii_lowercase}"), "#n/a", "#div/0!", "#value!", "#num!"}
)
MISSING_NUMBERS = (
    MISSING_LABELS | MISSING_CODES | {"-", "--", "\u2013", "\u2014", "..", "missing", "nil"}
)

# Chinese and Japanese keyboards type ASCII in a second, wider form.
FROM_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_UNITS = "[$€£¥￥₹₩%]"
_GROUP_SIGN = "[ \u00a0\u202f'\u2019]"
_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_PLAIN = re.compile(rf"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_ANY_NUMBER = re.compile(
    rf"[\s(+\u2212-]*{_UNITS}?[\s(+-]*[.,]?[0-9][0-9.,\s'\u2019]*{_EXPONENT}[\s)]*{_UNITS}?\)?"
)
LEADING_ZERO = "^0[0-9]+$"


def _number_pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{2}})*(?:(?:{group}|{_GROUP_SIGN})[0-9]{{3}})+)"
    return f"^[+-]?(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+){_EXPONENT}$"


_PATTERNS = {mark: _number_pattern(mark) for mark in ".,"}


def are_plain(cells: Sequence[str], decimal: str | None) -> bool:
    """Return whether `float` is likely to parse a column that starts with these cells."""
    nonblank = [cell for cell in cells if cell]
    if decimal != "." and all("." not in c or _LIKE_THOUSANDS.fullmatch(c) for c in nonblank):
        return False
    return bool(nonblank) and all(map(_PLAIN.fullmatch, nonblank))


def is_plain(label: str) -> bool:
    return _PLAIN.fullmatch(label) is not None


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell.translate(FROM_FULL_WIDTH)) is not None


def is_missing_marker(cell: str) -> bool:
    return cell.strip().lower() in MISSING_NUMBERS


def are_mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell.strip() for cell in cells if not is_missing_marker(cell)]
    numbers = list(filter(is_number, present))
    return 2 * len(numbers) >= len(present) or 4 * len(set(numbers)) > 3 * len(set(present))


def decimal_mark(columns: Sequence[Sequence[str]], delimiter: str) -> str | None:
    """Return the mark that the unambiguous numbers use, or else the one the delimiter implies."""
    if delimiter == ",":
        return "."
    marks: set[str] = set()
    for column in columns:
        cells = [re.sub(_UNITS, "", cell).strip() for cell in column]
        cells = [cell for cell in cells if not is_missing_marker(cell)]
        fitting = [
            mark for mark, regex in _PATTERNS.items() if all(re.match(regex, c) for c in cells)
        ]
        marks.update(fitting if len(fitting) == 1 else ())
    if len(marks) == 1:
        return marks.pop()
    has_commas = any("," in cell for column in columns for cell in column)
    return None if delimiter == ";" or has_commas else "."


class Parsed(NamedTuple):
    numbers: pl.Series
    invalid: pl.Series  # The indices of rows that are neither numeric nor missing.
    decimal: str | None = None  # The mark that was used, if one had to be chosen.
    unit: str | None = None


def parse(raw: RawColumn) -> Parsed:
    text = raw.series.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    decimal = unit = None
    may_group = raw.decimal != "." and text.str.contains(".", literal=True).any()
    if may_group or not are_missing(text.filter(numbers.is_null()).unique()).all():
        narrow = text.str.replace_many([*map(chr, FROM_FULL_WIDTH)], [*FROM_FULL_WIDTH.values()])
        numbers, decimal = _parse_formatted(raw, narrow.str.strip_chars())
        unit = next(iter(narrow.str.extract(_UNITS, 0).drop_nulls()), None)
    unread = numbers.is_null().arg_true()
    return Parsed(numbers, unread.filter(~are_missing(text.gather(unread))), decimal, unit)


def as_numbers_if_plain(raw: RawColumn) -> RawColumn:
    """Convert text to floats if it holds only plain numbers and missing-value markers."""
    text = raw.series
    if text.dtype != pl.String:
        return raw
    head = [cell or "" for cell in text.head(50)]
    if not are_plain([c for c in head if not is_missing_marker(c)], raw.decimal):
        return raw
    numbers = text.cast(pl.Float64, strict=False)
    is_plain = are_missing(text.filter(numbers.is_null()).unique()).all()
    if is_plain and not text.str.contains(LEADING_ZERO).any():
        return replace(raw, series=numbers)
    return raw


def are_missing(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in([*MISSING_NUMBERS]).fill_null(True)


def _parse_formatted(raw: RawColumn, text: pl.Series) -> tuple[pl.Series, str]:
    bare = (
        text.str.replace(rf"\s*{_UNITS}\s*", "")
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.*)\)$", "-${1}")
    )
    readings = {}
    for mark, pattern in _PATTERNS.items():
        digits = bare.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(mark, ".", literal=True)
        is_valid = bare.str.contains(pattern).fill_null(False)
        readings[mark] = digits.cast(pl.Float64, strict=False).set(~is_valid, None)
    mark = _choose_mark(raw, *readings.values())
    numbers = readings[mark]
    spelled = text.cast(pl.Float64, strict=False)  # Infinities, to be reported as such.
    _check_units(raw, text, numbers)
    return numbers.zip_with(spelled.is_finite().fill_null(True), spelled), mark


def _choose_mark(raw: RawColumn, point: pl.Series, comma: pl.Series) -> str:
    """Let the unambiguous cells choose the decimal mark, unless they are few enough to be typos."""
    lead = comma.null_count() - point.null_count()
    ambiguous = (point != comma).arg_true()
    could_be_typos = abs(lead) <= min(2, len(ambiguous) / 20)
    if not raw.is_decimal_given and not could_be_typos:
        return "." if lead > 0 else ","
    if raw.decimal is None and len(ambiguous):
        raise InputError(
            f"{raw.where(ambiguous[0])}, where the mark could be a decimal point or could "
            "separate thousands. Set decimal to '.' or ','."
        )
    return raw.decimal or "."


def _check_units(raw: RawColumn, text: pl.Series, numbers: pl.Series) -> None:
    """Refuse mixed units, such as $12 with €12, or 12% with 0.12. $12 with 12 is allowed."""
    units = text.str.extract(_UNITS, 0).fill_null("").set((numbers == 0).fill_null(True), None)
    if not (units == "%").any():
        units = units.replace("", None)
    if len(firsts := units.is_not_null().arg_true().gather(units.drop_nulls().arg_unique())) > 1:
        raise InputError(
            f"{raw.where(firsts[1])}, but {text[firsts[0]]!r} in row {raw.row(firsts[0]):,}. "
            "Write the whole column in one unit."
        )
