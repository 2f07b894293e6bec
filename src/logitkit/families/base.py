"""What every family can do. A family knows scores, never columns."""

from typing import Protocol

from logitkit.arrays import Floats, Integers


class Likelihood(Protocol):
    """The weighted negative log-likelihood of some rows at one point, and its derivatives."""

    loss: float
    residuals: Floats  # (k, n): the derivative by each row's scores

    @property
    def intercept_gradient(self) -> Floats:
        """(m,)"""

    def intercept_residuals(self) -> Floats:
        """Each row's part (m, n) of `intercept_gradient`."""

    def curvature(self, score: int) -> Floats:
        """Second derivatives (k, n) by this score and each score. Only its own is positive."""

    def own_curvature(self) -> Floats:
        """Second derivatives (k, n) by each score twice."""

    def mixed_curvature(self, score: int) -> Floats:
        """Second derivatives (m, n) by this score and each intercept."""

    def intercept_hessian(self) -> Floats:
        """Second derivatives (m, m) by the intercepts, summed over rows."""

    def gradient_change(self, scores: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """How `residuals` and `intercept_gradient` change along a direction, to first order."""


class Link(Protocol):
    """From scores to classes. Methods may overwrite the scores that they are given."""

    n_classes: int
    n_scores: int
    n_intercepts: int

    def logits(self, scores: Floats, intercepts: Floats) -> Floats:
        """Return (classes, n) values that rank the classes, or of two the log-odds (1, n)."""

    def probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        """Return (classes, n)."""

    def log_probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        """Return (classes, n), accurate however far out the scores are."""


class Family(Link, Protocol):
    """A link with a likelihood of its own. Labels are class numbers from 0."""

    # (m, k): adding v to every row's scores equals adding `intercept_map @ v` to the intercepts.
    intercept_map: Floats

    def margins(self, scores: Floats, intercepts: Floats, labels: Integers) -> Floats:
        """Linear forms (c, n) that all grow as a row's own class becomes certain, or are zero."""

    def null_intercepts(self, class_totals: Floats) -> Floats:
        """The intercepts that fit best when all scores are zero."""

    def likelihood(
        self, scores: Floats, intercepts: Floats, labels: Integers, weights: Floats | None
    ) -> Likelihood: ...
