"""Checks on choices made in reading the table, which may not be what the user meant."""

from collections.abc import Iterator

import numpy as np

from logitkit._utils.errors import listing
from logitkit.checks.columns import Limits
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.training_data import TrainingData
from logitkit.model.record import Check, Record

_COUNT_NAMES = {"freq", "frequency", "count", "counts", "n"}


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


def no_complete_row(
    record: Record, training: TrainingData, rows: Dataset, limits: Limits
) -> Iterator[Check]:
    """Find the levels and values that occur only in rows that complete-case analysis drops."""
    spec, messages = record.spec, []
    for known in spec.categoricals if rows is not training.rows else ():
        name, kept = known.column, {*known.levels, *known.pooled}
        lost = [
            each for each in rows.template.columns.categoricals[name].levels if each not in kept
        ]
        if lost and name in spec.value_columns:
            text = (
                f"No complete row has {listing(lost, 4)} in {name}, so the estimates say "
                "nothing of such rows. Leave out the column that they lack."
            )
            messages.append((name, text))
    for name, fitted in ((number.column, number.limits) for number in spec.numbers):
        if fitted and fitted[0] == fitted[1] and limits[name] != fitted:
            text = (
                f"{name} is {fitted[0]:,.6g} in every complete row, so the estimates "
                "say nothing of its other values. Leave out the column that those rows lack."
            )
            messages.append((name, text))
    return (Check("no_complete_row", name, text) for name, text in messages)


def counts_as_terms(record: Record, rows: Dataset) -> Iterator[Check]:
    """Find a predictor that holds the failures of binomial trials, or a table's cell counts."""
    names, roles = [*record.spec.plain_columns], record.roles

    def mismatches(partition: Observations) -> Sums:
        assert partition.trials is not None
        units, frequencies = partition.trials
        failures = (np.asarray(partition.weights) / frequencies).round() * (partition.y == 0)
        by_row, numbers = np.bincount(units, failures)[units], partition.columns.numbers
        return [np.count_nonzero(numbers[name].values != by_row) for name in names]

    if roles.trials and names:
        for name, n_mismatches in zip(names, rows.partitions.reduce(mismatches), strict=True):
            if not n_mismatches:
                yield Check("leak", name, f"{name} is the trials less the events. Leave it out.")
    elif roles.weights is None and len(names) == 1 and names[0].casefold() in _COUNT_NAMES:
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
