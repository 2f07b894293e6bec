"""Two classes: the log-odds of class 1 is the score plus an intercept."""

import numpy as np

from logitkit.arrays import Floats, Integers

# Beyond this the loss is linear in float64, and a little further the exponential would overflow.
_MAX_EXPONENT = 600.0
_SIGNS = np.array([1.0, -1.0])


def log_sigmoid(z: Floats, signs: Floats | None = None) -> Floats:
    """Of z times each of `signs`, which all share one exponential."""
    logs = np.minimum(z if signs is None else z * signs, 0.0)
    logs -= np.log1p(np.exp(-np.abs(z)))
    return logs


def _total_log1p(odds: Floats, one_plus_odds: Floats) -> float:
    """Logarithms dominate a narrow pass, so take one for the product of every 16 rows."""
    n = odds.size
    if n >= 1024:
        whole = n - n % 16
        products = one_plus_odds[0, :whole].reshape(16, -1).prod(axis=0)
        total = float(np.log(products).sum() + np.log1p(odds[0, whole:]).sum())
        if 1e-3 * n < total < np.inf:  # Otherwise digits were lost, or a product overflowed.
            return total
    return float(np.log1p(odds).sum())


class BinomialLikelihood:
    """Everything comes from one exponential: the odds against each row's own label."""

    def __init__(self, log_odds: Floats, labels: Integers, weights: Floats | None) -> None:
        self._signs = signs = _SIGNS.take(labels)
        against = np.multiply(log_odds, signs, out=log_odds)
        self.loss = 0.0
        if not against[0, against.argmax()] <= _MAX_EXPONENT:
            excess = np.maximum(against[0] - _MAX_EXPONENT, 0.0)
            self.loss = float(excess.sum() if weights is None else excess.dot(weights))
            np.minimum(against, _MAX_EXPONENT, out=against)
        odds = np.exp(against, out=against)
        self._one_plus_odds = odds + 1.0
        if weights is None:
            self.loss += _total_log1p(odds, self._one_plus_odds)
        else:
            self.loss += float(np.log1p(odds[0]).dot(weights))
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

    def curvature(self, score: int) -> Floats:
        return self.own_curvature()

    mixed_curvature = curvature

    def curvature_slopes(self, spreads: Floats) -> Floats:
        """Differentiate the sum of curvatures times `spreads` (k, k, n) by each score: (k, n)."""
        return spreads[0] * self.own_curvature() * self._signs * (2 / self._one_plus_odds - 1)

    def intercept_hessian(self) -> Floats:
        return self.own_curvature().sum(axis=1, keepdims=True)

    def gradient_change(self, scores: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        scores += intercepts
        scores *= self.own_curvature()
        return scores, scores.sum(axis=1)


class Binomial:
    n_classes = 2
    n_scores = n_intercepts = 1
    intercept_map: Floats = np.ones((1, 1))

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.log(class_totals[1:] / class_totals[0])

    def likelihood(
        self, scores: Floats, intercepts: Floats, labels: Integers, weights: Floats | None
    ) -> BinomialLikelihood:
        return BinomialLikelihood(self.logits(scores, intercepts), labels, weights)

    def margins(self, scores: Floats, intercepts: Floats, labels: Integers) -> Floats:
        return self.logits(scores, intercepts) * (-_SIGNS).take(labels)

    def logits(self, scores: Floats, intercepts: Floats) -> Floats:
        scores += intercepts[0]
        return scores

    def probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            odds = np.exp(self.logits(scores, intercepts))
            return 1.0 / (1.0 + np.concatenate([odds, 1.0 / odds]))

    def log_probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        return log_sigmoid(self.logits(scores, intercepts), -_SIGNS[:, None])
