"""Exact order statistics of weighted values that need not fit in memory.

Floyd and Rivest's selection: a sample suggests a narrow range for the answer, and a pass weighs
what lies below that range and samples what lies inside, until the inside can be held whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.backends.partitions import Partitions
from logitkit.core import Sums

Weighted = tuple[Floats, Floats | None]  # Values, of which NaN is none, and their weights.

_HELD = 2**21
_HELD_BY_RANGE = 2**11, 2**16
_STANDARD_ERRORS = 4.0


class Located(NamedTuple):
    """The least value whose running weight is above a position, and that running weight."""

    value: float
    running: float


class _Range(NamedTuple):
    series: int
    low: float
    high: float
    size: float  # About how many values lie strictly between.


@dataclass
class _Search:
    position: float
    sure: _Range  # Holds the answer.
    tried: _Range
    found: Located | None = None


def locate(
    partitions: Partitions[Sequence[Weighted]], n_rows: int, wanted: Sequence[tuple[int, float]]
) -> list[Located]:
    """Each of `wanted` is one of a part's series, and a position below its total weight."""
    searches = [_Search(at, own := _Range(series, -inf, inf, n_rows), own) for series, at in wanted]
    rounds = 0
    while ranges := list(dict.fromkeys(s.tried for s in searches if s.found is None)):
        held = np.clip(min(_HELD, partitions.backend.room / 128) / len(ranges), *_HELD_BY_RANGE)
        rates = [min(held / max(own.size, 1), 1.0) for own in ranges]
        surveys = _surveyed(partitions, ranges, rates, rounds := rounds + 1)
        by_range = dict(zip(ranges, surveys, strict=True))
        for search in searches:
            if search.found is None:
                by_range[search.tried].advance(search)
    return [search.found for search in searches if search.found]


class _Survey:
    def __init__(self, totals: Floats, samples: list[Floats], rate: float) -> None:
        self._below, self._to_low, self._to_inside, self._to_high, self._size = totals.tolist()
        values, weights = np.hstack(samples)
        order = values.argsort()
        self._values = values[order]
        self._running = weights[order].cumsum()
        self._rate = rate
        self._error = sqrt(weights.dot(weights)) / 2

    def advance(self, search: _Search) -> None:
        position, sure, tried = search.position, search.sure, search.tried
        if position < self._below and tried.low > sure.low:
            search.sure = search.tried = sure._replace(high=tried.low)
        elif position >= self._to_high and tried.high < sure.high:
            search.sure = search.tried = sure._replace(low=tried.high)
        elif position < self._to_low or self._to_low == self._to_high:
            search.found = Located(tried.low, self._to_low)
        elif position >= self._to_inside and self._to_high > self._to_inside:
            search.found = Located(tried.high, self._to_high)
        elif self._rate == 1:
            search.found = self._exactly(position)
        else:
            search.sure = tried._replace(size=self._size)
            search.tried = self._narrowed(search.sure, position)

    def _exactly(self, position: float) -> Located:
        values, running = self._values, self._to_low + self._running
        value = values[min(running.searchsorted(position, "right"), len(values) - 1)]
        return Located(float(value), float(running[values.searchsorted(value, "right") - 1]))

    def _narrowed(self, sure: _Range, position: float) -> _Range:
        if not len(values := self._values):
            return sure
        total = self._running[-1]
        # Rounding lets neighbouring positions share one range, and so one survey.
        share = round((position - self._to_low) / (self._to_inside - self._to_low), 3)
        margin = min(_STANDARD_ERRORS * self._error / total, 0.25) + 0.001
        first, last = self._running.searchsorted(total * (share + np.array([-margin, margin])))
        low = sure.low if share <= margin else float(values[first])
        high = sure.high if last >= len(values) else float(values[last])
        inside = max(values.searchsorted(high) - values.searchsorted(low, "right"), 0)
        return _Range(sure.series, low, high, sure.size * (inside + 3) / (len(values) + 3))


def _surveyed(
    partitions: Partitions[Sequence[Weighted]], ranges: list[_Range], rates: list[float], seed: int
) -> list[_Survey]:
    def sums(numbered: tuple[int, Sequence[Weighted]]) -> Sums:
        random = np.random.default_rng([seed, numbered[0]])
        found = [
            _survey(*numbered[1][own.series], own, rate, random)
            for own, rate in zip(ranges, rates, strict=True)
        ]
        return np.array([totals for totals, _ in found]), *([sample] for _, sample in found)

    totals, *samples = partitions.numbered().reduce(sums)
    return list(map(_Survey, totals, samples, rates))


def _survey(
    values: Floats, weights: Floats | None, own: _Range, rate: float, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The running weights at the range's edges and the count inside, then a sample (2, n)."""

    def weight(mask: Mask) -> float:
        return float(np.count_nonzero(mask) if weights is None else weights.dot(mask))

    below = weight(is_below := values < own.low)
    if not (within := (values <= own.high) > is_below).all():
        rows = within.nonzero()[0]
        values = values[rows]
        weights = None if weights is None else weights[rows]
    at_low, at_high = values == own.low, (values == own.high) & (own.low < own.high)
    inside = ~(at_low | at_high)
    totals = below, weight(at_low), weight(inside), weight(at_high)
    size = np.count_nonzero(inside)
    if rate < 1:
        rows = random.integers(max(len(values), 1), size=random.binomial(len(values), rate))
        rows = rows[inside[rows]]
    else:
        rows = inside.nonzero()[0]
    sample = np.array([values[rows], np.ones(len(rows)) if weights is None else weights[rows]])
    return np.append(np.cumsum(totals), size) * 1.0, sample


def medians(
    partitions: Partitions[Sequence[Weighted]], n_rows: int, totals: Sequence[float]
) -> list[float]:
    """With whole-number weights, those of the rows repeated. `totals` are the series' weights."""
    # Which side of a half a sum of fractions falls on would depend on the order of adding them.
    wanted = [
        (series, total / 2 + side * min(1e-10 * total, 0.25))
        for series, total in enumerate(totals)
        for side in (-1, 1)
        if total
    ]
    halves = (located.value / 2 for located in locate(partitions, n_rows, wanted))
    return [next(halves) + next(halves) if total else 0.0 for total in totals]


def median(values: Floats) -> float:
    """The quick way, for values in memory with no weights. It is 0 if there are none."""
    if not len(values):
        return 0.0
    parted = np.partition(values, middle := len(values) // 2)
    below = parted[middle] if len(values) % 2 else parted[:middle].max()
    return float(below / 2 + parted[middle] / 2)
