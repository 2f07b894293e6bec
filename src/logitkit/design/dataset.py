"""The data of a fit, before terms are built: typed columns, y, weights, offsets and clusters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma
from typing import Any, NamedTuple, Self

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit._utils.errors import named_rows
from logitkit.backends.partitions import Partitions
from logitkit.columns.types import CategoricalColumn, Column, NumericColumn
from logitkit.core import ModelType, Sums
from logitkit.core.weights import FrequencyWeights, SamplingWeights

_MIN_PARTITION_ROWS = 400


@dataclass(frozen=True, slots=True)
class Columns:
    """Typed predictor columns. One can be both numeric and categorical, if a formula uses it so."""

    n_rows: int
    numbers: dict[str, NumericColumn]
    categoricals: dict[str, CategoricalColumn]
    row_numbers: Integers | None = None  # Indices in the user's table, if this is a subset.
    vectors: Any = None  # A sparse matrix, as in `Table`.
    first_row: int = 0  # The offset of `row_numbers`, if this is a partition.

    @classmethod
    def of(
        cls, n_rows: int, columns: Collection[Column], vectors: Any = None, first_row: int = 0
    ) -> Self:
        numbers = {c.name: c for c in columns if isinstance(c, NumericColumn)}
        categoricals = {c.name: c for c in columns if isinstance(c, CategoricalColumn)}
        return cls(n_rows, numbers, categoricals, None, vectors, first_row)

    def all(self) -> list[Column]:
        return [*self.numbers.values(), *self.categoricals.values()]

    def only(self, names: Collection[str]) -> "Columns":
        numbers = {name: column for name, column in self.numbers.items() if name in names}
        categoricals = {name: column for name, column in self.categoricals.items() if name in names}
        return replace(self, numbers=numbers, categoricals=categoricals)

    def missing(self) -> dict[str, Mask]:
        return {c.name: mask for c in self.all() if (mask := c.missing) is not None}

    def take(self, rows: Integers) -> "Columns":
        return Columns(
            len(rows),
            {name: column.take(rows) for name, column in self.numbers.items()},
            {name: column.take(rows) for name, column in self.categoricals.items()},
            rows if self.row_numbers is None else self.row_numbers[rows],
            None if self.vectors is None else self.vectors[rows],
            self.first_row,
        )

    def table_rows(self) -> Integers:
        """Return each row's index in the user's whole table."""
        indices = np.arange(self.n_rows) if self.row_numbers is None else self.row_numbers
        return indices + self.first_row

    def name_rows(self, mask: Mask) -> str:
        """Describe these rows for a message, counting from 1 below the header."""
        rows = np.unique(self.table_rows()[mask])
        return named_rows(rows[:5].tolist(), len(rows))


class Trials(NamedTuple):
    """Links rows of events and failures to the binomial (grouped) rows that they came from."""

    units: Integers  # The index of the binomial row.
    frequencies: Floats  # That row's own weight.

    def frequencies_by_unit(self) -> Floats:
        return self.frequencies[np.unique(self.units, return_index=True)[1]]


@dataclass(frozen=True, slots=True)
class Observations:
    columns: Columns
    y: Integers  # Class indices.
    model_type: ModelType
    weights: Floats | None
    offsets: Floats | None
    clusters: Integers | None = None
    trials: Trials | None = None
    declared_weights: str | None = None  # The option `weight_type`.

    @property
    def n_classes(self) -> int:
        return self.model_type.n_classes

    @property
    def may_be_frequencies(self) -> bool:
        """Weights that are not whole numbers can only be sampling weights."""
        weights = self.weights if self.trials is None else self.trials.frequencies
        if weights is None:
            return True
        return self.declared_weights != "sampling" and bool((weights == weights.round()).all())

    def clustered_by(self, codes: Integers) -> Self:
        """Set the clusters. A row with a missing code is a cluster of its own."""
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, -1 - self.columns.table_rows(), codes)
        return replace(self, clusters=codes)

    @property
    def groups(self) -> Integers | None:
        """Codes shared by dependent rows: their clusters, or else their binomial rows."""
        if self.clusters is None and self.trials:
            return self.trials.units + self.columns.first_row
        return self.clusters

    def count(self, mask: Mask | None = None) -> int:
        """Count the rows of the user's table that these rows came from."""
        if self.trials is not None:
            return len(np.unique(self.trials.units[slice(None) if mask is None else mask]))
        return len(self.y) if mask is None else int(np.count_nonzero(mask))

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            columns=self.columns.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            offsets=None if self.offsets is None else self.offsets[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            trials=self.trials and Trials(self.trials.units[rows], self.trials.frequencies[rows]),
        )


class Dataset:
    """Partitioned observations and their totals. `template` shows a partition's structure."""

    def __init__(self, partitions: Partitions[Observations]) -> None:
        self.partitions = partitions
        if partitions.is_whole:
            self.template = partitions.whole
        else:
            self.template = partitions.first(lambda rows: rows.take(np.arange(0)))
        self.model_type, self.n_classes = self.template.model_type, self.template.n_classes
        sizes, count, totals, frequencies, self._units, n_sampled = partitions.reduce(_totals)
        self.n_rows: int = sum(sizes)
        self._sizes = sizes
        self.count: int = count  # The number of the user's rows.
        self.class_totals: Floats = totals
        self.mean_weight: float = frequencies / max(self.n_rows, 1)
        self.weight_type = SamplingWeights() if n_sampled else FrequencyWeights()

    @classmethod
    def of(cls, rows: Observations) -> "Dataset":
        return cls(Partitions.of(rows))

    @classmethod
    def persisted(cls, partitions: Partitions[Observations]) -> "Dataset":
        return cls(partitions.persisted_nonempty(lambda rows: len(rows.y))[0])

    def split_for_row_bytes(self, row_bytes: float) -> Partitions[Observations]:
        """Split the partitions so that they stay small when each row grows to `row_bytes`."""
        max_rows = max(
            2 * self.partitions.backend.partition_bytes / max(row_bytes, 1), _MIN_PARTITION_ROWS
        )
        n_chunks = int(max(self._sizes) / max_rows) + 1

        def chunk(rows: Observations, number: int) -> Observations:
            return rows.take(np.array_split(np.arange(len(rows.y)), n_chunks)[number])

        return self.partitions if n_chunks == 1 else self.partitions.cut(n_chunks, chunk)

    def where(self, is_kept: Callable[[Observations], Mask]) -> "Dataset":
        return Dataset.persisted(
            self.partitions.map(lambda rows: rows.take(is_kept(rows).nonzero()[0]))
        )

    def table_row(self, index: int) -> int:
        """Return the index in the user's table of one of these rows."""
        ends = np.cumsum(self._sizes)
        partition = int(ends.searchsorted(index, "right"))
        local = index - ends[partition]  # A negative index, from the partition's end.
        return self.partitions.numbered().reduce(
            lambda pair: [int(pair[1].columns.table_rows()[local]) if pair[0] == partition else 0]
        )[0]

    def without_columns(self, names: Collection[str]) -> "Dataset":
        kept = {column.name for column in self.template.columns.all()}.difference(names)
        return Dataset(
            self.partitions.map(lambda rows: replace(rows, columns=rows.columns.only(kept)))
        )

    @property
    def unit_weight(self) -> float:
        """The weight of one observation, which sets the scale of a prior."""
        return 1.0 if self.weight_type.are_frequencies else self.mean_weight

    @property
    def sample_size(self) -> float:
        """The sample size, which counts trials and frequency weights but not sampling weights."""
        return self.weight_type.n_observations(self.class_totals.sum(), self.n_rows)

    @property
    def n_observations(self) -> float:
        """The n of BIC: the number of the user's rows, each counted by its weight."""
        return float(self._units)

    @cached_property
    def cluster_codes(self) -> Integers | None:
        if self.template.clusters is None:
            return None
        return self.partitions.reduce(lambda rows: [_Distinct(rows.clusters)])[0].values

    @property
    def n_clusters(self) -> int | None:
        return None if self.cluster_codes is None else len(self.cluster_codes)

    @cached_property
    def trial_constants(self) -> tuple[float, float]:
        """The sum of the log binomial coefficients, and the saturated model's log-likelihood."""
        if self.template.trials is None:
            return 0.0, 0.0
        constant, saturated = self.partitions.reduce(_trial_constants)
        return constant, saturated


def _totals(rows: Observations) -> Sums:
    n, weights = len(rows.y), rows.weights
    totals = np.bincount(rows.y, weights, rows.n_classes) * 1.0
    if weights is None:
        return [n], n, totals, n, n, 0
    frequencies = weights if rows.trials is None else rows.trials.frequencies
    units = weights if rows.trials is None else rows.trials.frequencies_by_unit()
    return [n], len(units), totals, frequencies.sum(), units.sum(), int(not rows.may_be_frequencies)


def _trial_constants(rows: Observations) -> Sums:
    assert rows.trials is not None
    assert rows.weights is not None
    counts = np.round(rows.weights / rows.trials.frequencies)
    trials = np.bincount(rows.trials.units, counts)[rows.trials.units]
    distinct, indices = np.unique([trials, counts], return_inverse=True)
    log_factorials = np.array([lgamma(count + 1) for count in distinct])[indices.reshape(2, -1)]
    constant = rows.trials.frequencies.dot(log_factorials[0] * counts / trials - log_factorials[1])
    return float(constant), float(rows.weights.dot(np.log(counts / trials)))


class _Distinct:
    def __init__(self, values: Integers | None) -> None:
        self.values = np.unique(np.asarray(values))

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return _Distinct(np.append(self.values, other.values))
