"""The interfaces of model types and likelihoods, in terms of the linear predictors, eta."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Protocol, TypeVar

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import InputError
from logitkit.core.source import Source


class Likelihood(Protocol):
    """The weighted negative log-likelihood of some rows at one point, and its derivatives."""

    loss: float
    residuals: Floats  # (k, n): the derivative of the loss by each row's linear predictors.

    @property
    def intercept_gradient(self) -> Floats:
        """The derivative (m,) of the loss by the intercepts."""

    def intercept_residuals(self) -> Floats:
        """Return each row's contribution (m, n) to `intercept_gradient`."""

    def curvature(self, equation: int) -> Floats:
        """Second derivatives (k, n) by this eta and each eta. Only the diagonal is positive."""

    def diagonal_curvature(self) -> Floats:
        """Second derivatives (k, n) by each eta twice."""

    def mixed_curvature(self, equation: int) -> Floats:
        """Second derivatives (m, n) by this eta and each intercept."""

    def intercept_hessian(self) -> Floats:
        """Second derivatives (m, m) by the intercepts, summed over rows."""

    def gradient_change(self, eta: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """Return the directional derivatives of `residuals` and `intercept_gradient`."""


Capability = Literal[
    "odds ratios",  # The exponential of a coefficient is an odds ratio.
    "no intercept",
    "leverage",  # Each linear predictor has an intercept, so rows have a hat matrix.
    "firth",  # Its likelihood has `curvature_derivatives`.
    "likelihood",  # The subproblems' log-likelihoods add up to the model's.
    "contributions",
    "stochastic descent",  # `row_kernel` has its gradient.
]
Symbol = TypeVar("Symbol")


class Algebra(Protocol[Symbol]):
    """The operations in which an export writes a model's probabilities."""

    def linear_predictors(self, intercepts: Floats) -> list[Symbol]: ...

    def call(self, function: str, *arguments: Symbol | float) -> Symbol: ...

    def named(self, name: str, value: Symbol) -> Symbol: ...

    def total(self, values: Sequence[Symbol]) -> Symbol: ...

    def exp(self, value: Symbol) -> Symbol: ...

    def softmax(self, values: list[Symbol]) -> list[Symbol]: ...

    def sigmoids(self, value: Symbol) -> list[Symbol]:
        """Apply the function to -value and to value."""

    def log_sigmoids(self, value: Symbol) -> tuple[Symbol, Symbol]:
        """Apply the function to -value and to value."""


class ModelType(ABC):
    """How k linear predictors and m intercepts give the probabilities of the classes.

    Methods may overwrite the linear predictors (k, n) that they are given.
    """

    name: ClassVar[str]  # As a model file and the option `multiclass` spell it.
    capabilities: ClassVar[frozenset[Capability]]
    heading: ClassVar[str]  # What a summary calls it.
    shares_slopes = False  # Whether it has thresholds that share one linear predictor.
    equation_heading = "Class"

    def __init__(self, n_classes: int, n_etas: int, n_intercepts: int) -> None:
        self.n_classes, self.n_etas, self.n_intercepts = n_classes, n_etas, n_intercepts

    def supports(self, capability: Capability) -> bool:
        return capability in self.capabilities

    @abstractmethod
    def comparison(self, classes: Sequence[object], reference: int | None) -> str:
        """Say what the equations compare. `reference` is the class that has no equation."""

    def intercept_names(self, classes: Sequence[object], has_intercept: bool) -> list[str]:
        return ["Intercept"] if has_intercept else []

    def has_equations(self, outcomes: list[int | None]) -> bool:
        """Whether a model file's equations, for these classes, are those of this type."""
        return outcomes == ([None] if self.n_etas == 1 else [*range(self.n_etas)])

    @abstractmethod
    def subproblems(self, source: Source) -> list[tuple["Family", Source]]:
        """Return the likelihoods that are maximised separately, each with its rows."""

    @abstractmethod
    def log_probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        """Return (classes, n), accurate however extreme the linear predictors are."""

    def probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        """Return (classes, n)."""
        return np.exp(self.log_probabilities(eta, intercepts))

    def logits(self, eta: Floats, intercepts: Floats) -> Floats:
        """Return (classes, n) values that rank the classes, or for two the log-odds (1, n)."""
        return self.log_probabilities(eta, intercepts)

    def inverse_link(self, ops: Algebra[Symbol], intercepts: Floats) -> list[Symbol]:
        """Express `probabilities` for an export, in a form that neither overflows nor cancels."""
        raise InputError(f"A {self.name} model cannot be exported.")


class Family(ModelType):
    """A model type with one likelihood. `y` are class indices from 0."""

    # (m, k): adding v to all linear predictors equals adding `intercept_map @ v` to the intercepts.
    intercept_map: Floats

    def subproblems(self, source: Source) -> list[tuple["Family", Source]]:
        return [(self, source)]

    @abstractmethod
    def likelihood(
        self, eta: Floats, intercepts: Floats, y: Integers, weights: Floats | None
    ) -> Likelihood: ...

    @abstractmethod
    def margins(self, eta: Floats, intercepts: Floats, y: Integers) -> Floats:
        """Return margins (c, n), each zero or growing as a row's observed class becomes certain.

        They are linear in the parameters. The test for separation needs them on the logit's scale,
        where a Newton step raises a diverging margin by about 1.
        """

    @abstractmethod
    def null_intercepts(self, class_totals: Floats) -> Floats:
        """Return the maximum-likelihood intercepts when all linear predictors are zero."""
