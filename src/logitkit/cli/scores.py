"""The table that `logitkit predict` writes."""

import polars as pl

from logitkit.errors import InputError, listing
from logitkit.model.batch import Batch
from logitkit.options import Label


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
