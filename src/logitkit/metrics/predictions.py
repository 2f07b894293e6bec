"""A model's predictions for rows with known outcomes, and the rankings that they give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.threads import in_parallel
from logitkit.backends.partitions import Partitions
from logitkit.core import Sums
from logitkit.metrics.ranking import Ranking

_SKETCH_EDGES, _MIN_EDGES = 2**16, 2**8


@dataclass(frozen=True)
class Predictions:
    """Predicted log-probabilities and classes, with the observed classes `y`."""

    logs: Floats  # (n, classes) log-probabilities
    decisions: Integers
    y: Integers
    weights: Floats | None
    are_frequencies: bool

    @cached_property
    def probabilities(self) -> Floats:
        return np.exp(self.logs)

    @cached_property
    def observed_logs(self) -> Floats:
        return self.logs[np.arange(len(self.y)), self.y]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """The event's ranking or, with more classes, that of each class against the rest."""
        return list(in_parallel(self.ranking, ranked_classes(self.logs.shape[1])))

    def ranking(self, label: int) -> Ranking:
        scores = np.ascontiguousarray(self.probabilities[:, label])
        return Ranking.of(scores, self.y == label, self.weights, self.are_frequencies)

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """The confusion matrix: a row for each observed class, a column for each predicted."""
        k = self.logs.shape[1]
        cells = self.y.astype(np.intp) * k + self.decisions
        return np.bincount(cells, self.weights, k * k).reshape(k, k)


def ranked_classes(n_classes: int) -> range:
    return range(n_classes == 2, n_classes)


def rankings(predictions: Partitions[Predictions]) -> list[Ranking]:
    """For partitioned rows these are approximate: probabilities are binned by quantiles."""
    if predictions.is_whole:
        return predictions.whole.rankings
    n_rows, n_fractional, shapes = predictions.reduce(
        lambda each: (len(each.y), int(not each.are_frequencies), [each.logs.shape])
    )
    labels = ranked_classes(shapes[0][1])
    step = -(-n_rows // max(_SKETCH_EDGES // len(labels), _MIN_EDGES))

    def quantiles(each: Predictions) -> Sums:
        return [[np.sort(each.probabilities[:, label])[::step].copy()] for label in labels]

    edges = [np.unique(np.concatenate(each)) for each in predictions.reduce(quantiles)]

    def binned(each: Predictions) -> Sums:
        each = replace(each, are_frequencies=not n_fractional)
        return [each.ranking(label).binned(cuts) for label, cuts in zip(labels, edges, strict=True)]

    return list(map(Ranking.from_bins, edges, predictions.reduce(binned)))
