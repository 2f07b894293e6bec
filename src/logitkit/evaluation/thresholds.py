"""Choose the probability from which the event is predicted."""

import numpy as np

from logitkit.evaluation.ranking import Ranking


def best_threshold(ranking: Ranking, rule: str | float) -> float:
    """Midway between two rows' probabilities. A number is a miss's cost over a false alarm's."""
    if rule == "youden":
        merit = ranking.separation()
    elif rule == "f1":
        merit = 2 * ranking.hits / (ranking.hits + ranking.alarms + ranking.n_events)
    else:
        merit = float(rule) * ranking.hits - ranking.alarms
    # Flagging no row has a merit of zero by every rule.
    place = int(np.argmax(np.append(0, merit)))
    edges = np.concatenate([[1], ranking.thresholds, [0]])
    return float(edges[place] + edges[place + 1]) / 2
