"""What a model said of some rows, and how that ranks them."""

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

_SKETCH_EDGES, _FEWEST_EDGES = 2**16, 2**8


@dataclass(frozen=True)
class Predictions:
    """What a model said of some rows, beside what happened."""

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
        """The event's, or with more classes each one's against the rest."""
        return list(in_parallel(self.ranking, ranked_classes(self.logs.shape[1])))

    def ranking(self, label: int) -> Ranking:
        scores = np.ascontiguousarray(self.probabilities[:, label])
        return Ranking.of(scores, self.y == label, self.weights, self.are_frequencies)

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """Rows are what happened, and columns what was predicted."""
        k = self.logs.shape[1]
        cells = self.y.astype(np.intp) * k + self.decisions
        return np.bincount(cells, self.weights, k * k).reshape(k, k)


def ranked_classes(n_classes: int) -> range:
    return range(n_classes == 2, n_classes)


def rankings(predictions: Partitions[Predictions]) -> list[Ranking]:
    """For rows in parts, these are sketches: scores are binned between those of a sample."""
    if predictions.is_whole:
        return predictions.whole.rankings
    n_rows, n_fractional, shapes = predictions.reduce(
        lambda own: (len(own.y), int(not own.are_frequencies), [own.logs.shape])
    )
    labels = ranked_classes(shapes[0][1])
    step = -(-n_rows // max(_SKETCH_EDGES // len(labels), _FEWEST_EDGES))

    def spread(own: Predictions) -> Sums:
        return [[np.sort(own.probabilities[:, label])[::step].copy()] for label in labels]

    edges = [np.unique(np.concatenate(own)) for own in predictions.reduce(spread)]

    def binned(own: Predictions) -> Sums:
        own = replace(own, are_frequencies=not n_fractional)
        return [own.ranking(label).binned(at) for label, at in zip(labels, edges, strict=True)]

    return list(map(Ranking.from_bins, edges, predictions.reduce(binned)))
