"""An array, a frame or a sparse matrix as an estimator's data."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Integers
from logitkit.data.source import Block, MemorySource, Source
from logitkit.estimators import inputs, settings
from logitkit.estimators.batches import Memory
from logitkit.estimators.training import Training
from logitkit.families.base import Family
from logitkit.solvers import Status
from logitkit.solvers.objective import Objective
from logitkit.solvers.shrinkage import Fit, starts
from logitkit.threads import worker_threads


class MemoryTraining(Training):
    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> None:
        self.X, names = inputs.training_features(X)
        found, labels = inputs.encode_labels(y, self.X.shape[0])
        if classes is not None:
            found, labels = inputs.among(classes, found, labels)
        super().__init__(estimator, X, names, found, self.X.shape)
        if isinstance(name := getattr(y, "name", None), str):
            self.target = name.strip()
        weights = inputs.row_weights(sample_weight, estimator.class_weight, self.classes, labels)
        labels = labels if self.ranks is None else self.ranks.take(labels)
        self.block = Block(inputs.as_matrix(self.X), labels, weights)

    def explain_overflow(self) -> NoReturn:
        inputs.explain_overflow(self._estimator, self.X)

    def labels_as_given(self) -> NDArray[Any]:
        return self.ranked_classes.take(self.block.labels)

    def fold(self, rows: Integers) -> Block:
        """Most of the rows are cheaper to weight than to copy."""
        block = self.block
        if 2 * len(rows) < len(block.labels):
            return block.take(rows).times(np.ones(len(rows)))
        return block.times(np.bincount(rows, minlength=len(block.labels)))

    def fit_batch(
        self, C: float, l1_ratio: float, start: Fit | None, progress: list[Memory]
    ) -> Fit:
        """Go on from `start`, and bring `progress` up to date. A batch may lack some classes."""
        estimator = self._estimator
        penalty = self.shrinkage.penalty(C, l1_ratio)
        parts, intercept = (
            self.model_type.subproblems(MemorySource(self.block)),
            estimator.fit_intercept,
        )
        objectives = [Objective(rows, family, penalty, intercept) for family, rows in parts]
        with np.errstate(all="ignore"), worker_threads(settings.threads(estimator.n_jobs)):
            solutions = [
                stage.learn(objective, self.descent, first)
                for stage, objective, first in zip(
                    progress, objectives, starts(objectives, start), strict=True
                )
            ]
        for objective, solution in zip(objectives, solutions, strict=True):
            if solution.status is Status.NOT_FINITE:
                self.explain_overflow()
            if self.descent is None:
                solution.parameters = objective.balanced(solution.parameters)
        return Fit.of(objectives, solutions)

    def stage_weights(self) -> list[float]:
        block = self.block
        if block.weights is None and isinstance(self.model_type, Family):
            return [len(block.labels)]
        return self._stage_weights(np.bincount(block.labels, block.weights, len(self.classes)))

    def _source_of(self, block: Block | None) -> tuple[Source, bool]:
        block = block or self.block
        return MemorySource(block), block.weights is not None
