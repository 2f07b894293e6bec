"""What makes a model's separate effects misleading, though its predictions are sound."""

from collections.abc import Iterator

import numpy as np

from logitkit.errors import counted, listing
from logitkit.model.record import Record
from logitkit.model.uncertainty import stored_root

# Two estimates this correlated have at least 500 times the variance that either would alone.
_NEARLY_ONE = 0.999
_FEW_ROWS = 5
_MANY_TIMES = 20


def near_duplicates(record: Record) -> list[str]:
    """Only plain numbers count, as a column's transforms are expected to resemble each other."""
    places = record.recipe.plain_columns
    if record.covariance_root is None or len(places) < 2:
        return []
    columns = len(record.intercept_names()) + np.array([*places.values()])
    root = stored_root(record, "correlations")[:, 0, columns]
    lengths = np.hypot.reduce(root)
    root = root / np.where(lengths > 0, lengths, np.inf)
    counts = (np.abs(root.T @ root) > _NEARLY_ONE).sum(axis=0)
    return [name for name, count in zip(places, counts, strict=True) if count > 1]


def cautions(record: Record) -> Iterator[str]:
    if names := near_duplicates(record):
        yield (
            f"{listing(names)} are near duplicates in pairs or groups, so their separate effects, "
            "and reasons that name them, mean little. Leave out those that follow from the others."
        )
    if record.statistics.C is not None:
        return
    for column, reference in record.recipe.references.items():
        known = record.recipe.label_inputs[column]
        share = known.shares[known.levels.index(reference)]
        largest = int(np.argmax(known.shares))
        n_rows = round(share * _size(record))
        if n_rows < _FEW_ROWS and _MANY_TIMES * share < known.shares[largest]:
            yield (
                f"{column} is compared with {reference!r}, which has only "
                f"{counted(n_rows, 'row')}, so all its effects are uncertain. Correct that label, "
                f"or compare with another, as in C({column}, {known.levels[largest]!r})."
            )


def _size(record: Record) -> float:
    return max(record.statistics.n or 0, record.statistics.sum_weights or 0)
