"""The table that `logitkit predict` writes."""

import io
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from logitkit.errors import InputError, listing
from logitkit.files import replacing
from logitkit.model.batch import Batch
from logitkit.options import Label

_FORMULA_START = r"^(\s*[=+@-].|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?%?$"


def score_table(
    batch: Batch,
    classes: list[Label],
    keep: list[str],
    intervals: bool,
    reasons: int,
    contributions: bool,
) -> pl.DataFrame:
    """The columns in `keep` pass through as they were written."""
    kept = [own.series.alias(own.name) for own in batch.table.read(keep, keep)[1]] if keep else []
    columns = [pl.Series("prediction", classes).gather(batch.decisions)]
    by_class = batch.probabilities, *(batch.limits() if intervals else ())
    for prefix, values in zip(("probability", "low", "high"), by_class, strict=False):
        columns += [
            pl.Series(f"{prefix}_{c}", own) for c, own in zip(classes, values.T, strict=True)
        ]
    columns += batch.reasons(reasons).get_columns() if reasons else []
    if contributions:
        columns += [each.alias(f"contribution_{each.name}") for each in batch.contributions()]
    if clash := {column.name for column in columns} & set(keep):
        raise InputError(f"Cannot keep {listing(clash)}: the scores use that name. Rename it.")
    return pl.DataFrame(kept + columns)


def write_scores(parts: Iterable[pl.DataFrame], path: Path | None) -> int:
    """Return the number of rows."""
    suffix, n_rows = "" if path is None else path.suffix.lower(), 0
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
