"""The table that `logitkit predict` writes."""

import sys
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from logitkit.arrays import Floats
from logitkit.data.cells import Table, check_columns
from logitkit.errors import InputError, listing
from logitkit.files import replacing
from logitkit.model import Model
from logitkit.options import split_commas

_FORMULA_START = r"^(\s*[=+@-].|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?%?$"


def kept_columns(table: Table, keep: list[str]) -> list[pl.Series]:
    """These pass through as they were written."""
    names = list(dict.fromkeys(split_commas(keep, table.names)))
    check_columns(names, table.names)
    return (
        [cells.series.alias(cells.name) for cells in table.read(names, names)[1]] if names else []
    )


def score_table(
    model: Model,
    probabilities: Floats,
    kept: list[pl.Series],
    limits: Sequence[Floats],
    extras: list[pl.Series],
) -> pl.DataFrame:
    columns = [pl.Series("prediction", model.classes).gather(model.decide(probabilities))]
    for label, values in zip(model.classes, probabilities.T, strict=True):
        columns.append(pl.Series(f"probability_{label}", values))
    for end, values in zip(("low", "high"), limits, strict=False):
        columns += [
            pl.Series(f"{end}_{c}", own) for c, own in zip(model.classes, values.T, strict=True)
        ]
    columns += extras
    if clash := {column.name for column in columns} & {column.name for column in kept}:
        raise InputError(f"Cannot keep {listing(clash)}: the scores use that name. Rename it.")
    return pl.DataFrame(kept + columns)


def write_scores(scores: pl.DataFrame, path: Path | None) -> None:
    if path is None:
        sys.stdout.buffer.write(_inert(scores).write_csv().encode())
        return
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            scores.write_parquet(file)
        else:
            _inert(scores).write_csv(file, separator="\t" if path.suffix.lower() == ".tsv" else ",")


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
