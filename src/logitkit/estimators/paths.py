"""`path`: the regularisation path of the coefficients over a grid of C."""

from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import InputError
from logitkit._utils.threads import worker_threads
from logitkit.estimators import settings
from logitkit.estimators.dask_arrays import training_on
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.training import warn_unless_converged
from logitkit.options import Solver


class PathKeywords(TypedDict, total=False):
    """The parameters of `LogisticRegression` that `path` passes on."""

    penalty_factors: Any
    lower_bounds: Any
    upper_bounds: Any
    multiclass: str
    order: Any
    fit_intercept: bool
    class_weight: dict[Any, float] | str | None
    solver: Solver
    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: int
    dual: bool
    intercept_scaling: float
    random_state: Any


@dataclass(frozen=True)
class Path:
    """Entry i of `coefs` and `intercepts` is the `coef_` and `intercept_` of a fit at `Cs[i]`."""

    Cs: Floats
    coefs: Floats
    intercepts: Floats
    converged: Mask
    classes: NDArray[Any]
    feature_names: NDArray[Any] | None


def path(
    X: Any,
    y: Any,
    Cs: Any = 100,
    l1_ratio: float = 1.0,
    *,
    sample_weight: Any = None,
    **parameters: Unpack[PathKeywords],
) -> Path:
    """Compute the regularisation path: the coefficients at each of many values of C.

    Each fit is warm-started from the one before, and is optimal over all the columns.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        The class of each row.
    Cs : int or array-like of shape (n_Cs,), default=100
        The values of C, or how many to space evenly in their logarithm. That grid starts at the
        largest C that leaves every penalised coefficient at zero. It ends at 10,000 times the
        lasso's such C, or 100 times if X has no more rows than columns. Since ridge zeroes
        nothing, its grid starts where that of ``l1_ratio=0.01`` does.
    l1_ratio : float, default=1.0
        The elastic-net mixing parameter, from 0 for ridge (L2) to 1 for lasso (L1).
    sample_weight : float or array-like of shape (n_samples,), default=None
        Non-negative row weights. They are not rescaled.
    **parameters
        Parameters of `LogisticRegression`, other than `C`, `penalty` and `warm_start`.

    Returns
    -------
    Path
        An object with these attributes:

        - ``Cs``, of shape (n_Cs,).
        - ``coefs`` and ``intercepts``: the ``coef_`` and ``intercept_`` at each C, stacked.
        - ``converged``, of shape (n_Cs,): whether each fit reached its optimum.
        - ``classes``, sorted, and ``feature_names``, which is None if X has none.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> path = logitkit.path(X, y == 2, Cs=5)
    >>> path.coefs.shape
    (5, 1, 4)
    >>> (path.coefs != 0).sum(axis=(1, 2)).tolist()
    [0, 1, 4, 4, 4]
    """
    if unused := {"C", "penalty", "warm_start"} & parameters.keys():
        raise InputError(f"path does not take {unused.pop()}. Set Cs and l1_ratio.")
    estimator = LogisticRegression().set_params(**parameters)
    settings.check_common(estimator)
    ratio = settings.l1_ratio("auto", l1_ratio)
    values = settings.given_Cs(Cs)
    threads = settings.threads(estimator.n_jobs)
    with training_on(estimator, X, y, sample_weight) as training, worker_threads(threads):
        if values is None:
            values = training.grid(int(Cs), ratio)
        fits = training.fit(values.tolist(), ratio)
    warn_unless_converged(fits, estimator.solver)
    return Path(
        values,
        np.array([fit.coef for fit in fits]),
        np.array([fit.intercepts for fit in fits]),
        np.array([fit.converged for fit in fits]),
        training.classes,
        training.feature_names,
    )
