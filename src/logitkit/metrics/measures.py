"""The measures that `evaluate` returns: discrimination, calibration and classification."""

from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats
from logitkit._utils.distributions import critical_value
from logitkit.backends.partitions import Partitions
from logitkit.backends.source import source_of
from logitkit.core import Binomial, Block, DenseMatrix, Objective, Penalty, Sums
from logitkit.metrics.predictions import Predictions, ranked_classes, rankings
from logitkit.metrics.ranking import Ranking, best_threshold
from logitkit.solvers import Status, solve
from logitkit.solvers.newton import minimise_by_scoring

_RANKING = ("auc", "auc_ci_low", "auc_ci_high", "gini", "ks", "average_precision")


def measure(
    predictions: Partitions[Predictions], classes: list[Any], level: float, with_tables: bool = True
) -> dict[str, Any]:
    """An undefined measure is None. With more than two classes, measures are macro-averaged."""
    confusion, loglik, squares, expected = predictions.reduce(_totals)
    ranked, total = rankings(predictions), confusion.sum()
    by_class = [
        _ranking_measures(ranking, level)
        | _decision_measures(confusion, label)
        | {"observed_over_expected": confusion[label].sum() / expected[label]}
        for label, ranking in zip(ranked_classes(len(classes)), ranked, strict=True)
    ]
    scores = {
        "accuracy": confusion.trace() / total,
        "log_loss": -loglik / total,
        "brier": squares / total,
    }
    tables: dict[str, Any] = {"classes": classes, "confusion_matrix": confusion.tolist()}
    if len(classes) == 2:
        ranking = ranked[0]
        specificity = confusion[0, 0] / confusion[0].sum()
        scores |= by_class[0] | {"specificity": specificity} | _calibration(predictions, ranking)
        scores["calibration_in_the_large"] = nan
        tables["lift"] = tables["best_thresholds"] = None
        if with_tables and ranking.is_defined:
            scores["calibration_in_the_large"] = _calibration_in_the_large(
                predictions, confusion, expected
            )
            tables["lift"] = ranking.lift()
            tables["best_thresholds"] = {
                criterion: best_threshold(ranking, criterion) for criterion in ("youden", "f1")
            }
    else:
        scores |= _means(by_class) | {"observed_over_expected": nan}
        tables["by_class"] = [
            {"class": c} | _nan_to_none(each) for c, each in zip(classes, by_class, strict=True)
        ]
    return _nan_to_none(scores | {"auc_error": max(ranking.error for ranking in ranked)}) | tables


def class_measures(confusion: NDArray[Any]) -> dict[str, float]:
    """Return the measures that follow from the confusion matrix alone."""
    by_class = [_decision_measures(confusion, label) for label in ranked_classes(len(confusion))]
    return _means(by_class) | {"accuracy": confusion.trace() / confusion.sum()}


def _totals(predictions: Predictions) -> Sums:
    logliks, weights = predictions.observed_logs, predictions.weights
    proba = predictions.probabilities
    if proba.shape[1] == 2:
        squares = np.expm1(logliks) ** 2
    else:
        squares = np.vecdot(proba, proba) - 2 * np.exp(logliks) + 1
    totals = (each.sum() if weights is None else each.dot(weights) for each in (logliks, squares))
    expected = (np.ones(len(logliks)) if weights is None else weights).dot(proba)
    return predictions.confusion.copy(), *totals, expected


def _decision_measures(confusion: NDArray[Any], label: int) -> dict[str, float]:
    correct = confusion[label, label]
    actual = confusion[label].sum()
    predicted = confusion[:, label].sum()
    precision = correct / predicted if predicted else 0.0 if actual else nan
    return {
        "precision": precision,
        "recall": correct / actual,
        "f1": 2 * correct / (actual + predicted),
    }


def _means(by_class: list[dict[str, float]]) -> dict[str, float]:
    defined = {
        name: [each[name] for each in by_class if not isnan(each[name])] for name in by_class[0]
    }
    return {
        name: sum(values) / len(values) if values and "_ci_" not in name else nan
        for name, values in defined.items()
    }


def _nan_to_none(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: None if isnan(value) else float(value) for name, value in scores.items()}


def _ranking_measures(ranking: Ranking, level: float) -> dict[str, float]:
    if not ranking.is_defined:
        return dict.fromkeys(_RANKING, nan)
    area, error = ranking.auc()
    margin = critical_value(level) * error
    low, high = np.maximum(area - margin, 0), np.minimum(area + margin, 1)
    ks = np.abs(ranking.separation()).max()
    values = area, low, high, 2 * area - 1, ks, ranking.average_precision()
    return dict(zip(_RANKING, values, strict=True))


def _calibration(predictions: Partitions[Predictions], ranking: Ranking) -> dict[str, float]:
    """Regress the outcome on the predicted log-odds (Cox). Perfect is intercept 0, slope 1."""

    def block(each: Predictions) -> Block:
        return Block(DenseMatrix(each.logs[:, 1:] - each.logs[:, :1]), each.y, each.weights)

    estimates = nan, nan
    if ranking.is_defined and len(ranking.thresholds) > 1:
        source = source_of(predictions.map(block).persisted(), 2)
        solution = solve(Objective(source, Binomial(), Penalty.none(1)), np.array([0.0, 1.0]))
        estimates = tuple(solution.parameters) if solution.status is Status.CONVERGED else estimates
    return dict(zip(("calibration_intercept", "calibration_slope"), estimates, strict=True))


def _calibration_in_the_large(
    predictions: Partitions[Predictions], confusion: NDArray[Any], expected: Floats
) -> float:
    """Return the shift in log-odds that makes the expected events equal those observed."""

    def block(each: Predictions) -> Block:
        log_odds = each.logs[:, 1] - each.logs[:, 0]
        return Block(DenseMatrix(np.empty((len(log_odds), 0))), each.y, each.weights, log_odds)

    objective = Objective(
        source_of(predictions.map(block).persisted(), 2), Binomial(), Penalty.none(0)
    )
    start = np.nan_to_num(np.diff(np.log(confusion.sum(axis=1) / expected)), posinf=0, neginf=0)
    solution = minimise_by_scoring(objective, start, tolerance=1e-10)
    return float(solution.parameters[0]) if solution.status is Status.CONVERGED else nan
