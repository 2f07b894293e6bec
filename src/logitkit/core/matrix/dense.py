"""Dense design matrices: a NumPy array of any layout and dtype, and a form for small data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Integers, Rows
from logitkit._utils.threads import in_parallel, map_rows
from logitkit.core.matrix.base import BLOCK_BYTES, Matrix, RowCosts

_MAX_BLOCK_ROWS = 32_768
# From this many columns, it pays to look for coefficients that are mostly zero.
_WIDE = 2048
# The weighted copy that a Gram matrix needs is made in chunks that fit one core's cache.
_GRAM_CHUNK_BYTES = 2**20
# The limits of a CompactMatrix. With more columns, category codes are faster than dummy columns.
_MAX_CELLS, _MAX_COLUMNS = 2**17, 48


def dense_block_rows(n: int, p: int, is_copied: bool) -> int:
    """Larger blocks need fewer calls, but a converted copy of one must stay small beside X."""
    rows = BLOCK_BYTES // (8 * p + 8)
    larger = min(4 * rows, n // 48) if is_copied else min(max(4 * rows, 128), n // 8)
    return min(_MAX_BLOCK_ROWS, max(16, rows, larger))


def dense_row_costs(p: int) -> RowCosts:
    return RowCosts(products=0.6 * p, gram=p + p * p / 80)


@dataclass(slots=True)
class DenseMatrix:
    """Conversion and standardising wait until a block is used, so X is never copied whole."""

    values: NDArray[Any]
    standard: tuple[Floats, Floats] | None = None
    chosen: Integers | None = None  # The columns in use, if not all.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), self.values.shape[1] if self.chosen is None else len(self.chosen)

    @property
    def block_rows(self) -> int:
        return dense_block_rows(*self.shape, is_copied=not self.is_plain)

    @property
    def is_plain(self) -> bool:
        """Whether any slice of rows can be used in place, with no conversion."""
        is_changed = self.standard is not None or self.chosen is not None
        return not is_changed and self.values.dtype == np.float64 and self.values.flags.c_contiguous

    @property
    def n_centrable(self) -> int:
        return self.shape[1]

    @property
    def row_costs(self) -> RowCosts:
        costs = dense_row_costs(self.shape[1])
        if self.chosen is None:
            return costs
        return costs._replace(products=costs.products + 0.5 * self.values.shape[1])

    def take(self, rows: Rows) -> "DenseMatrix":
        if isinstance(rows, slice) or len(rows) <= (step := self.block_rows):
            return DenseMatrix(self.values[rows], self.standard, self.chosen)
        taken = np.empty((len(rows), self.values.shape[1]), self.values.dtype)

        def copy_chunk(start: int) -> None:
            chunk = slice(start, start + step)
            if self.values.flags.c_contiguous:
                self.values.take(rows[chunk], axis=0, out=taken[chunk], mode="clip")
            else:  # `take` would copy the whole array first.
                taken[chunk] = self.values[rows[chunk]]

        list(in_parallel(copy_chunk, range(0, len(rows), step)))
        return DenseMatrix(taken, self.standard, self.chosen)

    def concatenated(self, others: Sequence["DenseMatrix"]) -> "DenseMatrix":
        return DenseMatrix(np.concatenate([each.to_array() for each in (self, *others)]))

    def columns(self, chosen: Integers) -> "DenseMatrix":
        standard = self.standard and (self.standard[0][chosen], self.standard[1][chosen])
        chosen = chosen if self.chosen is None else self.chosen[chosen]
        matrix = DenseMatrix(self.values, standard, chosen)
        if 8 * len(self.values) * len(chosen) > max(4 * BLOCK_BYTES, self.values.nbytes / 8):
            return matrix
        step = max(self.block_rows, len(self.values) // 8)
        return DenseMatrix(
            map_rows(lambda rows: matrix.take(rows).to_array(), len(self.values), step)
        )

    def loaded(self) -> "DenseMatrix":
        values = self.to_array()
        return self if values is self.values else DenseMatrix(values)

    def standardised(self, centre: Floats, scale: Floats) -> "DenseMatrix":
        old_centre, old_scale = self.standard or (0.0, 1.0)
        standard = old_centre + centre * old_scale, old_scale * scale
        return DenseMatrix(self.values, standard, self.chosen)

    def squared(self) -> "DenseMatrix":
        return DenseMatrix(np.square(self.to_array()))

    def to_array(self) -> Floats:
        values = self.values
        if self.chosen is not None:
            is_c_order = values.flags.c_contiguous
            values = values.take(self.chosen, axis=1) if is_c_order else values[:, self.chosen]
        if self.standard is not None:
            centre, scale = self.standard
            values = np.subtract(values, centre, dtype=np.float64)
            if (scale != 1).any():
                values /= scale
        elif values.dtype != np.float64 or not values.flags.forc:
            values = values.astype(np.float64)
        return values

    def to_sparse(self) -> Any:
        from scipy import sparse

        return sparse.csr_array(self.to_array())

    # `np.dot` always releases the interpreter lock; `@` keeps it when its result is small.

    def matmul(self, coef: Floats) -> Floats:
        p = coef.shape[1]
        if p >= _WIDE and 16 * len(used := np.flatnonzero(coef.any(axis=0))) < p:
            return np.dot(coef[:, used], self.to_array()[:, used].T)
        return np.dot(coef, self.to_array().T)

    def rmatmul(self, values: Floats) -> Floats:
        return np.dot(values, self.to_array())

    def gram(self, weights: Floats, float32: bool = False) -> Floats:
        values, roots = self.to_array(), np.sqrt(weights)[:, None]
        n, p = values.shape
        step = max(_GRAM_CHUNK_BYTES // (8 * p + 8), 4 * p)
        total = _scaled_gram(values[:step], roots[:step], float32).astype(np.float64, copy=False)
        for start in range(step, n, step):
            rows = slice(start, start + step)
            total += _scaled_gram(values[rows], roots[rows], float32)
        return total

    def quadratic_forms(self, square: Floats) -> Floats:
        values = self.to_array().T
        return np.einsum("pn,pn->n", np.dot(square, values), values)


def _scaled_gram(values: Floats, scales: Floats, float32: bool) -> Floats:
    if float32:
        values = values.astype(np.float32)
        values *= scales.astype(np.float32)
    else:
        values = values * scales
    return np.dot(values.T, values)


def is_small(shape: tuple[int, int]) -> bool:
    return shape[1] <= _MAX_COLUMNS and shape[0] * (shape[1] + 1) <= _MAX_CELLS


class CompactMatrix(DenseMatrix):
    """A small matrix, copied as `with_ones` (1 + p, n) so that products include the intercept."""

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
