"""The measures that `evaluate` returns."""

from dataclasses import dataclass
from functools import cached_property
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers
from logitkit.data.source import Block, MemorySource
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.thresholds import best_threshold
from logitkit.families import Binomial
from logitkit.matrix import DenseMatrix
from logitkit.normal import critical_value
from logitkit.solvers import Objective, Penalty, Status, solve
from logitkit.threads import in_parallel

_RANKING = ("auc", "auc_ci_low", "auc_ci_high", "gini", "ks", "average_precision")


@dataclass(frozen=True)
class Predictions:
    """What a model said of some rows, beside what happened."""

    logs: Floats  # (n, classes) log-probabilities
    decisions: Integers
    labels: Integers
    weights: Floats | None
    are_frequencies: bool

    @cached_property
    def probabilities(self) -> Floats:
        return np.exp(self.logs)

    @cached_property
    def observed_logs(self) -> Floats:
        return self.logs[np.arange(len(self.labels)), self.labels]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """The event's, or with more classes each one's against the rest."""
        k = self.logs.shape[1]

        def rank(label: int) -> Ranking:
            scores = np.ascontiguousarray(self.probabilities[:, label])
            return Ranking(scores, self.labels == label, self.weights, self.are_frequencies)

        return list(in_parallel(rank, range(k == 2, k)))

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """Rows are what happened, and columns what was predicted."""
        k = self.logs.shape[1]
        cells = self.labels.astype(np.intp) * k + self.decisions
        return np.bincount(cells, self.weights, k * k).reshape(k, k)


def measure(
    predictions: Predictions, classes: list[Any], level: float, with_tables: bool = True
) -> dict[str, Any]:
    """An undefined value is None. With more than two classes, means are over the classes."""
    confusion, is_binary = predictions.confusion, len(classes) == 2
    own, chances = predictions.observed_logs, predictions.probabilities
    squares = np.expm1(own) ** 2 if is_binary else np.vecdot(chances, chances) - 2 * np.exp(own) + 1
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    by_class = [
        _ranking_measures(ranking, level)
        | {
            "precision": right[label] / predicted[label]
            if predicted[label]
            else 0.0
            if actual[label]
            else nan,
            "recall": right[label] / actual[label],
            "f1": 2 * right[label] / (actual[label] + predicted[label]),
        }
        for label, ranking in enumerate(predictions.rankings, start=is_binary)
    ]
    scores = {
        "accuracy": right.sum() / confusion.sum(),
        "log_loss": -np.average(own, weights=predictions.weights),
        "brier": np.average(squares, weights=predictions.weights),
    }
    tables: dict[str, Any] = {"classes": classes, "confusion_matrix": confusion.tolist()}
    if is_binary:
        scores |= by_class[0] | {"specificity": right[0] / actual[0]} | _calibration(predictions)
        ranking = predictions.rankings[0]
        tables["lift"] = tables["best_thresholds"] = None
        if with_tables and ranking.is_defined:
            tables["lift"] = ranking.lift()
            tables["best_thresholds"] = {
                rule: best_threshold(ranking, rule) for rule in ("youden", "f1")
            }
    else:
        for name in by_class[0]:
            defined = [each[name] for each in by_class if not isnan(each[name])]
            scores[name] = np.mean(defined) if defined and "_ci_" not in name else nan
        tables["by_class"] = [
            {"class": c} | _plain(each) for c, each in zip(classes, by_class, strict=True)
        ]
    return _plain(scores) | tables


def _plain(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: None if isnan(value) else float(value) for name, value in scores.items()}


def _ranking_measures(ranking: Ranking, level: float) -> dict[str, float]:
    if not ranking.is_defined:
        return dict.fromkeys(_RANKING, nan)
    area, error = ranking.auc()
    low, high = np.clip(area + np.array([-1, 1]) * critical_value(level) * error, 0, 1)
    values = (
        area,
        low,
        high,
        2 * area - 1,
        np.abs(ranking.separation()).max(),
        ranking.average_precision(),
    )
    return dict(zip(_RANKING, values, strict=True))


def _calibration(predictions: Predictions) -> dict[str, float]:
    """Cox's refit of the outcome on the predicted log-odds. Perfect is 0 and 1."""
    log_odds = predictions.logs[:, 1] - predictions.logs[:, 0]
    found = nan, nan
    if predictions.rankings[0].is_defined and np.ptp(log_odds) > 0:
        source = MemorySource(
            Block(DenseMatrix(log_odds[:, None]), predictions.labels, predictions.weights)
        )
        solution = solve(Objective(source, Binomial(), Penalty.none(1)), np.array([0.0, 1.0]))
        found = tuple(solution.parameters) if solution.status is Status.CONVERGED else found
    return dict(zip(("calibration_intercept", "calibration_slope"), found, strict=True))
