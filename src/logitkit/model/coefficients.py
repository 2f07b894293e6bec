"""The table of coefficients, with what follows from each estimate and its standard error."""

from math import erfc, sqrt
from statistics import NormalDist

import numpy as np
import polars as pl

from logitkit.model.record import Record


def coefficient_table(record: Record) -> pl.DataFrame:
    equations, terms = record.equations, record.intercept_names() + record.recipe.column_names
    estimate = np.array([equation.estimates for equation in equations], dtype=float).ravel()
    std_error = np.array([equation.std_errors for equation in equations], dtype=float).ravel()
    margin = -NormalDist().inv_cdf((1 - record.statistics.level) / 2) * std_error
    with np.errstate(all="ignore"):
        z, low, high = estimate / std_error, estimate - margin, estimate + margin
        numbers = {
            "estimate": estimate,
            "std_error": std_error,
            "z": z,
            "p_value": np.array([erfc(abs(value) / sqrt(2)) for value in z]),
            "ci_low": low,
            "ci_high": high,
            "odds_ratio": np.exp(estimate),
            "odds_ratio_low": np.exp(low),
            "odds_ratio_high": np.exp(high),
        }
    columns = [pl.Series("term", terms * len(equations), dtype=pl.String)]
    if equations[0].outcome is not None:
        classes = [record.target.classes[e.outcome or 0] for e in equations for _ in terms]
        columns.append(pl.Series("class", classes))
    columns += [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
    return pl.DataFrame(columns)
