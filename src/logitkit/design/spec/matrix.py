"""Build the design matrix, storing wide categorical terms as codes and not as one-hot columns."""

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
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.design.spec.terms import Categorical, DesignSpec, Numeric, Product
from logitkit.design.spec.transform import Transform

# Up to this many dummy variables are faster as dense columns.
_MAX_DENSE_DUMMIES = 3


@dataclass(frozen=True, slots=True)
class Design:
    """A design matrix whose column j is the design spec's column `order[j]`."""

    matrix: Matrix
    order: Integers


def extremes(matrix: Matrix) -> Floats:
    """Return the minimum and maximum (p, 2) of each column of a design matrix."""
    stacked = matrix.numeric if isinstance(matrix, CodedMatrix) else matrix
    if not isinstance(stacked, StackedMatrix):
        raise InputError("scaling='minmax' is not available for svmlight files. Remove it.")
    limits = [np.array([[a.min(), a.max()] for a in stacked.arrays], float).reshape(-1, 2)]
    for group in matrix.groups if isinstance(matrix, CodedMatrix) else ():
        values = group.times(np.ones(len(group.codes)))
        by_code = np.zeros((group.width + 1, 2))
        np.minimum.at(by_code[:, 0], group.codes, values)
        np.maximum.at(by_code[:, 1], group.codes, values)
        limits.append(by_code[1:])
    return np.vstack(limits)


def n_arrays(spec: DesignSpec) -> int:
    """Estimate how many values the design matrix stores for each row."""
    return sum(
        prod(len(f.columns) if isinstance(f, Numeric) else _MAX_DENSE_DUMMIES for f in each.factors)
        for each in spec.products
    )


def build_design(spec: DesignSpec, columns: Columns) -> Design:
    transform = Transform(spec)
    rows = transform.prepare(columns)
    return assemble_design(spec, rows, transform.numeric_factors(rows, columns))


def assemble_design(
    spec: DesignSpec, rows: ImputedInputs, numeric: dict[str, list[Floats]]
) -> Design:
    if spec.vector is not None:
        from logitkit.core.matrix.sparse import SparseMatrix

        return Design(SparseMatrix.from_scipy(rows.vectors), np.arange(spec.n_columns))
    dense: list[tuple[int, CodedColumns | Floats, int]] = []
    coded: list[tuple[Integers, CodedColumns]] = []
    for block, span in zip(spec.products, spec.spans, strict=True):
        for indices, group in _groups(spec, block, rows, numeric):
            if not isinstance(group, CodedColumns) or group.width <= _MAX_DENSE_DUMMIES:
                dense += [(span.start + j, group, code) for code, j in enumerate(indices, 1)]
            else:
                coded.append((span.start + indices, group))

    order = np.concatenate([np.array([j for j, *_ in dense], int), *(j for j, _ in coded)])
    stack = [g.times(g.codes == code) if isinstance(g, CodedColumns) else g for _, g, code in dense]
    matrix = StackedMatrix(rows.n_rows, stack, np.zeros(len(stack)), np.ones(len(stack)))
    groups = tuple(group for _, group in coded)
    return Design(CodedMatrix(matrix, groups) if groups else matrix, order)


def _groups(
    spec: DesignSpec, block: Product, rows: ImputedInputs, numeric: dict[str, list[Floats]]
) -> Iterator[tuple[Integers, CodedColumns | Floats]]:
    """For each choice of numeric columns, yield its indices within the product and its values."""
    widths = [spec.width(factor) for factor in block.factors]
    indices = np.arange(prod(widths)).reshape(widths, order="F")
    categories = [factor for factor in block.factors if isinstance(factor, Categorical)]
    codes = _joint_codes(spec, categories, rows) if categories else None
    choices: list[Any] = [
        enumerate(numeric[factor.name]) if isinstance(factor, Numeric) else [(slice(None), None)]
        for factor in block.factors
    ]
    for choice in product(*choices):
        chosen = indices[tuple(index for index, _ in choice)].ravel("F")
        factors = [values for _, values in choice if values is not None]
        values: Any = reduce(np.multiply, factors) if factors else None
        yield chosen, values if codes is None else CodedColumns(codes, len(chosen), values)


def _joint_codes(spec: DesignSpec, factors: list[Categorical], rows: ImputedInputs) -> Integers:
    """Number the combinations of levels from 1, with 0 for any that has a reference level."""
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
