"""Columns that lie apart in memory, as a frame's do."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Rows
from logitkit.matrix.base import Deferred, RowCosts
from logitkit.matrix.dense import DenseMatrix, dense_block_rows, dense_row_costs
from logitkit.threads import in_parallel


@dataclass(frozen=True, slots=True)
class StackedMatrix(Deferred):
    """(columns - centre) / scale. They are stacked a block at a time, never copied whole."""

    n_rows: int
    columns: list[NDArray[Any]]
    centre: Floats
    scale: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    @property
    def block_rows(self) -> int:
        return dense_block_rows(*self.shape)

    @property
    def row_costs(self) -> RowCosts:
        return dense_row_costs(len(self.columns))

    def take(self, rows: Rows) -> "StackedMatrix":
        if isinstance(rows, slice):
            n_rows, columns = len(range(self.n_rows)[rows]), [c[rows] for c in self.columns]
        else:
            n_rows, columns = len(rows), list(in_parallel(lambda c: c[rows], self.columns))
        return replace(self, n_rows=n_rows, columns=columns)

    def standardised(self, centre: Floats, scale: Floats) -> "StackedMatrix":
        return replace(self, centre=self.centre + centre * self.scale, scale=self.scale * scale)

    def loaded(self) -> DenseMatrix:
        values = np.empty(self.shape[::-1])
        if self.columns:
            np.concatenate(self.columns, out=values.ravel())
        for j in self.centre.nonzero()[0]:
            values[j] -= self.centre[j]
        for j in (self.scale != 1).nonzero()[0]:
            values[j] /= self.scale[j]
        return DenseMatrix(values.T)
