"""The design matrix of a recipe, with no dense one-hot copy of its wide categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import InputError
from logitkit.core import Matrix
from logitkit.core.matrix import CodedColumns, CodedMatrix, StackedMatrix
from logitkit.design.dataset import Columns
from logitkit.design.spec.expressions import Prepared
from logitkit.design.spec.terms import Categorical, DesignSpec, Numeric, Product
from logitkit.design.spec.transform import Transform

# Up to this many indicators are quicker to work with as dense columns.
_NARROW = 3


@dataclass(frozen=True, slots=True)
class Design:
    """Column j of `matrix` is the recipe's column `order[j]`."""

    matrix: Matrix
    order: Integers


def extremes(matrix: Matrix) -> Floats:
    """Each column's least and greatest value (p, 2), for a design's matrix."""
    stacked = matrix.numeric if isinstance(matrix, CodedMatrix) else matrix
    if not isinstance(stacked, StackedMatrix):
        raise InputError("scaling='minmax' is not available for svmlight files. Remove it.")
    limits = [np.array([[a.min(), a.max()] for a in stacked.arrays], float).reshape(-1, 2)]
    for group in matrix.groups if isinstance(matrix, CodedMatrix) else ():
        values = group.times(np.ones(len(group.codes)))
        own = np.zeros((group.width + 1, 2))
        np.minimum.at(own[:, 0], group.codes, values)
        np.maximum.at(own[:, 1], group.codes, values)
        limits.append(own[1:])
    return np.vstack(limits)


def n_arrays(spec: DesignSpec) -> int:
    """About how many values a design keeps for each row."""
    return sum(
        prod(len(f.columns) if isinstance(f, Numeric) else _NARROW for f in each.factors)
        for each in spec.products
    )


def build_design(spec: DesignSpec, columns: Columns) -> Design:
    transform = Transform(spec)
    rows = transform.prepare(columns)
    return assemble_design(spec, rows, transform.numeric_factors(rows, columns))


def assemble_design(spec: DesignSpec, rows: Prepared, numeric: dict[str, list[Floats]]) -> Design:
    if spec.vector is not None:
        from logitkit.core.matrix.sparse import SparseMatrix

        return Design(SparseMatrix.from_scipy(rows.vectors), np.arange(spec.n_columns))
    dense: list[tuple[int, CodedColumns | Floats, int]] = []
    coded: list[tuple[Integers, CodedColumns]] = []
    for each, span in zip(spec.products, spec.spans, strict=True):
        for indices, group in _groups(spec, each, rows, numeric):
            if not isinstance(group, CodedColumns) or group.width <= _NARROW:
                dense += [(span.start + at, group, code) for code, at in enumerate(indices, 1)]
            else:
                coded.append((span.start + indices, group))

    order = np.concatenate([np.array([at for at, *_ in dense], int), *(at for at, _ in coded)])
    stack = [g.times(g.codes == code) if isinstance(g, CodedColumns) else g for _, g, code in dense]
    matrix = StackedMatrix(rows.n_rows, stack, np.zeros(len(stack)), np.ones(len(stack)))
    groups = tuple(group for _, group in coded)
    return Design(CodedMatrix(matrix, groups) if groups else matrix, order)


def _groups(
    spec: DesignSpec, each: Product, rows: Prepared, numeric: dict[str, list[Floats]]
) -> Iterator[tuple[Integers, CodedColumns | Floats]]:
    """For each choice of numeric columns, its places within the product and its entries."""
    widths = [spec.width(factor) for factor in each.factors]
    indices = np.arange(prod(widths)).reshape(widths, order="F")
    categories = [factor for factor in each.factors if isinstance(factor, Categorical)]
    codes = _joint_codes(spec, categories, rows) if categories else None
    choices: list[Any] = [
        enumerate(numeric[factor.name]) if isinstance(factor, Numeric) else [(slice(None), None)]
        for factor in each.factors
    ]
    for choice in product(*choices):
        own = indices[tuple(index for index, _ in choice)].ravel("F")
        factors = [values for _, values in choice if values is not None]
        values: Any = reduce(np.multiply, factors) if factors else None
        yield own, values if codes is None else CodedColumns(codes, len(own), values)


def _joint_codes(spec: DesignSpec, factors: list[Categorical], rows: Prepared) -> Integers:
    """Number the combinations of levels from 1. One that holds a reference level is 0."""
    joint, stride = None, 1
    for factor in factors:
        codes = rows.levels[factor.column]
        if factor.reference is None:
            codes = codes + 1
        elif factor.reference > 0:
            codes = np.where(codes == factor.reference, 0, codes + (codes < factor.reference))
        if joint is not None:
            codes = np.where((joint > 0) & (codes > 0), joint + stride * (codes - 1), 0)
        joint, stride = codes, stride * spec.width(factor)
    assert joint is not None
    return joint
