"""Write a table as CSV, TSV or Parquet, a part at a time."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from logitkit._utils.errors import InputError, listing
from logitkit._utils.files import replacing
from logitkit.columns.raw import Table
from logitkit.design.spec.transform import Notices
from logitkit.io.partitioned import PartitionedTable
from logitkit.model import Model
from logitkit.model.batch import Batch
from logitkit.options import Label

_FORMULA_START = r"^(\s*[=+@-].|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?%?$"
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
ERROR = "error"


def write_table(parts: Iterable[pl.DataFrame], path: Path | None) -> int:
    """Return the number of rows."""
    suffix = "" if path is None else path.suffix.lower()
    n_rows = 0
    with ExitStack() as stack:
        file = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        for index, part in enumerate(parts):
            n_rows += len(part)
            if suffix != ".parquet":
                separator = "\t" if suffix == ".tsv" else ","
                text = io.BytesIO()
                _inert(part).write_csv(text, separator=separator, include_header=not index)
                file.write(text.getbuffer())
                continue
            if not index:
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


@dataclass(frozen=True)
class ScoreTable:
    classes: list[Label]
    keep: list[str]  # These columns pass through as they were written.
    intervals: bool
    reasons: int
    towards: str | None
    contributions: bool

    def of(self, batch: Batch) -> pl.DataFrame:
        """Its last column says why a row has no score."""
        keep, classes = self.keep, self.classes
        kept = (
            [own.series.alias(own.name) for own in batch.table.read(keep, keep)[1]] if keep else []
        )
        choices = pl.Series("prediction", [*classes, None])
        columns = [choices.gather(np.where(batch.decisions < 0, len(classes), batch.decisions))]
        by_class = batch.probabilities, *(batch.limits() if self.intervals else ())
        for prefix, values in zip(("probability", "low", "high"), by_class, strict=False):
            pairs = zip(classes, values.T, strict=True)
            columns += [pl.Series(f"{prefix}_{c}", own, nan_to_null=True) for c, own in pairs]
        columns += batch.reasons(self.reasons, self.towards).get_columns() if self.reasons else []
        if self.contributions:
            columns += [each.alias(f"contribution_{each.name}") for each in batch.contributions()]
        if clash := {column.name for column in columns} & set(keep):
            raise InputError(f"Cannot keep {listing(clash)}: the scores use that name. Rename it.")
        name = ERROR
        while name in keep:
            name += "_"
        return pl.DataFrame([*kept, *columns, batch.errors().alias(name)])


class _LateError(Exception):
    """A row that cannot be scored, after rows were written with no column to say why."""


def write_scores(
    model: Model, table: Table | PartitionedTable, layout: ScoreTable, out: Path | None
) -> tuple[int, Notices]:
    """Return the number of rows. The column of errors is written only if there is one.

    A streamed file that shows its first late is written again. Standard output cannot be.
    """

    def parts(notices: Notices, has_errors: bool) -> Iterator[pl.DataFrame]:
        for at, part in enumerate(model.in_batches(table, layout.of, notices, layout.keep)):
            if notices.n_unscored and not has_errors and at and can_restart:
                raise _LateError
            has_errors |= bool(notices.n_unscored) and not at
            yield part if has_errors else part[:, :-1]

    can_restart = out is not None and (out.is_file() or not out.exists())
    try:
        return write_table(parts(notices := Notices(), False), out), notices
    except _LateError:
        return write_table(parts(notices := Notices(), True), out), notices
