"""Read svmlight files: on each line a label, then index:value for each nonzero feature."""

import io
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_svmlight_file

from logitkit._utils.errors import InputError
from logitkit.columns.raw import LARGE_CELLS, RawColumn, Table
from logitkit.options import ReadOptions

LABEL = "label"


class SvmlightTable(Table):
    """The target has no name, so any name finds it. Features keep the index that is written."""

    def __init__(self, content: bytes, source: str, options: ReadOptions) -> None:
        try:
            matrix, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{source} is not valid svmlight ({error}). Mend that line."
            ) from error
        if not np.isfinite(matrix.data).all():
            row = np.searchsorted(matrix.indptr, np.isfinite(matrix.data).argmin(), "right")
            raise InputError(
                f"Row {row:,} of {source} holds a value that is not finite. Correct it."
            )
        has_zero = bool((matrix.indices == 0).any())
        if has_zero and options.zero_based is False:
            raise InputError(f"{source} has a feature 0, so it is zero-based. Remove zero_based.")
        self.vectors: Any = matrix
        self.zero_based = options.zero_based
        target = getattr(options, "target", None)
        self.names, self.notes, self.is_large = [target or LABEL], [], matrix.nnz > LARGE_CELLS
        self._y = pl.Series(y)

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        return len(self._y), [RawColumn(name, self._y) for name in names]
