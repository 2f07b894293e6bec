"""Split rows for cross-validation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.errors import InputError
from logitkit.features.observations import Observations

_TOO_FEW = "There are too few rows or clusters to cross-validate."
# NumPy's limit for dealing exactly. Beyond it, chance alone makes hands as good as equal.
_MAX_PACK = 10**9


def split(
    rows: Observations, n_folds: int, seed: int
) -> Iterator[tuple[Observations, Observations]]:
    """Yield training and held-out rows. The copies that a frequency stands for are dealt singly."""
    if rows.weights is None or rows.clusters is not None or not rows.are_frequencies:
        numbers = fold_numbers(rows, n_folds, seed)
        for fold in range(numbers.max() + 1):
            yield (
                rows.take(np.flatnonzero(numbers != fold)),
                rows.take(np.flatnonzero(numbers == fold)),
            )
        return
    random = np.random.default_rng(seed)
    counts = np.zeros((n_folds, len(rows.labels)), dtype=np.int64)
    for members in (rows.labels == label for label in np.unique(rows.labels)):
        counts[:, members] = list(_deal(rows.weights[members].astype(np.int64), n_folds, random))
    by_class = np.array([np.bincount(rows.labels, own, rows.n_classes) for own in counts])
    counts *= (np.count_nonzero(by_class, axis=0) > 1)[rows.labels]
    if not counts.any():
        raise InputError(_TOO_FEW)
    for held_out in counts[counts.any(axis=1)] * 1.0:
        yield weighted(rows, rows.weights - held_out), weighted(rows, held_out)


def _deal(copies: Integers, n_folds: int, random: np.random.Generator) -> Iterator[Integers]:
    """Equal hands from a shuffled pack that has so many copies of each row."""
    for left in range(n_folds, 0, -1):
        if (total := copies.sum()) < _MAX_PACK:
            hand = random.multivariate_hypergeometric(
                copies, (total + random.integers(left)) // left
            )
        else:
            hand = random.binomial(copies, 1 / left)
        copies = copies - hand
        yield hand


def weighted(rows: Observations, weights: Floats) -> Observations:
    return replace(rows, weights=weights, trials=None).take(np.flatnonzero(weights))


def fold_numbers(rows: Observations, n_folds: int, seed: int) -> Integers:
    """Deal out each class's rows evenly, or whole groups if there are any.

    A class is never held out whole: rows that would leave their fold's training without it get -1.
    """
    random = np.random.default_rng(seed)
    if rows.groups is None:
        shuffled = random.permutation(len(rows.labels))
        numbers = np.empty_like(shuffled)
        numbers[shuffled[np.argsort(rows.labels[shuffled], kind="stable")]] = np.arange(
            len(numbers)
        )
    else:
        distinct, places = np.unique(rows.groups, return_inverse=True)
        numbers = random.permutation(len(distinct))[places]
    numbers %= n_folds
    counts = np.bincount(numbers * rows.n_classes + rows.labels, minlength=n_folds * rows.n_classes)
    is_confined = np.count_nonzero(counts.reshape(n_folds, -1), axis=0) < 2
    held_out = ~is_confined[rows.labels]
    if not held_out.any():
        raise InputError(_TOO_FEW)
    numbers[held_out] = np.unique(numbers[held_out], return_inverse=True)[1]
    return np.where(held_out, numbers, -1)
