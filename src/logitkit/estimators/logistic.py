"""Logistic regression at one penalty."""

import warnings
from typing import Any, Self

import numpy as np

from logitkit._utils.errors import InputError
from logitkit.core import Multinomial
from logitkit.estimation.paths import Fit
from logitkit.estimators import inputs, settings
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.batches import Memory
from logitkit.estimators.dask_arrays import training_on
from logitkit.estimators.training import MemoryTraining, warn_unless_converged
from logitkit.options import MAX_STEPS, TOLERANCE, FitOptions, Solver, check_number


class LogisticRegression(LinearClassifier):
    """Logistic regression with scikit-learn's parameters, attributes and objective.

    It minimises the weighted sum of log losses plus `(r * |coef| + (1 - r) * coef^2 / 2) / C`,
    with r the `l1_ratio` and the intercept unpenalised. Columns need no scaling.

    Parameters
    ----------
    C : float
        The inverse strength of the penalty; `np.inf` for none.
    l1_ratio : float
        From 0 for L2 to 1 for L1.
    penalty : "auto", "l1", "l2", "elasticnet" or None
        scikit-learn's older way to choose the penalty. None means `C=np.inf`.
    penalty_factors, lower_bounds, upper_bounds : float, array of shape (features,), dict or None
        What each feature's penalty is multiplied by, and limits on its coefficients. A dict names
        some features, by name or position.
    multiclass : "multinomial", "ordinal", "ovr" or "cascade"
        The model for three or more classes.
    order : sequence or None
        The classes from lowest to highest, or in the order of a cascade. The default is sorted.
    fit_intercept : bool
    class_weight : dict, "balanced" or None
    solver : str, GradientDescent or StochasticGradientDescent
        "auto" chooses a method from the data. scikit-learn's solver names mean the same. "gd" and
        "sgd" are the two descents with their defaults, but for a `tol` or `max_iter` that is set.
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
    random_state : int, RandomState or None
        Seeds the shuffles of per-row descent.
    dual, intercept_scaling
        Accepted for scikit-learn's sake. They tune solvers that are not used here.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn. An ordinal model has one row in `coef_`, and thresholds in `intercept_`.
    converged_ : bool
        Whether the optimum was reached.
    loss_curve_ : array
        The objective over the rows' total weight, at the start and after each iteration.
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        multiclass: str = "multinomial",
        order: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: Solver = FitOptions.solver,
        tol: float = TOLERANCE,
        max_iter: int = MAX_STEPS,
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
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.multiclass = multiclass
        self.order = order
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
        """Fit to an array, a frame or a sparse matrix, or Dask's. No argument is modified."""
        C, l1_ratio = self._strength()
        with training_on(self, X, y, sample_weight) as training:
            start = None
            if self.warm_start and np.array_equal(getattr(self, "classes_", []), training.classes):
                start = Fit(self.intercept_, self._dense_coef(), [])
            (fit,) = training.fit([C], l1_ratio, start=start)
        self._adopt(training, fit)
        self._progress: list[Memory] | None = None
        is_textbook = training.descent is not None
        n_iter = fit.n_iter - 1 if is_textbook else min(fit.n_iter, self.max_iter)
        self.n_iter_ = np.array([n_iter], dtype=np.int32)
        warn_unless_converged([fit], self.solver)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The first call needs `classes`: all that there will be.

        The default solver remembers earlier batches as a quadratic, and so comes close to a fit of
        all the rows. Gradient descent makes one pass over the batch.
        """
        C, l1_ratio = self._strength()
        inputs.refuse_dask(X, "partial_fit")
        if isinstance(self.class_weight, str):
            raise InputError("class_weight='balanced' needs all the rows. Give partial_fit a dict.")
        start, weights_seen = None, None
        if hasattr(self, "coef_"):
            inputs.checked_features(self, X)
            if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise InputError("classes is not the same as in earlier calls. Leave it out.")
            start = Fit(self.intercept_, self._dense_coef(), [])
            classes = self.classes_
            weights_seen = getattr(self, "_weights_seen", None)
        elif classes is None:
            raise InputError("classes must be passed on the first call to partial_fit.")
        training = MemoryTraining(self, X, y, sample_weight, classes)
        if start is not None and training.model_type.name != self._fitted_type()[0].name:
            raise InputError(
                "multiclass is not the same as in earlier calls. Use fit to start again."
            )
        # Only a softmax finds its way back from a probability of zero.
        if getattr(self, "_rules_out_classes", False) and not isinstance(
            training.model_type, Multinomial
        ):
            raise InputError(
                "fit ruled out a class that had no weight, so partial_fit cannot go on from it. "
                "Use partial_fit for the first batch too."
            )
        random = np.random.default_rng(settings.seed(self.random_state))
        progress = getattr(self, "_progress", None) or [
            Memory(weight, None, random)
            for weight in weights_seen or [0.0 for _ in training.subproblem_weights()]
        ]
        fit = training.fit_batch(C, l1_ratio, start, progress)
        self._adopt(training, fit, named=start is None or hasattr(self, "feature_names_in_"))
        self.loss_curve_ *= training.subproblem_weights()[0] / (
            progress[0].weight if progress[0].past else training.subproblem_weights()[0]
        )
        self._progress = progress
        self.n_iter_ = np.array([max(fit.n_iter - 1, 1)], dtype=np.int32)
        return self

    def _strength(self) -> tuple[float, float]:
        settings.check_common(self)
        check_number("C", self.C, above=0)
        l1_ratio = settings.l1_ratio(self.penalty, self.l1_ratio)
        if self.penalty not in settings.NO_PENALTY:
            return self.C, l1_ratio
        if l1_ratio or self.C not in (1, np.inf) or self.penalty_factors is not None:
            warnings.warn(
                "penalty=None overrides C, l1_ratio and penalty_factors.", UserWarning, stacklevel=3
            )
        return np.inf, 0.0
