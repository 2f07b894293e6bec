"""How well a score ranks events above other rows. One sort serves every measure."""

from math import nan, sqrt

import numpy as np

from logitkit.arrays import Floats, Mask


class Ranking:
    """The distinct scores from highest to lowest, with the weight of events and others at each."""

    def __init__(
        self, scores: Floats, is_event: Mask, weights: Floats | None, are_frequencies: bool
    ) -> None:
        order = np.argsort(scores)[::-1]
        ranked, is_event = scores[order], is_event[order]
        firsts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
        self.thresholds = ranked[firsts]

        def by_score(values: Floats) -> tuple[Floats, Floats]:
            events = values * is_event
            if len(firsts) == len(order):
                return events, values - events
            return np.add.reduceat(events, firsts), np.add.reduceat(values - events, firsts)

        weights = np.ones(len(order)) if weights is None else weights[order]
        self.events, self.others = by_score(weights)
        self._squares = (self.events, self.others) if are_frequencies else by_score(weights**2)
        self.hits, self.alarms = self.events.cumsum(), self.others.cumsum()
        self.n_events, self.n_others = float(self.hits[-1]), float(self.alarms[-1])

    @property
    def is_defined(self) -> bool:
        return self.n_events > 0 and self.n_others > 0

    def auc(self) -> tuple[float, float]:
        """The area under the ROC curve with ties as halves, and DeLong's standard error."""
        beaten = 1 - (self.alarms - self.others / 2) / self.n_others
        beating = (self.hits - self.events / 2) / self.n_events
        area, variance = float(self.events.dot(beaten)) / self.n_events, 0.0
        for shares, squares, total in zip(
            (beaten, beating), self._squares, (self.n_events, self.n_others), strict=True
        ):
            pairs = total**2 - squares.sum()
            variance += (
                squares.dot(np.square(shares - area)) / pairs if pairs > 1e-9 * total**2 else nan
            )
        return area, sqrt(variance)

    def average_precision(self) -> float:
        return float(self.events.dot(self.hits / (self.hits + self.alarms))) / self.n_events

    def separation(self) -> Floats:
        """Youden's index: the share of events less that of others, at or above each threshold."""
        return self.hits / self.n_events - self.alarms / self.n_others

    def lift(self, n_groups: int = 10) -> list[dict[str, float]]:
        """Equal groups from the highest scores down. Tied rows are shared out between groups."""
        total, reached = self.n_events + self.n_others, np.append(0, self.hits + self.alarms)
        ends = np.linspace(0, total, n_groups + 1)
        found = np.interp(ends, reached, np.append(0, self.hits)) / self.n_events
        lowest = self.thresholds[
            np.minimum(reached[1:].searchsorted(ends[1:]), len(self.thresholds) - 1)
        ]
        return [
            {
                "top_share": (group + 1) / n_groups,
                "lowest_probability": float(lowest[group]),
                "event_rate": float(share) * n_groups * self.n_events / total,
                "lift": float(share) * n_groups,
                "events_found": float(found[group + 1]),
            }
            for group, share in enumerate(np.diff(found))
        ]
