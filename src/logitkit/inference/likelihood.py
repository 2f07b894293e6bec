"""How well a model fits, beside the model with no predictors."""

from math import expm1, log
from typing import Any

import numpy as np

from logitkit.features.observations import Observations
from logitkit.solvers import FULL_PRECISION, Objective, solve


def null_loglik(objective: Objective) -> float:
    """With the intercepts and the offset, if the model has them."""
    if objective.source.has_offsets:
        none = np.empty(0, dtype=np.intp)
        null = objective.with_columns(none, objective.source.columns(none))
        return -solve(null, tolerance=FULL_PRECISION).value
    totals = objective.class_totals
    shares = totals / totals.sum() if objective.has_intercepts else 1 / len(totals)
    return float((totals * np.log(shares)).sum())


def fit_measures(
    objective: Objective, rows: Observations, loglik: float, n_parameters: int
) -> dict[str, Any]:
    null, total = null_loglik(objective), float(objective.class_totals.sum())
    # Other weights have no natural scale, so neither has a likelihood that is weighted by them.
    comparable = rows.are_frequencies
    return {
        "n": len(rows.labels),
        "sum_weights": total,
        "n_parameters": n_parameters,
        "loglik": loglik,
        "aic": 2 * n_parameters - 2 * loglik if comparable else None,
        "bic": log(total) * n_parameters - 2 * loglik if comparable else None,
        "deviance": -2 * loglik,
        "null_deviance": -2 * null,
        "mcfadden_r2": 1 - loglik / null if null else None,
        "nagelkerke_r2": expm1(2 * (null - loglik) / total) / expm1(2 * null / total)
        if null
        else None,
    }
