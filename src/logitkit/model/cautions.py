"""Checks that need only a model's record: coefficients can mislead though predictions do not."""

from collections.abc import Iterator

import numpy as np

from logitkit._utils.errors import counted, listing
from logitkit.model.record import Check, Record
from logitkit.model.uncertainty import stored_root

# Two estimates this correlated have at least 500 times the variance that either would alone.
_NEARLY_ONE = 0.999
_MIN_CLUSTERS = 10
_MIN_REFERENCE_ROWS, _MIN_ROWS_FOR_FOLDS = 5, 200
_RARE_RATIO = 20  # Of the commonest level's frequency to the reference level's.


def near_duplicates(record: Record) -> list[str]:
    """Name nearly collinear numeric columns. Transforms are skipped, as they are expected to be."""
    indices = record.spec.plain_columns
    # Estimates are correlated by chance in a covariance from few clusters.
    has_few_clusters = (record.statistics.n_clusters or _MIN_CLUSTERS) < _MIN_CLUSTERS
    if record.covariance_root is None or len(indices) < 2 or has_few_clusters:
        return []
    columns = len(record.intercept_names()) + np.array([*indices.values()])
    root = stored_root(record, "correlations")[:, 0, columns]
    norms = np.hypot.reduce(root)
    root = root / np.where(norms > 0, norms, np.inf)
    counts = (np.abs(root.T @ root) > _NEARLY_ONE).sum(axis=0)
    return [name for name, count in zip(indices, counts, strict=True) if count > 1]


def all_checks(record: Record) -> list[Check]:
    """Return the checks that were made on the rows, and those that follow from the estimates."""
    return [*record.checks, *_from_estimates(record)]


def _from_estimates(record: Record) -> Iterator[Check]:
    if names := near_duplicates(record):
        yield Check(
            "near_duplicates",
            names[-1],
            f"{listing(names)} are near duplicates in pairs or groups, so their separate effects, "
            "and reasons that name them, mean little. Leave out those that follow from the others.",
        )
    fit = record.statistics
    has_folds = record.validation and record.validation.method != "bootstrap"
    if (has_folds or record.search) and _MIN_ROWS_FOR_FOLDS > (fit.n or 0) < _sample_size(
        record
    ) / 2:
        yield Check(
            "few_rows_in_folds",
            None,
            f"Each of the {fit.n} rows is held out with all that it counts, which makes so few "
            "rows a harsh test. If they tally separate subjects, give a "
            "row for each.",
        )
    if record.statistics.C is not None:
        return
    for column, reference in record.spec.references.items():
        known = record.spec.categorical_inputs[column]
        share = known.shares[known.levels.index(reference)]
        largest = int(np.argmax(known.shares))
        n_rows = round(share * _sample_size(record))
        if n_rows < _MIN_REFERENCE_ROWS and _RARE_RATIO * share < known.shares[largest]:
            yield Check(
                "rare_reference",
                column,
                f"{column} is compared with {reference!r}, which has only "
                f"{counted(n_rows, 'row')}, so all its effects are uncertain. Correct that label, "
                f"or compare with another, as in C({column}, {known.levels[largest]!r}).",
            )
    if record.selection is not None and record.statistics.cov is not None:
        yield Check(
            "selection",
            None,
            "The terms were chosen on these same rows, so their p-values are too small and their "
            "intervals too narrow. For a test, fit the terms that were planned.",
        )


def _sample_size(record: Record) -> float:
    fit, is_sample = record.statistics, record.roles.weight_type == "sampling"
    return (fit.n or 0) if is_sample else max(fit.n or 0, fit.sum_weights or 0)
