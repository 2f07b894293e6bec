"""Flaws in the data that no fit can settle. Each is named, with what to do about it."""

from logitkit.checks import clusters, columns, leaks, reading, residuals, sizes
from logitkit.design.dataset import Dataset
from logitkit.design.learn.training_data import TrainingData
from logitkit.inference.results import FitResult
from logitkit.model.record import Check, Record


def find_checks(
    record: Record, training: TrainingData, rows: Dataset, fit: FitResult
) -> list[Check]:
    """`rows` are those that were fitted. The gravest kinds come first."""
    # Codes and gaps often share rows, so values are checked in the incomplete rows too.
    limits = columns.limits_in(record.spec, None if rows is training.rows else training.rows)
    return [
        *leaks.likely_leaks(record, rows),
        *leaks.gaps_by_class(record, training),
        *reading.guessed_event(record, training),
        *reading.repeating_identifiers(record, training),
        *reading.counts_as_terms(record, rows),
        *reading.mostly_empty(training),
        *columns.stray_numbers(record.spec, training.rows, limits),
        *columns.stray_spellings(record),
        *reading.lost_levels(record, training, rows),
        *reading.lost_numbers(record, limits),
        *sizes.levels_of_few_rows(record, rows),
        *sizes.few_events(record, rows),
        *sizes.sparse_levels(record, rows),
        *sizes.uneven_weights(record, rows),
        *clusters.cluster_checks(record, rows),
        *residuals.overdispersion(record, rows),
        *residuals.influential_row(record, rows, fit),
    ]
