"""Judge many fits on held-out rows, and choose among them."""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.errors import InputError
from logitkit.families.base import ModelType


def log_likelihoods(
    link: ModelType, scores: Floats, intercepts: Floats, labels: Integers
) -> Floats:
    """Return (n, fits) from scores (fits * k, n) and intercepts (fits, m)."""
    own = labels.astype(np.intp) * len(labels) + np.arange(len(labels))
    by_fit = zip(np.split(scores, len(intercepts)), intercepts, strict=True)
    return np.array([link.log_probabilities(*fit).take(own) for fit in by_fit]).T


def standard_errors(scores: Floats) -> Floats:
    """Of the means over folds, which are the first axis."""
    return scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1))


def best_place(scores: Floats, Cs: Floats, one_standard_error: bool) -> tuple[int, int]:
    """The best ratio and C of scores (folds, ratios, Cs). A tie goes to the stronger penalty."""
    scores = scores[~np.isnan(scores).all(axis=(1, 2))]
    if not len(scores) or np.isnan(means := scores.mean(axis=0)).all():
        raise InputError("scoring is undefined on these folds. Choose another scorer or cv.")
    ratio, place = np.unravel_index(np.nanargmax(means), means.shape)
    margin = standard_errors(scores)[ratio, place] if one_standard_error else 0.0
    return int(ratio), int(
        np.where(means[ratio] >= means[ratio, place] - margin, Cs, np.inf).argmin()
    )
