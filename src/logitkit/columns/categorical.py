"""Read categorical columns: merge the spellings of each level, order the levels, and find one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from logitkit._utils.arrays import Integers
from logitkit._utils.errors import InputError, listing
from logitkit.columns import number_text
from logitkit.columns.raw import FEW_ROWS, RawColumn
from logitkit.columns.types import TRUTHS, CategoricalColumn, LabelKind, check_readable

_YES_NO_PAIRS = ({"yes", "no"}, {"true", "false"}, {"y", "n"}, {"t", "f"})
_CASELESS = {"yes", "no", "true", "false"}
_SMALL_RANGE = 1000
_SPREADSHEET_ERROR = re.compile(r"#(REF!|NAME\?|SPILL!|CALC!|GETTING_DATA)")


def factorize(raw: RawColumn) -> CategoricalColumn:
    """Encode a column's distinct values. Nothing is merged, and only nulls are missing."""
    check_readable(raw)
    series = raw.series.fill_nan(None) if raw.series.dtype.is_float() else raw.series
    if series.dtype == pl.Duration:
        series = series.dt.to_string("polars")
    kind: LabelKind = "number" if series.dtype.is_numeric() else "text"
    if series.dtype == pl.Boolean:
        levels, codes = ["False", "True"], series
    elif isinstance(series.dtype, pl.Enum):
        levels = series.dtype.categories.to_list()
        codes = series.to_physical()
    elif len(series) <= FEW_ROWS and (series.dtype == pl.String or series.dtype.is_integer()):
        values = series.to_list()
        seen = dict.fromkeys(value for value in values if value is not None)
        indices = {value: index for index, value in enumerate(seen)}
        numbered = np.array([indices.get(value, -1) for value in values], dtype=np.int32)
        return CategoricalColumn(raw.name, numbered, list(map(str, indices)), kind)
    elif series.dtype.is_numeric():
        return _factorize_numbers(raw.name, series)
    else:
        categories = pl.Categories.random()
        coded = series.cast(pl.String).cast(pl.Categorical(categories))
        distinct = coded.unique().drop_nulls()
        levels = [""] * (int(distinct.to_physical().to_numpy().max(initial=0)) + 1)
        for code, label in zip(distinct.to_physical(), distinct, strict=True):
            levels[code] = label
        codes = coded.to_physical()
    return CategoricalColumn(raw.name, _as_array(codes), levels, kind)


def _as_array(codes: pl.Series) -> Integers:
    if codes.has_nulls():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return codes.to_numpy().astype(np.int32, copy=False)


def _factorize_numbers(name: str, series: pl.Series) -> CategoricalColumn:
    if series.dtype.is_integer() and series.count():
        low, high = int(str(series.min())), int(str(series.max()))
        if high - low < min(_SMALL_RANGE, len(series)) and abs(low) < 2**31:
            codes = _as_array(series.cast(pl.Int64) - low if low else series)
            return CategoricalColumn(name, codes, [str(n) for n in range(low, high + 1)], "number")
    distinct = series.unique().drop_nulls().sort()
    codes = _as_array(distinct.search_sorted(series).set(series.is_null(), None))
    return CategoricalColumn(name, codes, distinct.cast(pl.String).to_list(), "number")


def read_categorical(
    raw: RawColumn, case: str | None = None, is_target: bool = False
) -> CategoricalColumn:
    """Merge the spellings of each level, and sort by declared order, value or code point."""
    spelled = factorize(raw)
    counts = spelled.totals(raw.counts)[:-1]
    present = {tidy(label) for label, count in zip(spelled.levels, counts, strict=True) if count}
    codes = {label for label in present if label.lower() in number_text.MISSING_CODES}
    kind = _kind(present - codes, raw.decimal)
    markers = missing_markers(kind) | (number_text.MISSING_LABELS if is_target else frozenset())
    missing_values = _missing_values(raw, present - codes, codes, kind)
    for broken in sorted(filter(_SPREADSHEET_ERROR.fullmatch, present.difference(missing_values))):
        row = int(np.argmax(spelled.codes == [*map(tidy, spelled.levels)].index(broken)))
        raise InputError(
            f"{raw.where(row)}, which is a spreadsheet's error. Correct it, or name it in "
            "missing_values."
        )
    missing_keys = {matching_key(text, kind, case == "merge") for text in missing_values}

    groups: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    keys = []
    for label, count in zip(map(tidy, spelled.levels), counts, strict=True):
        key = matching_key(label, kind, case == "merge") if count else ""
        is_level = count and label.lower() not in markers and key not in missing_keys
        keys.append(key if is_level else "")
        if is_level:
            groups[key][key if kind == "number" else label] += count
    names = {key: _spelling(key, spellings) for key, spellings in groups.items()}
    if case is None:
        _check_case(raw.name, list(names.values()))

    order = list(names)
    if raw.series.dtype != pl.Enum:
        sort_keys: dict[str, Any] = {"number": Decimal, "yes_no": str, "text": names.get}
        order.sort(key=sort_keys[kind])
    indices = {key: index for index, key in enumerate(order)}
    recoded = spelled.recoded([indices.get(key, -1) for key in keys])
    written = (label.strip(" ") for label, key in zip(spelled.levels, keys, strict=True) if key)
    others = [] if kind == "number" else sorted(set(written).difference(names.values()))
    levels = [names[key] for key in order]
    return CategoricalColumn(raw.name, recoded, levels, kind, others, missing_values)


def _missing_values(
    raw: RawColumn, present: set[str], codes: set[str], kind: LabelKind
) -> list[str]:
    """Add R's NA, and the dot of SAS and Stata, to the missing values that the user named.

    If the user named an empty list, both remain levels.
    """
    named = raw.missing_values
    if kind == "number" or (named is not None and not named):
        return [*(named or ())]
    others = present - {"NA", ""}
    n_codes = sum(len(text) == 2 and text.isalpha() and text.isupper() for text in others)
    is_namibia = 4 * n_codes > 3 * len(others)
    return [*(named or ()), *sorted({".", *codes}), *["NA"] * (kind == "text" and not is_namibia)]


def read_clusters(raw: RawColumn) -> CategoricalColumn:
    """Encode clusters without level names, as there may be millions. Integers are just ranked."""
    series = raw.series
    if series.dtype == pl.String and series.str.contains("^[1-9][0-9]{0,17}$|^0$").all():
        series = series.cast(pl.Int64)
    if series.dtype.is_integer():
        codes = (series.rank("dense").cast(pl.Int32) - 1).fill_null(-1)
        return CategoricalColumn(raw.name, codes.to_numpy(), [])
    return CategoricalColumn(raw.name, read_categorical(raw, "keep").codes, [])


def tidy(label: str) -> str:
    return normalize("NFC", label.strip())


def missing_markers(kind: LabelKind) -> frozenset[str]:
    """Return the markers common to all columns of a kind. In text, most could be real levels."""
    if kind == "number":
        return number_text.MISSING_NUMBERS
    return number_text.MISSING_LABELS if kind == "yes_no" else frozenset({""})


def matching_key(label: str, kind: LabelKind, ignore_case: bool) -> str:
    """Return a key that is equal for tidied labels that name the same level."""
    if kind == "number":
        return canonical_number(label) or label
    label = label.translate(number_text.FROM_FULL_WIDTH)
    folded = label.casefold()
    return folded if ignore_case or kind == "yes_no" or folded in _CASELESS else label


def canonical_number(label: str) -> str | None:
    """Write 1, 1.0 and 1,0 alike. A code with leading zeros is not a number."""
    label = label.replace(",", ".")
    if not number_text.is_plain(label) or not np.isfinite(value := float(label)):
        return None
    return str(int(Decimal(label))) if value.is_integer() and value else repr(value or 0)


def _kind(present: set[str], decimal: str | None) -> LabelKind:
    words = {label.casefold() for label in present} - number_text.MISSING_LABELS
    if words and any(words <= pair for pair in _YES_NO_PAIRS):
        return "yes_no"
    numbers = [label for label in present if label.lower() not in number_text.MISSING_NUMBERS]
    if decimal != ".":
        numbers = [label.replace(",", ".") for label in numbers]
    if not (numbers and all(map(number_text.is_plain, numbers))):
        return "text"
    # If both 1.1 and 1.10 occur, they are codes such as version numbers.
    fractions = [value for value in map(float, numbers) if value % 1 > 0]
    return "number" if len(set(fractions)) == len(fractions) else "text"


def _spelling(key: str, spellings: dict[str, float]) -> str:
    """Return the spelling that a majority of rows use, or else the key."""
    commonest = max(spellings, key=spellings.__getitem__)
    return commonest if 2 * spellings[commonest] > sum(spellings.values()) else key


def _check_case(name: str, levels: Sequence[str]) -> None:
    by_folded = defaultdict(list)
    for label in levels:
        by_folded[label.casefold()].append(label)
    if clashes := sorted(sorted(group) for group in by_folded.values() if len(group) > 1):
        raise InputError(
            f"Column {name!r} has labels that differ only in case: "
            f"{'; '.join(listing(group) for group in clashes[:4])}. "
            "Set case to 'merge' if they mean the same, or to 'keep' if they do not."
        )


def find_label(wanted: object, levels: Sequence[str], kind: LabelKind) -> int | None:
    """Return the index of a level that a user named: 1 finds '1.0', and True finds 'true'."""
    text = tidy(str(wanted))
    if kind == "number" and isinstance(wanted, bool | np.bool_):
        text = str(int(wanted))
    for ignore_case in False, True:
        keys = [matching_key(label, kind, ignore_case) for label in levels]
        if keys.count(key := matching_key(text, kind, ignore_case)) == 1:
            return keys.index(key)
    truths = [truth(label) for label in levels]
    is_flag = None not in truths and truth(text) in truths
    return truths.index(truth(text)) if is_flag else None


def truth(label: str) -> int | None:
    """Return 1 for yes, true or 1, 0 for their opposites, and otherwise None."""
    return TRUTHS.get(label.casefold(), {"0": 0, "1": 1}.get(canonical_number(label) or ""))
