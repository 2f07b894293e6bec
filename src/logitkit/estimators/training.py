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
from logitkit.data.stages import stages
from logitkit.errors import InputError
from logitkit.estimators import inputs, settings
from logitkit.estimators.fits import Fit, assembled, starts, unfitted, with_absent_classes
from logitkit.families import Binomial, choose_rule, make_link
from logitkit.options import textbook_solver
from logitkit.progress import announcing_to
from logitkit.solvers import Objective, Penalty, Status
from logitkit.solvers.choice import solve_with
from logitkit.solvers.shrinkage import default_grid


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
        self.rule = choose_rule(estimator.multiclass, len(classes))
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
        estimator = self._estimator
        order = sorted(range(len(Cs)), key=Cs.__getitem__)
        penalties = [self.shrinkage.penalty(Cs[place], l1_ratio) for place in order]
        objectives, present = self._objectives(block, penalties[-1])
        firsts = starts(objectives, start if present is None else None)
        threads = settings.threads(estimator.n_jobs)
        limits = (estimator.tol, estimator.max_iter)
        seed = settings.seed(estimator.random_state)
        solver = settings.solver(estimator, self.shape[0])
        is_certain = present is not None and present.sum() == 1
        with announcing_to(partial(print, file=sys.stderr)) if estimator.verbose else nullcontext():
            by_stage = [
                [unfitted(objective)] * len(Cs)
                if is_certain or self._has_no_rows(objective)
                else solve_with(solver, objective, penalties, first, *limits, threads, seed)
                for objective, first in zip(objectives, firsts, strict=True)
            ]
        fits = {}
        for place, solutions in zip(order, zip(*by_stage, strict=True), strict=True):
            if any(solution.status is Status.NOT_FINITE for solution in solutions):
                self.explain_overflow()
            fit = assembled(objectives, solutions, self.descent is None)
            fits[place] = fit if present is None else with_absent_classes(fit, present, self.rule)
        return [fits[place] for place in range(len(Cs))]

    def _has_no_rows(self, stage: Objective) -> bool:
        return self.rule == "cascade" and not stage.class_totals.any()

    def _stage_weights(self, class_totals: NDArray[Any]) -> list[float]:
        if self.rule == "cascade":
            return class_totals[::-1].cumsum()[:0:-1].tolist()
        return [float(class_totals.sum())] * (len(self.classes) if self.rule == "ovr" else 1)

    def _objectives(
        self, block: Block | None, penalty: Penalty
    ) -> tuple[list[Objective], Mask | None]:
        """Also return which classes are fitted, if some are left out for having no weight."""
        source, is_weighted = self._source_of(block)
        n_classes = len(self.classes)
        if not is_weighted or (present := source.class_totals(n_classes) > 0).all():
            return self._by_stage(source, n_classes, penalty), None
        if not present.any():
            raise InputError("The rows being fitted all have a weight of zero. Give some weight.")
        if not self._estimator.fit_intercept:  # Then nothing can rule a class out.
            return self._by_stage(source, n_classes, penalty), None
        places = np.maximum(present.cumsum() - 1, 0)
        source = source.changed(lambda own: replace(own, labels=places[own.labels]))
        if present.sum() == 1:
            return [Objective(source, Binomial(), penalty, intercept=False)], present
        return self._by_stage(source, int(present.sum()), penalty), present

    def _by_stage(self, source: Source, n_classes: int, penalty: Penalty) -> list[Objective]:
        parts = stages(make_link(self.rule, n_classes), source)
        intercept = self._estimator.fit_intercept
        return [Objective(source, family, penalty, intercept) for family, source in parts]
