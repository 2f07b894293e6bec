"""Logistic regression at one penalty."""

import os
import sys
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from logitkit.arrays import Floats
from logitkit.data.source import Block, MemorySource
from logitkit.errors import InputError, SeparationWarning
from logitkit.estimators import inputs
from logitkit.estimators.base import LinearClassifier
from logitkit.families import Family, make_family
from logitkit.options import SOLVERS, check_choice, check_number
from logitkit.progress import reporting_to
from logitkit.solvers import Objective, Penalty, Solution, Status, solve


class LogisticRegression(LinearClassifier):
    """Logistic regression with scikit-learn's parameters, attributes and objective.

    It minimises `sum(weight * log_loss) + |coef|^2 / (2 * C)`, with the intercept unpenalised.
    Columns need no scaling.

    Parameters
    ----------
    penalty : "auto", "l2" or None
        scikit-learn's older way to choose the penalty. None means `C=np.inf`.
    C : float
        The inverse strength of the penalty; `np.inf` for none.
    multiclass : "multinomial" or "ordinal"
        The model for three or more classes. Ordinal classes are taken in sorted order.
    fit_intercept : bool
    class_weight : dict, "balanced" or None
    solver : str
        "auto" chooses a method from the data. scikit-learn's solver names mean the same.
    tol : float
        The relative gap to the optimal objective at which a large fit may stop.
    max_iter : int
        The most steps to take.
    warm_start : bool
        Start from the previous fit's coefficients.
    n_jobs : int or None
        The most threads to use. None takes as many as BLAS is allowed.
    verbose : int
        Above 0, print each step to standard error.
    dual, intercept_scaling, random_state
        Accepted for scikit-learn's sake. They tune solvers that are not used here.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn. An ordinal model has one row in `coef_`, and thresholds in `intercept_`.
    converged_ : bool
        Whether the optimum was reached.
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        multiclass: str = "multinomial",
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        dual: bool = False,
        intercept_scaling: float = 1,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.multiclass = multiclass
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a frame or a sparse matrix. None of the arguments is modified."""
        self._check_parameters()
        X = inputs.check_features(self, X, reset=True)
        classes, labels = inputs.encode_labels(y, X.shape[0])
        weights = inputs.row_weights(sample_weight, self.class_weight, classes, labels)
        objective = self._objective(Block(inputs.as_matrix(X), labels, weights), classes)

        with reporting_to(partial(print, file=sys.stderr)) if self.verbose else nullcontext():
            start = self._warm_parameters(objective, classes)
            solution = solve(objective, start, self.tol, self.max_iter, self._threads())
        if solution.status is Status.NOT_FINITE:
            inputs.explain_overflow(self, X)

        self.classes_ = classes
        self.intercept_, self.coef_ = objective.split(objective.balanced(solution.parameters))
        self.n_iter_ = np.array([min(len(solution.trace), self.max_iter)], dtype=np.int32)
        self.converged_ = solution.status is Status.CONVERGED
        _warn_unless_converged(solution)
        return self

    def _family(self) -> Family:
        return make_family(len(self.classes_), ordered=self.coef_.shape[0] == 1)

    def _check_parameters(self) -> None:
        check_choice("penalty", self.penalty, ("auto", "l2", None, "none", "deprecated"))
        check_number("C", self.C, above=0)
        check_choice("l1_ratio", self.l1_ratio, (0, None))
        check_choice("multiclass", self.multiclass, ("multinomial", "ordinal"))
        check_choice("solver", self.solver, SOLVERS)
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        check_number("tol", self.tol, at_least=0)
        check_number("max_iter", self.max_iter, at_least=0)
        if self.multiclass == "ordinal" and not self.fit_intercept:
            raise InputError("An ordinal model needs its thresholds. Use fit_intercept=True.")

    def _objective(self, block: Block, classes: Any) -> Objective:
        if len(classes) < 2:
            raise InputError(f"A fit needs 2 classes, but y has only one class: {classes[0]!r}.")
        family = make_family(len(classes), ordered=self.multiclass == "ordinal")
        strength = 0.0 if self.penalty in (None, "none") else 1 / self.C
        penalty = Penalty(np.full(block.matrix.shape[1], strength))
        objective = Objective(MemorySource(block), family, penalty, self.fit_intercept)
        if block.weights is not None and not objective.class_totals.all():
            empty = classes[objective.class_totals == 0].tolist()[0]
            raise InputError(
                f"Every row of class {empty!r} has weight zero, so that class cannot be fitted. "
                "Give it some weight, or remove its rows."
            )
        return objective

    def _warm_parameters(self, objective: Objective, classes: Any) -> Floats | None:
        if not (self.warm_start and np.array_equal(getattr(self, "classes_", []), classes)):
            return None
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        parameters = objective.join(self.intercept_ * self.fit_intercept, coef)
        return parameters if len(parameters) == objective.size else None

    def _threads(self) -> int | None:
        if self.n_jobs is None or self.n_jobs == -1:
            return None
        return self.n_jobs if self.n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + self.n_jobs)


def _warn_unless_converged(solution: Solution) -> None:
    if solution.status is Status.DIVERGING:
        message = (
            "The classes are separated, so with no penalty the coefficients grow without end. "
            "Use a finite C."
        )
        warnings.warn(message, SeparationWarning, stacklevel=3)
    elif solution.status is Status.OUT_OF_STEPS:
        message = "The fit did not converge in max_iter steps. Leave max_iter at its default."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif solution.status is Status.STALLED:
        message = "Rounding error kept the fit from converging. Check X for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
