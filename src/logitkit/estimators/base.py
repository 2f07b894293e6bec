"""The estimators' base class: prediction, scoring and export from fitted coefficients."""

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
from logitkit.estimators.dask_arrays import accuracy, predict_lazily
from logitkit.estimators.inputs import as_matrix, checked_features, class_ranks, explain_overflow
from logitkit.estimators.training import Training
from logitkit.solvers.driver import combined_trace

if TYPE_CHECKING:
    from logitkit.model import Model


class LinearClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    multiclass: str
    order: Any

    def _set_fitted(self, training: Training, fit: Fit, with_names: bool = True) -> None:
        """Set the fitted attributes all at once, so that a failed fit changes nothing."""
        self.classes_, self._was_sparse = training.classes, training.is_sparse
        self._boolean_columns, self._target = training.is_boolean, training.target
        self._has_absent_classes = fit.present is not None
        self.coef_: Any = fit.coef
        self.intercept_, self.converged_ = fit.intercepts, fit.converged
        self._weights_seen = training.subproblem_weights()
        self.loss_curve_ = combined_trace(fit.solutions) / self._weights_seen[0]
        self.n_features_in_ = fit.coef.shape[1]
        self._type_and_ranks = training.model_type, training.ranks
        if with_names and training.feature_names is not None:
            self.feature_names_in_ = training.feature_names
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _fitted_type(self) -> tuple[ModelType, Integers | None]:
        """Return the model type and the classes' ranks, even if `coef_` was set by hand."""
        if hasattr(self, "_type_and_ranks"):
            return self._type_and_ranks
        classes = np.asarray(self.classes_)
        return choose_model_type(self.multiclass, len(classes)), class_ranks(self.order, classes)

    def _dense_coef(self) -> Floats:
        if not hasattr(self, "coef_"):  # The full check would take longer than a prediction.
            check_is_fitted(self, "coef_")
        return self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)

    def decision_function(self, X: Any) -> Floats:
        """Compute the confidence scores of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to score. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of ``classes_[1]``. For more, each class's linear
            predictor, or its log-probability in an ordinal model or a cascade.
        """
        return self._predict_quantity(X, "logits", lambda z: z[:, 0] if z.shape[1] == 1 else z)

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict log-probabilities, accurate even where a probability rounds to 0 or 1.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to score. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probability of each class, in the order of `classes_`.
        """
        return self._predict_quantity(X, "log_probabilities")

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to score. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._predict_quantity(X, "probabilities")

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted classes.
        """

        def most_probable(logits: Floats) -> NDArray[Any]:
            is_binary = logits.shape[1] == 1
            return np.take(self.classes_, logits[:, 0] > 0 if is_binary else logits.argmax(axis=1))

        return self._predict_quantity(X, "logits", most_probable)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The test rows.
        y : array-like of shape (n_samples,)
            The class of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        float
            The weighted proportion of rows that are classified correctly.
        """
        if is_dask(X):
            return accuracy(self, X, y, sample_weight)
        return float(super().score(X, y, sample_weight))

    def _predict_quantity(
        self, X: Any, quantity: str, finish: Callable[[Floats], Any] = np.asarray
    ) -> Any:
        coef = self._dense_coef()
        intercepts = np.atleast_1d(self.intercept_)
        model_type, ranks = self._fitted_type()
        from_eta = getattr(model_type, quantity)

        def predict(X: Any) -> Any:
            def predict_block(rows: slice) -> Floats:
                eta = matrix.take(rows).matmul(coef)
                if not np.isfinite(eta.sum()):
                    explain_overflow(self, X)
                values = from_eta(eta, intercepts)
                return (values if ranks is None else values[ranks]).T

            matrix = as_matrix(X)
            return finish(map_rows(predict_block, matrix.shape[0], matrix.block_rows))

        if is_dask(X):
            return predict_lazily(self, X, predict)
        return predict(checked_features(self, X))

    def to_model(self, target: str | None = None) -> "Model":
        """Convert the fit to a `Model`, which can be saved, exported and evaluated.

        Parameters
        ----------
        target : str, default=None
            The name of the outcome column. None takes the name that y had, or else "y".

        Returns
        -------
        Model
            A model with no standard errors. Its columns are named as in X, or else x0, x1, ...
        """
        from logitkit.estimators.records import record_of
        from logitkit.model import Model

        return Model(record_of(self, target or getattr(self, "_target", None) or "y"))

    def save(self, path: PathLike) -> None:
        """Write `to_model()` as a model file, which `logitkit.load` opens.

        Parameters
        ----------
        path : str or path-like
            The JSON file to write.
        """
        self.to_model().save(path)

    def _C_and_l1_ratio(self) -> tuple[float, float]:
        raise NotImplementedError

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix.

        Returns
        -------
        self
            This estimator.
        """
        self.coef_ = sparse.csr_matrix(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as a dense array.

        Returns
        -------
        self
            This estimator.
        """
        self.coef_ = self._dense_coef()
        return self

    # skl2onnx looks for these three on a class that it does not know, so users register nothing.

    def onnx_parser(self) -> Callable[..., Any]:
        """Return the function with which skl2onnx declares the outputs."""
        from logitkit.estimators.onnx_conversion import outputs

        return partial(outputs, self)

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Return the function with which skl2onnx sets the outputs' shapes."""
        from logitkit.estimators.onnx_conversion import set_shapes

        return set_shapes

    def onnx_converter(self) -> Callable[..., None]:
        """Return the function with which skl2onnx adds this estimator to its graph."""
        from logitkit.estimators.onnx_conversion import convert

        return convert

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
