"""Checks on column values: missing-value codes such as 999, outliers and misspelt levels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from logitkit._utils.errors import counted
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.inputs import extremes
from logitkit.design.spec.terms import DesignSpec
from logitkit.model.record import Check, Record

Limits = dict[str, tuple[float, float]]

_HIGH_CODE = re.compile(r"9+[6-9]?(\.9+)?|7{2,}|8{2,}")
_LOW_CODE = re.compile(r"-(9+[6-9]?(\.9+)?|7+|8+|[1-5]|10+)|0")
_CODE_RUN = 3  # Codes come in runs, such as 997 to 999.
# How far a value must lie from all the others, in widths of their range.
_CODE_DISTANCE, _DIGIT_DISTANCE, _OUTLIER_DISTANCE = 0.2, 0.7, 3.0
_MIN_ROWS = 30
_PROBE_ROWS = 100
_MAX_SPELT_LEVELS, _MAX_LENGTH = 2000, 40
_TYPO_RARITY = 10


class _Extremes(NamedTuple):
    """A column's extreme values and its others, with signs flipped so that the extreme is high."""

    n_rows: int
    nearest: float
    others_low: float
    others_high: float


def limits_in(spec: DesignSpec, rows: Dataset | None) -> Limits:
    """Return each numeric column's minimum and maximum in `rows`, or else in the fitted rows."""
    limits = {known.column: known.limits for known in spec.numbers if known.limits}
    if rows is None:
        return limits
    found = rows.partitions.reduce(
        lambda p: [extremes(p.columns.numbers[n].values) for n in limits]
    )
    return {name: (min(ends), max(ends)) for name, ends in zip(limits, found, strict=True)}


def suspect_numbers(spec: DesignSpec, rows: Dataset, limits: Limits) -> Iterator[Check]:
    if rows.n_rows < _MIN_ROWS or not spec.numbers:
        return
    for known, inner in zip(spec.numbers, _inner_ranges(spec, rows), strict=True):
        ends = limits.get(known.column)
        is_measured = known.kind == "number" and not (known.has_two_values and ends == known.limits)
        if ends is None or not is_measured or known.column not in spec.value_columns:
            continue
        for sign, end, near in zip((-1, 1), ends, inner, strict=True):
            check = _missing_code(known.column, sign, end, rows)
            # The others' range is at least the inner one, which spares most columns a pass.
            is_far = sign * (end - near) > _OUTLIER_DISTANCE * (inner[1] - inner[0])
            if check is None and is_far and known.column in spec.plain_columns:
                check = _outlier(known.column, sign, end, rows)
            if check is not None:
                yield check


def _inner_ranges(spec: DesignSpec, rows: Dataset) -> list[list[float]]:
    """Return each column's second smallest and second largest value in a small sample."""
    step, names = rows.n_rows // _PROBE_ROWS + 1, [*spec.numeric_inputs]

    def sums(partition: Observations) -> Sums:
        return [[np.array([partition.columns.numbers[name].values[::step] for name in names])]]

    probe = np.sort(np.hstack(rows.partitions.reduce(sums)[0]), axis=1)
    counts = np.count_nonzero(~np.isnan(probe), axis=1, keepdims=True)
    indices = np.clip(counts * [0, 1] + [1, -2], 0, probe.shape[1] - 1)
    return np.take_along_axis(probe, indices, axis=1).tolist()


def _split_extremes(column: str, sign: int, nearest: float, rows: Dataset) -> _Extremes:
    def sums(partition: Observations) -> Sums:
        values = sign * partition.columns.numbers[column].values
        is_extreme = values >= nearest
        others = values[values < nearest]
        closest = values[is_extreme].min(initial=inf)
        ends = closest, others.min(initial=inf), -others.max(initial=-inf)
        return partition.count(is_extreme), [ends]

    count, ends = rows.partitions.reduce(sums)
    return _Extremes(count, *(np.min(ends, axis=0) * [1, 1, -1]))


def _missing_code(column: str, sign: int, end: float, rows: Dataset) -> Check | None:
    if not (_HIGH_CODE if sign > 0 else _LOW_CODE).fullmatch(f"{end:.15g}"):
        return None
    n_digits, end = len(str(int(abs(end)))), sign * end
    run = max(end - _CODE_RUN, 7) if end > 6 and end % 1 == 0 else end
    n_rows, nearest, low, high = _split_extremes(column, sign, run, rows)
    min_distance = _DIGIT_DISTANCE if n_digits == 1 and end else _CODE_DISTANCE
    is_far = nearest - high > min_distance * (high - low) > 0 and nearest - high > 1
    # Frequent zeros are probably real, and a jump between small values can occur by chance.
    is_far &= end != 0 or (n_rows < rows.count / 10 and nearest - high > 10)
    is_only_negative = sign < 0 < end and high <= 0 and high - low > 10 and n_rows > 2
    # A number with few digits is more likely to be real, so more rows must have it.
    is_too_rare = n_rows <= 3 - n_digits
    if not (is_far or is_only_negative) or is_too_rare or (nearest < end and nearest % 1):
        return None
    codes = ", ".join(dict.fromkeys(f"{sign * code:z.15g}" for code in (nearest, end)))
    return Check(
        "code",
        column,
        f"{column} is {codes} in {counted(n_rows, 'row')}, and otherwise "
        f"{_span(sign * low, sign * high)}. If that means missing, set "
        f"missing_values={{{column!r}: [{codes}]}}.",
    )


def _outlier(column: str, sign: int, end: float, rows: Dataset) -> Check | None:
    n_rows, nearest, low, high = _split_extremes(column, sign, sign * end, rows)
    if not nearest - high > _OUTLIER_DISTANCE * (high - low) > 0:
        return None
    return Check(
        "outlier",
        column,
        f"{column} is {end:,.6g} in {counted(n_rows, 'row')}, and otherwise "
        f"{_span(sign * low, sign * high)}. Correct it, or transform the column.",
    )


def _span(*ends: float) -> str:
    return " to ".join(f"{end + 0:,.6g}" for end in sorted(ends))


def misspellings(record: Record) -> Iterator[Check]:
    target, spec = record.target, record.spec
    columns = [(k.column, k.levels, k.shares) for k in spec.categoricals if k.kind == "text"]
    if target.kind == "text" and len(target.classes) > 2:
        columns.append((target.name, list(map(str, target.classes)), target.totals))
    for name, levels, shares in columns:
        if len(levels) <= _MAX_SPELT_LEVELS and (pairs := _similar_levels(levels, shares)):
            shown = "; ".join(f"{rare!r} beside {common!r}" for rare, common in pairs[:4])
            yield Check(
                "spelling",
                name,
                f"{name} has {shown}{' and more' * (len(pairs) > 4)}. If they mean the same, "
                "spell them alike.",
            )


def _similar_levels(levels: Sequence[str], shares: Sequence[float]) -> list[tuple[str, str]]:
    """Pair levels that differ only in spacing or punctuation, or by a rare typo."""
    by_share = sorted(zip(shares, levels, strict=True), key=lambda pair: -pair[0])
    by_letters: dict[str, str] = {}
    by_deletion: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    pairs = []
    for share, level in by_share:
        letters = re.sub(r"(?<!\d)[\s._'-]+(?=\w)(?!\d)|[\s.]+$", "", level)
        if letters and by_letters.setdefault(letters, level) != level:
            pairs.append((level, by_letters[letters]))
        elif (word := letters.casefold()).isalpha() and word.isascii() and len(word) <= _MAX_LENGTH:
            keys = {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}
            near = sorted({each for key in keys for each in by_deletion[key]}, reverse=True)
            common = (each for each in near if each[0] >= _TYPO_RARITY * share)
            pairs += [(level, name) for _, other, name in common if _is_typo(word, other)][:1]
            for key in (*keys, word[0]) if len(word) > 3 else ():
                by_deletion[key].append((share, word, level))
    return pairs


def _is_typo(word: str, other: str) -> bool:
    """Whether `word` is the initial of `other`, or is one Damerau-Levenshtein edit from it."""
    if len(word) == 1 or abs(len(word) - len(other)) == 1:
        return len(word) != 2
    differing = [at for at, pair in enumerate(zip(word, other, strict=False)) if len(set(pair)) > 1]
    is_swap = (
        len(differing) == 2 and differing[1] - differing[0] == 1 and sorted(word) == sorted(other)
    )
    # Levels that differ in their last letter are usually a series, like grade A and grade B.
    return len(word) == len(other) and (
        is_swap or (len(differing) == 1 and differing[0] < len(word) - 1)
    )
