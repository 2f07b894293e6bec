"""Choices that were made in reading the table, and that may not be what was meant."""

from collections.abc import Iterator

import numpy as np

from logitkit._utils.errors import listing
from logitkit.checks.columns import Limits
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.training_data import TrainingData
from logitkit.model.record import Check, Record

_COUNTS = {"freq", "frequency", "count", "counts", "n"}


def guessed_event(record: Record, training: TrainingData) -> Iterator[Check]:
    if training.is_event_guessed:
        other, event = record.target.classes
        yield Check(
            "event",
            record.target.name,
            f"{event!r} is the event only because it comes last. If you mean the odds of "
            f"{other!r}, set positive={other!r}.",
        )


def repeating_identifiers(record: Record, training: TrainingData) -> Iterator[Check]:
    for name in training.repeating if record.statistics.cov is not None else ():
        cluster = record.roles.cluster
        taken = "as independent" if cluster is None else f"in clusters of {cluster}"
        yield Check(
            "repeated_identifier",
            name,
            f"{name} repeats, but the rows are taken {taken}. If rows that share it are related, "
            f"the errors are too small: set cluster={name!r}.",
        )


def lost_levels(record: Record, training: TrainingData, rows: Dataset) -> Iterator[Check]:
    for known in record.spec.categoricals if rows is not training.rows else ():
        kept = {*known.levels, *known.pooled}
        lost = [
            own for own in rows.outline.columns.categoricals[known.column].levels if own not in kept
        ]
        if lost and known.column in record.spec.value_columns:
            yield Check(
                "no_complete_row",
                known.column,
                f"No complete row has {listing(lost, 4)} in {known.column}, so the estimates say "
                "nothing of such rows. Leave out the column that they lack.",
            )


def lost_numbers(record: Record, limits: Limits) -> Iterator[Check]:
    for known in record.spec.numbers:
        if (
            known.limits
            and known.limits[0] == known.limits[1]
            and limits[known.column] != known.limits
        ):
            yield Check(
                "no_complete_row",
                known.column,
                f"{known.column} is {known.limits[0]:,.6g} in every complete row, so the estimates "
                "say nothing of its other values. Leave out the column that those rows lack.",
            )


def counts_as_terms(record: Record, rows: Dataset) -> Iterator[Check]:
    """A table of counts has a row for each cell, and its counts are no predictor."""
    names, roles = [*record.spec.plain_columns], record.roles

    def mismatches(partition: Observations) -> Sums:
        assert partition.trials is not None
        failures = (np.asarray(partition.weights) / partition.trials.frequencies).round() * (
            partition.y == 0
        )
        by_row = np.bincount(partition.trials.units, failures)[partition.trials.units]
        return [
            np.count_nonzero(partition.columns.numbers[name].values != by_row) for name in names
        ]

    if roles.trials and names:
        for name in (
            n
            for n, count in zip(names, rows.partitions.reduce(mismatches), strict=True)
            if not count
        ):
            yield Check("leak", name, f"{name} is the trials less the events. Leave it out.")
    elif roles.weights is None and len(names) == 1 and names[0].casefold() in _COUNTS:
        yield Check(
            "counts",
            names[0],
            f"{names[0]} is a predictor. If it counts the subjects that each row stands for, set "
            f"weights={names[0]!r} and weight_type='frequency'.",
        )


def mostly_empty(training: TrainingData) -> Iterator[Check]:
    for name in training.mostly_empty:
        share = training.gaps[name].weight / training.rows.class_totals.sum()
        yield Check(
            "mostly_empty",
            name,
            f"{name} is {share:.0%} empty, so only missing({name}) is a term, and the others are "
            "not adjusted for its values. To use them, name it in a formula.",
        )
