"""Compute linear predictors from tables of coefficients, without building a design matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress, product
from operator import not_
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.design.dataset import Columns
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.design.spec.terms import Categorical, DesignSpec, Numeric, Product
from logitkit.design.spec.transform import Transform


@dataclass(frozen=True, slots=True)
class Effect:
    """Adds `table[:, level of each categorical]` times the numeric columns to eta."""

    term: str
    categories: list[str]
    numbers: list[tuple[str, int]]  # A factor's name, and which of its columns.
    table: Floats  # (k, levels + 1, ...). The last entry of each axis is for unseen levels.

    def at(
        self, levels: dict[str, Integers], numeric: dict[str, list[Floats]], rows: slice
    ) -> Floats:
        """Return this effect's contribution to the linear predictors of `rows`, of shape (k, n)."""
        values = self.table.reshape(len(self.table), -1)
        if self.categories:
            codes = levels[self.categories[0]][rows]
            for column, size in zip(self.categories[1:], self.table.shape[2:], strict=True):
                codes = codes * size + levels[column][rows]
            values = values.take(codes, axis=1)
        for name, index in self.numbers:
            values = values * numeric[name][index][rows]
        return values


class LinearPredictors:
    """Computes the linear predictors for coefficients (k, p) in the design spec's column order."""

    def __init__(self, transform: Transform, coef: Floats) -> None:
        self.transform = transform
        self.effects = effects(transform.spec, coef)
        self._k = len(coef)
        # With k > 1, one matrix product over all plain numeric columns is faster than one each.
        is_plain = [self._k > 1 and not e.categories and len(e.numbers) == 1 for e in self.effects]
        self._plain = list(compress(self.effects, is_plain))
        self._others = list(compress(self.effects, map(not_, is_plain)))
        self._table = np.transpose([effect.table for effect in self._plain])
        self._by_vector = None if transform.spec.vector is None else np.ascontiguousarray(coef.T)

    def of(
        self, columns: Columns, offsets: Floats | None, rows: ImputedInputs | None = None
    ) -> Callable[[slice], Floats]:
        """Return a function from a slice of the rows to its linear predictors (k, n)."""
        prepared = rows or self.transform.prepare(columns)
        numeric = self.transform.numeric_factors(prepared, columns)

        def of_block(block: slice) -> Floats:
            eta = np.zeros((self._k, len(range(columns.n_rows)[block])))
            if offsets is not None:
                eta += offsets[block]
            if self._by_vector is not None:
                eta += (prepared.vectors[block] @ self._by_vector).T
            if self._plain:
                names = (effect.numbers[0] for effect in self._plain)
                eta += self._table.dot([numeric[name][index][block] for name, index in names])
            for effect in self._others:
                eta += effect.at(prepared.levels, numeric, block)
            return eta

        return of_block


def split_terms(values: Floats, n_columns: int, n_intercepts: int) -> tuple[Floats, Floats]:
    """Split (r, k, terms) values into intercepts (r, m), zero if absent, and coefficients."""
    first = values.shape[2] - n_columns
    if not first:
        return np.zeros((len(values), n_intercepts)), values
    return values[..., :first].reshape(len(values), -1), values[..., first:]


def effects(spec: DesignSpec, coef: Floats) -> list[Effect]:
    """Arrange `coef`, of shape (k, p) in the design spec's column order, as effects."""
    found = []
    for block, span in zip(spec.products, spec.spans, strict=True):
        table = _full_table(spec, block, coef[:, span])
        categories = [f.column for f in block.factors if isinstance(f, Categorical)]
        axes: list[Any] = [
            range(len(f.columns)) if isinstance(f, Numeric) else [slice(None)]
            for f in block.factors
        ]
        for choice in product(*axes):
            numbers = [
                (factor.name, index)
                for factor, index in zip(block.factors, choice, strict=True)
                if isinstance(index, int)
            ]
            chosen = np.ascontiguousarray(table[:, *choice])
            found.append(Effect(block.term, categories, numbers, chosen))
    return found


def _full_table(spec: DesignSpec, block: Product, coef: Floats) -> Floats:
    """Add zeros for reference levels, and the training average for unseen levels."""
    table = coef.reshape([len(coef), *map(spec.width, block.factors)], order="F")
    for axis, factor in enumerate(block.factors, start=1):
        if isinstance(factor, Categorical):
            # `np.insert` and `np.average` are slow: they would take 5% of a bootstrap's time.
            by_level = table.swapaxes(axis, -1)
            if (ref := factor.reference) is not None:
                zeros = np.zeros((*by_level.shape[:-1], 1))
                by_level = np.concatenate([by_level[..., :ref], zeros, by_level[..., ref:]], -1)
            shares = np.array(spec.categorical_inputs[factor.column].shares)
            average = by_level.dot(shares / shares.sum())
            table = np.concatenate([by_level, average[..., None]], -1).swapaxes(axis, -1)
    return table
