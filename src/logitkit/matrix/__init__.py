"""Blocks of rows and their products. `matrix.sparse` loads Numba, so it is imported by name."""

from logitkit.matrix.base import Matrix, RowCosts
from logitkit.matrix.coded import CodedColumns, CodedMatrix
from logitkit.matrix.dense import DenseMatrix
from logitkit.matrix.stacked import StackedMatrix

__all__ = ["CodedColumns", "CodedMatrix", "DenseMatrix", "Matrix", "RowCosts", "StackedMatrix"]
