"""Values that look like codes, slips or misspellings."""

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
_CODE_GAP, _DIGIT_GAP, _OUTLIER_GAP = 0.2, 0.7, 3.0
_FEWEST_ROWS = 30
_PROBE_ROWS = 100
_MAX_SPELT_LEVELS, _MAX_LENGTH = 2000, 40
_RARER = 10


class _Apart(NamedTuple):
    """The values at one end of a column, with that end turned upwards, and the others."""

    n_rows: int
    least: float
    others_low: float
    others_high: float


def limits_in(spec: DesignSpec, rows: Dataset | None) -> Limits:
    """The least and greatest of each number in these rows, or else in those that were fitted."""
    limits = {known.column: known.limits for known in spec.numbers if known.limits}
    if rows is None:
        return limits
    found = rows.partitions.reduce(
        lambda p: [extremes(p.columns.numbers[n].values) for n in limits]
    )
    return {name: (min(own), max(own)) for name, own in zip(limits, found, strict=True)}


def stray_numbers(spec: DesignSpec, rows: Dataset, limits: Limits) -> Iterator[Check]:
    if rows.n_rows < _FEWEST_ROWS or not spec.numbers:
        return
    for known, inner in zip(spec.numbers, _inner_ranges(spec, rows), strict=True):
        ends = limits.get(known.column)
        is_measured = known.kind == "number" and not (known.has_two_values and ends == known.limits)
        if ends is None or not is_measured or known.column not in spec.value_columns:
            continue
        for sign, end, near in zip((-1, 1), ends, inner, strict=True):
            check = _code(known.column, sign, end, rows)
            # The others' range is at least the inner one, which spares most columns a pass.
            is_far = sign * (end - near) > _OUTLIER_GAP * (inner[1] - inner[0])
            if check is None and is_far and known.column in spec.plain_columns:
                check = _outlier(known.column, sign, end, rows)
            if check is not None:
                yield check


def _inner_ranges(spec: DesignSpec, rows: Dataset) -> list[list[float]]:
    """Of each column, the second least and the second greatest of a few rows."""
    step, names = rows.n_rows // _PROBE_ROWS + 1, [*spec.numeric_inputs]

    def sums(partition: Observations) -> Sums:
        return [[np.array([partition.columns.numbers[name].values[::step] for name in names])]]

    probe = np.sort(np.hstack(rows.partitions.reduce(sums)[0]), axis=1)
    counts = np.count_nonzero(~np.isnan(probe), axis=1, keepdims=True)
    return np.take_along_axis(
        probe, np.clip(counts * [0, 1] + [1, -2], 0, probe.shape[1] - 1), axis=1
    ).tolist()


def _apart(column: str, sign: int, least: float, rows: Dataset) -> _Apart:
    def sums(partition: Observations) -> Sums:
        values = sign * partition.columns.numbers[column].values
        is_apart = values >= least
        others = values[values < least]
        ends = values[is_apart].min(initial=inf), others.min(initial=inf), -others.max(initial=-inf)
        return partition.count(is_apart), [ends]

    count, ends = rows.partitions.reduce(sums)
    return _Apart(count, *(np.min(ends, axis=0) * [1, 1, -1]))


def _code(column: str, sign: int, end: float, rows: Dataset) -> Check | None:
    if not (_HIGH_CODE if sign > 0 else _LOW_CODE).fullmatch(f"{end:.15g}"):
        return None
    n_digits, end = len(str(int(abs(end)))), sign * end
    run = max(end - _CODE_RUN, 7) if end > 6 and end % 1 == 0 else end
    n_rows, least, low, high = _apart(column, sign, run, rows)
    is_far = least - high > (_DIGIT_GAP if n_digits == 1 and end else _CODE_GAP) * (high - low) > 0
    is_far &= least - high > 1
    # Many zeros are more likely true ones, and one gap among small values is chance.
    is_far &= end != 0 or (n_rows < rows.count / 10 and least - high > 10)
    is_only_negative = sign < 0 < end and high <= 0 and high - low > 10 and n_rows > 2
    # A short number is more easily a true one, so more rows must have it.
    if not (is_far or is_only_negative) or n_rows <= 3 - n_digits or (least < end and least % 1):
        return None
    codes = ", ".join(dict.fromkeys(f"{sign * own:z.15g}" for own in (least, end)))
    return Check(
        "code",
        column,
        f"{column} is {codes} in {counted(n_rows, 'row')}, and otherwise "
        f"{_span(sign * low, sign * high)}. If that means missing, set "
        f"missing_values={{{column!r}: [{codes}]}}.",
    )


def _outlier(column: str, sign: int, end: float, rows: Dataset) -> Check | None:
    n_rows, least, low, high = _apart(column, sign, sign * end, rows)
    if not least - high > _OUTLIER_GAP * (high - low) > 0:
        return None
    return Check(
        "outlier",
        column,
        f"{column} is {end:,.6g} in {counted(n_rows, 'row')}, and otherwise "
        f"{_span(sign * low, sign * high)}. Correct it, or transform the column.",
    )


def _span(*ends: float) -> str:
    return " to ".join(f"{end + 0:,.6g}" for end in sorted(ends))


def stray_spellings(record: Record) -> Iterator[Check]:
    target, spec = record.target, record.spec
    columns = [(k.column, k.levels, k.shares) for k in spec.categoricals if k.kind == "text"]
    if target.kind == "text" and len(target.classes) > 2:
        columns.append((target.name, list(map(str, target.classes)), target.totals))
    for name, levels, shares in columns:
        if len(levels) <= _MAX_SPELT_LEVELS and (pairs := _alike(levels, shares)):
            shown = "; ".join(f"{rare!r} beside {common!r}" for rare, common in pairs[:4])
            yield Check(
                "spelling",
                name,
                f"{name} has {shown}{' and more' * (len(pairs) > 4)}. If they mean the same, "
                "spell them alike.",
            )


def _alike(levels: Sequence[str], shares: Sequence[float]) -> list[tuple[str, str]]:
    """Labels that differ in spacing or stops alone, and rare words one slip from a common one."""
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
            near = sorted({own for key in keys for own in by_deletion[key]}, reverse=True)
            slips = (
                own for size, other, own in near if size >= _RARER * share and _is_slip(word, other)
            )
            pairs += [(level, own) for own in slips][:1]
            for key in (*keys, word[0]) if len(word) > 3 else ():
                by_deletion[key].append((share, word, level))
    return pairs


def _is_slip(word: str, other: str) -> bool:
    """The initial alone, or one letter added, lost, changed or swapped with the next."""
    if len(word) == 1 or abs(len(word) - len(other)) == 1:
        return len(word) != 2
    differing = [at for at, pair in enumerate(zip(word, other, strict=False)) if len(set(pair)) > 1]
    is_swap = (
        len(differing) == 2 and differing[1] - differing[0] == 1 and sorted(word) == sorted(other)
    )
    # Labels that end in another letter are usually a series, as are grade A and grade B.
    return len(word) == len(other) and (
        is_swap or (len(differing) == 1 and differing[0] < len(word) - 1)
    )
