"""A matrix of numeric columns and category codes, whose products avoid forming dummy columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Rows
from logitkit.core.matrix.base import Matrix, RowCosts

# Up to this width, one product with the dummy columns is faster than a bincount for each vector.
_NARROW = 8


@dataclass(frozen=True, slots=True)
class CodedColumns:
    """`width` columns with at most one entry in each row.

    Code j puts the row's value in column j - 1. Code 0, the reference level, leaves the row empty.
    """

    codes: Integers
    width: int
    values: Floats | None = None  # None means all ones.

    @staticmethod
    def joined(groups: Sequence["CodedColumns"]) -> "CodedColumns":
        values = [group.values for group in groups if group.values is not None]
        codes = np.concatenate([group.codes for group in groups])
        return CodedColumns(codes, groups[0].width, np.concatenate(values) if values else None)

    def take(self, rows: Rows) -> "CodedColumns":
        values = None if self.values is None else self.values[rows]
        return CodedColumns(self.codes[rows], self.width, values)

    def times(self, factors: Floats) -> Floats:
        return factors if self.values is None else factors * self.values

    def divided(self, scale: Floats) -> "CodedColumns":
        if (scale == 1).all():
            return self
        return replace(self, values=self.times(np.append(1.0, 1 / scale).take(self.codes)))

    def totals(self, factors: Floats) -> Floats:
        return np.bincount(self.codes, self.times(factors), self.width + 1)[1:].astype(np.float64)

    def expanded(self) -> Floats:
        """Return the dummy columns, transposed: (width, n)."""
        return self.times((np.arange(1, self.width + 1)[:, None] == self.codes).astype(np.float64))

    def rmatmul(self, vectors: Floats) -> Floats:
        if self.width <= min(len(vectors), _NARROW) and len(vectors) > 2:
            return vectors @ self.expanded().T
        return np.array([self.totals(v) for v in vectors]).reshape(len(vectors), self.width)

    def cross(self, other: "CodedColumns", weights: Floats) -> Floats:
        """Return self' diag(weights) other: a weighted two-way table."""
        shape = self.width + 1, other.width + 1
        cells = self.codes * shape[1] + other.codes
        table = np.bincount(cells, self.times(other.times(weights)), shape[0] * shape[1])
        return table.reshape(shape)[1:, 1:].astype(np.float64, copy=False)


@dataclass(frozen=True, slots=True)
class CodedMatrix:
    """The numeric columns come first, then each group of coded columns."""

    numeric: Matrix
    groups: tuple[CodedColumns, ...]

    @property
    def shape(self) -> tuple[int, int]:
        n, q = self.numeric.shape
        return n, q + sum(group.width for group in self.groups)

    @property
    def block_rows(self) -> int:
        return self.numeric.block_rows

    @property
    def n_centrable(self) -> int:
        return self.numeric.n_centrable

    @property
    def row_costs(self) -> RowCosts:
        numeric, groups = self.numeric.row_costs, len(self.groups)
        tables = groups * (self.numeric.shape[1] + (groups + 1) / 2)
        return RowCosts(numeric.products + 4 * groups, numeric.gram + 3 * tables)

    def take(self, rows: Rows) -> "CodedMatrix":
        return CodedMatrix(self.numeric.take(rows), tuple(g.take(rows) for g in self.groups))

    def concatenated(self, others: Sequence["CodedMatrix"]) -> "CodedMatrix":
        groups = zip(self.groups, *(other.groups for other in others), strict=True)
        numeric = self.numeric.concatenated([other.numeric for other in others])
        return CodedMatrix(numeric, tuple(map(CodedColumns.joined, groups)))

    def columns(self, chosen: Integers) -> "CodedMatrix":
        groups = []
        for group, span in self._spans():
            kept = chosen[(span.start <= chosen) & (chosen < span.stop)] - span.start
            if len(kept):
                new_codes = np.zeros(group.width + 1, dtype=np.int32)
                new_codes[kept + 1] = np.arange(1, len(kept) + 1)
                groups.append(CodedColumns(new_codes.take(group.codes), len(kept), group.values))
        numeric = self.numeric.columns(chosen[chosen < self.numeric.shape[1]])
        return CodedMatrix(numeric, tuple(groups))

    def loaded(self) -> "CodedMatrix":
        # Codes are stored narrow; `take` and `bincount` would each widen them again.
        groups = tuple(replace(g, codes=g.codes.astype(np.intp, copy=False)) for g in self.groups)
        return CodedMatrix(self.numeric.loaded(), groups)

    def standardised(self, centre: Floats, scale: Floats) -> "CodedMatrix":
        q = self.numeric.shape[1]
        assert not centre[q:].any()
        groups = tuple(group.divided(scale[span]) for group, span in self._spans())
        return CodedMatrix(self.numeric.standardised(centre[:q], scale[:q]), groups)

    def squared(self) -> "CodedMatrix":
        groups = (g if g.values is None else replace(g, values=g.values**2) for g in self.groups)
        return CodedMatrix(self.numeric.squared(), tuple(groups))

    def to_array(self) -> Floats:
        return np.hstack([self.numeric.to_array(), *(g.expanded().T for g in self.groups)])

    def to_sparse(self) -> Any:
        from scipy import sparse

        n, blocks = self.shape[0], [self.numeric.to_sparse()]
        for group in self.groups:
            entries = group.times(np.ones(n)), group.codes, np.arange(n + 1)
            blocks.append(sparse.csr_array(entries, (n, group.width + 1))[:, 1:])
        return sparse.hstack(blocks, format="csr")

    def matmul(self, coef: Floats) -> Floats:
        eta = self.numeric.matmul(coef[:, : self.numeric.shape[1]])
        for group, columns in self._spans():
            effects = np.zeros((len(coef), group.width + 1))
            effects[:, 1:] = coef[:, columns]
            eta += group.times(effects.take(group.codes, axis=1, mode="clip"))
        return eta

    def rmatmul(self, values: Floats) -> Floats:
        coded = [group.rmatmul(values) for group in self.groups]
        return np.hstack([self.numeric.rmatmul(values), *coded])

    def gram(self, weights: Floats, float32: bool = False) -> Floats:
        matrix = self.loaded()
        q, p = self.numeric.shape[1], self.shape[1]
        gram = np.zeros((p, p))
        gram[:q, :q] = matrix.numeric.gram(weights)
        weighted = np.multiply(matrix.numeric.to_array().T, weights, order="C")
        spans = matrix._spans()
        for index, (group, columns) in enumerate(spans):
            np.fill_diagonal(gram[columns, columns], group.totals(group.times(weights)))
            gram[:q, columns] = table = group.rmatmul(weighted)
            gram[columns, :q] = table.T
            for earlier, earlier_columns in spans[:index]:
                gram[earlier_columns, columns] = table = earlier.cross(group, weights)
                gram[columns, earlier_columns] = table.T
        return gram

    def quadratic_forms(self, square: Floats) -> Floats:
        matrix, q = self.loaded(), self.numeric.shape[1]
        numeric = matrix.numeric.to_array()
        forms = matrix.numeric.quadratic_forms(square[:q, :q])
        # The reference level has no column, so it gets a neighbour's index and an entry of zero.
        nonzeros = [
            (span.start - 1 + g.codes, g.times(1.0 * (g.codes > 0))) for g, span in matrix._spans()
        ]
        mixed = square[:, :q] + square[:q].T
        for indices, entries in nonzeros:
            with_coded = sum(square[indices, others] * values for others, values in nonzeros)
            forms += entries * (np.vecdot(mixed[indices], numeric) + with_coded)
        return forms

    def _spans(self) -> list[tuple[CodedColumns, slice]]:
        spans, start = [], self.numeric.shape[1]
        for group in self.groups:
            spans.append((group, slice(start, start + group.width)))
            start += group.width
        return spans
