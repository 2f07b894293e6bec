"""Multiclass models composed of separate binomial fits: one-vs-rest and the cascade."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit.core.families.base import Algebra, Family, ModelType, Symbol
from logitkit.core.families.binomial import Binomial, log_sigmoid
from logitkit.core.families.multinomial import Multinomial
from logitkit.core.source import Block, Source


class Composition(ModelType):
    @abstractmethod
    def binary_labels(self, index: int, y: Integers) -> tuple[Mask, Mask | None]:
        """Return masks of this subproblem's events, and of the rows it includes if not all."""

    def subproblems(self, source: Source) -> list[tuple[Family, Source]]:
        """Rows that a subproblem excludes get zero weight, so nothing is copied."""

        def binary(index: int, block: Block) -> Block:
            events, included = self.binary_labels(index, block.y)
            block = replace(block, y=events.view(np.int8))
            return block if included is None else block.times(included)

        return [(Binomial(), source.changed(partial(binary, a))) for a in range(self.n_etas)]


class OneVsRest(Composition):
    """Equation a gives the log-odds of class a against all others. Probabilities are normalised."""

    name = "ovr"
    heading = "One-vs-rest logistic regression"
    capabilities = Binomial.capabilities - {"likelihood"}

    def __init__(self, n_classes: int) -> None:
        super().__init__(n_classes, n_classes, n_classes)

    def comparison(self, classes: Sequence[object], reference: int | None) -> str:
        return "the odds of each class against all others"

    def binary_labels(self, index: int, y: Integers) -> tuple[Mask, Mask | None]:
        return y == index, None

    def logits(self, eta: Floats, intercepts: Floats) -> Floats:
        return eta + intercepts[:, None]

    def log_probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        logs = log_sigmoid(self.logits(eta, intercepts))
        return Multinomial(self.n_classes).log_probabilities(logs, np.zeros(self.n_classes))

    def inverse_link(self, ops: Algebra[Symbol], intercepts: Floats) -> list[Symbol]:
        return ops.softmax([ops.log_sigmoids(eta)[1] for eta in ops.linear_predictors(intercepts)])


class Cascade(Composition):
    """Continuation ratios: equation a gives the log-odds of y > a against y = a."""

    name = "cascade"
    heading = "Cascade of logistic regressions"
    capabilities = Binomial.capabilities - {"contributions"}
    equation_heading = "Later classes against"

    def __init__(self, n_classes: int) -> None:
        super().__init__(n_classes, n_classes - 1, n_classes - 1)

    def comparison(self, classes: Sequence[object], reference: int | None) -> str:
        return "the odds of passing on to a later class"

    def binary_labels(self, index: int, y: Integers) -> tuple[Mask, Mask | None]:
        return y > index, y >= index if index else None

    def log_probabilities(self, eta: Floats, intercepts: Floats) -> Floats:
        eta += intercepts[:, None]
        logs = np.zeros((self.n_classes, eta.shape[1]))
        logs[:-1] = log_sigmoid(-eta)
        logs[1:] += log_sigmoid(eta).cumsum(axis=0)
        return logs

    def inverse_link(self, ops: Algebra[Symbol], intercepts: Floats) -> list[Symbol]:
        stops, passes = zip(*map(ops.log_sigmoids, ops.linear_predictors(intercepts)), strict=True)
        logs = [[*passes[:at], *stops[at : at + 1]] for at in range(self.n_classes)]
        return [ops.exp(ops.total(terms)) for terms in logs]
