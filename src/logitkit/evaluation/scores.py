"""The measures that `evaluate` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers
from logitkit.data.source import Block, Sums
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.thresholds import best_threshold
from logitkit.families import Binomial
from logitkit.matrix import DenseMatrix
from logitkit.normal import critical_value
from logitkit.parts import Parts
from logitkit.parts.source import source_of
from logitkit.solvers import Objective, Penalty, Status, solve
from logitkit.threads import in_parallel

_RANKING = ("auc", "auc_ci_low", "auc_ci_high", "gini", "ks", "average_precision")
_SKETCH_EDGES, _FEWEST_EDGES = 2**16, 2**8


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
        return list(in_parallel(self.ranking, _ranked_classes(self.logs.shape[1])))

    def ranking(self, label: int) -> Ranking:
        scores = np.ascontiguousarray(self.probabilities[:, label])
        return Ranking.of(scores, self.labels == label, self.weights, self.are_frequencies)

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """Rows are what happened, and columns what was predicted."""
        k = self.logs.shape[1]
        cells = self.labels.astype(np.intp) * k + self.decisions
        return np.bincount(cells, self.weights, k * k).reshape(k, k)


def _ranked_classes(n_classes: int) -> range:
    return range(n_classes == 2, n_classes)


def rankings(predictions: Parts[Predictions]) -> list[Ranking]:
    """For rows in parts, these are sketches: scores are binned between those of a sample."""
    if predictions.is_whole:
        return predictions.whole.rankings
    n_rows, n_fractional, shapes = predictions.reduce(
        lambda own: (len(own.labels), int(not own.are_frequencies), [own.logs.shape])
    )
    labels = _ranked_classes(shapes[0][1])
    step = -(-n_rows // max(_SKETCH_EDGES // len(labels), _FEWEST_EDGES))

    def spread(own: Predictions) -> Sums:
        return [[np.sort(own.probabilities[:, label])[::step].copy()] for label in labels]

    edges = [np.unique(np.concatenate(own)) for own in predictions.reduce(spread)]

    def binned(own: Predictions) -> Sums:
        own = replace(own, are_frequencies=not n_fractional)
        return [own.ranking(label).binned(at) for label, at in zip(labels, edges, strict=True)]

    return list(map(Ranking.from_bins, edges, predictions.reduce(binned)))


def measure(
    predictions: Parts[Predictions], classes: list[Any], level: float, with_tables: bool = True
) -> dict[str, Any]:
    """An undefined value is None. With more than two classes, means are over the classes."""
    confusion, logs, squares = predictions.reduce(_totals)
    ranked, total = rankings(predictions), confusion.sum()
    by_class = [
        _ranking_measures(ranking, level) | _decision_measures(confusion, label)
        for label, ranking in zip(_ranked_classes(len(classes)), ranked, strict=True)
    ]
    scores = {
        "accuracy": confusion.trace() / total,
        "log_loss": -logs / total,
        "brier": squares / total,
    }
    tables: dict[str, Any] = {"classes": classes, "confusion_matrix": confusion.tolist()}
    if len(classes) == 2:
        ranking, specificity = ranked[0], confusion[0, 0] / confusion[0].sum()
        scores |= by_class[0] | {"specificity": specificity} | _calibration(predictions, ranking)
        tables["lift"] = tables["best_thresholds"] = None
        if with_tables and ranking.is_defined:
            tables["lift"] = ranking.lift()
            tables["best_thresholds"] = {
                rule: best_threshold(ranking, rule) for rule in ("youden", "f1")
            }
    else:
        scores |= _means(by_class)
        tables["by_class"] = [
            {"class": c} | _plain(each) for c, each in zip(classes, by_class, strict=True)
        ]
    return _plain(scores | {"auc_error": max(ranking.error for ranking in ranked)}) | tables


def class_measures(confusion: NDArray[Any]) -> dict[str, float]:
    """Those of `measure` that follow from the counts alone."""
    by_class = [_decision_measures(confusion, label) for label in _ranked_classes(len(confusion))]
    return _means(by_class) | {"accuracy": confusion.trace() / confusion.sum()}


def _totals(predictions: Predictions) -> Sums:
    own, chances, weights = (
        predictions.observed_logs,
        predictions.probabilities,
        predictions.weights,
    )
    is_binary = chances.shape[1] == 2
    squares = np.expm1(own) ** 2 if is_binary else np.vecdot(chances, chances) - 2 * np.exp(own) + 1
    totals = (each.sum() if weights is None else each.dot(weights) for each in (own, squares))
    return predictions.confusion.copy(), *totals


def _decision_measures(confusion: NDArray[Any], label: int) -> dict[str, float]:
    right, actual, predicted = (
        confusion[label, label],
        confusion[label].sum(),
        confusion[:, label].sum(),
    )
    precision = right / predicted if predicted else 0.0 if actual else nan
    return {
        "precision": precision,
        "recall": right / actual,
        "f1": 2 * right / (actual + predicted),
    }


def _means(by_class: list[dict[str, float]]) -> dict[str, float]:
    defined = {
        name: [own[name] for own in by_class if not isnan(own[name])] for name in by_class[0]
    }
    return {
        name: sum(values) / len(values) if values and "_ci_" not in name else nan
        for name, values in defined.items()
    }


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


def _calibration(predictions: Parts[Predictions], ranking: Ranking) -> dict[str, float]:
    """Cox's refit of the outcome on the predicted log-odds. Perfect is 0 and 1."""

    def block(own: Predictions) -> Block:
        return Block(DenseMatrix(own.logs[:, 1:] - own.logs[:, :1]), own.labels, own.weights)

    found = nan, nan
    if ranking.is_defined and len(ranking.thresholds) > 1:
        source = source_of(predictions.map(block).kept(), 2)
        solution = solve(Objective(source, Binomial(), Penalty.none(1)), np.array([0.0, 1.0]))
        found = tuple(solution.parameters) if solution.status is Status.CONVERGED else found
    return dict(zip(("calibration_intercept", "calibration_slope"), found, strict=True))
