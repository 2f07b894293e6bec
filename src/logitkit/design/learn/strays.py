"""Refuse a target that holds a total, a further header line, or counts in place of classes."""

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
# A class is rare with so few rows, or with such a share of them if it also looks out of place.
_STRAY_ROWS, _STRAY_SHARE = 2, 0.1


def check_classes(
    cells: RawColumn,
    column: CategoricalColumn,
    counts: Floats,
    other_names: list[str],
    options: FitOptions,
) -> None:
    """`counts` has the rows of each label. Naming the model or the classes overrules this."""
    if column.name in options.categorical or options.order or np.count_nonzero(counts) < 3:
        return
    labels = [label for label, count in zip(column.levels, counts, strict=True) if count]
    _check_full_stops(column.name, labels)
    indices = counts.nonzero()[0]
    counts = counts[indices]

    def first_row(at: int) -> int:
        return int(np.argmax(column.codes == indices[at]))

    is_rare, is_common = counts <= _STRAY_ROWS, counts >= _STRAY_SHARE * counts.sum()
    suspects = is_rare & [bool(_SUMMARY.fullmatch(own)) for own in labels]
    suspects |= ~is_common & [bool(_TOTAL.fullmatch(own)) for own in labels]
    if options.multiclass != "multinomial":
        suspects |= _odd(labels, column.kind, is_common)
        # Where all classes are small, a class of one row does not stand out.
        if not is_rare.all() and np.median(counts[~is_rare]) >= 3 * _STRAY_ROWS:
            suspects |= is_rare & (np.count_nonzero(~is_rare) == 2)
            for at in np.flatnonzero(is_rare & (column.kind != "number")).tolist():
                suspects[at] |= cells.is_near_an_end(first_row(at))
    if column.kind == "number" and options.multiclass is None:
        _check_not_counts(column.name, labels, counts, ~suspects, other_names)
    if suspects.any():
        at = min(np.flatnonzero(suspects).tolist(), key=lambda own: cells.row(first_row(own)))
        raise InputError(
            f"{cells.where(first_row(at))}, a value of just {counted(int(counts[at]), 'row')}, "
            f"unlike the classes {listing(np.array(labels, object)[~suspects], 4)}. If it is a "
            "total, a further header line or a slip, remove or correct it. If it means missing, "
            "name it in missing_values. If it is a class, name the column in categorical."
        )


def _check_full_stops(name: str, labels: list[str]) -> None:
    for label in labels:
        if (bare := label.rstrip(".,;")) != label and bare in labels:
            raise InputError(
                f"The target {name!r} holds both {bare!r} and {label!r}. Spell them alike, or if "
                "they are different classes, name it in categorical."
            )


def _odd(labels: list[str], kind: str, is_common: Mask) -> Mask:
    """The uncommon labels that are of another sort than the common ones."""
    common = [label for label, flag in zip(labels, is_common, strict=True) if flag]
    if len(common) < 2:
        is_common = np.zeros(len(labels), dtype=bool)
    if kind == "number":
        return _far(np.array(labels, dtype=float), is_common)
    are_flags = len(common) == 2 and all(own.casefold() in TRUTHS for own in common)
    numbers = {is_number(own) for own in common}
    return ~is_common & [are_flags or (numbers == {False} and _is_no_word(own)) for own in labels]


def _is_no_word(label: str) -> bool:
    return not any(map(str.isalnum, label)) and label not in "+-<>="


def _far(values: Floats, is_common: Mask) -> Mask:
    """Those across a gap of over twice the range of the rest, or fractions among whole numbers."""
    if not is_common.any():
        return is_common
    low, high = values[is_common].min(), values[is_common].max()
    is_far = np.zeros(len(values), dtype=bool)
    for at in np.argsort(np.maximum(low - values, values - high)):
        is_far[at] = max(low - values[at], values[at] - high) > 2 * (high - low)
        if not is_far[at]:
            low, high = min(low, values[at]), max(high, values[at])
    return is_far | ((values % 1 > 0) & (values[is_common] % 1 == 0).all())


def _check_not_counts(
    name: str, labels: list[str], counts: Floats, is_sound: Mask, other_names: list[str]
) -> None:
    values = np.array(labels, dtype=float)
    if values.min() < 0 or (values % 1).any():
        return
    described = f"The target {name!r} runs from {values.min():g} to {values.max():g}, like counts."
    is_scattered = np.median(counts) <= _STRAY_ROWS and (counts[is_sound] <= _STRAY_ROWS).any()
    values, counts = values[is_sound], counts[is_sound]
    is_scattered &= not is_sound.all() or np.ptp(values) >= len(values) or len(values) > 4
    has_tail = len(values) > 4 and values.min() == 0 and counts[values.argmax()] <= _STRAY_ROWS
    trials = next(filter(_TRIALS.fullmatch, other_names), None)
    if is_scattered or has_tail or (trials and len(values) > 3):
        example = f", as trials={trials!r}" if trials else ""
        raise InputError(
            f"{described} If they are events out of a total, name that column in trials{example}. "
            f"To model whether there is any, use a formula like 'I(`{name}` > 0) ~ .'. If they are "
            "classes, set multiclass to 'multinomial' or 'ordinal'."
        )


def check_no_total(events: Floats, trials: Floats, usable: Mask, columns: Columns) -> None:
    """A control arm can equal the other arms together, so some predictor must show a total too."""
    is_total = (2 * events == events[usable].sum()) & (2 * trials == trials[usable].sum())
    if np.count_nonzero(usable) < 3 or not (is_total := is_total & usable & (trials > 1)).any():
        return
    row = int(np.flatnonzero(is_total)[-1])
    for column in columns.all():
        if column.missing is not None and column.missing[row]:
            is_shown = True
        elif isinstance(column, CategoricalColumn):
            is_shown = bool(_SUMMARY.fullmatch(column.levels[column.codes[row]]))
        else:
            values = column.values[usable]
            is_shown = bool(np.ptp(values) > 1 and np.isclose(2 * column.values[row], values.sum()))
        if is_shown:
            raise InputError(
                f"The events and trials in {columns.name_rows(is_total)} are the total of the "
                "other rows. Remove that row."
            )
