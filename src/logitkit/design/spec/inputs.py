"""What a model stores about each input column, to impute values and match levels in new data."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import BadRows, InputError
from logitkit.columns.categorical import (
    canonical_number,
    matching_key,
    missing_markers,
    tidy,
    truth,
)
from logitkit.columns.types import (
    CategoricalColumn,
    LabelKind,
    NumberKind,
    NumericColumn,
    numeric_codes,
)

MISSING_LEVEL = "(missing)"
POOLED_LEVEL = "(other)"


class NumericInput(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    fill: float | None  # The imputed value, or None if missing values are an error.
    n_missing: int  # In training.
    kind: NumberKind
    decimal: str | None = None  # How its text was read in training.
    is_percent: bool = False
    is_boolean: bool = False
    missing_values: list[str] = []  # Codes that mean missing.
    limits: tuple[float, float] | None = None  # The least and greatest value in training.
    has_two_values: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark of {self.column!r} is not one")

    @property
    def typical(self) -> float:
        return self.fill or 0.0

    def codes(self) -> list[float]:
        return numeric_codes(self.missing_values, self.kind)

    def words(self) -> list[str]:
        """Return the missing-value codes that are not numbers."""
        return [code for code in self.missing_values if not numeric_codes([code])]

    def two_values(self, given: Floats) -> tuple[float, float] | None:
        """Return the values of a binary column. `given` decides if no limits were stored."""
        if self.limits is not None:
            return self.limits if self.has_two_values else None
        distinct = np.unique(given).tolist()
        return (distinct[0], distinct[1]) if len(distinct) == 2 else None

    def filled(self, numbers: NumericColumn) -> Floats:
        if numbers.kind != self.kind and not np.isnan(numbers.values).all():
            raise InputError(
                f"Column {self.column!r} holds {numbers.kind}s, but the model was fitted on "
                f"{self.kind}s. Give it as it was in training."
            )
        if numbers.missing is None:
            return numbers.values
        if self.fill is None:
            raise BadRows(
                f"Column {self.column!r} has missing values, and a model that was made from an "
                "estimator has nothing to fill them with.",
                numbers.missing.nonzero()[0],
                self.column,
                f"{self.column} is missing",
            )
        return np.where(numbers.missing, self.fill, numbers.values)


class CategoricalInput(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    levels: list[str]
    shares: list[float]  # Each level's share of the training weight.
    fill: int  # The level that is imputed for a missing value.
    n_missing: int
    kind: LabelKind
    ignore_case: bool
    pooled: list[str] = []  # Rare levels, which are merged into `POOLED_LEVEL`.
    spellings: list[str] = []  # Other spellings of the levels in the training data.
    missing_values: list[str] = []  # Read as missing, as well as the standard markers.

    def __post_init__(self) -> None:
        if self.pooled and POOLED_LEVEL not in self.levels:
            raise ValueError(f"the pooled labels of {self.column!r} have no level")
        if not (0 <= self.fill < len(self.levels) == len(self.shares) and min(self.shares) > 0):
            raise ValueError(f"the levels of {self.column!r} are inconsistent")

    @property
    def unseen(self) -> int:
        return len(self.levels)


class LevelFinder:
    """Matches labels, however they are spelled or typed, with the levels seen in training."""

    def __init__(self, known: CategoricalInput) -> None:
        self._known = known
        self._markers = missing_markers(known.kind)
        self._by_label = {level: index for index, level in enumerate(known.levels)}
        self._by_label |= dict.fromkeys(known.pooled, self._by_label.get(POOLED_LEVEL, 0))

    def indices(self, column: CategoricalColumn) -> list[int]:
        """Return each label's training level: -1 if it means missing, `unseen` if it is new."""
        by_value = self._by_value if column.kind == "number" else {}
        exact = self._by_label
        return [exact[s] if s in exact else self._index(tidy(s), by_value) for s in column.levels]

    def _key(self, label: str) -> str:
        return matching_key(label, self._known.kind, self._known.ignore_case)

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {self._key(label): index for label, index in self._by_label.items()}

    @cached_property
    def _by_truth(self) -> dict[int | None, int]:
        levels = enumerate(self._known.levels)
        flags = {truth(level): index for index, level in levels if level != MISSING_LEVEL}
        return {} if None in flags else flags

    @cached_property
    def _by_value(self) -> dict[str, int]:
        """Map 7 to the level 007, as a frame may store it as a number, unless that is ambiguous."""
        indices: dict[str, int] = {}
        for label, index in self._by_label.items() if self._known.kind == "text" else ():
            if value := canonical_number(label.lstrip("0") or "0"):
                indices[value] = index if indices.get(value, index) == index else self._known.unseen
        return indices

    @cached_property
    def _missing_keys(self) -> set[str]:
        return {canonical_number(text) or self._key(text) for text in self._known.missing_values}

    def _is_missing_value(self, label: str) -> bool:
        return (canonical_number(label) or self._key(label)) in self._missing_keys

    def _index(self, label: str, by_value: dict[str, int]) -> int:
        if (index := self._by_key.get(self._key(label))) is not None:
            return index
        if label.lower() in self._markers or self._is_missing_value(label):
            return -1
        if (flag := truth(label)) in self._by_truth:
            return self._by_truth[flag]
        value = canonical_number(label) or ""
        return self._by_key.get(value, by_value.get(value, self._known.unseen))
