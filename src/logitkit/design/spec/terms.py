"""The design spec: a model's inputs, factors and terms, as data that a model file can store."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, structs

from logitkit._utils.arrays import Mask
from logitkit._utils.errors import InputError
from logitkit.design.spec.expressions import Expression, Lookup, Missing, Piecewise, Value
from logitkit.design.spec.inputs import CategoricalInput, NumericInput

_MIN_EXPECTED_ROWS = 5  # A feature that is expected in this many rows is rarely absent by chance.


class Numeric(Struct, frozen=True, tag_field="is", tag="numeric", forbid_unknown_fields=True):
    name: str
    columns: list[Expression]
    labels: list[str] | None = None  # The names of the columns, if they are not just numbered.

    def __post_init__(self) -> None:
        if not self.columns or len(self.labels or self.columns) != len(self.columns):
            raise ValueError(f"the columns of {self.name!r} are inconsistent")

    @property
    def is_basis(self) -> bool:
        """Whether its columns form a spline or polynomial basis, and mean nothing one by one."""
        function = self.name.partition("(")[0]
        return function in ("bs", "cr", "ns", "poly") and isinstance(self.columns[0], Piecewise)

    def names(self, spec: "DesignSpec") -> list[str]:
        if self.labels:
            return [f"{self.name}[{label}]" for label in self.labels]
        if len(self.columns) == 1:
            return [self.name]
        return [f"{self.name}[{index + 1}]" for index in range(len(self.columns))]


class Categorical(
    Struct, frozen=True, tag_field="is", tag="categorical", forbid_unknown_fields=True
):
    name: str
    column: str
    reference: int | None  # The level that has no column of its own, if any.

    def names(self, spec: "DesignSpec") -> list[str]:
        mark = "" if self.reference is None else "T."
        levels = enumerate(spec.categorical_inputs[self.column].levels)
        return [f"{self.name}[{mark}{level}]" for index, level in levels if index != self.reference]


Factor = Numeric | Categorical


class Product(Struct, frozen=True, forbid_unknown_fields=True):
    """Every product of one column from each factor. The first factor varies fastest."""

    term: str  # The formula's term. It may need several products to be of full rank.
    factors: list[Factor]
    # A shift is a missing-value indicator fitted after the other terms, on the incomplete rows.
    is_shift: bool = False


class Numbering(Struct, frozen=True, forbid_unknown_fields=True):
    """How the training file numbered its features. svmlight files start at 0 or at 1."""

    first: Literal[0, 1]
    last: int
    share_with_zero: float | None  # The share of rows with feature 0. None for a matrix.

    @classmethod
    def of(cls, matrix: Any, zero_based: bool | None) -> "Numbering":
        n_zero = int(np.count_nonzero(matrix.indices == 0))
        first: Literal[0, 1] = 0 if n_zero or zero_based else 1
        return cls(first, matrix.shape[1] - 1, n_zero / matrix.shape[0])

    def renumbered(self, matrix: Any, zero_based: bool | None) -> Any:
        if zero_based is None:
            self._check_same_base(matrix)
            return matrix
        if not (shift := self.first - (not zero_based)):
            return matrix
        shape = matrix.shape[0], matrix.shape[1] + 1
        return type(matrix)((matrix.data, matrix.indices + shift, matrix.indptr), shape)

    def _check_same_base(self, matrix: Any) -> None:
        has_zero, share = (matrix.indices == 0).any(), self.share_with_zero
        if self.first and has_zero:
            raise InputError(
                "This file has a feature 0, and the training file had none. If that was one-based, "
                "set zero_based=True here. If not, fit again with zero_based=True."
            )
        is_suspect = share is None or share * matrix.shape[0] > _MIN_EXPECTED_ROWS
        if not (self.first or has_zero) and (is_suspect or matrix.shape[1] == self.last + 2):
            raise InputError(
                "The model's features count from 0, but this file has no feature 0, so it may be "
                "one-based. Set zero_based to False if it is, and to True if not."
            )


class Vector(Struct, frozen=True, forbid_unknown_fields=True):
    """Numbered sparse features. A design spec that has these has no products."""

    indices: list[Annotated[int, Meta(ge=0, lt=2**31)]]  # Ascending.
    numbering: Numbering | None = None

    def selected(self, matrix: Any) -> Any:
        """Select these columns from a sparse matrix, which may lack some of them or have others."""
        indices = np.array(self.indices)
        positions = np.minimum(indices.searchsorted(matrix.indices), len(indices) - 1)
        known = indices[positions] == matrix.indices
        starts = np.append(0, known.cumsum())[matrix.indptr]
        return type(matrix)(
            (matrix.data[known], positions[known], starts), (matrix.shape[0], len(indices))
        )


class DesignSpec(
    Struct, frozen=True, dict=True, forbid_unknown_fields=True, rename={"categoricals": "labels"}
):
    numbers: list[NumericInput]
    categoricals: list[CategoricalInput]
    products: list[Product]
    intercept: bool
    vector: Vector | None = None

    def __post_init__(self) -> None:
        if self.vector is not None and (self.products or not self.vector.indices):
            raise ValueError("its numbered features are inconsistent")
        if (flags := [each.is_shift for each in self.products]) != sorted(flags):
            raise ValueError("its shifts are not its last terms")
        for factor in self.factors():
            if not all(self._matches_inputs(factor)):
                raise ValueError(f"{factor.name!r} does not match the model's inputs")

    def _matches_inputs(self, factor: Factor) -> Iterator[bool]:
        categoricals = self.categorical_inputs
        if isinstance(factor, Categorical):
            known = categoricals.get(factor.column)
            yield known is not None and 0 <= (factor.reference or 0) < known.unseen
            return
        for node in (node for column in factor.columns for node in column.nodes()):
            if isinstance(node, Lookup):
                known = categoricals.get(node.column)
                yield known is not None and len(node.values) == known.unseen + 1
            elif isinstance(node, Value | Missing):
                is_categorical = isinstance(node, Missing) and node.column in categoricals
                yield is_categorical or node.column in self.numeric_inputs

    @cached_property
    def numeric_inputs(self) -> dict[str, NumericInput]:
        return {known.column: known for known in self.numbers}

    @cached_property
    def categorical_inputs(self) -> dict[str, CategoricalInput]:
        return {known.column: known for known in self.categoricals}

    def factors(self) -> Iterator[Factor]:
        return (factor for each in self.products for factor in each.factors)

    @cached_property
    def numerics(self) -> dict[str, Numeric]:
        return {factor.name: factor for factor in self.factors() if isinstance(factor, Numeric)}

    @cached_property
    def references(self) -> dict[str, str]:
        """The reference level of each categorical column."""
        return {
            factor.column: self.categorical_inputs[factor.column].levels[factor.reference]
            for factor in self.factors()
            if isinstance(factor, Categorical) and factor.reference is not None
        }

    def width(self, factor: Factor) -> int:
        if isinstance(factor, Numeric):
            return len(factor.columns)
        return len(self.categorical_inputs[factor.column].levels) - (factor.reference is not None)

    @cached_property
    def spans(self) -> list[slice]:
        """The slice of design-matrix columns that belongs to each product."""
        spans, start = [], 0
        for each in self.products:
            spans.append(slice(start, start := start + prod(map(self.width, each.factors))))
        return spans

    @property
    def n_columns(self) -> int:
        if self.vector is not None:
            return len(self.vector.indices)
        return self.spans[-1].stop if self.spans else 0

    @cached_property
    def column_names(self) -> list[str]:
        if self.vector is not None:
            return [f"x{index}" for index in self.vector.indices]
        return [
            ":".join(reversed(parts))
            for each in self.products
            for parts in product(*(factor.names(self) for factor in reversed(each.factors)))
        ]

    @cached_property
    def terms(self) -> dict[str, frozenset[str]]:
        """The names of each term's factors."""
        terms: dict[str, frozenset[str]] = {}
        for each in self.products:
            terms[each.term] = terms.get(each.term, frozenset()).union(f.name for f in each.factors)
        return terms

    @cached_property
    def plain_columns(self) -> dict[str, int]:
        """The column index of each numeric input that enters only as a linear main effect."""
        indices, uses = {}, Counter[str]()
        for each, span in zip(self.products, self.spans, strict=True):
            columns = [e for f in each.factors if isinstance(f, Numeric) for e in f.columns]
            uses.update(n.column for e in columns for n in e.nodes() if isinstance(n, Value))
            if len(each.factors) == len(columns) == 1 and isinstance(columns[0], Value):
                indices[columns[0].column] = span.start
        return {column: index for column, index in indices.items() if uses[column] == 1}

    def columns_of(self, terms: Collection[str]) -> Mask:
        widths = [span.stop - span.start for span in self.spans]
        is_chosen = np.array([each.term in terms for each in self.products], dtype=bool)
        return np.repeat(is_chosen, widths)

    def removable(self, kept: Collection[str]) -> list[str]:
        """Return the `kept` terms that no other kept term contains, respecting marginality."""
        present = {term: factors for term, factors in self.terms.items() if term in kept}
        return [t for t, inner in present.items() if not any(inner < f for f in present.values())]

    def addable(self, kept: Collection[str]) -> list[str]:
        """Return the terms not in `kept` whose lower-order terms are all kept."""
        absent = {term: factors for term, factors in self.terms.items() if term not in kept}
        return [t for t, outer in absent.items() if not any(f < outer for f in absent.values())]

    @cached_property
    def input_order(self) -> list[str]:
        """The columns that the terms read, in the order of their first use."""
        return _inputs(self.products)

    @cached_property
    def value_columns(self) -> Collection[str]:
        """The input columns whose values are used, and not just whether they are missing."""
        return dict.fromkeys(_inputs(self.products, Categorical | Lookup | Value))

    @cached_property
    def shifted(self) -> list[str]:
        """The inputs that have a shift. These shifts are the last design columns, in this order."""
        return _inputs([each for each in self.products if each.is_shift])

    def without_shifts(self) -> "DesignSpec":
        products = [each for each in self.products if not each.is_shift]
        return structs.replace(self, products=products) if self.shifted else self

    def with_terms(self, kept: Collection[str]) -> "DesignSpec":
        """Return the spec with only the `kept` terms and the inputs that they read."""
        products = [each for each in self.products if each.term in kept]
        used = set(_inputs(products))
        numbers = [known for known in self.numbers if known.column in used]
        categoricals = [known for known in self.categoricals if known.column in used]
        return DesignSpec(numbers, categoricals, products, self.intercept)


def _inputs(
    products: list[Product], kinds: Any = Categorical | Lookup | Missing | Value
) -> list[str]:
    names = []
    for factor in (factor for each in products for factor in each.factors):
        nodes: list[Any] = [factor]
        if isinstance(factor, Numeric):
            nodes = [node for column in factor.columns for node in column.nodes()]
        names += [node.column for node in nodes if isinstance(node, kinds)]
    return list(dict.fromkeys(names))
