"""The ordinal model with proportional odds: logit P(y <= j) = threshold[j] - eta.

With width = threshold[y] - threshold[y - 1], the probability of class y factorises as

    sigmoid(threshold[y] - eta) * sigmoid(eta - threshold[y - 1]) * (1 - exp(-width))

so the loss is two binomial losses and a term in the thresholds alone, and nothing cancels.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core.families.base import Algebra, Family, Symbol
from logitkit.core.families.binomial import BinomialLikelihood, log_sigmoid


def _log_width_factors(thresholds: Floats) -> Floats:
    """Return one per inner class. Unordered thresholds give NaN, which a line search rejects."""
    return np.log(-np.expm1(-np.diff(thresholds)))


class OrdinalLikelihood:
    def __init__(
        self, eta: Floats, thresholds: Floats, y: Integers, weights: Floats | None
    ) -> None:
        # Class y lies between edges y and y + 1. The outer two are infinite and contribute zero.
        self._below = y.astype(np.intp)
        self._above = self._below + 1
        self._n_edges = len(thresholds) + 2
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        zeros = np.zeros(len(y), dtype=np.int8)
        self._over = BinomialLikelihood(eta - edges[self._below], zeros + 1, weights)
        self._under = BinomialLikelihood(eta - edges[self._above], zeros, weights)

        inner_totals = np.bincount(self._below, weights, self._n_edges - 1)[1:-1]
        self._differences = np.diff(np.eye(len(thresholds)), axis=0)
        self._weights = weights
        self._slopes = slopes = 1.0 / np.expm1(np.diff(thresholds))
        self._width_curvature = inner_totals * slopes * (1.0 + slopes)

        width_loss = -float(inner_totals @ _log_width_factors(thresholds))
        self.loss = self._over.loss + self._under.loss + width_loss
        self.residuals: Floats = self._over.residuals + self._under.residuals
        self.intercept_gradient: Floats = (
            -self._by_threshold(self._over.residuals, self._under.residuals)
            - (inner_totals * slopes) @ self._differences
        )

    def _by_threshold(self, at_lower_edge: Floats, at_upper_edge: Floats) -> Floats:
        lower = np.bincount(self._below, at_lower_edge[0], self._n_edges)
        upper = np.bincount(self._above, at_upper_edge[0], self._n_edges)
        return np.add(lower, upper, dtype=np.float64)[1:-1]

    def _scatter(self, at_lower_edge: Floats, at_upper_edge: Floats) -> Floats:
        rows = np.arange(len(self._below))
        by_edge = np.zeros((self._n_edges, len(rows)))
        by_edge[self._below, rows], by_edge[self._above, rows] = at_lower_edge, at_upper_edge
        return by_edge[1:-1]

    def intercept_residuals(self) -> Floats:
        slopes = np.pad(self._slopes, 1)[self._below]
        slopes *= 1.0 if self._weights is None else self._weights
        return self._scatter(slopes - self._over.residuals, -slopes - self._under.residuals)

    def _width_hessian(self) -> Floats:
        return (self._differences.T * self._width_curvature) @ self._differences

    def diagonal_curvature(self) -> Floats:
        return self._over.diagonal_curvature() + self._under.diagonal_curvature()

    def curvature(self, equation: int) -> Floats:
        return self.diagonal_curvature()

    def mixed_curvature(self, equation: int) -> Floats:
        return -self._scatter(self._over.diagonal_curvature(), self._under.diagonal_curvature())

    def intercept_hessian(self) -> Floats:
        over, under = self._over.diagonal_curvature(), self._under.diagonal_curvature()
        return np.diag(self._by_threshold(over, under)) + self._width_hessian()

    def gradient_change(self, eta: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        edges = np.pad(intercepts, 1)
        over = (eta - edges[self._below]) * self._over.diagonal_curvature()
        under = (eta - edges[self._above]) * self._under.diagonal_curvature()
        return over + under, self._width_hessian() @ intercepts - self._by_threshold(over, under)


class Ordinal(Family):
    name = "ordinal"
    heading = "Ordinal logistic regression"
    shares_slopes = True
    capabilities = frozenset({"odds ratios", "likelihood", "contributions", "stochastic descent"})

    def __init__(self, n_classes: int) -> None:
        super().__init__(n_classes, 1, n_classes - 1)
        self.intercept_map = -np.ones((n_classes - 1, 1))

    def comparison(self, classes: Sequence[object], reference: int | None) -> str:
        return f"the odds of a higher class in {' < '.join(map(str, classes))}"

    def intercept_names(self, classes: Sequence[object], has_intercept: bool) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(classes)]

    def inverse_link(self, ops: Algebra[Symbol], intercepts: Floats) -> list[Symbol]:
        (eta,) = ops.linear_predictors(np.zeros(1))
        margins = (ops.named("margin", ops.call("-", eta, at)) for at in intercepts.tolist())
        under, over = zip(*map(ops.log_sigmoids, margins), strict=True)
        sides = zip(over, under[1:], _log_width_factors(intercepts).tolist(), strict=False)
        inner = [ops.call("+", ops.call("+", above, below), width) for above, below, width in sides]
        return [ops.exp(log) for log in (under[0], *inner, over[-1])]

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.log(np.cumsum(class_totals)[:-1] / np.cumsum(class_totals[::-1])[-2::-1])

    def likelihood(
        self, eta: Floats, intercepts: Floats, y: Integers, weights: Floats | None
    ) -> OrdinalLikelihood:
        return OrdinalLikelihood(eta, intercepts, y, weights)

    def margins(self, eta: Floats, intercepts: Floats, y: Integers) -> Floats:
        edges, below = np.pad(intercepts, 1), y.astype(np.intp)
        over, under = eta[0] - edges[below], edges[below + 1] - eta[0]
        return np.array([over * (below > 0), under * (below < self.n_intercepts)])

    def log_probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        at_most = intercepts[:, None] - eta
        logs = np.zeros((self.n_classes, eta.shape[1]))
        logs[:-1] += log_sigmoid(at_most)
        logs[1:] += log_sigmoid(-at_most)
        logs[1:-1] += _log_width_factors(intercepts)[:, None]
        return logs
