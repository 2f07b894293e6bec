"""Values that the user has named as missing, such as -9999."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import cast

import polars as pl

from logitkit.data.cells import Cells, Table
from logitkit.data.columns import is_readable, numeric_codes

MissingValues = Mapping[str, Sequence[str]]


def without_codes(cells: Cells, codes: Sequence[str] | None) -> Cells:
    """With null in place of each code. The column remembers them, for its model to keep."""
    series = cells.series
    if not codes or not is_readable(series) or series.dtype == pl.Duration:
        return cells if codes is None else replace(cells, missing_values=codes)
    numbers = pl.Series(numeric_codes(codes), dtype=pl.Float64)
    if cells.value_codes is not None:  # A labelled value may be named by its number.
        pairs = zip(cast(pl.Enum, series.dtype).categories, cells.value_codes, strict=True)
        codes = [*codes, *(label for label, code in pairs if code in numbers)]
    if series.dtype.is_numeric():
        precision = series.dtype if series.dtype.is_float() else pl.Float64
        is_code = series.cast(precision).is_in(numbers.cast(precision).implode())
    else:
        text = series.cast(pl.String).str.strip_chars()
        as_numbers = text.cast(pl.Float64, strict=False)
        is_code = text.is_in([*codes]) | as_numbers.is_in(numbers.implode())
    kept = pl.when(is_code.fill_null(False)).then(None).otherwise(series)
    return replace(cells, series=pl.select(kept).to_series(), missing_values=codes)


def read_without_codes(
    table: Table, names: Sequence[str], as_text: Collection[str], codes: MissingValues
) -> tuple[int, dict[str, Cells]]:
    n_rows, cells = table.read(names, as_text)
    return n_rows, {own.name: without_codes(own, codes.get(own.name)) for own in cells}
