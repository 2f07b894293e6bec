"""How well a score ranks events above other rows: ROC, AUC, lift and thresholds, in one sort."""

from collections.abc import Sequence
from math import nan, sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Mask

_LIFT_GROUPS = 10


class Ranking:
    """The distinct scores from highest to lowest, with the weight of events and others at each.

    `sums` holds those two, then their squared weights (or the weights again, for frequencies).
    `true_positives` and `false_positives` are the true and false positives at each threshold.
    """

    error = 0.0  # A bound on the AUC's error, if scores were binned.

    def __init__(self, thresholds: Floats, sums: Sequence[Floats]) -> None:
        self.thresholds, self.sums = thresholds, sums
        self.events, self.others, *self._squares = sums
        self.true_positives = self.events.cumsum()
        self.false_positives = self.others.cumsum()
        self.n_events, self.n_others = (
            float(self.true_positives[-1]),
            float(self.false_positives[-1]),
        )

    @classmethod
    def of(
        cls, scores: Floats, is_event: Mask, weights: Floats | None, are_frequencies: bool
    ) -> "Ranking":
        order = np.argsort(scores)[::-1]
        ranked, is_event = scores[order], is_event[order]
        firsts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))

        def by_score(values: Floats) -> tuple[Floats, Floats]:
            events = values * is_event
            if len(firsts) == len(order):
                return events, values - events
            return np.add.reduceat(events, firsts), np.add.reduceat(values - events, firsts)

        weights = np.ones(len(order)) if weights is None else weights[order]
        totals = by_score(weights)
        squares = totals if are_frequencies else by_score(weights**2)
        return cls(ranked[firsts], (*totals, *squares))

    def binned(self, edges: Floats) -> Floats:
        """Return the sums (4, bins) below the first of ascending `edges`, at it, and so on."""
        bins = edges.searchsorted(self.thresholds) + edges.searchsorted(self.thresholds, "right")
        return np.array([np.bincount(bins, each, 2 * len(edges) + 1) for each in self.sums], float)

    @classmethod
    def from_bins(cls, edges: Floats, sums: Floats) -> "Ranking":
        """The rows between two edges count as tied."""
        thresholds = np.interp(np.arange(-1, 2 * len(edges)) / 2, np.arange(len(edges)), edges)
        used = np.flatnonzero(sums[:2].any(axis=0))[::-1]
        ranking = cls(thresholds[used], list(sums[:, used]))
        if ranking.is_defined:
            tied = sums[0, ::2].dot(sums[1, ::2])
            ranking.error = float(tied / ranking.n_events / ranking.n_others / 2)
        return ranking

    @property
    def is_defined(self) -> bool:
        return self.n_events > 0 and self.n_others > 0

    def auc(self) -> tuple[float, float]:
        """Return the area under the ROC curve, with ties as halves, and DeLong's standard error."""
        of_events = (
            1 - (self.false_positives - self.others / 2) / self.n_others
        )  # Placement values.
        of_others = (self.true_positives - self.events / 2) / self.n_events
        area = float(self.events.dot(of_events)) / self.n_events
        variance, by_class = 0.0, ((of_events, self.n_events), (of_others, self.n_others))
        for (placements, total), squares in zip(by_class, self._squares, strict=True):
            pairs = total**2 - squares.sum()
            sum_squares = squares.dot(np.square(placements - area))
            variance += sum_squares / pairs if pairs > 1e-9 * total**2 else nan
        return area, sqrt(variance)

    def average_precision(self) -> float:
        return (
            float(
                self.events.dot(self.true_positives / (self.true_positives + self.false_positives))
            )
            / self.n_events
        )

    def separation(self) -> Floats:
        """Return Youden's index, the true minus the false positive rate, at each threshold."""
        return self.true_positives / self.n_events - self.false_positives / self.n_others

    def lift(self) -> list[dict[str, float]]:
        """Return lift by decile, from the highest scores down. Ties are split between deciles."""
        total = self.n_events + self.n_others
        reached = np.append(0, self.true_positives + self.false_positives)
        ends = np.linspace(0, total, _LIFT_GROUPS + 1)
        found = np.interp(ends, reached, np.append(0, self.true_positives)) / self.n_events
        last = np.minimum(reached[1:].searchsorted(ends[1:]), len(self.thresholds) - 1)
        return [
            {
                "top_share": (group + 1) / _LIFT_GROUPS,
                "lowest_probability": float(self.thresholds[last[group]]),
                "event_rate": float(share) * _LIFT_GROUPS * self.n_events / total,
                "lift": float(share) * _LIFT_GROUPS,
                "events_found": float(found[group + 1]),
            }
            for group, share in enumerate(np.diff(found))
        ]


def best_threshold(ranking: Ranking, criterion: str | float) -> float:
    """Maximise Youden's index or F1, or minimise cost, given a false negative's relative cost.

    The threshold lies midway between two rows' probabilities.
    """
    if criterion == "youden":
        merit = ranking.separation()
    elif criterion == "f1":
        merit = (
            2
            * ranking.true_positives
            / (ranking.true_positives + ranking.false_positives + ranking.n_events)
        )
    else:
        merit = float(criterion) * ranking.true_positives - ranking.false_positives
    # Predicting no events has a merit of zero by every criterion.
    index = int(np.argmax(np.append(0, merit)))
    edges = np.concatenate([[1], ranking.thresholds, [0]])
    return float(edges[index] + edges[index + 1]) / 2
