"""The rows of a fit: every column read, and nothing yet learnt from them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from logitkit.arrays import Floats, Integers, Mask
from logitkit.data.columns import Column, Labels, Numbers
from logitkit.errors import named_rows
from logitkit.families.base import ModelType


@dataclass(frozen=True, slots=True)
class Columns:
    """A column may be read both ways, if a formula uses it both ways."""

    n_rows: int
    numbers: dict[str, Numbers]
    labels: dict[str, Labels]
    row_numbers: Integers | None = None  # Places in the user's table, once rows have been chosen.
    vectors: Any = None  # A sparse matrix, as in `Table`.
    first_row: int = 0  # Where `row_numbers` count from, if this is a part of the user's table.

    @classmethod
    def of(
        cls, n_rows: int, columns: Collection[Column], vectors: Any = None, first_row: int = 0
    ) -> Self:
        numbers = {column.name: column for column in columns if isinstance(column, Numbers)}
        labels = {column.name: column for column in columns if isinstance(column, Labels)}
        return cls(n_rows, numbers, labels, None, vectors, first_row)

    def all(self) -> list[Column]:
        return [*self.numbers.values(), *self.labels.values()]

    def only(self, names: Collection[str]) -> "Columns":
        numbers = {name: own for name, own in self.numbers.items() if name in names}
        labels = {name: own for name, own in self.labels.items() if name in names}
        return replace(self, numbers=numbers, labels=labels)

    def missing(self) -> dict[str, Mask]:
        return {c.name: mask for c in self.all() if (mask := c.missing) is not None}

    def take(self, rows: Integers) -> "Columns":
        return Columns(
            len(rows),
            {name: column.take(rows) for name, column in self.numbers.items()},
            {name: column.take(rows) for name, column in self.labels.items()},
            rows if self.row_numbers is None else self.row_numbers[rows],
            None if self.vectors is None else self.vectors[rows],
            self.first_row,
        )

    def table_rows(self) -> Integers:
        """Each row's index in the user's whole table."""
        own = np.arange(self.n_rows) if self.row_numbers is None else self.row_numbers
        return own + self.first_row

    def name_rows(self, mask: Mask) -> str:
        """Say which rows these are, counting from 1 below the header."""
        rows = np.unique(self.table_rows()[mask])
        return named_rows(rows[:5].tolist(), len(rows))


class Trials(NamedTuple):
    """For rows that are the events or the failures of a row of trials."""

    units: Integers  # Which row of trials.
    copies: Floats  # That row's own weight.

    def copies_by_unit(self) -> Floats:
        return self.copies[np.unique(self.units, return_index=True)[1]]


@dataclass(frozen=True, slots=True)
class Observations:
    columns: Columns
    labels: Integers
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
        weights = self.weights if self.trials is None else self.trials.copies
        if weights is None:
            return True
        return self.declared_weights != "sampling" and bool((weights == weights.round()).all())

    def clustered_by(self, codes: Integers) -> Self:
        """A row with no code is a cluster of its own."""
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, -1 - self.columns.table_rows(), codes)
        return replace(self, clusters=codes)

    @property
    def groups(self) -> Integers | None:
        """Which rows are not independent of each other."""
        if self.clusters is None and self.trials:
            return self.trials.units + self.columns.first_row
        return self.clusters

    def count(self, mask: Mask | None = None) -> int:
        """How many of the user's rows these are."""
        if self.trials is not None:
            return len(np.unique(self.trials.units[slice(None) if mask is None else mask]))
        return len(self.labels) if mask is None else int(np.count_nonzero(mask))

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            columns=self.columns.take(rows),
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            offsets=None if self.offsets is None else self.offsets[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            trials=self.trials and Trials(self.trials.units[rows], self.trials.copies[rows]),
        )
