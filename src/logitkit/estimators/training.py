"""An estimator's data as objectives, wherever it lies, and the fits of those."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Mask
from logitkit.data.source import Block, Source
from logitkit.errors import InputError
from logitkit.estimators import inputs, settings
from logitkit.estimators.fits import with_absent_classes
from logitkit.families import MODEL_TYPES, Binomial, choose_model_type
from logitkit.families.compositions import Composition
from logitkit.options import textbook_solver
from logitkit.progress import announcing_to
from logitkit.solvers import Objective, Penalty
from logitkit.solvers.choice import SolverSettings
from logitkit.solvers.driver import Overflow
from logitkit.solvers.shrinkage import Fit, PenalisedProblem


class Training(ABC):
    """Labels are places in the order that the rule takes the classes in."""

    target: str | None = None  # The name that y had.

    def __init__(
        self, estimator: Any, X: Any, names: Any, classes: NDArray[Any], shape: tuple[int, int]
    ) -> None:
        self.feature_names = names
        self.descent = textbook_solver(estimator.solver)
        self._estimator, self.classes, self.shape = estimator, classes, shape
        self.booleans = [str(own).lower().startswith("bool") for own in getattr(X, "dtypes", ())]
        self.is_sparse = hasattr(type(getattr(X, "_meta", X)), "tocsr")
        if len(classes) < 2:
            only = classes.tolist()[0]
            raise InputError(f"A fit needs 2 classes, but y has only one class: {only!r}.")
        self.model_type = choose_model_type(estimator.multiclass, len(classes))
        self.ranks = inputs.class_ranks(estimator.order, classes)
        has_labels = hasattr(X, "columns") and list(X.columns) != list(range(shape[1]))
        self.shrinkage = settings.shrinkage(estimator, self.feature_names, shape[1], has_labels)

    @abstractmethod
    def explain_overflow(self) -> NoReturn: ...

    @abstractmethod
    def stage_weights(self) -> list[float]:
        """The total weight of the rows in each separate fit."""

    @abstractmethod
    def _source_of(self, block: Block | None) -> tuple[Source, bool]:
        """Of these rows or else all, and whether a class may have no weight in them."""

    @property
    def ranked_classes(self) -> NDArray[Any]:
        return self.classes if self.ranks is None else self.classes[self.ranks.argsort()]

    def grid(self, size: int, l1_ratio: float) -> Floats:
        try:
            return self._problem(None)[0].grid(size, l1_ratio)
        except Overflow:
            self.explain_overflow()

    def fit(
        self,
        Cs: Sequence[float],
        l1_ratio: float,
        block: Block | None = None,
        start: Fit | None = None,
    ) -> list[Fit]:
        """Return a fit for each C, in the order given."""
        problem, present = self._problem(block)
        to_stderr = partial(print, file=sys.stderr)
        try:
            with announcing_to(to_stderr) if self._estimator.verbose else nullcontext():
                fits = problem.solve(Cs, l1_ratio, start if present is None else None)
        except Overflow:
            self.explain_overflow()
        if present is None:
            return fits
        return [with_absent_classes(fit, present, self.model_type) for fit in fits]

    def _stage_weights(self, class_totals: NDArray[Any]) -> list[float]:
        model_type, classes = self.model_type, np.arange(len(class_totals))
        if not isinstance(model_type, Composition):
            return [float(class_totals.sum())]
        masks = (model_type.binary_labels(at, classes)[1] for at in range(model_type.n_scores))
        return [float(class_totals.sum(where=True if own is None else own)) for own in masks]

    def _problem(self, block: Block | None) -> tuple[PenalisedProblem, Mask | None]:
        """Also return which classes are fitted, if some are left out for having no weight."""
        estimator, model_type, present = self._estimator, self.model_type, None
        source, is_weighted = self._source_of(block)
        intercept, uninformed = estimator.fit_intercept, list[int]()
        if is_weighted and not (totals := source.class_totals(len(self.classes))).all():
            if not totals.any():
                raise InputError(
                    "The rows being fitted all have a weight of zero. Give some weight."
                )
            if intercept:  # Without one, nothing can rule a class out.
                present = totals > 0
                places = np.maximum(present.cumsum() - 1, 0)
                source = source.changed(lambda own: replace(own, labels=places[own.labels]))
                model_type = MODEL_TYPES[model_type.name](max(int(present.sum()), 2))
                if present.sum() == 1:
                    model_type, intercept, uninformed = Binomial(), False, [0]
            else:
                uninformed = [at for at, own in enumerate(self._stage_weights(totals)) if not own]
        solver = SolverSettings(
            settings.solver(estimator, self.shape[0]),
            estimator.tol,
            estimator.max_iter,
            settings.threads(estimator.n_jobs),
            settings.seed(estimator.random_state),
        )
        none = Penalty.none(self.shape[1])
        parts = model_type.subproblems(source)
        objectives = [Objective(rows, family, none, intercept) for family, rows in parts]
        return PenalisedProblem(objectives, self.shrinkage, solver, uninformed), present
