"""An estimator's data as objectives, and their solutions as coefficients."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from logitkit.arrays import Floats, Integers, Mask
from logitkit.data.source import Block, MemorySource, Source
from logitkit.data.stages import stages
from logitkit.errors import InputError, SeparationWarning
from logitkit.estimators import inputs, settings
from logitkit.estimators.batches import Memory
from logitkit.families import choose_rule, make_link
from logitkit.options import Solver, textbook_solver
from logitkit.progress import announcing_to
from logitkit.solvers import Objective, Penalty, Solution, Status
from logitkit.solvers.choice import solve_with
from logitkit.solvers.shrinkage import default_grid
from logitkit.threads import worker_threads

# The intercept of a class with no rows. The optimum is minus infinity, and this gives the same 0.
_NEVER = -1000.0


@dataclass(slots=True)
class Fit:
    intercepts: Floats
    coef: Floats
    solutions: Sequence[Solution]  # One for each stage.
    present: Mask | None = None  # Which classes had rows, if not all.

    @property
    def converged(self) -> bool:
        return all(solution.status is Status.CONVERGED for solution in self.solutions)

    @property
    def n_iter(self) -> int:
        return max(len(solution.trace) for solution in self.solutions)


class Training:
    """Labels in `block` are places in the order that the rule takes the classes in."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> None:
        self.X, self.feature_names = inputs.training_features(X)
        found, labels = inputs.encode_labels(y, self.X.shape[0])
        if classes is not None:
            found, labels = inputs.among(classes, found, labels)
        self._settle(estimator, X, found, self.X.shape)
        weights = inputs.row_weights(sample_weight, estimator.class_weight, self.classes, labels)
        labels = labels if self.ranks is None else self.ranks.take(labels)
        self.block = Block(inputs.as_matrix(self.X), labels, weights)

    def _settle(
        self, estimator: Any, X: Any, classes: NDArray[Any], shape: tuple[int, int]
    ) -> None:
        self._estimator, self.classes, self.shape = estimator, classes, shape
        self.booleans = [str(own).lower().startswith("bool") for own in getattr(X, "dtypes", ())]
        self.is_sparse = hasattr(type(getattr(X, "_meta", X)), "tocsr")
        if len(classes) < 2:
            only = classes.tolist()[0]
            raise InputError(f"A fit needs 2 classes, but y has only one class: {only!r}.")
        self.rule = choose_rule(estimator.multiclass, len(classes))
        self.ranks = inputs.class_ranks(estimator.order, classes)
        has_labels = hasattr(X, "columns") and list(X.columns) != list(range(shape[1]))
        self.shrinkage = settings.shrinkage(estimator, self.feature_names, shape[1], has_labels)

    def explain_overflow(self) -> NoReturn:
        inputs.explain_overflow(self._estimator, self.X)

    @property
    def ranked_classes(self) -> NDArray[Any]:
        return self.classes if self.ranks is None else self.classes[self.ranks.argsort()]

    def labels_as_given(self) -> NDArray[Any]:
        return self.ranked_classes.take(self.block.labels)

    def fold(self, rows: Integers) -> Block:
        """Most of the rows are cheaper to weight than to copy."""
        block = self.block
        if 2 * len(rows) < len(block.labels):
            fold = block.take(rows)
            return replace(fold, weights=np.ones(len(rows))) if fold.weights is None else fold
        counts = np.bincount(rows, minlength=len(block.labels))
        return replace(block, weights=counts * (1.0 if block.weights is None else block.weights))

    def grid(self, size: int, l1_ratio: float) -> Floats:
        objectives, _ = self._objectives(None, Penalty.none(self.shape[1]))
        pulls = [self.shrinkage.largest_pull(objective) for objective in objectives]
        if not np.isfinite(pulls).all():
            self.explain_overflow()
        return default_grid(pulls, self.shape, l1_ratio, size)

    def fit(
        self,
        Cs: Sequence[float],
        l1_ratio: float,
        block: Block | None = None,
        start: Fit | None = None,
    ) -> list[Fit]:
        """Return a fit for each C, in the order given."""
        estimator, order = self._estimator, sorted(range(len(Cs)), key=Cs.__getitem__)
        penalties = [self.shrinkage.penalty(Cs[place], l1_ratio) for place in order]
        objectives, present = self._objectives(block, penalties[-1])
        starts = _starts(objectives, start if present is None else None)
        threads, limits = settings.threads(estimator.n_jobs), (estimator.tol, estimator.max_iter)
        seed, solver = (
            settings.seed(estimator.random_state),
            settings.solver(estimator, self.shape[0]),
        )
        with announcing_to(partial(print, file=sys.stderr)) if estimator.verbose else nullcontext():
            by_stage = [
                solve_with(solver, objective, penalties, first, *limits, threads, seed)
                for objective, first in zip(objectives, starts, strict=True)
            ]
        fits = {}
        for place, solutions in zip(order, zip(*by_stage, strict=True), strict=True):
            if any(solution.status is Status.NOT_FINITE for solution in solutions):
                self.explain_overflow()
            fits[place] = _assembled(
                objectives, solutions, present, textbook_solver(estimator.solver) is None
            )
        return [fits[place] for place in range(len(Cs))]

    def fit_batch(
        self, C: float, l1_ratio: float, start: Fit | None, progress: list[Memory]
    ) -> Fit:
        """Go on from `start`, and bring `progress` up to date. A batch may lack some classes."""
        estimator, penalty = self._estimator, self.shrinkage.penalty(C, l1_ratio)
        objectives = self._by_stage(MemorySource(self.block), len(self.classes), penalty)
        solver = textbook_solver(estimator.solver)
        with np.errstate(all="ignore"), worker_threads(settings.threads(estimator.n_jobs)):
            solutions = [
                stage.learn(objective, solver, first)
                for stage, objective, first in zip(
                    progress, objectives, _starts(objectives, start), strict=True
                )
            ]
        if any(solution.status is Status.NOT_FINITE for solution in solutions):
            self.explain_overflow()
        return _assembled(objectives, solutions, None, solver is None)

    def stage_weights(self) -> list[float]:
        """The total weight of the rows in each separate fit."""
        block = self.block
        if block.weights is None and self.rule in ("binomial", "multinomial", "ordinal"):
            return [len(block.labels)]
        return self._stage_weights(np.bincount(block.labels, block.weights, len(self.classes)))

    def _stage_weights(self, class_totals: NDArray[Any]) -> list[float]:
        if self.rule == "cascade":
            return class_totals[::-1].cumsum()[:0:-1].tolist()
        return [float(class_totals.sum())] * (len(self.classes) if self.rule == "ovr" else 1)

    def _source_of(self, block: Block | None) -> tuple[Source, bool]:
        """Of these rows or else all, and whether a class may have no weight in them."""
        block = block or self.block
        return MemorySource(block), block.weights is not None

    def _objectives(
        self, block: Block | None, penalty: Penalty
    ) -> tuple[list[Objective], Mask | None]:
        """Also return which classes have any weight, if not all."""
        (source, is_weighted), n_classes = self._source_of(block), len(self.classes)
        if not is_weighted or (present := source.class_totals(n_classes) > 0).all():
            return self._by_stage(source, n_classes, penalty), None
        self._check_absent(present)
        places = np.maximum(present.cumsum() - 1, 0)
        source = source.changed(lambda own: replace(own, labels=places[own.labels]))
        return self._by_stage(source, int(present.sum()), penalty), present

    def _by_stage(self, source: Source, n_classes: int, penalty: Penalty) -> list[Objective]:
        parts = stages(make_link(self.rule, n_classes), source)
        intercept = self._estimator.fit_intercept
        return [Objective(source, family, penalty, intercept) for family, source in parts]

    def _check_absent(self, present: Mask) -> None:
        if self.rule != "multinomial" or present.sum() < 2 or not self._estimator.fit_intercept:
            absent = self.ranked_classes[~present].tolist()[0]
            raise InputError(
                f"The class {absent!r} has no rows, or no weight, in the rows being fitted. "
                "A class needs weight, and for cross-validation rows in two folds."
            )


def _starts(objectives: list[Objective], start: Fit | None) -> Sequence[Floats | None]:
    n_stages = len(objectives)
    if start is None or start.intercepts.size + start.coef.size != n_stages * objectives[0].size:
        return [None] * n_stages
    intercepts = start.intercepts * objectives[0].has_intercepts
    return list(map(Objective.join, np.split(intercepts, n_stages), np.split(start.coef, n_stages)))


def _assembled(
    objectives: list[Objective], solutions: Sequence[Solution], present: Mask | None, balance: bool
) -> Fit:
    parts = [
        o.split(o.balanced(s.parameters) if balance else s.parameters)
        for o, s in zip(objectives, solutions, strict=True)
    ]
    intercepts, coef = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    if present is None:
        return Fit(intercepts, coef, solutions)
    fit = Fit(
        np.full(len(present), _NEVER), np.zeros((len(present), coef.shape[1])), solutions, present
    )
    fit.intercepts[present], fit.coef[present] = intercepts, coef
    return fit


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
    elif Status.SHORT in statuses and isinstance(solver, str):
        message = "The descent did not converge. Scale the columns, or use solver='auto'."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.STALLED in statuses:
        message = "Rounding error kept the fit from converging. Check X for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
