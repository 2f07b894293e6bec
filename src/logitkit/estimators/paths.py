"""The coefficients at each of many penalties."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import InputError
from logitkit._utils.threads import worker_threads
from logitkit.estimators import settings
from logitkit.estimators.dask_arrays import training_on
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.training import warn_unless_converged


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
    **parameters: Any,
) -> Path:
    """Fit at each value of C, each time going on from the last, and checking every column.

    `Cs` is the values, or how many. They then start at the largest C that leaves every penalised
    coefficient at zero, and rise by four decades, or by two if X has no more rows than columns.
    Other keywords are parameters of `LogisticRegression`.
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
