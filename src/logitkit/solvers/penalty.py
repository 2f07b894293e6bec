"""The penalty on the coefficients. Intercepts are never penalised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Integers

_ULPS = 1e-15


class Kinks(NamedTuple):
    """What makes a penalty non-smooth: `l1` times each value's size, and bounds on the values."""

    l1: Floats
    lower: Floats
    upper: Floats

    def take(self, places: Integers) -> "Kinks":
        return Kinks(self.l1[places], self.lower[places], self.upper[places])

    def value(self, values: Floats) -> float:
        return float(self.l1.dot(np.abs(values)))

    def change(self, values: Floats, step: Floats) -> float:
        return float(self.l1.dot(np.abs(values + step) - np.abs(values)))

    def clip(self, values: Floats) -> Floats:
        return np.minimum(np.maximum(values, self.lower), self.upper)

    def snap(self, values: Floats) -> Floats:
        """Put on its bound any value that rounding has left just off it."""
        margin = _ULPS * np.abs(values)
        values = np.where(values - margin <= self.lower, self.lower, values)
        return np.where(values + margin >= self.upper, self.upper, values)

    def pull(self, values: Floats, gradient: Floats) -> Floats:
        """How hard each value is pulled in a direction open to it. Zero leaves it if over `l1`."""
        return np.maximum(-gradient * (values < self.upper), gradient * (values > self.lower))


@dataclass(frozen=True, slots=True)
class Penalty:
    """The sum over columns j and scores a of l2[j] * coef[a, j]^2 / 2, plus any kinks."""

    l2: Floats  # (p,)
    kinks: Kinks | None = None  # Each (p,)

    @classmethod
    def none(cls, n_columns: int) -> "Penalty":
        return cls(np.zeros(n_columns))

    @property
    def is_everywhere(self) -> bool:
        """Whether every column is penalised, so that the optimum is certain to be finite."""
        strengths = self.l2 if self.kinks is None else self.l2 + self.kinks.l1
        return np.count_nonzero(strengths) == len(strengths) > 0

    def take(self, columns: Integers) -> "Penalty":
        return Penalty(self.l2[columns], self.kinks and self.kinks.take(columns))

    def rescaled(self, scale: Floats) -> "Penalty":
        """The same penalty for columns that have been divided by `scale`."""
        kinks = self.kinks
        if kinks is not None:
            kinks = Kinks(kinks.l1 / scale, kinks.lower * scale, kinks.upper * scale)
        return Penalty(self.l2 / scale / scale, kinks)
