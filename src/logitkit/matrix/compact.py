"""A matrix so small that calls into NumPy cost more than the sums that they make."""

import numpy as np

from logitkit.matrix.base import Matrix
from logitkit.matrix.dense import DenseMatrix

_MAX_CELLS = 2**17
# Beyond this, category codes are quicker than the columns that they stand for.
_MAX_COLUMNS = 48


def is_small(shape: tuple[int, int]) -> bool:
    return shape[1] <= _MAX_COLUMNS and shape[0] * (shape[1] + 1) <= _MAX_CELLS


class CompactMatrix(DenseMatrix):
    """`with_ones` is (1 + p, n): a row of ones, then each column. One product serves them all."""

    __slots__ = "_n_centrable", "with_ones"

    def __init__(self, matrix: Matrix) -> None:
        n, p = matrix.shape
        self.with_ones = np.empty((1 + p, n))
        self._n_centrable = matrix.n_centrable
        self.with_ones[0], self.with_ones[1:] = 1.0, matrix.to_array().T
        super().__init__(self.with_ones[1:].T)

    @property
    def n_centrable(self) -> int:
        return self._n_centrable
