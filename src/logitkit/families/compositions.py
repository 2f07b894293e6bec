"""Rules that make several classes out of separate binomial fits, one for each score."""

import numpy as np

from logitkit.arrays import Floats, Integers, Mask
from logitkit.families.binomial import log_sigmoid
from logitkit.families.multinomial import Multinomial


class OneVsRest:
    """Score a is the log-odds of class a against all the others. The chances are rescaled to 1."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = self.n_scores = self.n_intercepts = n_classes

    def stage(self, score: int, labels: Integers) -> tuple[Mask, Mask | None]:
        """Which rows are this score's events, and which take part if not all."""
        return labels == score, None

    def logits(self, scores: Floats, intercepts: Floats) -> Floats:
        return scores + intercepts[:, None]

    def log_probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        logs = log_sigmoid(self.logits(scores, intercepts))
        return Multinomial(self.n_classes).log_probabilities(logs, np.zeros(self.n_classes))

    def probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        return np.exp(self.log_probabilities(scores, intercepts))


class Cascade:
    """Score a is the log-odds of a later class against class a, among rows of no earlier class."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.n_scores = self.n_intercepts = n_classes - 1

    def stage(self, score: int, labels: Integers) -> tuple[Mask, Mask | None]:
        return labels > score, labels >= score if score else None

    def log_probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        scores += intercepts[:, None]
        logs = np.zeros((self.n_classes, scores.shape[1]))
        logs[:-1] = log_sigmoid(-scores)
        logs[1:] += log_sigmoid(scores).cumsum(axis=0)
        return logs

    logits = log_probabilities

    def probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        return np.exp(self.log_probabilities(scores, intercepts))
