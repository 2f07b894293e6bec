"""What every fitted estimator does with its coefficients."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from logitkit._utils.arrays import Floats, Integers, is_dask
from logitkit._utils.files import PathLike
from logitkit._utils.threads import map_rows
from logitkit.core import ModelType
from logitkit.core.families import choose_model_type
from logitkit.estimation.paths import Fit
from logitkit.estimators.dask_arrays import accuracy, lazily
from logitkit.estimators.inputs import as_matrix, checked_features, class_ranks, explain_overflow
from logitkit.estimators.training import Training
from logitkit.solvers.driver import combined_trace

if TYPE_CHECKING:
    from logitkit.model import Model


class LinearClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    multiclass: str
    order: Any

    def _adopt(self, training: Training, fit: Fit, named: bool = True) -> None:
        """Nothing is set until a fit has succeeded."""
        self.classes_, self._was_sparse = training.classes, training.is_sparse
        self._booleans, self._target = training.booleans, training.target
        self._rules_out_classes = fit.present is not None
        self.coef_: Any = fit.coef
        self.intercept_, self.converged_ = fit.intercepts, fit.converged
        self._weights_seen = training.subproblem_weights()
        self.loss_curve_ = combined_trace(fit.solutions) / self._weights_seen[0]
        self.n_features_in_ = fit.coef.shape[1]
        self._type_and_ranks = training.model_type, training.ranks
        if named and training.feature_names is not None:
            self.feature_names_in_ = training.feature_names
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _fitted_type(self) -> tuple[ModelType, Integers | None]:
        """The model type and the classes' ranks, also for attributes that were set by hand."""
        if hasattr(self, "_type_and_ranks"):
            return self._type_and_ranks
        classes = np.asarray(self.classes_)
        return choose_model_type(self.multiclass, len(classes)), class_ranks(self.order, classes)

    def _dense_coef(self) -> Floats:
        if not hasattr(self, "coef_"):  # The full check would take longer than a prediction.
            check_is_fitted(self, "coef_")
        return self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]` (n,), or a score for each of three or more classes (n, k).

        For an ordinal model or a cascade these scores are the log-probabilities.
        """
        return self._apply(X, "logits", lambda own: own[:, 0] if own.shape[1] == 1 else own)

    def predict_log_proba(self, X: Any) -> Floats:
        """Log-probabilities (n, classes), exact even where the probability rounds to 0 or 1."""
        return self._apply(X, "log_probabilities")

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities (n, classes), in the order of `classes_`."""
        return self._apply(X, "probabilities")

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""

        def likeliest(logits: Floats) -> NDArray[Any]:
            is_binary = logits.shape[1] == 1
            return np.take(self.classes_, logits[:, 0] > 0 if is_binary else logits.argmax(axis=1))

        return self._apply(X, "logits", likeliest)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, or of their weight, whose class is predicted rightly."""
        if is_dask(X):
            return accuracy(self, X, y, sample_weight)
        return float(super().score(X, y, sample_weight))

    def _apply(self, X: Any, quantity: str, finish: Callable[[Floats], Any] = np.asarray) -> Any:
        coef = self._dense_coef()
        intercepts = np.atleast_1d(self.intercept_)
        model_type, ranks = self._fitted_type()
        of_eta = getattr(model_type, quantity)

        def of_checked(X: Any) -> Any:
            def of_rows(rows: slice) -> Floats:
                scores = matrix.take(rows).matmul(coef)
                if not np.isfinite(scores.sum()):
                    explain_overflow(self, X)
                values = of_eta(scores, intercepts)
                return (values if ranks is None else values[ranks]).T

            matrix = as_matrix(X)
            return finish(map_rows(of_rows, matrix.shape[0], matrix.block_rows))

        return lazily(self, X, of_checked) if is_dask(X) else of_checked(checked_features(self, X))

    def to_model(self, target: str | None = None) -> "Model":
        """The fit as a model, which can be saved, exported and evaluated on a column `target`.

        That is by default the name that y had, or else "y".
        """
        from logitkit.estimators.records import Fitted, record_of
        from logitkit.model import Model

        coef = self._dense_coef()
        model_type, ranks = self._fitted_type()
        classes = np.asarray(self.classes_)[slice(None) if ranks is None else ranks.argsort()]
        names = getattr(self, "feature_names_in_", None)
        if names is None and not getattr(self, "_was_sparse", False):
            names = [f"x{index}" for index in range(coef.shape[1])]
        C, l1_ratio = map(float, self._strength())
        fitted = Fitted(
            model_type,
            classes.tolist(),
            np.atleast_1d(self.intercept_),
            coef,
            None if names is None else [name.strip() for name in names],
            getattr(self, "_booleans", []),
            C,
            l1_ratio,
            bool(getattr(self, "converged_", True)),
        )
        return Model(record_of(fitted, target or getattr(self, "_target", None) or "y"))

    def save(self, path: PathLike) -> None:
        """Write `to_model()` as a model file, which `logitkit.load` opens."""
        self.to_model().save(path)

    def _strength(self) -> tuple[float, float]:
        """C and the L1 ratio."""
        raise NotImplementedError

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        self.coef_ = sparse.csr_matrix(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        self.coef_ = self._dense_coef()
        return self

    # skl2onnx looks for these three on a class that it does not know, so users register nothing.

    def onnx_parser(self) -> Callable[..., Any]:
        """For skl2onnx to call."""
        from logitkit.estimators.onnx_conversion import outputs

        return partial(outputs, self)

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """For skl2onnx to call."""
        from logitkit.estimators.onnx_conversion import set_shapes

        return set_shapes

    def onnx_converter(self) -> Callable[..., None]:
        """For skl2onnx to call."""
        from logitkit.estimators.onnx_conversion import convert

        return convert

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
