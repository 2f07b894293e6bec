"""Choices that were made in reading the table, and that may not be what was meant."""

from collections.abc import Iterator

from logitkit.errors import listing
from logitkit.features.dataset import Dataset
from logitkit.learning.gathering import Gathered
from logitkit.model.record import Check, Record


def guessed_event(record: Record, gathered: Gathered) -> Iterator[Check]:
    if gathered.is_event_guessed:
        other, event = record.target.classes
        yield Check(
            "event",
            record.target.name,
            f"{event!r} is the event only because it sorts last. If you mean the odds of "
            f"{other!r}, set positive={other!r}.",
        )


def repeating_identifiers(record: Record, gathered: Gathered) -> Iterator[Check]:
    for name in gathered.repeating if record.statistics.cov is not None else ():
        cluster = record.roles.cluster
        taken = "as independent" if cluster is None else f"in clusters of {cluster}"
        yield Check(
            "repeated_identifier",
            name,
            f"{name} repeats, but the rows are taken {taken}. If rows that share it are related, "
            f"the errors are too small: set cluster={name!r}.",
        )


def lost_levels(record: Record, gathered: Gathered, rows: Dataset) -> Iterator[Check]:
    for known in record.recipe.labels if rows is not gathered.rows else ():
        kept = {*known.levels, *known.pooled}
        lost = [own for own in rows.outline.columns.labels[known.column].labels if own not in kept]
        if lost and known.column in record.recipe.value_columns:
            yield Check(
                "no_complete_row",
                known.column,
                f"No complete row has {listing(lost, 4)} in {known.column}, so the estimates say "
                "nothing of such rows. Leave out the column that they lack.",
            )


def mostly_empty(gathered: Gathered) -> Iterator[Check]:
    for name in gathered.mostly_empty:
        share = gathered.gaps[name].weight / gathered.rows.class_totals.sum()
        yield Check(
            "mostly_empty",
            name,
            f"{name} is {share:.0%} empty, so only missing({name}) is a term, and the others are "
            "not adjusted for its values. To use them, name it in a formula.",
        )
