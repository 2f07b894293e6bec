"""Check the estimators' parameters, and turn them into what the solvers take."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError, suggestion
from logitkit.estimation.paths import PenaltyShape, checked_penalty_shape
from logitkit.options import (
    MAX_STEPS,
    MULTICLASS,
    PER_TERM_DEFAULTS,
    TOLERANCE,
    Solver,
    check_choice,
    check_number,
    check_takes_order,
    checked_solver,
    descent_solver,
)

_RATIO_OF_PENALTY = {"l1": 1.0, "l2": 0.0}
NO_PENALTY = (None, "none")


def check_common(estimator: Any) -> None:
    penalties = "auto", "l1", "l2", "elasticnet", *NO_PENALTY, "deprecated"
    check_choice("penalty", estimator.penalty, penalties)
    check_choice("multiclass", estimator.multiclass, MULTICLASS)
    checked_solver("solver", estimator.solver)
    check_choice("fit_intercept", estimator.fit_intercept, (True, False))
    check_number("tol", estimator.tol, at_least=0)
    check_number("max_iter", estimator.max_iter, at_least=0)
    if estimator.multiclass == "ordinal" and not estimator.fit_intercept:
        raise InputError("An ordinal model needs its thresholds. Use fit_intercept=True.")
    if estimator.order is not None:
        check_takes_order(estimator.multiclass)


def l1_ratio(penalty: str | None, ratio: Any, name: str = "l1_ratio") -> float:
    """Reconcile scikit-learn's older `penalty` with the ratio. It overrides only the default, 0."""
    if ratio is None:
        if penalty == "elasticnet":
            raise InputError(f"penalty='elasticnet' needs {name}, from 0 for L2 to 1 for L1.")
        ratio = 0.0
    check_number(name, ratio, at_least=0, at_most=1)
    implied = _RATIO_OF_PENALTY.get(penalty or "", ratio)
    if ratio not in (0, implied):
        raise InputError(f"penalty={penalty!r} contradicts {name}={ratio}. Remove penalty.")
    return float(implied)


def given_Cs(Cs: Any) -> Floats | None:
    """Return the checked values of C, or None if `Cs` only says how many there are."""
    if isinstance(Cs, Integral):
        check_number("Cs", Cs, at_least=1)
        return None
    if np.ndim(Cs) != 1 or not len(Cs):
        raise InputError(f"Cs must be a whole number or a list of values of C, not {Cs!r}.")
    for C in Cs:
        check_number("Each of Cs", C, above=0)
    return np.array(Cs, dtype=float)


def solver(estimator: Any, n_rows: int) -> Solver:
    """Resolve "gd" and "sgd", passing on `tol` and `max_iter` (in epochs) if they were changed."""
    if estimator.solver not in ("gd", "sgd"):
        return estimator.solver
    descent = descent_solver(estimator.solver)
    assert descent is not None
    if estimator.tol != TOLERANCE:
        descent.tol = estimator.tol
    if estimator.max_iter != MAX_STEPS:
        descent.max_steps = int(estimator.max_iter) * (n_rows if estimator.solver == "sgd" else 1)
    return descent


def seed(random_state: Any) -> Any:
    """Return a seed. None gives a fixed one, so that a fit is reproducible."""
    if not isinstance(random_state, Integral | np.random.RandomState | np.random.Generator | None):
        raise InputError(f"random_state must be a whole number or None, not {random_state!r}.")
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    return 0 if random_state is None else random_state


def threads(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if (count := int(n_jobs)) == -1:
        return None
    return count if count > 0 else max(1, (os.cpu_count() or 1) + 1 + count)


def penalty_shape(
    estimator: Any, feature_names: Any, n_features: int, has_header: bool
) -> PenaltyShape:
    given = estimator.penalty_factors, estimator.lower_bounds, estimator.upper_bounds
    if all(values is None for values in given):
        return PenaltyShape(np.ones(n_features))
    if feature_names is None and has_header and any(hasattr(values, "items") for values in given):
        raise InputError(
            "X's columns are named by numbers, so a key could be a name or a position. Give a list."
        )
    names = list(range(n_features) if feature_names is None else feature_names)
    factors, lower, upper = (
        _by_feature(option, getattr(estimator, option), default, names)
        for option, default in PER_TERM_DEFAULTS.items()
    )
    return checked_penalty_shape(factors, lower, upper, names)


def _by_feature(option: str, given: Any, default: float, names: Sequence[Any]) -> Floats:
    """Expand a scalar, a sequence or a dict by name or position to one value for each feature."""
    if hasattr(given, "items") and not isinstance(given, Mapping):  # A pandas Series.
        given = dict(given.items())
    if isinstance(given, Mapping):
        indices = {key: index for index, name in enumerate(names) for key in (index, name)}
        chosen, given = given, [default] * len(names)
        for key, value in chosen.items():
            if key not in indices:
                hint = suggestion(str(key), [str(name) for name in names])
                raise InputError(f"{option} names {key!r}, which is not a feature. {hint}")
            given[indices[key]] = value
    try:
        return np.broadcast_to(np.asarray(default if given is None else given, float), len(names))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{option} must be a number, a dict, or {len(names)} numbers: one for each feature."
        ) from error
