"""`LogisticRegressionCV`: the estimator whose penalty is chosen by cross-validation."""

import warnings
from collections.abc import Collection, Sequence
from functools import partial
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from logitkit._utils.arrays import Floats, Integers, is_dask
from logitkit._utils.errors import InputError, listing
from logitkit._utils.progress import announce
from logitkit._utils.threads import map_rows, worker_threads
from logitkit.estimation.paths import Fit, best_index, log_likelihoods
from logitkit.estimators import inputs, settings
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.dask_arrays import in_memory
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.training import InMemoryTraining, warn_unless_converged
from logitkit.options import MAX_STEPS, TOLERANCE, FitOptions, check_choice, check_number


class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression` with `C` and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array-like of shape (n_Cs,), default=10
        The values of C, or how many to space evenly in their logarithm from 1e-4 to 1e4.
    l1_ratios : array-like of shape (n_l1_ratios,), default=(0.0,)
        The elastic-net mixing parameters to try, from 0 for ridge (L2) to 1 for lasso (L1).
    cv : int, splitter or iterable of (train, test) indices, default=5
        An integer is a number of stratified folds. It is reduced, with a warning, if the smallest
        class has fewer rows.
    scoring : str or callable, default=None
        A scikit-learn scorer, which `score` then uses too. None selects by log loss, and leaves
        `score` as accuracy.
    one_standard_error : bool, default=False
        Whether to take the smallest C whose mean score is within one standard error of the best.
    refit : bool, default=True
        Whether to fit all rows at the chosen penalty. If false, average each fold's best fit.
    use_legacy_attributes : bool, default=True
        Whether the attributes have scikit-learn's older shapes. `C_` and `l1_ratio_` are then
        arrays, `scores_` and `coefs_paths_` are dicts by class, and the axis of the ratios
        follows that of C, or is absent if `l1_ratios` is None or its default.
    penalty : {"auto", "l1", "l2", "elasticnet"}, default="auto"
        scikit-learn's older way to choose the penalty. "auto" leaves it to `l1_ratios`.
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
    C_, l1_ratio_ : float
        The chosen penalty. These and the shapes below are for ``use_legacy_attributes=False``.
    Cs_, l1_ratios_ : ndarray
        The values that were tried.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        The held-out score and the number of iterations of each fit.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_equations, n_parameters)
        The coefficients of each fit, followed by its intercepts if they are fitted.
    classes_, coef_, intercept_, converged_, loss_curve_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> search = logitkit.LogisticRegressionCV(Cs=[0.01, 1, 10], use_legacy_attributes=False)
    >>> search.fit(X, y).C_
    10.0
    >>> search.scores_.shape
    (5, 1, 3)
    """

    # A splitter asks for groups itself. Only a number of folds needs this request changed.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Sequence[float] | None = (0.0,),
        cv: Any = FitOptions.folds,
        scoring: Any = None,
        one_standard_error: bool = False,
        refit: bool = True,
        use_legacy_attributes: bool = True,
        penalty: str | None = "auto",
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        multiclass: str = "multinomial",
        order: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: Any = FitOptions.solver,
        tol: float = TOLERANCE,
        max_iter: int = MAX_STEPS,
        n_jobs: int | None = None,
        verbose: int = 0,
        dual: bool = False,
        intercept_scaling: float = 1,
        random_state: Any = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.one_standard_error = one_standard_error
        self.refit = refit
        self.use_legacy_attributes = use_legacy_attributes
        self.penalty = penalty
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose the penalty by cross-validation, and fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class of each row.
        sample_weight : float or array-like of shape (n_samples,), default=None
            Non-negative row weights, for both the fits and the held-out scores.
        groups : array-like of shape (n_samples,), default=None
            Rows in the same group stay in one fold.
        **params
            Metadata for `cv` and `scoring`, which needs scikit-learn's metadata routing. With
            routing on, each gets just what it requests, of this, `sample_weight` and `groups`.

        Returns
        -------
        self
            The fitted estimator.
        """
        Cs, ratios = self._grid()
        inputs.refuse_dask(X, "LogisticRegressionCV")
        training = InMemoryTraining(self, X, y, sample_weight)
        for_splitter, for_scorer = {"groups": groups}, {"sample_weight": sample_weight}
        if _is_routing(params):
            has_splitter = not isinstance(self.cv, Integral | None)
            params |= for_splitter if has_splitter and groups is not None else {}
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            for_splitter = routed.splitter.split if has_splitter else for_splitter
            for_scorer = for_scorer if self.scoring is None else routed.scorer.score
        with worker_threads(settings.threads(self.n_jobs)):
            fits, scores = self._search(training, Cs, ratios, for_splitter, for_scorer)
        table = np.reshape(scores, (len(fits), len(ratios), len(Cs)))

        if self.refit:
            ratio, index = best_index(table, Cs, self.one_standard_error)
            start = _average([fold[ratio * len(Cs) + index] for fold in fits])
            C, l1_ratio = Cs[index], ratios[ratio]
            (final,) = training.fit([C], l1_ratio, start=None if training.descent else start)
        else:
            best_index(table, Cs, False)  # Refuses scores that are all undefined.
            best = np.argmax(np.nan_to_num(scores, nan=-np.inf), axis=1)
            final = _average([fold[index] for fold, index in zip(fits, best, strict=True)])
            C = Cs[best % len(Cs)].mean()
            l1_ratio = ratios[best // len(Cs)].mean()
        self._set_fitted(training, final)
        self.Cs_, self.l1_ratios_ = Cs, ratios
        self._set_search_results(fits, table, float(C), float(l1_ratio))
        warn_unless_converged([final, *(fit for fold in fits for fit in fold)], self.solver)
        return self

    def _search(
        self,
        training: InMemoryTraining,
        Cs: Floats,
        ratios: Floats,
        for_splitter: dict[str, Any],
        for_scorer: dict[str, Any],
    ) -> tuple[list[list[Fit]], list[Floats]]:
        """Return each fold's fits and their held-out scores, ordered by ratio and then by C."""
        fits: list[list[Fit]] = []
        scores = []
        params = dict(for_scorer)
        weights = inputs.row_weights(
            params.pop("sample_weight", None), None, training.classes, training.block.y
        )
        # A warm start from the previous fold has seen the test rows: harmless only if n >> p.
        has_many_rows = np.bincount(training.block.y).min() > 200 * training.shape[1]
        warm_start = has_many_rows and np.isfinite(Cs).all() and not training.descent
        for number, (train, test) in enumerate(self._folds(training, for_splitter), start=1):
            announce(f"Fold {number}")
            block = training.fold(train)
            start = fits[-1][Cs.argmin()] if fits and warm_start else None
            paths = (training.fit(Cs.tolist(), ratio, block, start) for ratio in ratios)
            fits.append([fit for path in paths for fit in path])
            scores.append(self._held_out_scores(training, fits[-1], test, weights, params))
        return fits, scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Score the predictions by `scoring`, or by accuracy if that is None.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The test rows.
        y : array-like of shape (n_samples,)
            The class of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        **params
            Metadata for the scorer, which needs scikit-learn's metadata routing.

        Returns
        -------
        float
            The score. Higher is better.
        """
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        if _is_routing(params.keys() - {"sample_weight"}):
            routed = process_routing(self, "score", **params)
            params = params if self.scoring is None else routed.scorer.score
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        if is_dask(X):  # A scorer may read anything of X, and cannot be summed over chunks.
            X, params = in_memory(X, y=y, **params)
            y = params.pop("y")
        return _call_scorer(check_scoring(self, self.scoring), self, X, y, **params)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn what this estimator, its splitter and its scorer request.

        Returns
        -------
        MetadataRouter
            The routing of metadata in `fit` and `score`.
        """
        request = super().get_metadata_routing()
        router = MetadataRouter(owner=type(self).__name__)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if self.scoring is not None:
            calls = (
                MethodMapping()
                .add(caller="fit", callee="score")
                .add(caller="score", callee="score")
            )
            router.add(scorer=(scorer := check_scoring(self, self.scoring)), method_mapping=calls)
            # Unless the user has set a request, weights in `score` go to a scorer that takes them.
            is_unset = request.score.requests.get("sample_weight") is None
            if is_unset and "sample_weight" in get_routing_for_object(scorer).score.requests:
                request.score.add_request(param="sample_weight", alias=False)
        return router.add_self_request(request)

    def _C_and_l1_ratio(self) -> tuple[float, float]:
        return np.ravel(self.C_)[0], np.ravel(self.l1_ratio_)[0]

    def _grid(self) -> tuple[Floats, Floats]:
        settings.check_common(self)
        if self.penalty in settings.NO_PENALTY:
            raise InputError("penalty=None leaves nothing to choose. Use LogisticRegression.")
        for name in "one_standard_error", "refit", "use_legacy_attributes":
            check_choice(name, getattr(self, name), (True, False))
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError(f"scoring must be one name or scorer, not {self.scoring!r}.")
        if self.one_standard_error and not self.refit:
            raise InputError("one_standard_error chooses one C for all folds, so needs refit=True.")
        Cs = settings.given_Cs(self.Cs)
        given = np.ravel(np.array(self.l1_ratios, dtype=object))
        if not len(given):
            raise InputError("l1_ratios is empty. Give at least one number from 0 to 1.")
        ratios = np.array([settings.l1_ratio(self.penalty, ratio, "l1_ratios") for ratio in given])
        if self.penalty == "l1" and len(set(given)) > 1:
            raise InputError("penalty='l1' contradicts l1_ratios. Remove penalty.")
        return np.logspace(-4, 4, self.Cs) if Cs is None else Cs, ratios

    def _folds(
        self, training: InMemoryTraining, params: dict[str, Any]
    ) -> list[tuple[Integers, Integers]]:
        codes = training.block.y
        cv = FitOptions.folds if self.cv is None else self.cv
        if isinstance(cv, Integral):
            check_number("cv", cv, at_least=2)
            if int(cv) > (smallest := int(np.bincount(codes).min())):
                message = f"cv={cv} is more than the {smallest} rows of the smallest class."
                cv = max(2, smallest)
                warnings.warn(f"{message} Using {cv} folds.", UserWarning, stacklevel=4)
            cv = cv if params["groups"] is None else StratifiedGroupKFold(cv)
        rows, y = np.arange(len(codes)), training.original_y()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            split = partial(check_cv(cv, codes, classifier=True).split, training.X, y)
            splits = list(split(**params) if _is_routing() else split(params["groups"]))
        if not splits:
            raise InputError("cv gave no folds. A generator can be used only once: pass a list.")
        try:
            return [(rows[train], rows[test]) for train, test in splits]
        except IndexError as error:
            raise InputError(f"cv names rows that X lacks: {error}.") from error

    def _held_out_scores(
        self,
        training: InMemoryTraining,
        fits: list[Fit],
        rows: Integers,
        weights: Floats | None,
        params: dict[str, Any],
    ) -> Floats:
        # Rows of a class absent from the training fold say nothing about the penalty.
        rows = rows if fits[0].present is None else rows[fits[0].present[training.block.y[rows]]]
        weights = None if weights is None else weights[rows]
        if not len(rows) or (weights is not None and not weights.any()):
            return np.full(len(fits), np.nan)
        if self.scoring not in (None, "neg_log_loss"):
            model = LogisticRegression()
            X = training.X[rows]
            y = training.original_y()[rows]
            scorer, scores = check_scoring(model, self.scoring), []
            params = {k: _metadata_of_rows(rows, v, training.shape[0]) for k, v in params.items()}
            for fit in fits:
                model._set_fitted(training, fit, with_names=False)
                scores.append(_call_scorer(scorer, model, X, y, weights, **params))
            return np.array(scores)
        model_type = training.model_type
        coef = np.vstack([f.coef for f in fits])
        intercepts = np.array([f.intercepts for f in fits])

        def of_block(span: slice) -> Floats:
            block = training.block.take(rows[span])
            return log_likelihoods(model_type, block.matrix.matmul(coef), intercepts, block.y)

        by_row = map_rows(of_block, len(rows), training.block.matrix.block_rows)
        return np.average(by_row, axis=0, weights=weights)

    def _set_search_results(
        self, fits: list[list[Fit]], scores: Floats, C: float, ratio: float
    ) -> None:
        def parameters(fit: Fit) -> Floats:
            intercepts = fit.intercepts.reshape(len(fit.coef), -1)
            return np.hstack([fit.coef, intercepts]) if self.fit_intercept else fit.coef

        paths = np.array([[parameters(fit) for fit in fold] for fold in fits])
        paths = paths.reshape(*scores.shape, *paths.shape[2:])
        n_iter = np.reshape([[fit.n_iter for fit in fold] for fold in fits], scores.shape)
        self.C_: Any = C
        self.l1_ratio_: Any = ratio
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = n_iter
        if not self.use_legacy_attributes:
            return

        def legacy(values: Any) -> Any:
            is_default = self.l1_ratios is None or (
                isinstance(self.l1_ratios, tuple) and self.l1_ratios == (0,)
            )
            return values[:, 0] if is_default else values.swapaxes(1, 2)

        keys = self.classes_[-len(self.coef_) :].tolist()
        self.C_, self.l1_ratio_ = np.full(len(keys), C), np.full(len(keys), ratio)
        self.coefs_paths_ = {key: legacy(paths[:, :, :, a]) for a, key in enumerate(keys)}
        self.scores_ = dict.fromkeys(keys, legacy(scores))
        self.n_iter_ = legacy(n_iter)[None]


def _is_routing(params: Collection[str] = ()) -> bool:
    """Whether metadata routing is on, as it must be for any `params`."""
    is_on = get_config()["enable_metadata_routing"]
    if params and not is_on:
        raise InputError(
            f"Passing {listing(params)} needs sklearn.set_config(enable_metadata_routing=True)."
        )
    return is_on


def _metadata_of_rows(rows: Integers, metadata: Any, n_rows: int) -> Any:
    """Index per-row metadata by `rows`. Any other metadata goes whole to every fold."""
    is_sequence = isinstance(metadata, list | tuple)
    shape = (len(metadata),) if is_sequence else getattr(metadata, "shape", ())
    return _safe_indexing(metadata, rows) if shape[:1] == (n_rows,) else metadata


def _average(fits: list[Fit]) -> Fit:
    # A fold that lacks a class would give it a probability of zero in the mean too.
    fits = [fit for fit in fits if fit.present is None] or fits
    return Fit(
        np.mean([fit.intercepts for fit in fits], axis=0),
        np.mean([fit.coef for fit in fits], axis=0),
        [solution for fit in fits for solution in fit.solutions],
    )


def _call_scorer(
    scorer: Any, model: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any
) -> float:
    if sample_weight is None:
        return float(scorer(model, X, y, **params))
    if not any(
        p.name == "sample_weight" or p.kind is p.VAR_KEYWORD
        for p in signature(scorer).parameters.values()
    ):
        raise InputError("With weights, scoring must take a keyword sample_weight.")
    return float(scorer(model, X, y, sample_weight=sample_weight, **params))
