"""Check and convert the estimators' X, y and weights.

Plain arrays skip scikit-learn's validation, which would take longer than a small fit. X is not
scanned for NaN either: any would show in the first sum, and `explain_overflow` then reports it.
"""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from logitkit._utils.arrays import Floats, Integers, is_dask
from logitkit._utils.errors import InputError, listing
from logitkit.core import DenseMatrix, Matrix
from logitkit.core.weights import check_weights
from logitkit.options import MAX_CLASSES

# A sparse matrix with no more cells than this is made dense, which needs no compiled code.
_SMALL_SPARSE_CELLS = 2**16
_ACCEPTED = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}


def training_features(X: Any) -> tuple[Any, NDArray[Any] | None]:
    """Return X as an array or a sparse matrix, and its columns' names if it has any."""
    if _is_plain(X):
        return X, None
    recorder = BaseEstimator()
    return validate_data(recorder, X, **_ACCEPTED), getattr(recorder, "feature_names_in_", None)


def checked_features(estimator: Any, X: Any) -> Any:
    """Return X as an array or a sparse matrix, checking that it has the training columns."""
    n_features = np.shape(estimator.coef_)[-1]
    if _is_plain(X) and X.shape[1] == n_features and not hasattr(estimator, "feature_names_in_"):
        return X
    X = validate_data(estimator, X, reset=False, **_ACCEPTED)
    if X.shape[1] != n_features:
        raise InputError(f"X has {X.shape[1]} features, but coef_ has {n_features}.")
    return X


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def refuse_dask(X: Any, method: str) -> None:
    if is_dask(X):
        raise InputError(f"{method} needs all the rows in memory, and X is a Dask collection.")


def as_matrix(X: Any, stays_sparse: bool = False) -> Matrix:
    if not sparse.issparse(X):
        return DenseMatrix(X if X.dtype.kind in "biuf" else X.astype(np.float64))
    if X.shape[0] * X.shape[1] <= _SMALL_SPARSE_CELLS and not stays_sparse:
        return DenseMatrix(X.toarray())
    from logitkit.core.matrix.sparse import SparseMatrix

    return SparseMatrix.from_scipy(X)


def explain_overflow(estimator: Any, X: Any) -> NoReturn:
    assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
    raise InputError("X or the weights hold values so large that sums overflow. Rescale them.")


def require_y(y: Any) -> None:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], Integers]:
    """Return the sorted classes, and each row's code: the index of its class among them."""
    require_y(y)
    if type(y) is not np.ndarray or y.ndim != 1:
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    if y.dtype.kind in "biuf":
        low, high = y[y.argmin()], y[y.argmax()]
        is_high = y == high
        if low < high and np.count_nonzero(is_high) + np.count_nonzero(y == low) == n_rows:
            classes = np.array([low, high])
            if y.dtype.kind == "f":
                _check_classes(classes)
            return classes, is_high.view(np.int8)
    classes = _distinct(y)
    _check_classes(classes)
    return classes, np.searchsorted(classes, y)


def recode_labels(
    classes: Any, found: NDArray[Any], codes: Integers
) -> tuple[NDArray[Any], Integers]:
    """Convert codes that index the classes `found` in a batch to codes that index all `classes`."""
    classes = _distinct(np.asarray(classes))
    if unknown := set(found.tolist()) - set(classes.tolist()):
        raise InputError(
            f"y holds {listing(unknown)}, but the classes are {listing(classes.tolist())}."
        )
    return classes, np.searchsorted(classes, found).take(codes)


def _distinct(y: NDArray[Any]) -> NDArray[Any]:
    try:
        return np.unique(np.array(list(set(y)), dtype=object) if y.dtype == object else y)
    except TypeError as error:
        raise InputError(
            "y mixes types of label, or has missing values. Give every row a label of one type."
        ) from error


def _check_classes(classes: NDArray[Any]) -> None:
    assert_all_finite(classes, input_name="y")
    check_classification_targets(classes[:20] if classes.dtype.kind != "f" else classes.repeat(3))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")


def class_ranks(order: Any, classes: NDArray[Any]) -> Integers | None:
    """Return each class's index in `order`, or None if there is no order or only two classes."""
    if order is None:
        return None
    names = classes.tolist()
    order = np.ravel(np.array(order, dtype=object)).tolist()
    if len(order) != len(names) or set(order) != set(names):
        raise InputError(f"order must name each class once: {listing(names, 20)}.")
    return np.array([order.index(name) for name in names]) if len(names) > 2 else None


def row_weights(
    sample_weight: Any, class_weight: Any, classes: NDArray[Any], codes: Integers
) -> Floats | None:
    """Multiply sample and class weights. Neither is rescaled."""
    weights = None
    if sample_weight is not None:
        check_weights(weights := as_row_weights(sample_weight, codes), "sample_weight")
    if class_weight is None:
        return weights
    by_class = class_weights(class_weight, classes, np.bincount(codes, weights, len(classes)))
    return by_class.take(codes) * (1.0 if weights is None else weights)


def as_row_weights(sample_weight: Any, codes: Integers) -> Floats:
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        return np.full(len(codes), weights)
    if weights.shape != codes.shape:
        raise InputError(f"sample_weight has shape {weights.shape}, expected {codes.shape}.")
    return weights


def class_weights(class_weight: Any, classes: NDArray[Any], totals: NDArray[Any]) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(totals.mean(), totals, where=totals > 0, out=np.zeros(len(totals)))
    if not isinstance(class_weight, dict):
        raise InputError(f"class_weight must be 'balanced', a dict or None, not {class_weight!r}.")
    names = classes.tolist()
    # Extra keys alone are fine: a fold may lack a class.
    if (unknown := class_weight.keys() - names) and names - class_weight.keys():
        raise InputError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(names)}."
        )
    by_class = np.array([class_weight.get(name, 1.0) for name in names], dtype=np.float64)
    check_weights(by_class, "class_weight")
    return by_class
