"""Estimate how a whole procedure does on new rows, by repeating it on some and scoring others."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.evaluation.evaluating import predictions
from logitkit.evaluation.scores import Predictions, measure
from logitkit.features.observations import Observations
from logitkit.fitting.folds import split, weighted
from logitkit.model import Model
from logitkit.model.record import CLASS_MEASURES, Validation
from logitkit.options import FitOptions
from logitkit.progress import announce

_MEASURES = (
    "auc", "gini", "ks", "average_precision", "log_loss", "brier", "calibration_intercept",
    "calibration_slope", *CLASS_MEASURES,
)  # fmt: skip
Procedure = Callable[[Observations], Model]


def validate(
    model: Model, rows: Observations, procedure: Procedure, options: FitOptions
) -> Validation:
    assert options.validate is not None
    apparent = _scores(model, predictions(model, rows))
    if options.validate == "bootstrap":
        found = list(_optimisms(rows, procedure, options))
        validated: Floats = apparent - _mean(found)
    else:
        found, parts = [], []
        for training, held_out in islice(
            split(rows, options.folds, options.seed), 1 if options.validate == "holdout" else None
        ):
            announce(f"Validating: fold {len(found) + 1}")
            refit = procedure(training)
            parts.append(predictions(refit, held_out))
            found.append(_scores(refit, parts[-1]))
        # A small fold may predict no event, so these come from the folds' summed counts.
        by_counts = np.isin(_MEASURES, CLASS_MEASURES)
        validated = np.where(by_counts, _scores(model, _pooled(parts)), _mean(found))
    pairs = zip(_MEASURES, apparent.tolist(), validated.tolist(), strict=True)
    scores = {name: (own, new) for name, own, new in pairs if np.isfinite(own + new)}
    return Validation(options.validate, len(found), options.folds, scores)


def _optimisms(rows: Observations, procedure: Procedure, options: FitOptions) -> Iterator[Floats]:
    """Harrell's method: each refit's score on its own resample, less that on the original rows."""
    random, n_failed = np.random.default_rng(options.seed), 0
    for number in range(options.resamples):
        announce(f"Validating: resample {number + 1} of {options.resamples}")
        weights = _resampled_weights(rows, random)
        sample = weighted(rows, weights)
        if options.C == "cv" and sample.clusters is None:  # Copies of a row must share a fold.
            sample = replace(sample, clusters=np.arange(len(sample.labels)))
        try:
            if not np.bincount(sample.labels, minlength=rows.n_classes).all():
                raise InputError("A class is too rare to be in each resample.")
            refit = procedure(sample)
        except InputError as error:
            if (n_failed := n_failed + 1) > options.resamples / 2:
                raise InputError(f"Most resamples cannot be fitted. {error}") from error
            continue
        whole, drawn = predictions(refit, rows), np.flatnonzero(weights)
        own = Predictions(
            whole.logs[drawn], whole.decisions[drawn], sample.labels, sample.weights, True
        )
        yield _scores(refit, own) - _scores(refit, whole)


def _resampled_weights(rows: Observations, random: np.random.Generator) -> Floats:
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    if rows.clusters is None and rows.weights is not None and rows.are_frequencies:
        return 1.0 * random.multinomial(int(weights.sum()), weights / weights.sum())
    units = (
        np.arange(len(weights))
        if rows.clusters is None
        else np.unique(rows.clusters, return_inverse=True)[1]
    )
    size = units.max() + 1
    return weights * np.bincount(random.integers(size, size=size), minlength=size)[units]


def _scores(model: Model, found: Predictions) -> Floats:
    scores = measure(found, model.classes, 0.95, with_tables=False)
    return np.array([scores.get(name) for name in _MEASURES], dtype=float)


def _pooled(parts: list[Predictions]) -> Predictions:
    weights = [part.weights for part in parts if part.weights is not None]
    return Predictions(
        np.concatenate([part.logs for part in parts]),
        np.concatenate([part.decisions for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate(weights) if weights else None,
        parts[0].are_frequencies,
    )


def _mean(scores: list[Floats]) -> Floats:
    return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)
