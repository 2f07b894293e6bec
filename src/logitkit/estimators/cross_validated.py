"""Logistic regression at the penalty that cross-validation chooses."""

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
from logitkit.estimators.training import MemoryTraining, warn_unless_converged
from logitkit.options import MAX_STEPS, TOLERANCE, FitOptions, check_choice, check_number


class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression` with C and `l1_ratio` chosen by cross-validation.

    Parameters that are not listed are those of `LogisticRegression`.

    Parameters
    ----------
    Cs : int or sequence of float
        The values of C, or how many to space evenly in their logarithm from 1e-4 to 1e4.
    l1_ratios : sequence of float
    cv : int, splitter or iterable of (train, test) rows
        A number of stratified folds. It shrinks to the size of the smallest class.
    scoring : str, callable or None
        A scikit-learn scorer, which `score` then uses too. None selects by log loss, and leaves
        `score` as accuracy.
    one_standard_error : bool
        Take the smallest C whose mean score is within one standard error of the best.
    refit : bool
        Fit all rows at the chosen penalty. If false, average each fold's best fit.
    use_legacy_attributes : bool
        Shape the attributes below as scikit-learn does with the same setting. They then have no
        axis for the ratios if `l1_ratios` is None or its default.

    Attributes
    ----------
    C_, l1_ratio_, Cs_, l1_ratios_, scores_, coefs_paths_, n_iter_
        As in scikit-learn, beside those of `LogisticRegression`.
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
        """Rows that share a value of `groups` stay in one fold. Scores are weighted too.

        With scikit-learn's metadata routing, `cv` and `scoring` get just what they request, of
        these and of `params`.
        """
        Cs, ratios = self._grid()
        inputs.refuse_dask(X, "LogisticRegressionCV")
        training = MemoryTraining(self, X, y, sample_weight)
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
        self._adopt(training, final)
        self.Cs_, self.l1_ratios_ = Cs, ratios
        self._describe_search(fits, table, float(C), float(l1_ratio))
        warn_unless_converged([final, *(fit for fold in fits for fit in fold)], self.solver)
        return self

    def _search(
        self,
        training: MemoryTraining,
        Cs: Floats,
        ratios: Floats,
        for_splitter: dict[str, Any],
        for_scorer: dict[str, Any],
    ) -> tuple[list[list[Fit]], list[Floats]]:
        """Each fold's fits and their scores, by ratio and then by C."""
        fits: list[list[Fit]] = []
        scores = []
        params = dict(for_scorer)
        weights = inputs.row_weights(
            params.pop("sample_weight", None), None, training.classes, training.block.y
        )
        # The last fold's fit has seen this fold's rows, which a very tall X makes immaterial.
        is_very_tall = np.bincount(training.block.y).min() > 200 * training.shape[1]
        shares_start = is_very_tall and np.isfinite(Cs).all() and not training.descent
        for number, (train, test) in enumerate(self._folds(training, for_splitter), start=1):
            announce(f"Fold {number}")
            block = training.fold(train)
            start = fits[-1][Cs.argmin()] if fits and shares_start else None
            paths = (training.fit(Cs.tolist(), ratio, block, start) for ratio in ratios)
            fits.append([fit for path in paths for fit in path])
            scores.append(self._scores(training, fits[-1], test, weights, params))
        return fits, scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Accuracy, or `scoring` if that is set. Metadata routing takes `params` to the scorer."""
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        if _is_routing(params.keys() - {"sample_weight"}):
            routed = process_routing(self, "score", **params)
            params = params if self.scoring is None else routed.scorer.score
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        if is_dask(X):  # A scorer may read anything of X, and cannot be summed over chunks.
            X, params = in_memory(X, y=y, **params)
            y = params.pop("y")
        return _scored(check_scoring(self, self.scoring), self, X, y, **params)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn what this estimator, its splitter and its scorer request."""
        own = super().get_metadata_routing()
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
            # Unless the user has spoken, weights in `score` are left to a scorer that takes them.
            is_unset = own.score.requests.get("sample_weight") is None
            if is_unset and "sample_weight" in get_routing_for_object(scorer).score.requests:
                own.score.add_request(param="sample_weight", alias=False)
        return router.add_self_request(own)

    def _strength(self) -> tuple[float, float]:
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
        self, training: MemoryTraining, params: dict[str, Any]
    ) -> list[tuple[Integers, Integers]]:
        labels = training.block.y
        cv = FitOptions.folds if self.cv is None else self.cv
        if isinstance(cv, Integral):
            check_number("cv", cv, at_least=2)
            if int(cv) > (smallest := int(np.bincount(labels).min())):
                message = f"cv={cv} is more than the {smallest} rows of the smallest class."
                cv = max(2, smallest)
                warnings.warn(f"{message} Using {cv} folds.", UserWarning, stacklevel=4)
            cv = cv if params["groups"] is None else StratifiedGroupKFold(cv)
        rows, y = np.arange(len(labels)), training.labels_as_given()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            split = partial(check_cv(cv, labels, classifier=True).split, training.X, y)
            splits = list(split(**params) if _is_routing() else split(params["groups"]))
        if not splits:
            raise InputError("cv gave no folds. A generator can be used only once: pass a list.")
        try:
            return [(rows[train], rows[test]) for train, test in splits]
        except IndexError as error:
            raise InputError(f"cv names rows that X lacks: {error}.") from error

    def _scores(
        self,
        training: MemoryTraining,
        fits: list[Fit],
        rows: Integers,
        weights: Floats | None,
        params: dict[str, Any],
    ) -> Floats:
        # A class that a fold has not seen says nothing of the penalty.
        rows = rows if fits[0].present is None else rows[fits[0].present[training.block.y[rows]]]
        weights = None if weights is None else weights[rows]
        if not len(rows) or (weights is not None and not weights.any()):
            return np.full(len(fits), np.nan)
        if self.scoring not in (None, "neg_log_loss"):
            model = LogisticRegression()
            X = training.X[rows]
            y = training.labels_as_given()[rows]
            scorer, scores = check_scoring(model, self.scoring), []
            params = {name: _at(rows, own, training.shape[0]) for name, own in params.items()}
            for fit in fits:
                model._adopt(training, fit, named=False)
                scores.append(_scored(scorer, model, X, y, weights, **params))
            return np.array(scores)
        model_type = training.model_type
        coef = np.vstack([f.coef for f in fits])
        intercepts = np.array([f.intercepts for f in fits])

        def of_partition(part: slice) -> Floats:
            block = training.block.take(rows[part])
            return log_likelihoods(model_type, block.matrix.matmul(coef), intercepts, block.y)

        by_row = map_rows(of_partition, len(rows), training.block.matrix.block_rows)
        return np.average(by_row, axis=0, weights=weights)

    def _describe_search(
        self, fits: list[list[Fit]], scores: Floats, C: float, ratio: float
    ) -> None:
        def rows(fit: Fit) -> Floats:
            intercepts = fit.intercepts.reshape(len(fit.coef), -1)
            return np.hstack([fit.coef, intercepts]) if self.fit_intercept else fit.coef

        paths = np.array([[rows(fit) for fit in fold] for fold in fits])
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


def _at(rows: Integers, metadata: Any, n_rows: int) -> Any:
    """Metadata that does not have a value for each row goes whole to every fold."""
    shape = (
        (len(metadata),) if isinstance(metadata, list | tuple) else getattr(metadata, "shape", ())
    )
    return _safe_indexing(metadata, rows) if shape[:1] == (n_rows,) else metadata


def _average(fits: list[Fit]) -> Fit:
    # One fold that has ruled out a class would rule it out of the mean.
    fits = [fit for fit in fits if fit.present is None] or fits
    return Fit(
        np.mean([fit.intercepts for fit in fits], axis=0),
        np.mean([fit.coef for fit in fits], axis=0),
        [solution for fit in fits for solution in fit.solutions],
    )


def _scored(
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
