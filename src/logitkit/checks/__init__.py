"""Checks for problems in the data that fitting cannot resolve. Each says what to do about it."""

from logitkit.checks import clusters, columns, leaks, reading, residuals, sizes
from logitkit.design.dataset import Dataset
from logitkit.design.learn.training_data import TrainingData
from logitkit.inference.results import FitResult
from logitkit.model.record import Check, Record


def find_checks(
    record: Record, training: TrainingData, rows: Dataset, fit: FitResult
) -> list[Check]:
    """Run every check, the most serious first. `rows` are those that were fitted."""
    # Missing-value codes often occur in incomplete rows, so values are checked in those too.
    limits = columns.limits_in(record.spec, None if rows is training.rows else training.rows)
    return [
        *leaks.likely_leaks(record, rows),
        *leaks.missing_by_class(record, training),
        *reading.guessed_event(record, training),
        *reading.repeating_identifiers(record, training),
        *reading.counts_as_terms(record, rows),
        *reading.mostly_empty(training),
        *columns.suspect_numbers(record.spec, training.rows, limits),
        *columns.misspellings(record),
        *reading.no_complete_row(record, training, rows, limits),
        *sizes.levels_of_few_rows(record, rows),
        *sizes.few_events(record, rows),
        *sizes.sparse_levels(record, rows),
        *sizes.uneven_weights(record, rows),
        *clusters.cluster_checks(record, rows),
        *residuals.overdispersion(record, rows),
        *residuals.influential_row(record, rows, fit),
    ]
