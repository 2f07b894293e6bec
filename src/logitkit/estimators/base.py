"""What every fitted estimator does with its coefficients."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.estimators.inputs import as_matrix, check_features, explain_overflow
from logitkit.families import Family
from logitkit.threads import map_rows


class LinearClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    classes_: NDArray[Any]
    coef_: Any
    intercept_: Floats

    def _family(self) -> Family:
        raise NotImplementedError

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]` (n,), or a score for each of three or more classes (n, k).

        For an ordinal model these scores are the log-probabilities.
        """
        values = self._apply(X, "logits")
        return values[:, 0] if values.shape[1] == 1 else values

    def predict_log_proba(self, X: Any) -> Floats:
        """Log-probabilities (n, classes), exact even where the probability rounds to 0 or 1."""
        return self._apply(X, "log_probabilities")

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities (n, classes), in the order of `classes_`."""
        return self._apply(X, "probabilities")

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        values = self.decision_function(X)
        return self.classes_.take(values > 0 if values.ndim == 1 else values.argmax(axis=1))

    def _apply(self, X: Any, quantity: str) -> Floats:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        X = check_features(self, X, reset=False)
        matrix, of_scores = as_matrix(X), getattr(self._family(), quantity)
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)
        intercepts = np.atleast_1d(self.intercept_)

        def of_rows(rows: slice) -> Floats:
            scores = matrix.take(rows).matmul(coef)
            if not np.isfinite(scores.sum()):
                explain_overflow(self, X)
            return np.asarray(of_scores(scores, intercepts).T)

        return map_rows(of_rows, matrix.shape[0], matrix.block_rows)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        check_is_fitted(self, "coef_")
        self.coef_ = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
