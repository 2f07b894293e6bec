"""A design matrix whose columns are separate arrays, as those of a data frame are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Integers, Rows
from logitkit._utils.threads import in_parallel
from logitkit.core.matrix.base import RowCosts
from logitkit.core.matrix.dense import DenseMatrix, dense_block_rows, dense_row_costs


@dataclass(frozen=True, slots=True)
class StackedMatrix:
    """The matrix (arrays - centre) / scale, stacked a block at a time and never copied whole."""

    n_rows: int
    arrays: list[NDArray[Any]]
    centre: Floats
    scale: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.arrays)

    @property
    def block_rows(self) -> int:
        return dense_block_rows(*self.shape, is_copied=True)

    @property
    def n_centrable(self) -> int:
        return len(self.arrays)

    @property
    def row_costs(self) -> RowCosts:
        return dense_row_costs(len(self.arrays))

    def take(self, rows: Rows) -> "StackedMatrix":
        if isinstance(rows, slice):
            n_rows = len(range(self.n_rows)[rows])
            arrays = [c[rows] for c in self.arrays]
        else:
            n_rows = len(rows)
            arrays = list(in_parallel(lambda c: c[rows], self.arrays))
        return replace(self, n_rows=n_rows, arrays=arrays)

    def concatenated(self, others: Sequence["StackedMatrix"]) -> "StackedMatrix":
        arrays = map(np.concatenate, zip(self.arrays, *(m.arrays for m in others), strict=True))
        return replace(self, n_rows=sum(m.n_rows for m in (self, *others)), arrays=list(arrays))

    def columns(self, chosen: Integers) -> "StackedMatrix":
        arrays = [self.arrays[j] for j in chosen]
        return StackedMatrix(self.n_rows, arrays, self.centre[chosen], self.scale[chosen])

    def standardised(self, centre: Floats, scale: Floats) -> "StackedMatrix":
        return replace(self, centre=self.centre + centre * self.scale, scale=self.scale * scale)

    def loaded(self) -> DenseMatrix:
        values = np.empty(self.shape[::-1])
        if self.arrays:
            np.concatenate(self.arrays, out=values.ravel())
        for j in self.centre.nonzero()[0]:
            values[j] -= self.centre[j]
        for j in (self.scale != 1).nonzero()[0]:
            values[j] /= self.scale[j]
        return DenseMatrix(values.T)

    def squared(self) -> DenseMatrix:
        return self.loaded().squared()

    def to_array(self) -> Floats:
        return self.loaded().to_array()

    def to_sparse(self) -> Any:
        return self.loaded().to_sparse()

    def matmul(self, coef: Floats) -> Floats:
        return self.loaded().matmul(coef)

    def rmatmul(self, values: Floats) -> Floats:
        return self.loaded().rmatmul(values)

    def gram(self, weights: Floats, float32: bool = False) -> Floats:
        return self.loaded().gram(weights, float32)

    def quadratic_forms(self, square: Floats) -> Floats:
        return self.loaded().quadratic_forms(square)
