"""What a model knows of each column that it reads, and how new rows are held to that."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from logitkit.arrays import Floats
from logitkit.data.columns import LabelKind, Labels, NumberKind, Numbers
from logitkit.data.labels import canonical_number, matching_key, missing_markers, tidy, truth
from logitkit.errors import InputError

MISSING_LEVEL = "(missing)"


class NumberInput(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    fill: float
    n_missing: int  # In training.
    kind: NumberKind

    def filled(self, numbers: Numbers) -> Floats:
        if numbers.kind != self.kind and not np.isnan(numbers.values).all():
            raise InputError(
                f"Column {self.column!r} holds {numbers.kind}s, but the model was fitted on "
                f"{self.kind}s. Give it as it was in training."
            )
        if numbers.missing is None:
            return numbers.values
        return np.where(numbers.missing, self.fill, numbers.values)


class LabelInput(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    levels: list[str]
    shares: list[float]  # Of the training weight.
    fill: int  # The level of a missing value.
    n_missing: int
    kind: LabelKind
    ignore_case: bool

    def __post_init__(self) -> None:
        if not (0 <= self.fill < len(self.levels) == len(self.shares) and min(self.shares) > 0):
            raise ValueError(f"the levels of {self.column!r} are inconsistent")

    @property
    def unseen(self) -> int:
        return len(self.levels)


class LevelFinder:
    """Matches labels, however they are spelled or typed, with the levels seen in training."""

    def __init__(self, known: LabelInput) -> None:
        self._known = known
        self._markers = missing_markers(known.kind)
        self._by_key = {self._key(level): place for place, level in enumerate(known.levels)}
        flags = {
            truth(level): at for at, level in enumerate(known.levels) if level != MISSING_LEVEL
        }
        self._by_truth = {} if None in flags else flags

    def places(self, labels: Labels) -> list[int]:
        """The level of each label: -1 if it means missing, `unseen` if it is new."""
        by_value = dict(self._by_value()) if labels.kind == "number" else {}
        return [self._place(tidy(label), by_value) for label in labels.labels]

    def _key(self, label: str) -> str:
        return matching_key(label, self._known.kind, self._known.ignore_case)

    def _by_value(self) -> Iterator[tuple[str, int]]:
        """A frame may hold the code 007 as the number 7, which serves if only one level fits."""
        if self._known.kind == "text":
            seen = set()
            for place, level in enumerate(self._known.levels):
                if value := canonical_number(level.lstrip("0") or "0"):
                    yield value, self._known.unseen if value in seen else place
                    seen.add(value)

    def _place(self, label: str, by_value: dict[str, int]) -> int:
        if (place := self._by_key.get(self._key(label))) is not None:
            return place
        if label.lower() in self._markers:
            return -1
        if (said := truth(label)) in self._by_truth:
            return self._by_truth[said]
        value = canonical_number(label) or ""
        return self._by_key.get(value, by_value.get(value, self._known.unseen))
