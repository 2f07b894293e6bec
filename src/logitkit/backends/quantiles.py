"""Exact order statistics of weighted values that need not fit in memory.

This is Floyd and Rivest's selection. A sample suggests a narrow range for the answer. Each pass
totals the weight below that range and samples inside it, until the values inside fit in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.backends.partitions import Partitions
from logitkit.core import Sums

Weighted = tuple[Floats, Floats | None]  # Values, with NaN for missing, and their weights.

_MAX_VALUES = 2**21
_VALUES_PER_RANGE = 2**11, 2**16
_STANDARD_ERRORS = 4.0


class Located(NamedTuple):
    """The least value whose cumulative weight exceeds a position, and that cumulative weight."""

    value: float
    cumulative: float


class _Range(NamedTuple):
    series: int
    low: float
    high: float
    size: float  # About how many values lie strictly between.


@dataclass
class _Search:
    position: float
    bracket: _Range  # It is known to contain the answer.
    trial: _Range
    found: Located | None = None


def locate(
    partitions: Partitions[Sequence[Weighted]], n_rows: int, wanted: Sequence[tuple[int, float]]
) -> list[Located]:
    """Find order statistics. `wanted` pairs a series' index with a position below its weight."""
    searches = [_Search(at, whole := _Range(i, -inf, inf, n_rows), whole) for i, at in wanted]
    rounds = 0
    while ranges := list(dict.fromkeys(s.trial for s in searches if s.found is None)):
        budget = min(_MAX_VALUES, partitions.backend.memory_budget / 128)
        n_sampled = np.clip(budget / len(ranges), *_VALUES_PER_RANGE)
        rates = [min(n_sampled / max(span.size, 1), 1.0) for span in ranges]
        summaries = _summarise_ranges(partitions, ranges, rates, rounds := rounds + 1)
        by_range = dict(zip(ranges, summaries, strict=True))
        for search in searches:
            if search.found is None:
                by_range[search.trial].advance(search)
    return [search.found for search in searches if search.found]


class _RangeSummary:
    def __init__(self, totals: Floats, samples: list[Floats], rate: float) -> None:
        self._below, self._to_low, self._to_inside, self._to_high, self._size = totals.tolist()
        values, weights = np.hstack(samples)
        order = values.argsort()
        self._values = values[order]
        self._cumulative = weights[order].cumsum()
        self._rate = rate
        self._error = sqrt(weights.dot(weights)) / 2

    def advance(self, search: _Search) -> None:
        position, bracket, trial = search.position, search.bracket, search.trial
        if position < self._below and trial.low > bracket.low:
            search.bracket = search.trial = bracket._replace(high=trial.low)
        elif position >= self._to_high and trial.high < bracket.high:
            search.bracket = search.trial = bracket._replace(low=trial.high)
        elif position < self._to_low or self._to_low == self._to_high:
            search.found = Located(trial.low, self._to_low)
        elif position >= self._to_inside and self._to_high > self._to_inside:
            search.found = Located(trial.high, self._to_high)
        elif self._rate == 1:
            search.found = self._exactly(position)
        else:
            search.bracket = trial._replace(size=self._size)
            search.trial = self._narrowed(search.bracket, position)

    def _exactly(self, position: float) -> Located:
        values, cumulative = self._values, self._to_low + self._cumulative
        value = values[min(cumulative.searchsorted(position, "right"), len(values) - 1)]
        return Located(float(value), float(cumulative[values.searchsorted(value, "right") - 1]))

    def _narrowed(self, bracket: _Range, position: float) -> _Range:
        if not len(values := self._values):
            return bracket
        total = self._cumulative[-1]
        # Rounding lets neighbouring positions share one range, and so one summary.
        fraction = round((position - self._to_low) / (self._to_inside - self._to_low), 3)
        margin = min(_STANDARD_ERRORS * self._error / total, 0.25) + 0.001
        limits = total * (fraction + np.array([-margin, margin]))
        first, last = self._cumulative.searchsorted(limits)
        low = bracket.low if fraction <= margin else float(values[first])
        high = bracket.high if last >= len(values) else float(values[last])
        inside = max(values.searchsorted(high) - values.searchsorted(low, "right"), 0)
        return _Range(bracket.series, low, high, bracket.size * (inside + 3) / (len(values) + 3))


def _summarise_ranges(
    partitions: Partitions[Sequence[Weighted]], ranges: list[_Range], rates: list[float], seed: int
) -> list[_RangeSummary]:
    def sums(numbered: tuple[int, Sequence[Weighted]]) -> Sums:
        random = np.random.default_rng([seed, numbered[0]])
        found = [
            _summarise(*numbered[1][span.series], span, rate, random)
            for span, rate in zip(ranges, rates, strict=True)
        ]
        return np.array([totals for totals, _ in found]), *([sample] for _, sample in found)

    totals, *samples = partitions.numbered().reduce(sums)
    return list(map(_RangeSummary, totals, samples, rates))


def _summarise(
    values: Floats, weights: Floats | None, span: _Range, rate: float, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the cumulative weights at the range's edges and its count, and a sample (2, n)."""

    def weight(mask: Mask) -> float:
        return float(np.count_nonzero(mask) if weights is None else weights.dot(mask))

    below = weight(is_below := values < span.low)
    if not (within := (values <= span.high) > is_below).all():
        rows = within.nonzero()[0]
        values = values[rows]
        weights = None if weights is None else weights[rows]
    at_low, at_high = values == span.low, (values == span.high) & (span.low < span.high)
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
    """Return each series' weighted median, given its total weight. Integer weights repeat rows."""
    # Search just either side of the half, or the answer would depend on the order of summation.
    wanted = [
        (series, total / 2 + side * min(1e-10 * total, 0.25))
        for series, total in enumerate(totals)
        for side in (-1, 1)
        if total
    ]
    halves = (located.value / 2 for located in locate(partitions, n_rows, wanted))
    return [next(halves) + next(halves) if total else 0.0 for total in totals]


def median(values: Floats) -> float:
    """Return the median of unweighted values in memory, or 0 if there are none."""
    if not len(values):
        return 0.0
    partitioned = np.partition(values, middle := len(values) // 2)
    below = partitioned[middle] if len(values) % 2 else partitioned[:middle].max()
    return float(below / 2 + partitioned[middle] / 2)
