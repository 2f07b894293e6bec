"""Internal validation of the whole fitting procedure: holdout, cross-validation or bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit._utils.progress import announce
from logitkit.backends.partitions import Partitions
from logitkit.design.dataset import Dataset, Observations
from logitkit.estimation.folds import split
from logitkit.metrics.evaluation import all_predictions, predictions
from logitkit.metrics.measures import class_measures, measure
from logitkit.metrics.predictions import Predictions
from logitkit.model import Model
from logitkit.model.record import CLASS_MEASURES, Validation
from logitkit.options import FitOptions

_MEASURES = (
    "auc", "gini", "ks", "average_precision", "log_loss", "brier", "calibration_intercept",
    "calibration_slope", *CLASS_MEASURES,
)  # fmt: skip
Procedure = Callable[[Dataset], Model]


def validate(model: Model, rows: Dataset, procedure: Procedure, options: FitOptions) -> Validation:
    assert options.validate is not None
    apparent = _as_array(_measures(model, all_predictions(model, rows)))
    if options.validate == "bootstrap":
        repeats = list(_optimisms(rows.partitions.whole, procedure, options))
        validated: Floats = apparent - _mean(repeats)
    else:
        repeats, confusion = [], np.zeros(2 * [rows.n_classes])
        for training, held_out in islice(
            split(rows, options.folds, options.seed), 1 if options.validate == "holdout" else None
        ):
            announce(f"Validating: fold {len(repeats) + 1}")
            refit = procedure(training)
            measures = _measures(refit, all_predictions(refit, held_out))
            repeats.append(_as_array(measures))
            confusion += measures["confusion_matrix"]
        # A small fold may predict no event, so these come from the folds' summed counts.
        by_counts = np.isin(_MEASURES, CLASS_MEASURES)
        validated = np.where(by_counts, _as_array(class_measures(confusion)), _mean(repeats))
    pairs = zip(_MEASURES, apparent.tolist(), validated.tolist(), strict=True)
    scores = {name: (before, after) for name, before, after in pairs if np.isfinite(before + after)}
    return Validation(options.validate, len(repeats), options.folds, scores)


def _optimisms(rows: Observations, procedure: Procedure, options: FitOptions) -> Iterator[Floats]:
    """Yield Harrell's optimism: each refit's score on its resample minus that on all rows."""
    random, n_failed = np.random.default_rng(options.seed), 0
    for number in range(options.resamples):
        announce(f"Validating: resample {number + 1} of {options.resamples}")
        weights = _resampled_weights(rows, random)
        drawn = np.flatnonzero(weights)
        sample = replace(rows, weights=weights, trials=None).take(drawn)
        if rows.trials is not None and rows.clusters is None:  # Keep a row's trials in one fold.
            sample = replace(sample, clusters=rows.trials.units[drawn])
        try:
            if not np.bincount(sample.y, minlength=rows.n_classes).all():
                raise InputError("A class is too rare to be in each resample.")
            refit = procedure(Dataset.of(sample))
        except InputError as error:
            if (n_failed := n_failed + 1) > options.resamples / 2:
                raise InputError(f"Most resamples cannot be fitted. {error}") from error
            continue
        full = predictions(refit, rows)
        boot = Predictions(full.logs[drawn], full.decisions[drawn], sample.y, sample.weights, True)
        apparent, test = (_as_array(_measures(refit, Partitions.of(each))) for each in (boot, full))
        yield apparent - test


def _resampled_weights(rows: Observations, random: np.random.Generator) -> Floats:
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    if rows.clusters is None and rows.weights is not None and rows.may_be_frequencies:
        return 1.0 * random.multinomial(int(weights.sum()), weights / weights.sum())
    units = (
        np.arange(len(weights))
        if rows.clusters is None
        else np.unique(rows.clusters, return_inverse=True)[1]
    )
    size = units.max() + 1
    return weights * np.bincount(random.integers(size, size=size), minlength=size)[units]


def _measures(model: Model, predicted: Partitions[Predictions]) -> dict[str, Any]:
    return measure(predicted, model.classes, model.record.statistics.level, with_tables=False)


def _as_array(measures: dict[str, Any]) -> Floats:
    return np.array([measures.get(name) for name in _MEASURES], dtype=float)


def _mean(scores: list[Floats]) -> Floats:
    return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)
