"""A design matrix in compressed sparse row (CSR) form, with its compiled kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from logitkit._utils.arrays import Floats, Integers, Rows
from logitkit._utils.compiling import kernel
from logitkit.core.matrix.base import BLOCK_BYTES, RowCosts


@dataclass(frozen=True, slots=True)
class SparseMatrix:
    """A slice of rows shares the whole matrix's entries, and holds only its own `starts`."""

    starts: Integers
    indices: Integers
    entries: Floats
    n_columns: int

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseMatrix":
        csr = matrix.tocsr()
        # Unsigned indices spare the kernels a test for negative ones.
        columns = np.ascontiguousarray(csr.indices).view(f"u{csr.indices.itemsize}")
        dtype = np.float32 if csr.dtype == np.float32 else np.float64
        entries: Any = np.ascontiguousarray(csr.data, dtype=dtype)
        return cls(csr.indptr.astype(np.uint64), columns, entries, csr.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.n_columns

    @property
    def block_rows(self) -> int:
        # Each block clears and merges a vector of p sums, which its entries must outweigh.
        return int(max(BLOCK_BYTES / 8, 16 * self.n_columns) / (self._entries_per_row + 4)) + 1

    @property
    def n_centrable(self) -> int:
        return self.n_columns

    @property
    def row_costs(self) -> RowCosts:
        return RowCosts(products=2 * self._entries_per_row, gram=self._entries_per_row**2)

    @property
    def _entries_per_row(self) -> float:
        return int(self.starts[-1] - self.starts[0]) / max(self.shape[0], 1)

    def take(self, rows: Rows) -> "SparseMatrix":
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            return replace(self, starts=self.starts[start : stop + 1])
        return SparseMatrix.from_scipy(self.to_sparse()[rows])

    def concatenated(self, others: Sequence["SparseMatrix"]) -> "SparseMatrix":
        return SparseMatrix.from_scipy(sparse.vstack([m.to_sparse() for m in (self, *others)]))

    def columns(self, chosen: Integers) -> "SparseMatrix":
        lookup = np.full(self.n_columns, -1, dtype=np.int32)
        lookup[chosen] = np.arange(len(chosen))
        span = self._entry_span
        indices, entries = np.empty_like(self.indices[span]), np.empty_like(self.entries[span])
        starts = np.zeros_like(self.starts)
        keep_columns(self.starts, self.indices, self.entries, lookup, starts, indices, entries)
        return SparseMatrix(starts, indices[: starts[-1]], entries[: starts[-1]], len(chosen))

    def loaded(self) -> "SparseMatrix":
        return self

    def standardised(self, centre: Floats, scale: Floats) -> "SparseMatrix":
        # Only columns that are nearly full have a centre, so this adds few entries.
        centres = sparse.csr_array(np.ones((self.shape[0], 1))) @ sparse.csr_array(centre[None])
        return SparseMatrix.from_scipy((self.to_sparse() - centres) @ sparse.diags_array(1 / scale))

    def squared(self) -> "SparseMatrix":
        span = self._entry_span
        squares = np.square(self.entries[span], dtype=np.float64)
        return SparseMatrix(
            self.starts - self.starts[0], self.indices[span], squares, self.n_columns
        )

    def to_array(self) -> Floats:
        return np.asarray(self.to_sparse().toarray(), dtype=np.float64)

    def matmul(self, coef: Floats) -> Floats:
        eta = np.empty((len(coef), self.shape[0]))
        for row, out in zip(np.ascontiguousarray(coef), eta, strict=True):
            multiply(self.starts, self.indices, self.entries, row, out)
        return eta

    def rmatmul(self, values: Floats) -> Floats:
        sums = np.zeros((len(values), self.n_columns))
        for row, out in zip(np.ascontiguousarray(values), sums, strict=True):
            add_column_sums(self.starts, self.indices, self.entries, row, out)
        return sums

    def gram(self, weights: Floats, float32: bool = False) -> Floats:
        half = np.zeros((self.n_columns, self.n_columns))
        add_half_gram(self.starts, self.indices, self.entries, weights, half)
        return half + half.T

    def quadratic_forms(self, square: Floats) -> Floats:
        rows = self.to_sparse()
        return np.asarray(rows.multiply(rows @ square).sum(axis=1), dtype=np.float64)

    @property
    def _entry_span(self) -> slice:
        return slice(int(self.starts[0]), int(self.starts[-1]))

    def to_sparse(self) -> Any:
        span = self._entry_span
        columns = self.indices[span].view(f"i{self.indices.itemsize}")
        starts = (self.starts - self.starts[0]).astype(columns.dtype)
        return sparse.csr_array((self.entries[span], columns, starts), shape=self.shape)


@kernel
def multiply(starts: Integers, columns: Integers, entries: Floats, v: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += entries[e] * v[columns[e]]
        out[i] = total


@kernel
def add_column_sums(
    starts: Integers, columns: Integers, entries: Floats, weights: Floats, out: Floats
) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        for e in range(starts[i], starts[i + 1]):
            out[columns[e]] += weight * entries[e]


@kernel
def add_half_gram(
    starts: Integers, columns: Integers, entries: Floats, weights: Floats, out: Floats
) -> None:
    """Add H, where H + H' is the Gram matrix X'WX. Entries may be unsorted or repeated."""
    for i in range(len(weights)):
        for e in range(starts[i], starts[i + 1]):
            term, row = weights[i] * entries[e], out[columns[e]]
            row[columns[e]] += 0.5 * term * entries[e]
            for earlier in range(starts[i], e):
                row[columns[earlier]] += term * entries[earlier]


@kernel
def keep_columns(
    starts: Integers,
    columns: Integers,
    entries: Floats,
    new_indices: Integers,
    out_starts: Integers,
    out_columns: Integers,
    out_entries: Floats,
) -> None:
    """`new_indices` maps each column to its index, or -1. Writing every entry avoids a branch."""
    count = 0
    for i in range(len(starts) - 1):
        for e in range(starts[i], starts[i + 1]):
            index = new_indices[columns[e]]
            out_columns[count], out_entries[count] = index, entries[e]
            count += index >= 0
        out_starts[i + 1] = count
