"""The table of coefficients, with what follows from each estimate and its standard error."""

import numpy as np
import polars as pl

from logitkit.arrays import Floats
from logitkit.model.record import Record
from logitkit.normal import critical_value, two_sided_p


def coefficient_table(record: Record) -> pl.DataFrame:
    equations = record.equations
    terms = record.intercept_names() + record.recipe.column_names
    estimate = np.concatenate([equation.values() for equation in equations])
    std_error = np.concatenate([equation.errors() for equation in equations])
    table = pl.DataFrame([pl.Series("term", terms * len(equations), dtype=pl.String)])
    if equations[0].outcome is not None:
        classes = [record.target.classes[e.outcome or 0] for e in equations for _ in terms]
        table = table.hstack([pl.Series("class", classes)])
    table = table.hstack(wald_columns(estimate, std_error, record.statistics.level))
    if record.statistics.ci == "profile":
        limits = np.hstack(
            [np.array(e.limits or [[None] * len(terms)] * 2, float) for e in equations]
        )
        table = table.with_columns(ci_low=limits[0], ci_high=limits[1]).fill_nan(None)
    ratios = {"odds_ratio": "estimate", "odds_ratio_low": "ci_low", "odds_ratio_high": "ci_high"}
    return table.hstack([table[source].exp().alias(name) for name, source in ratios.items()])


def wald_columns(estimate: Floats, std_error: Floats, level: float) -> list[pl.Series]:
    margin = critical_value(level) * std_error
    with np.errstate(all="ignore"):
        z = estimate / std_error
    numbers = {
        "estimate": estimate,
        "std_error": std_error,
        "z": z,
        "p_value": np.array([two_sided_p(value) for value in z]),
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }
    return [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
