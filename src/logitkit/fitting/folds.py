"""Split rows for cross-validation."""

import numpy as np

from logitkit.arrays import Integers
from logitkit.errors import InputError
from logitkit.features.observations import Observations


def fold_numbers(rows: Observations, n_folds: int, seed: int) -> Integers:
    """Deal each class's rows out evenly. The only row of a class is never held out: it gets -1."""
    counts = np.bincount(rows.labels, minlength=rows.n_classes)
    shuffled = np.random.default_rng(seed).permutation(len(rows.labels))
    shuffled = shuffled[counts[rows.labels[shuffled]] > 1]
    if len(shuffled) < 2:
        raise InputError("There are too few rows to cross-validate. Set C to a number.")
    numbers = np.full(len(rows.labels), -1)
    by_class = shuffled[np.argsort(rows.labels[shuffled], kind="stable")]
    numbers[by_class] = np.arange(len(by_class)) % n_folds
    return numbers
