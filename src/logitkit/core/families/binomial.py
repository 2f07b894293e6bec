"""The binomial model: the log-odds of class 1 is the linear predictor plus an intercept."""

from collections.abc import Sequence

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core.families.base import Algebra, Family, Symbol

# Beyond this the loss is linear in float64, and a little further the exponential would overflow.
_MAX_EXPONENT = 600.0
_SIGNS = np.array([1.0, -1.0])


def log_sigmoid(z: Floats, signs: Floats | None = None) -> Floats:
    """Return log(sigmoid(z)), or that of z times each of `signs` from one shared exponential."""
    logs = np.minimum(z if signs is None else z * signs, 0.0)
    logs -= np.log1p(np.exp(-np.abs(z)))
    return logs


class BinomialLikelihood:
    """The loss and its derivatives need one exponential: the odds against the observed class."""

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
        self._error = np.divide(odds, self._one_plus_odds, out=odds)
        if weights is not None:
            self._error *= weights
        self._curvature: Floats | None = None
        self.residuals = self._error * signs

    @property
    def intercept_gradient(self) -> Floats:
        return self.residuals.sum(axis=1)

    def intercept_residuals(self) -> Floats:
        return self.residuals

    def diagonal_curvature(self) -> Floats:
        if self._curvature is None:
            self._curvature = self._error / self._one_plus_odds
        return self._curvature

    def curvature(self, equation: int) -> Floats:
        return self.diagonal_curvature()

    mixed_curvature = curvature

    def curvature_derivatives(self, covariances: Floats) -> Floats:
        """Return the derivative (k, n) by eta of the sum of curvatures times `covariances`."""
        weighted = covariances[0] * self.diagonal_curvature()
        return weighted * self._signs * (2 / self._one_plus_odds - 1)

    def intercept_hessian(self) -> Floats:
        return self.diagonal_curvature().sum(axis=1, keepdims=True)

    def gradient_change(self, eta: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        eta += intercepts
        eta *= self.diagonal_curvature()
        return eta, eta.sum(axis=1)


class Binomial(Family):
    name = "binomial"
    heading = "Logistic regression"
    capabilities = frozenset({
        "odds ratios", "no intercept", "leverage", "firth", "likelihood", "contributions",
        "stochastic descent",
    })  # fmt: skip
    intercept_map: Floats = np.ones((1, 1))

    def __init__(self, n_classes: int = 2) -> None:
        super().__init__(2, 1, 1)

    def comparison(self, classes: Sequence[object], reference: int | None) -> str:
        return f"the odds of {classes[1]!r} against {classes[0]!r}"

    def inverse_link(self, ops: Algebra[Symbol], intercepts: Floats) -> list[Symbol]:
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
