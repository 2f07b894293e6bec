"""The penalty on the coefficients. Intercepts are never penalised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Integers

_ULPS = 1e-15


class NonSmooth(NamedTuple):
    """What makes a penalty non-smooth: `l1` times each value's size, and bounds on the values."""

    l1: Floats
    lower: Floats
    upper: Floats

    def take(self, indices: Integers) -> "NonSmooth":
        return NonSmooth(self.l1[indices], self.lower[indices], self.upper[indices])

    def value(self, values: Floats) -> float:
        return float(self.l1.dot(np.abs(values)))

    def change(self, values: Floats, step: Floats) -> float:
        return float(self.l1.dot(np.abs(values + step) - np.abs(values)))

    def clip(self, values: Floats) -> Floats:
        return np.minimum(np.maximum(values, self.lower), self.upper)

    def prox(self, values: Floats, step_size: float) -> Floats:
        """The proximal operator: soft thresholding, then the bounds."""
        return self.clip(values - np.clip(values, -step_size * self.l1, step_size * self.l1))

    def violation(self, values: Floats, gradient: Floats) -> Floats:
        """How far each value is from its condition for an optimum."""
        pull = self.pull(values, gradient + self.l1 * np.sign(values))
        return np.maximum(pull - self.l1 * (values == 0), 0)

    def rescaled(self, scale: Floats) -> "NonSmooth":
        return NonSmooth(self.l1 / scale, self.lower * scale, self.upper * scale)

    def snap(self, values: Floats) -> Floats:
        """Put on its bound any value that rounding has left just off it."""
        margin = _ULPS * np.abs(values)
        values = np.where(values - margin <= self.lower, self.lower, values)
        return np.where(values + margin >= self.upper, self.upper, values)

    def pull(self, values: Floats, gradient: Floats) -> Floats:
        """How hard each value is pulled in a direction open to it. Zero leaves it if over `l1`."""
        return np.maximum(-gradient * (values < self.upper), gradient * (values > self.lower))


class QuadraticBlock(NamedTuple):
    """w' matrix w / 2 for the coefficients w of some columns, as for a smooth term's roughness."""

    columns: Integers
    matrix: Floats

    def gradient(self, coef: Floats) -> Floats:
        """(k, p). It is also the Hessian's product with `coef`."""
        gradient = np.zeros_like(coef)
        gradient[:, self.columns] = coef[:, self.columns] @ self.matrix
        return gradient

    def take(self, columns: Integers) -> "QuadraticBlock":
        _, own, new = np.intersect1d(self.columns, columns, return_indices=True)
        return QuadraticBlock(new, self.matrix[np.ix_(own, own)])

    def rescaled(self, scale: Floats) -> "QuadraticBlock":
        return self._replace(matrix=self.matrix / np.outer(*[scale[self.columns]] * 2))


@dataclass(frozen=True, slots=True)
class Penalty:
    """A ridge of l2[j] * coef[a, j]^2 / 2, plus a non-smooth part, plus quadratic blocks.

    The ridge is kept apart because preconditioners and coordinate descent need a diagonal. Only
    Newton's methods take blocks.
    """

    l2: Floats  # (p,)
    nonsmooth: NonSmooth | None = None  # Each (p,)
    blocks: tuple[QuadraticBlock, ...] = ()

    def __post_init__(self) -> None:
        if self.blocks and self.nonsmooth:
            raise NotImplementedError("The proximal method takes no quadratic blocks.")

    @classmethod
    def none(cls, n_columns: int) -> "Penalty":
        return cls(np.zeros(n_columns))

    @property
    def is_everywhere(self) -> bool:
        """Whether every column is penalised, so that the optimum is certain to be finite."""
        strengths = self.l2 if self.nonsmooth is None else self.l2 + self.nonsmooth.l1
        return np.count_nonzero(strengths) == len(strengths) > 0

    def take(self, columns: Integers) -> "Penalty":
        blocks = tuple(block.take(columns) for block in self.blocks)
        return Penalty(self.l2[columns], self.nonsmooth and self.nonsmooth.take(columns), blocks)

    def rescaled(self, scale: Floats) -> "Penalty":
        """The same penalty for columns that have been divided by `scale`."""
        blocks = tuple(block.rescaled(scale) for block in self.blocks)
        return Penalty(
            self.l2 / scale / scale, self.nonsmooth and self.nonsmooth.rescaled(scale), blocks
        )
