"""An estimator's training data: build its objectives, solve them, and warn of non-convergence."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit._utils.errors import InputError, SeparationWarning
from logitkit._utils.progress import announcing_to
from logitkit._utils.threads import worker_threads
from logitkit.core import (
    Binomial,
    Block,
    Family,
    MemorySource,
    ModelType,
    Objective,
    Ordinal,
    Source,
)
from logitkit.core.families import MODEL_TYPES, choose_model_type
from logitkit.core.families.compositions import Composition
from logitkit.estimation.paths import Fit, PenalisedProblem, starts
from logitkit.estimators import inputs, settings
from logitkit.estimators.batches import OnlineState
from logitkit.options import Solver, descent_solver
from logitkit.solvers import Status
from logitkit.solvers.driver import Overflow
from logitkit.solvers.settings import SolverSettings

# A class with no rows has an infinite optimal intercept. This one also gives a probability of 0.
_HUGE_LOGIT = 1000.0


class Training(ABC):
    """Training data in memory or in Dask. y is coded by each class's index in `ranked_classes`."""

    target: str | None = None  # The name that y had.

    def __init__(
        self, estimator: Any, X: Any, names: Any, classes: NDArray[Any], shape: tuple[int, int]
    ) -> None:
        self.feature_names = names
        self.descent = descent_solver(estimator.solver)
        self._estimator, self.classes, self.shape = estimator, classes, shape
        self.is_boolean = [str(t).lower().startswith("bool") for t in getattr(X, "dtypes", ())]
        self.is_sparse = hasattr(type(getattr(X, "_meta", X)), "tocsr")
        if len(classes) < 2:
            only = classes.tolist()[0]
            raise InputError(f"A fit needs 2 classes, but y has only one class: {only!r}.")
        self.model_type = choose_model_type(estimator.multiclass, len(classes))
        self.ranks = inputs.class_ranks(estimator.order, classes)
        has_header = hasattr(X, "columns") and list(X.columns) != list(range(shape[1]))
        self.penalty_shape = settings.penalty_shape(estimator, names, shape[1], has_header)

    @abstractmethod
    def explain_overflow(self) -> NoReturn: ...

    @abstractmethod
    def subproblem_weights(self) -> list[float]:
        """Return the total weight of the rows in each subproblem."""

    @abstractmethod
    def _source_of(self, block: Block | None) -> tuple[Source, bool]:
        """Return the source of `block`, or of all rows, and whether a class may have no weight."""

    @property
    def ranked_classes(self) -> NDArray[Any]:
        return self.classes if self.ranks is None else self.classes[self.ranks.argsort()]

    def grid(self, size: int, l1_ratio: float) -> Floats:
        try:
            return self._penalised_problem(None)[0].grid(size, l1_ratio)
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
        problem, present = self._penalised_problem(block)
        to_stderr = partial(print, file=sys.stderr)
        try:
            with announcing_to(to_stderr) if self._estimator.verbose else nullcontext():
                fits = problem.solve(Cs, l1_ratio, start if present is None else None)
        except Overflow:
            self.explain_overflow()
        if present is None:
            return fits
        return [with_absent_classes(fit, present, self.model_type) for fit in fits]

    def _subproblem_weights(self, class_totals: NDArray[Any]) -> list[float]:
        model_type, classes = self.model_type, np.arange(len(class_totals))
        if not isinstance(model_type, Composition):
            return [float(class_totals.sum())]
        masks = (model_type.binary_labels(i, classes)[1] for i in range(model_type.n_etas))
        return [float(class_totals.sum(where=True if mask is None else mask)) for mask in masks]

    def _penalised_problem(self, block: Block | None) -> tuple[PenalisedProblem, Mask | None]:
        """Return the problem and, if classes with no weight are dropped, a mask of the others."""
        estimator, model_type, present = self._estimator, self.model_type, None
        source, is_weighted = self._source_of(block)
        intercept, uninformed = estimator.fit_intercept, list[int]()
        if is_weighted and not (totals := source.class_totals(len(self.classes))).all():
            if not totals.any():
                raise InputError(
                    "The rows being fitted all have a weight of zero. Give some weight."
                )
            if intercept:  # Only an intercept can give a class a probability of zero.
                present = totals > 0
                indices = np.maximum(present.cumsum() - 1, 0)
                source = source.changed(lambda rows: replace(rows, y=indices[rows.y]))
                model_type = MODEL_TYPES[model_type.name](max(int(present.sum()), 2))
                if present.sum() == 1:
                    model_type, intercept, uninformed = Binomial(), False, [0]
            else:
                weights = self._subproblem_weights(totals)
                uninformed = [index for index, weight in enumerate(weights) if not weight]
        solver = SolverSettings(
            settings.solver(estimator, self.shape[0]),
            estimator.tol,
            estimator.max_iter,
            settings.threads(estimator.n_jobs),
            settings.seed(estimator.random_state),
        )
        subproblems, shape = model_type.subproblems(source), self.penalty_shape
        return PenalisedProblem(subproblems, intercept, shape, solver, uninformed), present


class InMemoryTraining(Training):
    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> None:
        self.X, names = inputs.training_features(X)
        found, codes = inputs.encode_labels(y, self.X.shape[0])
        if classes is not None:
            found, codes = inputs.recode_labels(classes, found, codes)
        super().__init__(estimator, X, names, found, self.X.shape)
        if isinstance(name := getattr(y, "name", None), str):
            self.target = name.strip()
        weights = inputs.row_weights(sample_weight, estimator.class_weight, self.classes, codes)
        codes = codes if self.ranks is None else self.ranks.take(codes)
        self.block = Block(inputs.as_matrix(self.X), codes, weights)

    def explain_overflow(self) -> NoReturn:
        inputs.explain_overflow(self._estimator, self.X)

    def original_y(self) -> NDArray[Any]:
        return self.ranked_classes.take(self.block.y)

    def fold(self, rows: Integers) -> Block:
        """Select a fold's rows. If they are the majority, zero weights are cheaper than a copy."""
        block = self.block
        if 2 * len(rows) < len(block.y):
            return block.take(rows).times(np.ones(len(rows)))
        return block.times(np.bincount(rows, minlength=len(block.y)))

    def fit_batch(
        self, C: float, l1_ratio: float, start: Fit | None, states: list[OnlineState]
    ) -> Fit:
        """Resume from `start` on this batch, which may lack some classes, and update `states`."""
        estimator = self._estimator
        penalty = self.penalty_shape.penalty(C, l1_ratio)
        subproblems = self.model_type.subproblems(MemorySource(self.block))
        objectives = [
            Objective(rows, own, penalty, estimator.fit_intercept) for own, rows in subproblems
        ]
        with np.errstate(all="ignore"), worker_threads(settings.threads(estimator.n_jobs)):
            solutions = [
                state.update(objective, self.descent, initial)
                for state, objective, initial in zip(
                    states, objectives, starts(objectives, start), strict=True
                )
            ]
        try:
            return Fit.of(objectives, solutions, estimator.solver)
        except Overflow:
            self.explain_overflow()

    def subproblem_weights(self) -> list[float]:
        block = self.block
        if block.weights is None and isinstance(self.model_type, Family):
            return [len(block.y)]
        return self._subproblem_weights(np.bincount(block.y, block.weights, len(self.classes)))

    def _source_of(self, block: Block | None) -> tuple[Source, bool]:
        block = block or self.block
        return MemorySource(block), block.weights is not None


def with_absent_classes(fit: Fit, present: Mask, model_type: ModelType) -> Fit:
    """Extend a fit of the `present` classes to all classes, giving the others probability 0."""
    if isinstance(model_type, Ordinal):
        inner = fit.intercepts
        edges = np.r_[inner[0] - _HUGE_LOGIT, inner[: present.sum() - 1], inner[-1] + _HUGE_LOGIT]
        thresholds = edges[present.cumsum()[:-1]]
        # Equal thresholds would make a log-probability infinite.
        thresholds += 16 * np.spacing(np.abs(thresholds).max()) * np.arange(len(thresholds))
        return Fit(thresholds, fit.coef, fit.solutions, present)
    fitted, intercepts = present, np.full(len(present), -_HUGE_LOGIT)
    if model_type.n_etas < model_type.n_classes:
        # In a cascade, every row continues past an absent class, and none past the last present.
        is_early = np.arange(len(present) - 1) < np.flatnonzero(present)[-1]
        fitted = present[:-1] & is_early
        intercepts = np.where(is_early, _HUGE_LOGIT, -_HUGE_LOGIT)
    coef = np.zeros((len(fitted), fit.coef.shape[1]))
    intercepts[fitted], coef[fitted] = fit.intercepts, fit.coef
    return Fit(intercepts, coef, fit.solutions, present)


def warn_unless_converged(fits: Sequence[Fit], solver: Solver) -> None:
    statuses = {solution.status for fit in fits for solution in fit.solutions}
    if Status.DIVERGING in statuses:
        message = (
            "The classes are separated, so with no penalty the coefficients grow without end. "
            "Use a finite C."
        )
        warnings.warn(message, SeparationWarning, stacklevel=3)
    elif Status.OUT_OF_STEPS in statuses:
        message = "The fit did not converge in max_iter steps. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.OVERSHOT in statuses:
        message = "The descent diverges: its loss has risen. Lower learning_rate, or scale X."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.NOT_CONVERGED in statuses and isinstance(solver, str):
        message = "The descent did not converge. Scale the columns, or use solver='auto'."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.STALLED in statuses:
        message = "Rounding error kept the fit from converging. Check X for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
