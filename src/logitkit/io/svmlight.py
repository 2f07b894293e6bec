"""The svmlight format: on each line a label, then index:value for each feature that is not zero."""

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
    """The label's column has no name, so it answers to any. Features keep their written index."""

    def __init__(self, content: bytes, source: str, options: ReadOptions) -> None:
        try:
            vectors, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{source} is not valid svmlight ({error}). Mend that line."
            ) from error
        if not np.isfinite(vectors.data).all():
            row = np.searchsorted(vectors.indptr, np.isfinite(vectors.data).argmin(), "right")
            raise InputError(
                f"Row {row:,} of {source} holds a value that is not finite. Correct it."
            )
        has_zero = bool((vectors.indices == 0).any())
        if has_zero and options.zero_based is False:
            raise InputError(f"{source} has a feature 0, so it is zero-based. Remove zero_based.")
        self.vectors: Any = vectors
        self.zero_based = options.zero_based
        target = getattr(options, "target", None)
        self.names, self.notes, self.is_large = [target or LABEL], [], vectors.nnz > LARGE_CELLS
        self._labels = pl.Series(labels)

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        return len(self._labels), [RawColumn(name, self._labels) for name in names]
