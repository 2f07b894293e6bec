"""Estimate how a whole procedure does on new rows, by repeating it on some and scoring others."""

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
    apparent = _listed(_measures(model, all_predictions(model, rows)))
    if options.validate == "bootstrap":
        found = list(_optimisms(rows.partitions.whole, procedure, options))
        validated: Floats = apparent - _mean(found)
    else:
        found, confusion = [], np.zeros(2 * [rows.n_classes])
        for training, held_out in islice(
            split(rows, options.folds, options.seed), 1 if options.validate == "holdout" else None
        ):
            announce(f"Validating: fold {len(found) + 1}")
            refit = procedure(training)
            measures = _measures(refit, all_predictions(refit, held_out))
            found.append(_listed(measures))
            confusion += measures["confusion_matrix"]
        # A small fold may predict no event, so these come from the folds' summed counts.
        by_counts = np.isin(_MEASURES, CLASS_MEASURES)
        validated = np.where(by_counts, _listed(class_measures(confusion)), _mean(found))
    pairs = zip(_MEASURES, apparent.tolist(), validated.tolist(), strict=True)
    scores = {name: (own, new) for name, own, new in pairs if np.isfinite(own + new)}
    return Validation(options.validate, len(found), options.folds, scores)


def _optimisms(rows: Observations, procedure: Procedure, options: FitOptions) -> Iterator[Floats]:
    """Harrell's method: each refit's score on its own resample, less that on the original rows."""
    random, n_failed = np.random.default_rng(options.seed), 0
    for number in range(options.resamples):
        announce(f"Validating: resample {number + 1} of {options.resamples}")
        weights = _resampled_weights(rows, random)
        drawn = np.flatnonzero(weights)
        sample = replace(rows, weights=weights, trials=None).take(drawn)
        if rows.trials is not None and rows.clusters is None:  # Its halves must share a fold.
            sample = replace(sample, clusters=rows.trials.units[drawn])
        try:
            if not np.bincount(sample.y, minlength=rows.n_classes).all():
                raise InputError("A class is too rare to be in each resample.")
            refit = procedure(Dataset.of(sample))
        except InputError as error:
            if (n_failed := n_failed + 1) > options.resamples / 2:
                raise InputError(f"Most resamples cannot be fitted. {error}") from error
            continue
        whole = predictions(refit, rows)
        own = Predictions(whole.logs[drawn], whole.decisions[drawn], sample.y, sample.weights, True)
        on_own, on_all = (_listed(_measures(refit, Partitions.of(each))) for each in (own, whole))
        yield on_own - on_all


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


def _measures(model: Model, found: Partitions[Predictions]) -> dict[str, Any]:
    return measure(found, model.classes, model.record.statistics.level, with_tables=False)


def _listed(measures: dict[str, Any]) -> Floats:
    return np.array([measures.get(name) for name in _MEASURES], dtype=float)


def _mean(scores: list[Floats]) -> Floats:
    return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)
