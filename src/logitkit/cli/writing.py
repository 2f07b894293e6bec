"""Write a table as CSV, TSV or Parquet, a part at a time."""

import io
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from logitkit.errors import InputError, listing
from logitkit.files import replacing

_FORMULA_START = r"^(\s*[=+@-].|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?%?$"
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def write_table(parts: Iterable[pl.DataFrame], path: Path | None) -> int:
    """Return the number of rows."""
    suffix = "" if path is None else path.suffix.lower()
    n_rows = 0
    with ExitStack() as stack:
        file = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        for place, part in enumerate(parts):
            n_rows += len(part)
            if suffix != ".parquet":
                separator = "\t" if suffix == ".tsv" else ","
                text = io.BytesIO()
                _inert(part).write_csv(text, separator=separator, include_header=not place)
                file.write(text.getbuffer())
                continue
            if not place:
                from pyarrow.parquet import ParquetWriter

                writer = stack.enter_context(
                    ParquetWriter(file, part.to_arrow().schema, use_dictionary=False)
                )
            writer.write_table(part.to_arrow())
    return n_rows


def _inert(scores: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    if nested := [column.name for column in scores if column.dtype.is_nested()]:
        raise InputError(f"A CSV file cannot hold {listing(nested)}. Write a .parquet file.")
    texts = (c for c in scores if c.dtype in (pl.String, pl.Categorical, pl.Enum))
    scores = scores.with_columns(_as_text(column.cast(pl.String)) for column in texts)
    return scores.rename(
        dict(zip(scores.columns, _as_text(pl.Series(scores.columns)), strict=True))
    )


def _as_text(text: pl.Series) -> pl.Series:
    is_active = text.str.contains(_FORMULA_START) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(is_active.fill_null(False), text).alias(text.name)
