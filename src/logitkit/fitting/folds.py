"""Split rows for cross-validation."""

import numpy as np

from logitkit.arrays import Integers
from logitkit.errors import InputError
from logitkit.features.observations import Observations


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
        raise InputError("There are too few rows or clusters to cross-validate. Set C to a number.")
    numbers[held_out] = np.unique(numbers[held_out], return_inverse=True)[1]
    return np.where(held_out, numbers, -1)
