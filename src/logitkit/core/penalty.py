"""The penalty on the coefficients. Intercepts are never penalised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Integers

_ULPS = 1e-15


class NonSmooth(NamedTuple):
    """The non-smooth part of a penalty: the L1 term `l1 @ abs(values)`, and box constraints."""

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
        """Apply the proximal operator: soft-threshold, then project onto the bounds."""
        return self.clip(values - np.clip(values, -step_size * self.l1, step_size * self.l1))

    def violation(self, values: Floats, gradient: Floats) -> Floats:
        """Return how far each value violates its Karush-Kuhn-Tucker condition."""
        projected = self.descent_slope(values, gradient + self.l1 * np.sign(values))
        return np.maximum(projected - self.l1 * (values == 0), 0)

    def rescaled(self, scale: Floats) -> "NonSmooth":
        return NonSmooth(self.l1 / scale, self.lower * scale, self.upper * scale)

    def snap(self, values: Floats) -> Floats:
        """Move onto its bound any value that rounding error has left just off it."""
        margin = _ULPS * np.abs(values)
        values = np.where(values - margin <= self.lower, self.lower, values)
        return np.where(values + margin >= self.upper, self.upper, values)

    def descent_slope(self, values: Floats, gradient: Floats) -> Floats:
        """Return the projected gradient's size. A zero coefficient enters if it exceeds `l1`."""
        return np.maximum(-gradient * (values < self.upper), gradient * (values > self.lower))


class QuadraticBlock(NamedTuple):
    """The penalty w' matrix w / 2 on some columns' coefficients w, such as a spline's roughness."""

    columns: Integers
    matrix: Floats

    def gradient(self, coef: Floats) -> Floats:
        """Return the gradient (k, p), which is also the Hessian's product with `coef`."""
        gradient = np.zeros_like(coef)
        gradient[:, self.columns] = coef[:, self.columns] @ self.matrix
        return gradient

    def take(self, columns: Integers) -> "QuadraticBlock":
        _, old, new = np.intersect1d(self.columns, columns, return_indices=True)
        return QuadraticBlock(new, self.matrix[np.ix_(old, old)])

    def rescaled(self, scale: Floats) -> "QuadraticBlock":
        return self._replace(matrix=self.matrix / np.outer(*[scale[self.columns]] * 2))


@dataclass(frozen=True, slots=True)
class Penalty:
    """A ridge penalty l2[j] * coef[a, j]^2 / 2, plus a non-smooth part, plus quadratic blocks.

    The ridge is separate because preconditioners and coordinate descent need a diagonal. Only the
    solvers for smooth objectives support blocks.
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
    def covers_all_columns(self) -> bool:
        """Whether every column is penalised, so that the optimum is certain to be finite."""
        strengths = self.l2 if self.nonsmooth is None else self.l2 + self.nonsmooth.l1
        return np.count_nonzero(strengths) == len(strengths) > 0

    def take(self, columns: Integers) -> "Penalty":
        blocks = tuple(block.take(columns) for block in self.blocks)
        return Penalty(self.l2[columns], self.nonsmooth and self.nonsmooth.take(columns), blocks)

    def rescaled(self, scale: Floats) -> "Penalty":
        """Return the equivalent penalty for columns that have been divided by `scale`."""
        blocks = tuple(block.rescaled(scale) for block in self.blocks)
        return Penalty(
            self.l2 / scale / scale, self.nonsmooth and self.nonsmooth.rescaled(scale), blocks
        )
