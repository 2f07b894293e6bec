"""`LogisticRegression`: the estimator for one given penalty."""

import warnings
from typing import Any, Self

import numpy as np

from logitkit._utils.errors import InputError
from logitkit.core import Multinomial
from logitkit.estimation.paths import Fit
from logitkit.estimators import inputs, settings
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.batches import OnlineState
from logitkit.estimators.dask_arrays import training_on
from logitkit.estimators.training import InMemoryTraining, warn_unless_converged
from logitkit.options import MAX_STEPS, TOLERANCE, FitOptions, Solver, check_number


class LogisticRegression(LinearClassifier):
    """Penalised logistic regression, with scikit-learn's parameters, attributes and objective.

    It minimises the weighted sum of log losses plus ``(r * |coef| + (1 - r) * coef**2 / 2) / C``,
    where r is `l1_ratio`. The intercept is not penalised. The default solver converges without
    the columns being scaled.

    Parameters
    ----------
    penalty : {"auto", "l1", "l2", "elasticnet", None}, default="auto"
        scikit-learn's older way to choose the penalty. "auto" leaves it to `l1_ratio`, and None
        means ``C=np.inf``.
    C : float, default=1.0
        The inverse strength of the penalty, or ``np.inf`` for none.
    l1_ratio : float, default=0.0
        The elastic-net mixing parameter, from 0 for ridge (L2) to 1 for lasso (L1).
    penalty_factors : float, array-like of shape (n_features,) or dict, default=None
        Multipliers of each feature's penalty. A dict gives some features, by name or position.
    lower_bounds, upper_bounds : float, array-like of shape (n_features,) or dict, default=None
        Box constraints on each feature's coefficients. A dict is read as for `penalty_factors`.
    multiclass : {"multinomial", "ordinal", "ovr", "cascade"}, default="multinomial"
        The model for three or more classes: softmax, proportional odds, one-vs-rest or
        continuation ratio.
    order : array-like of shape (n_classes,), default=None
        The classes from lowest to highest, or in the order of a cascade. None sorts them.
    fit_intercept : bool, default=True
        Whether to fit an intercept. An ordinal model needs one.
    class_weight : dict or "balanced", default=None
        Class weights, which multiply `sample_weight`. "balanced" gives each class the same total.
    solver : str, GradientDescent or StochasticGradientDescent, default="auto"
        "auto" chooses a method from the data, and scikit-learn's solver names mean the same.
        "gd" and "sgd" are gradient descent and stochastic gradient descent with their own
        defaults, unless `tol` or `max_iter` is set.
    tol : float, default=1e-6
        The relative gap to the optimal objective at which a large fit may stop.
    max_iter : int, default=1000
        The maximum number of iterations.
    warm_start : bool, default=False
        Whether to start from the previous fit's coefficients.
    n_jobs : int, default=None
        The maximum number of threads. None takes as many as BLAS is allowed.
    verbose : int, default=0
        If positive, print each iteration to standard error.
    dual : bool, default=False
        Ignored. Accepted for compatibility with scikit-learn.
    intercept_scaling : float, default=1
        Ignored, since the intercept is never penalised.
    random_state : int, RandomState or Generator, default=None
        Seeds the shuffling in stochastic gradient descent. None is a fixed seed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    coef_ : ndarray of shape (n_equations, n_features)
        One row for a binary or ordinal model, ``n_classes - 1`` for a cascade, or else one for
        each class.
    intercept_ : ndarray of shape (n_equations,)
        The intercepts, or an ordinal model's ``n_classes - 1`` thresholds.
    converged_ : bool
        Whether the optimum was reached.
    loss_curve_ : ndarray
        The objective divided by the total row weight, at the start and after each iteration.
    n_iter_ : ndarray of shape (1,)
        The number of iterations.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = logitkit.LogisticRegression().fit(X, y)
    >>> model.predict_proba(X[:1]).round(2).tolist()
    [[0.98, 0.02, 0.0]]
    >>> round(model.score(X, y), 2)
    0.97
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
        """Fit the model. No argument is modified.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class of each row.
        sample_weight : float or array-like of shape (n_samples,), default=None
            Non-negative row weights. They are not rescaled.

        Returns
        -------
        self
            The fitted estimator.
        """
        C, l1_ratio = self._C_and_l1_ratio()
        with training_on(self, X, y, sample_weight) as training:
            start = None
            if self.warm_start and np.array_equal(getattr(self, "classes_", []), training.classes):
                start = Fit(self.intercept_, self._dense_coef(), [])
            (fit,) = training.fit([C], l1_ratio, start=start)
        self._set_fitted(training, fit)
        self._online_states: list[OnlineState] | None = None
        is_descent = training.descent is not None
        n_iter = fit.n_iter - 1 if is_descent else min(fit.n_iter, self.max_iter)
        self.n_iter_ = np.array([n_iter], dtype=np.int32)
        warn_unless_converged([fit], self.solver)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with one more batch of rows.

        The default solver keeps a quadratic approximation of the earlier batches' loss, and so
        comes close to a fit of all the rows. Gradient descent makes one pass over the batch.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of this batch.
        y : array-like of shape (n_samples,)
            The class of each row.
        classes : array-like of shape (n_classes,), default=None
            Every class that any batch will hold. The first call requires it.
        sample_weight : float or array-like of shape (n_samples,), default=None
            Non-negative row weights. They are not rescaled.

        Returns
        -------
        self
            The updated estimator.
        """
        C, l1_ratio = self._C_and_l1_ratio()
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
        training = InMemoryTraining(self, X, y, sample_weight, classes)
        if start is not None and training.model_type.name != self._fitted_type()[0].name:
            raise InputError(
                "multiclass is not the same as in earlier calls. Use fit to start again."
            )
        # Only a multinomial model can recover a class from a probability of zero.
        is_multinomial = isinstance(training.model_type, Multinomial)
        if getattr(self, "_has_absent_classes", False) and not is_multinomial:
            raise InputError(
                "fit ruled out a class that had no weight, so partial_fit cannot go on from it. "
                "Use partial_fit for the first batch too."
            )
        random = np.random.default_rng(settings.seed(self.random_state))
        states = getattr(self, "_online_states", None) or [
            OnlineState(weight, None, random)
            for weight in weights_seen or [0.0 for _ in training.subproblem_weights()]
        ]
        fit = training.fit_batch(C, l1_ratio, start, states)
        self._set_fitted(
            training, fit, with_names=start is None or hasattr(self, "feature_names_in_")
        )
        if states[0].past:  # The objective then covers the earlier batches too.
            self.loss_curve_ *= training.subproblem_weights()[0] / states[0].weight
        self._online_states = states
        self.n_iter_ = np.array([max(fit.n_iter - 1, 1)], dtype=np.int32)
        return self

    def _C_and_l1_ratio(self) -> tuple[float, float]:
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
