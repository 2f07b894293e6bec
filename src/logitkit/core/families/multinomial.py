"""The multinomial model: a softmax of one linear predictor and one intercept for each class."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core.families.base import Algebra, Family, Symbol
from logitkit.core.families.binomial import Binomial


class MultinomialLikelihood:
    """Each row's observed class is summed apart from the others, so that 1 - p never cancels."""

    def __init__(self, logits: Floats, y: Integers, weights: Floats | None) -> None:
        n = len(y)
        self._observed = y.astype(np.intp) * n + np.arange(n)
        self._weights = weights
        logits -= logits.max(axis=0)
        observed_logit = logits.take(self._observed)
        exps = np.exp(logits, out=logits)
        observed_exp = exps.take(self._observed)
        exps.put(self._observed, 0.0)
        others = exps.sum(axis=0)
        losses = np.log1p(others + (observed_exp - 1.0)) - observed_logit
        exps.put(self._observed, -others)
        self._errors = np.multiply(exps, 1.0 / (others + observed_exp), out=exps)
        self.loss = float(self._weighted(losses).sum())
        self.residuals = self._weighted(self._errors)
        self.intercept_gradient = self.residuals.sum(axis=1)

    def _weighted(self, values: Floats) -> Floats:
        return values if self._weights is None else values * self._weights

    @cached_property
    def _probabilities(self) -> Floats:
        probabilities = self._errors.copy()
        probabilities.put(self._observed, np.maximum(1.0 + self._errors.take(self._observed), 0.0))
        return probabilities

    @cached_property
    def _variances(self) -> Floats:
        errors = np.minimum(np.abs(self._errors), 1.0)
        return self._weighted(errors * (1.0 - errors))

    def intercept_residuals(self) -> Floats:
        return self.residuals

    def diagonal_curvature(self) -> Floats:
        return self._variances

    def curvature(self, equation: int) -> Floats:
        curvature = self._probabilities * -self._weighted(self._probabilities[equation])
        curvature[equation] = self._variances[equation]
        return curvature

    mixed_curvature = curvature

    def curvature_derivatives(self, covariances: Floats) -> Floats:
        """Return the derivative (k, n) by eta of the sum of curvatures times `covariances`."""
        p = self._probabilities
        terms = np.einsum("aan->an", covariances) - 2 * np.einsum("abn,bn->an", covariances, p)
        return self._weighted(p * (terms - np.einsum("an,an->n", terms, p)))

    def intercept_hessian(self) -> Floats:
        hessian = -(self._weighted(self._probabilities) @ self._probabilities.T)
        np.fill_diagonal(hessian, self._variances.sum(axis=1))
        return hessian

    def gradient_change(self, eta: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        eta += intercepts[:, None]
        eta -= np.einsum("kn,kn->n", eta, self._probabilities)
        change = self._weighted(np.multiply(eta, self._probabilities, out=eta))
        return change, change.sum(axis=1)


class Multinomial(Family):
    """Adding a constant to every class's eta changes nothing, so one class is redundant."""

    name = "multinomial"
    heading = "Multinomial logistic regression"
    capabilities = Binomial.capabilities

    def __init__(self, n_classes: int) -> None:
        super().__init__(n_classes, n_classes, n_classes)
        self.intercept_map = np.eye(n_classes)

    def comparison(self, classes: Sequence[object], reference: int | None) -> str:
        if reference is None:
            return "a score for each class, whose differences are log-odds"
        return f"the odds of each class against {classes[reference]!r}"

    def has_equations(self, outcomes: list[int | None]) -> bool:
        known = set(outcomes) & set(range(self.n_classes))
        return len(outcomes) == len(known) >= self.n_classes - 1

    def inverse_link(self, ops: Algebra[Symbol], intercepts: Floats) -> list[Symbol]:
        return ops.softmax(ops.linear_predictors(intercepts))

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.log(class_totals / class_totals[0])

    def likelihood(
        self, eta: Floats, intercepts: Floats, y: Integers, weights: Floats | None
    ) -> MultinomialLikelihood:
        return MultinomialLikelihood(self.logits(eta, intercepts), y, weights)

    def margins(self, eta: Floats, intercepts: Floats, y: Integers) -> Floats:
        logits = self.logits(eta, intercepts)
        return logits[y, np.arange(len(y))] - logits

    def logits(self, eta: Floats, intercepts: Floats) -> Floats:
        eta += intercepts[:, None]
        return eta

    def probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        logits = self.logits(eta, intercepts)
        exps = np.exp(logits - logits.max(axis=0))
        exps /= exps.sum(axis=0)
        return exps

    def log_probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        eta += intercepts[:, None]
        eta -= eta.max(axis=0)
        is_max = eta == 0
        beyond_one = (np.exp(eta) * ~is_max).sum(axis=0) + (is_max.sum(axis=0) - 1)
        eta -= np.log1p(beyond_one)
        return eta
