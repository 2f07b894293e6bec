"""Build the output of `predict`, and write tables as CSV, TSV or Parquet, batch by batch."""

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
_ERROR_COLUMN = "error"


def write_table(frames: Iterable[pl.DataFrame], path: Path | None) -> int:
    """Write the frames as one table, to `path` or standard output. Return the number of rows."""
    suffix = "" if path is None else path.suffix.lower()
    n_rows = 0
    with ExitStack() as stack:
        file = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        for index, frame in enumerate(frames):
            n_rows += len(frame)
            if suffix != ".parquet":
                separator = "\t" if suffix == ".tsv" else ","
                text = io.BytesIO()
                _spreadsheet_safe(frame).write_csv(
                    text, separator=separator, include_header=not index
                )
                file.write(text.getbuffer())
                continue
            if not index:
                from pyarrow.parquet import ParquetWriter

                writer = stack.enter_context(
                    ParquetWriter(file, frame.to_arrow().schema, use_dictionary=False)
                )
            writer.write_table(frame.to_arrow())
    return n_rows


def _spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    if nested := [column.name for column in frame if column.dtype.is_nested()]:
        raise InputError(f"A CSV file cannot hold {listing(nested)}. Write a .parquet file.")
    texts = (c for c in frame if c.dtype in (pl.String, pl.Categorical, pl.Enum))
    frame = frame.with_columns(_escape_formulas(column.cast(pl.String)) for column in texts)
    names = _escape_formulas(pl.Series(frame.columns))
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _escape_formulas(text: pl.Series) -> pl.Series:
    is_formula = text.str.contains(_FORMULA_START) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name)


@dataclass(frozen=True)
class ScoreTable:
    classes: list[Label]
    keep: list[str]  # These columns pass through as they were written.
    intervals: bool
    reasons: int
    towards: str | None
    contributions: bool

    def of(self, batch: Batch) -> pl.DataFrame:
        """Build the output for a batch. The last column says why a row could not be scored."""
        keep, classes = self.keep, self.classes
        raw_columns = batch.table.read(keep, keep)[1] if keep else []
        kept = [raw.series.alias(raw.name) for raw in raw_columns]
        choices = pl.Series("prediction", [*classes, None])
        columns = [choices.gather(np.where(batch.decisions < 0, len(classes), batch.decisions))]
        by_class = batch.probabilities, *(batch.limits() if self.intervals else ())
        for prefix, values in zip(("probability", "low", "high"), by_class, strict=False):
            pairs = zip(classes, values.T, strict=True)
            columns += [pl.Series(f"{prefix}_{c}", p, nan_to_null=True) for c, p in pairs]
        columns += batch.reasons(self.reasons, self.towards).get_columns() if self.reasons else []
        if self.contributions:
            columns += [each.alias(f"contribution_{each.name}") for each in batch.contributions()]
        if clash := {column.name for column in columns} & set(keep):
            raise InputError(f"Cannot keep {listing(clash)}: the scores use that name. Rename it.")
        name = _ERROR_COLUMN
        while name in keep:
            name += "_"
        return pl.DataFrame([*kept, *columns, batch.errors().alias(name)])


class _LateError(Exception):
    """A row could not be scored, after earlier rows were written with no error column."""


def write_scores(
    model: Model, table: Table | PartitionedTable, layout: ScoreTable, out: Path | None
) -> tuple[int, Notices]:
    """Write the scores, with an error column only if needed. Return the row count and notices.

    If the first error comes after the first batch, a file is rewritten. Standard output cannot be.
    """

    def frames(notices: Notices, has_errors: bool) -> Iterator[pl.DataFrame]:
        for i, frame in enumerate(model.in_batches(table, layout.of, notices, layout.keep)):
            if notices.n_unscored and not has_errors and i and can_restart:
                raise _LateError
            has_errors |= bool(notices.n_unscored) and not i
            yield frame if has_errors else frame[:, :-1]

    can_restart = out is not None and (out.is_file() or not out.exists())
    try:
        return write_table(frames(notices := Notices(), False), out), notices
    except _LateError:
        return write_table(frames(notices := Notices(), True), out), notices
