"""Two classes: the log-odds of class 1 is the score plus an intercept."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core.families.base import Algebra, Family, Feature, Term

# Beyond this the loss is linear in float64, and a little further the exponential would overflow.
_MAX_EXPONENT = 600.0
_SIGNS = np.array([1.0, -1.0])


def log_sigmoid(z: Floats, signs: Floats | None = None) -> Floats:
    """Of z times each of `signs`, which all share one exponential."""
    logs = np.minimum(z if signs is None else z * signs, 0.0)
    logs -= np.log1p(np.exp(-np.abs(z)))
    return logs


class BinomialLikelihood:
    """Everything comes from one exponential: the odds against each row's own label."""

    def __init__(self, log_odds: Floats, y: Integers, weights: Floats | None) -> None:
        self._signs = signs = _SIGNS.take(y)
        against = np.multiply(log_odds, signs, out=log_odds)
        self.loss = 0.0
        if not against[0, against.argmax()] <= _MAX_EXPONENT:
            excess = np.maximum(against[0] - _MAX_EXPONENT, 0.0)
            self.loss = float(excess.sum() if weights is None else excess.dot(weights))
            np.minimum(against, _MAX_EXPONENT, out=against)
        odds = np.exp(against, out=against)
        self._one_plus_odds = odds + 1.0
        losses = np.log1p(odds[0])
        self.loss += float(losses.sum() if weights is None else losses.dot(weights))
        self._miss = np.divide(odds, self._one_plus_odds, out=odds)
        if weights is not None:
            self._miss *= weights
        self._curvature: Floats | None = None
        self.residuals = self._miss * signs

    @property
    def intercept_gradient(self) -> Floats:
        return self.residuals.sum(axis=1)

    def intercept_residuals(self) -> Floats:
        return self.residuals

    def own_curvature(self) -> Floats:
        if self._curvature is None:
            self._curvature = self._miss / self._one_plus_odds
        return self._curvature

    def curvature(self, equation: int) -> Floats:
        return self.own_curvature()

    mixed_curvature = curvature

    def curvature_slopes(self, spreads: Floats) -> Floats:
        """Differentiate the sum of curvatures times `spreads` (k, k, n) by each score: (k, n)."""
        return spreads[0] * self.own_curvature() * self._signs * (2 / self._one_plus_odds - 1)

    def intercept_hessian(self) -> Floats:
        return self.own_curvature().sum(axis=1, keepdims=True)

    def gradient_change(self, eta: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        eta += intercepts
        eta *= self.own_curvature()
        return eta, eta.sum(axis=1)


class Binomial(Family):
    name = "binomial"
    features = frozenset(get_args(Feature))
    intercept_map: Floats = np.ones((1, 1))

    def __init__(self, n_classes: int = 2) -> None:
        super().__init__(2, 1, 1)

    def title(self, target: str, classes: Sequence[object], reference: int | None) -> str:
        return f"Logistic regression of {target}: the odds of {classes[1]!r} against {classes[0]!r}"

    def inverse_link(self, ops: Algebra[Term], intercepts: Floats) -> list[Term]:
        return ops.sigmoids(ops.linear_predictors(intercepts)[0])

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.log(class_totals[1:] / class_totals[0])

    def likelihood(
        self, eta: Floats, intercepts: Floats, y: Integers, weights: Floats | None
    ) -> BinomialLikelihood:
        return BinomialLikelihood(self.logits(eta, intercepts), y, weights)

    def margins(self, eta: Floats, intercepts: Floats, y: Integers) -> Floats:
        return self.logits(eta, intercepts) * (-_SIGNS).take(y)

    def logits(self, eta: Floats, intercepts: Floats) -> Floats:
        eta += intercepts[0]
        return eta

    def probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            odds = np.exp(self.logits(eta, intercepts))
            return 1.0 / (1.0 + np.concatenate([odds, 1.0 / odds]))

    def log_probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        return log_sigmoid(self.logits(eta, intercepts), -_SIGNS[:, None])
