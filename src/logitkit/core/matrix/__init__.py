"""Design matrices. `matrix.sparse` loads Numba, so it is not imported here."""

from logitkit.core.matrix.base import Matrix, RowCosts
from logitkit.core.matrix.coded import CodedColumns, CodedMatrix
from logitkit.core.matrix.dense import DenseMatrix
from logitkit.core.matrix.stacked import StackedMatrix

__all__ = ["CodedColumns", "CodedMatrix", "DenseMatrix", "Matrix", "RowCosts", "StackedMatrix"]
