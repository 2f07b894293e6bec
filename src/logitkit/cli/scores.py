"""The table that `logitkit predict` writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from logitkit.cli.writing import write_table
from logitkit.data.cells import Table
from logitkit.errors import InputError, listing
from logitkit.features.notices import Notices
from logitkit.model import Model
from logitkit.model.batch import Batch
from logitkit.options import Label
from logitkit.parts.tables import PartedTable

ERROR = "error"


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
    model: Model, table: Table | PartedTable, layout: ScoreTable, out: Path | None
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
