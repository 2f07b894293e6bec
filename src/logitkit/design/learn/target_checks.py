"""Refuse a target that holds a total, an extra header line, a typo, or counts and not classes."""

import re

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import InputError, counted, listing
from logitkit.columns.number_text import is_number
from logitkit.columns.raw import RawColumn
from logitkit.columns.types import TRUTHS, CategoricalColumn
from logitkit.design.dataset import Columns
from logitkit.options import FitOptions

_TOTAL = re.compile(r"(?i:(grand |sub-? ?)?totals?\b.*|sum|[合总]计)")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|(?i:average|mean|all|overall)")
_TRIALS = re.compile(r"n|(n_?)?(trials|total|tested|attempts|exposed|treated)|size", re.IGNORECASE)
# A class is suspect with this few rows, or below this share if it also looks out of place.
_RARE_ROWS, _COMMON_SHARE = 2, 0.1


def check_classes(
    raw: RawColumn,
    column: CategoricalColumn,
    counts: Floats,
    other_names: list[str],
    options: FitOptions,
) -> None:
    """Check the row `counts` of each level, unless the user declared the classes or the model."""
    if column.name in options.categorical or options.order or np.count_nonzero(counts) < 3:
        return
    levels = [label for label, count in zip(column.levels, counts, strict=True) if count]
    _check_trailing_punctuation(column.name, levels)
    indices = counts.nonzero()[0]
    counts = counts[indices]

    def first_row(i: int) -> int:
        return int(np.argmax(column.codes == indices[i]))

    is_rare, is_common = counts <= _RARE_ROWS, counts >= _COMMON_SHARE * counts.sum()
    suspects = is_rare & [bool(_SUMMARY.fullmatch(x)) for x in levels]
    suspects |= ~is_common & [bool(_TOTAL.fullmatch(x)) for x in levels]
    if options.multiclass != "multinomial":
        suspects |= _out_of_place(levels, column.kind, is_common)
        # Where all classes are small, a class of one row does not stand out.
        if not is_rare.all() and np.median(counts[~is_rare]) >= 3 * _RARE_ROWS:
            suspects |= is_rare & (np.count_nonzero(~is_rare) == 2)
            for i in np.flatnonzero(is_rare & (column.kind != "number")).tolist():
                suspects[i] |= raw.is_near_an_end(first_row(i))
    if column.kind == "number" and options.multiclass is None:
        _check_not_counts(column.name, levels, counts, ~suspects, other_names)
    if suspects.any():
        i = min(np.flatnonzero(suspects).tolist(), key=lambda x: raw.row(first_row(x)))
        raise InputError(
            f"{raw.where(first_row(i))}, a value of just {counted(int(counts[i]), 'row')}, "
            f"unlike the classes {listing(np.array(levels, object)[~suspects], 4)}. If it is a "
            "total, a further header line or a slip, remove or correct it. If it means missing, "
            "name it in missing_values. If it is a class, name the column in categorical."
        )


def _check_trailing_punctuation(name: str, labels: list[str]) -> None:
    for label in labels:
        if (bare := label.rstrip(".,;")) != label and bare in labels:
            raise InputError(
                f"The target {name!r} holds both {bare!r} and {label!r}. Spell them alike, or if "
                "they are different classes, name it in categorical."
            )


def _out_of_place(levels: list[str], kind: str, is_common: Mask) -> Mask:
    """Flag the uncommon levels that are of a different sort from the common ones."""
    common = [label for label, flag in zip(levels, is_common, strict=True) if flag]
    if len(common) < 2:
        is_common = np.zeros(len(levels), dtype=bool)
    if kind == "number":
        return _outliers(np.array(levels, dtype=float), is_common)
    are_flags = len(common) == 2 and all(x.casefold() in TRUTHS for x in common)
    numbers = {is_number(x) for x in common}
    return ~is_common & [are_flags or (numbers == {False} and _is_punctuation(x)) for x in levels]


def _is_punctuation(label: str) -> bool:
    return not any(map(str.isalnum, label)) and label not in "+-<>="


def _outliers(values: Floats, is_common: Mask) -> Mask:
    """Flag values beyond the rest by over twice their range, and fractions among integers."""
    if not is_common.any():
        return is_common
    low, high = values[is_common].min(), values[is_common].max()
    is_far = np.zeros(len(values), dtype=bool)
    for i in np.argsort(np.maximum(low - values, values - high)):
        is_far[i] = max(low - values[i], values[i] - high) > 2 * (high - low)
        if not is_far[i]:
            low, high = min(low, values[i]), max(high, values[i])
    return is_far | ((values % 1 > 0) & (values[is_common] % 1 == 0).all())


def _check_not_counts(
    name: str, labels: list[str], counts: Floats, is_valid: Mask, other_names: list[str]
) -> None:
    values = np.array(labels, dtype=float)
    if values.min() < 0 or (values % 1).any():
        return
    described = f"The target {name!r} runs from {values.min():g} to {values.max():g}, like counts."
    is_scattered = np.median(counts) <= _RARE_ROWS and (counts[is_valid] <= _RARE_ROWS).any()
    values, counts = values[is_valid], counts[is_valid]
    is_scattered &= not is_valid.all() or np.ptp(values) >= len(values) or len(values) > 4
    is_long_tailed = len(values) > 4 and values.min() == 0 and counts[values.argmax()] <= _RARE_ROWS
    trials = next(filter(_TRIALS.fullmatch, other_names), None)
    if is_scattered or is_long_tailed or (trials and len(values) > 3):
        example = f", as trials={trials!r}" if trials else ""
        raise InputError(
            f"{described} If they are events out of a total, name that column in trials{example}. "
            f"To model whether there is any, use a formula like 'I(`{name}` > 0) ~ .'. If they are "
            "classes, set multiclass to 'multinomial' or 'ordinal'."
        )


def check_no_total(events: Floats, trials: Floats, usable: Mask, columns: Columns) -> None:
    """Refuse a row of totals. A predictor must confirm it, as a control arm can equal the rest."""
    is_total = (2 * events == events[usable].sum()) & (2 * trials == trials[usable].sum())
    if np.count_nonzero(usable) < 3 or not (is_total := is_total & usable & (trials > 1)).any():
        return
    row = int(np.flatnonzero(is_total)[-1])
    for column in columns.all():
        if column.missing is not None and column.missing[row]:
            is_sum = True
        elif isinstance(column, CategoricalColumn):
            is_sum = bool(_SUMMARY.fullmatch(column.levels[column.codes[row]]))
        else:
            values = column.values[usable]
            is_sum = bool(np.ptp(values) > 1 and np.isclose(2 * column.values[row], values.sum()))
        if is_sum:
            raise InputError(
                f"The events and trials in {columns.name_rows(is_total)} are the total of the "
                "other rows. Remove that row."
            )
