"""All the rows of a fit, wherever they lie, and the totals that describe them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from math import lgamma

import numpy as np

from logitkit.arrays import Floats, Integers, Mask
from logitkit.data.source import Sums
from logitkit.data.weights import FrequencyWeights, SamplingWeights
from logitkit.features.observations import Observations
from logitkit.parts import Parts

_FEWEST_ROWS = 400


class Dataset:
    """`outline` has the form of every part: its model type, its labels, whether it has weights."""

    def __init__(self, parts: Parts[Observations]) -> None:
        self.parts = parts
        self.outline = (
            parts.whole if parts.is_whole else parts.first(lambda rows: rows.take(np.arange(0)))
        )
        self.model_type, self.n_classes = self.outline.model_type, self.outline.n_classes
        sizes, count, totals, copies, self._units, n_sampled = parts.reduce(_totals)
        self.n_rows: int = sum(sizes)
        self._sizes = sizes
        self.count: int = count  # Of the user's rows.
        self.class_totals: Floats = totals
        self.mean_weight: float = copies / max(self.n_rows, 1)
        self.weight_type = SamplingWeights() if n_sampled else FrequencyWeights()

    @classmethod
    def of(cls, rows: Observations) -> "Dataset":
        return cls(Parts.of(rows))

    @classmethod
    def kept(cls, parts: Parts[Observations]) -> "Dataset":
        return cls(parts.kept_unless_empty(lambda rows: len(rows.labels))[0])

    def with_room_for(self, row_bytes: float) -> Parts[Observations]:
        """The same rows, in parts that stay small though each row grows to this size."""
        fitting = max(2 * self.parts.keeper.part_bytes / max(row_bytes, 1), _FEWEST_ROWS)
        n_pieces = int(max(self._sizes) / fitting) + 1

        def piece(rows: Observations, number: int) -> Observations:
            return rows.take(np.array_split(np.arange(len(rows.labels)), n_pieces)[number])

        return self.parts if n_pieces == 1 else self.parts.cut(n_pieces, piece)

    def where(self, is_kept: Callable[[Observations], Mask]) -> "Dataset":
        return Dataset.kept(self.parts.map(lambda rows: rows.take(is_kept(rows).nonzero()[0])))

    def table_row(self, index: int) -> int:
        """Where one of these rows lies in the user's table."""
        ends = np.cumsum(self._sizes)
        part = int(ends.searchsorted(index, "right"))
        own = index - ends[part]  # Counted from the part's end.
        return self.parts.numbered().reduce(
            lambda pair: [int(pair[1].columns.table_rows()[own]) if pair[0] == part else 0]
        )[0]

    def without_columns(self, names: Collection[str]) -> "Dataset":
        kept = {column.name for column in self.outline.columns.all()}.difference(names)
        return Dataset(self.parts.map(lambda rows: replace(rows, columns=rows.columns.only(kept))))

    @property
    def unit_weight(self) -> float:
        """The weight of one observation, against which a prior is measured."""
        return 1.0 if self.weight_type.are_frequencies else self.mean_weight

    @property
    def sample_size(self) -> float:
        """Trials and frequencies count, and sampling weights do not."""
        return self.weight_type.n_observations(self.class_totals.sum(), self.n_rows)

    @property
    def n_observations(self) -> float:
        """For BIC: the user's rows, each as often as its weight says."""
        return float(self._units)

    @cached_property
    def cluster_codes(self) -> Integers | None:
        if self.outline.clusters is None:
            return None
        return self.parts.reduce(lambda rows: [_Distinct(rows.clusters)])[0].values

    @property
    def n_clusters(self) -> int | None:
        return None if self.cluster_codes is None else len(self.cluster_codes)

    @cached_property
    def trial_constants(self) -> tuple[float, float]:
        """The log binomial coefficients of rows of trials, and the loglik of an exact fit."""
        if self.outline.trials is None:
            return 0.0, 0.0
        constant, saturated = self.parts.reduce(_trial_constants)
        return constant, saturated


def _totals(rows: Observations) -> Sums:
    n, weights = len(rows.labels), rows.weights
    totals = np.bincount(rows.labels, weights, rows.n_classes) * 1.0
    if weights is None:
        return [n], n, totals, n, n, 0
    copies = weights if rows.trials is None else rows.trials.copies
    units = weights if rows.trials is None else rows.trials.copies_by_unit()
    return [n], len(units), totals, copies.sum(), units.sum(), int(not rows.may_be_frequencies)


def _trial_constants(rows: Observations) -> Sums:
    assert rows.trials is not None
    assert rows.weights is not None
    counts = np.round(rows.weights / rows.trials.copies)
    trials = np.bincount(rows.trials.units, counts)[rows.trials.units]
    distinct, places = np.unique([trials, counts], return_inverse=True)
    factorials = np.array([lgamma(count + 1) for count in distinct])[places.reshape(2, -1)]
    constant = rows.trials.copies.dot(factorials[0] * counts / trials - factorials[1])
    return float(constant), float(rows.weights.dot(np.log(counts / trials)))


class _Distinct:
    def __init__(self, values: Integers | None) -> None:
        self.values = np.unique(np.asarray(values))

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return _Distinct(np.append(self.values, other.values))
