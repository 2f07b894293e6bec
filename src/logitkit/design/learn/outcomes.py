"""Read the target, weights, trials, offsets and clusters, and choose the rows that can be used."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit._utils.errors import DataNotice, InputError, counted, listing
from logitkit.columns.categorical import read_clusters
from logitkit.columns.raw import RawColumn
from logitkit.columns.types import CategoricalColumn, NumericColumn, read_numeric
from logitkit.core import ModelType
from logitkit.core.weights import check_weights
from logitkit.design.dataset import Columns, Observations, Trials
from logitkit.design.learn.target_checks import check_no_total
from logitkit.design.spec.target import Roles

_ROUNDING = 1e-6  # The relative error of a rate in float32, or written to seven digits.


@dataclass
class Omissions:
    """Counts of the rows that are left out, by reason. Partitions are combined with +."""

    n_rows: int
    counts: Counter[str] = field(default_factory=Counter)
    lacking: set[str] = field(default_factory=set)  # The columns that some of them lack.
    markers: set[str] = field(default_factory=set)  # How missing targets were written.

    def __add__(self, other: "Omissions") -> "Omissions":
        return Omissions(
            self.n_rows + other.n_rows,
            self.counts + other.counts,
            self.lacking | other.lacking,
            self.markers | other.markers,
        )

    def notices(self, target: str) -> list[DataNotice]:
        """Return a notice for each reason. Raise InputError if no rows are left."""
        markers = f" ({listing(sorted(self.markers))} counts as missing)" if self.markers else ""
        reasons = {
            "target": f"no value for {target}{markers}",
            "no weight": "no weight",
            "a weight of zero": "a weight of zero",
            "values": f"a missing value in {listing(sorted(self.lacking), 4)}",
            "no trials": "no trials",
        }
        found = [(key, reason) for key, reason in reasons.items() if self.counts[key]]
        if self.counts.total() == self.n_rows:
            raise InputError(f"No rows are left once those with {found[-1][1]} are left out.")
        return [
            DataNotice(
                f"Left out: {counted(self.counts[key], 'row')} with {reason}.",
                "left_out",
                target if key == "target" else None,
                self.counts[key],
            )
            for key, reason in found
        ]


@dataclass(frozen=True, slots=True)
class Outcomes:
    """The non-predictor columns. `target` holds classes, or with `trials` the number of events."""

    target: CategoricalColumn | NumericColumn
    weights: NumericColumn | None
    trials: NumericColumn | None
    offsets: NumericColumn | None
    clusters: CategoricalColumn | None
    roles: Roles

    @classmethod
    def read(
        cls, target: CategoricalColumn | NumericColumn, raw: dict[str, RawColumn], roles: Roles
    ) -> Self:
        numbers = (roles.weights, roles.trials, roles.offset)
        weights, trials, offsets = (read_numeric(raw[n]) if n in raw else None for n in numbers)
        if trials is not None and isinstance(target, NumericColumn):
            # A rate times the trials misses the count by rounding error.
            whole = target.values.round()
            is_near = np.abs(target.values - whole) <= np.minimum(_ROUNDING * whole, 0.01)
            target = replace(target, values=np.where(is_near, whole, target.values))
        clusters = read_clusters(raw[roles.cluster]) if roles.cluster in raw else None
        return cls(target, weights, trials, offsets, clusters, roles)

    def map_columns(self, function: Callable[[Any], Any]) -> "Outcomes":
        columns: tuple[Any, ...] = self.weights, self.trials, self.offsets, self.clusters
        weights, trials, offsets, clusters = (column and function(column) for column in columns)
        return Outcomes(function(self.target), weights, trials, offsets, clusters, self.roles)

    def take(self, rows: Integers) -> "Outcomes":
        return self.map_columns(lambda column: column.take(rows))

    @property
    def row_weights(self) -> Floats | None:
        return None if self.weights is None else self.weights.values

    def usable_rows(self, columns: Columns, missing: str) -> tuple[Integers | None, Omissions]:
        """Return the indices of the usable rows, or None if all are, and what was left out."""
        usable = np.ones(columns.n_rows, dtype=bool)
        omissions = Omissions(columns.n_rows)

        def leave_out(mask: Mask | None, reason: str) -> None:
            if mask is not None:
                omissions.counts[reason] = int(np.count_nonzero(mask & usable))
                usable[mask] = False

        leave_out(self.target.missing, "target")
        if (weights := self.weights) is not None:
            if missing == "drop":
                leave_out(weights.missing, "no weight")
            if (given := weights.values[usable]).any():
                check_weights(given, f"column {weights.name!r}")
            leave_out(weights.values == 0, "a weight of zero")
        masks = columns.missing() if missing in ("drop", "error") else {}
        clusters = None if self.roles.is_cluster_inferred else self.clusters
        for column in self.trials, self.offsets, clusters:
            if column is not None and column.missing is not None:
                masks[column.name] = column.missing
        if missing == "drop" and masks:
            leave_out(np.any([*masks.values()], axis=0), "values")
            omissions.lacking = set(masks)
        for name, mask in masks.items():
            if (mask & usable).any():
                raise InputError(
                    f"Column {name!r} has no value in {columns.name_rows(mask & usable)}. "
                    "Fill those cells, or set missing to 'drop'."
                )
        if self.trials is not None:
            self._check_counts(columns, usable)
            leave_out(self.trials.values == 0, "no trials")
        return None if usable.all() else np.flatnonzero(usable), omissions

    def _counts(self) -> tuple[Floats, Floats]:
        assert isinstance(self.target, NumericColumn)
        assert self.trials is not None
        return self.target.values, self.trials.values

    def _check_counts(self, columns: Columns, usable: Mask) -> None:
        events, trials = self._counts()
        are_counts = (events >= 0) & (events <= trials) & (events % 1 == 0) & (trials % 1 == 0)
        if (wrong := usable & ~are_counts).any():
            raise InputError(
                f"{self.target.name!r} must count events: whole numbers from 0 to the trials, "
                f"which are whole too. It does not in {columns.name_rows(wrong)}. For a "
                f"rounded rate, put I(floor(rate * {self.roles.trials} + 0.5)) on a formula's left."
            )
        check_no_total(events, trials, usable, columns)

    def observations(self, columns: Columns, y: Integers, model_type: ModelType) -> Observations:
        offsets = None if self.offsets is None else self.offsets.values
        kind = self.roles.weight_type
        rows = Observations(
            columns, y, model_type, self.row_weights, offsets, declared_weights=kind
        )
        return rows if self.clusters is None else rows.clustered_by(self.clusters.codes)

    def counted_observations(self, columns: Columns, model_type: ModelType) -> Observations:
        """Expand each binomial row into a row of events and one of failures, weighted by count."""
        events, trials = self._counts()
        counts = np.column_stack([trials - events, events])
        units, y = np.nonzero(counts)
        rows = self.observations(columns, np.zeros(len(events), np.int8), model_type).take(units)
        frequencies = np.ones(len(units)) if rows.weights is None else rows.weights
        weights = frequencies * counts[units, y]
        return replace(rows, y=y, weights=weights, trials=Trials(units, frequencies))
