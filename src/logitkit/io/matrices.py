"""An array or a sparse matrix as a table, for models that were fitted to one."""

from typing import Any

import numpy as np
import polars as pl

from logitkit._utils.errors import InputError
from logitkit.columns.raw import MemoryTable, RawColumn


class _MatrixTable(MemoryTable):
    is_whole = True


def matrix_as_table(data: Any, names: list[str]) -> MemoryTable | None:
    """Wrap a matrix, or return None for other data. With no `names`, features are numbered."""
    is_sparse = hasattr(type(data), "tocsr")
    if not is_sparse:
        is_numbered = all(isinstance(name, int) for name in getattr(data, "columns", [""]))
        if not (is_numbered or isinstance(data, np.ndarray | list)) or np.ndim(data) != 2:
            return None
        data = np.asarray(data, dtype=float)
    if not names:
        from scipy.sparse import csr_matrix

        table = _MatrixTable(data.shape[0], {})
        table.vectors, table.zero_based = csr_matrix(data), True
        if not np.isfinite(table.vectors.data).all():
            raise InputError("The data has missing or infinite values. Fill them.")
        return table
    if data.shape[1] != len(names):
        raise InputError(f"The data has {data.shape[1]} columns, and the model {len(names)}.")
    columns = zip(names, (data.toarray() if is_sparse else data).T, strict=True)
    return _MatrixTable(data.shape[0], {name: RawColumn(name, pl.Series(x)) for name, x in columns})
