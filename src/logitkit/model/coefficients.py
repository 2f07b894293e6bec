"""The table of coefficients: estimates, Wald or profile tests and intervals, and odds ratios."""

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.distributions import critical_value, two_sided_p
from logitkit.design.spec.terms import Numeric
from logitkit.model.record import Equation, Record, Statistics

_MAX_LOG = 700  # Beyond this a ratio would be stored as 0 or infinity.


def coefficient_table(record: Record) -> pl.DataFrame:
    equations = record.equations
    terms = record.intercept_names() + record.spec.column_names
    estimate = np.concatenate([equation.values() for equation in equations])
    std_error = np.concatenate([equation.errors() for equation in equations])
    table = pl.DataFrame([pl.Series("term", terms * len(equations), dtype=pl.String)])
    if equations[0].outcome is not None:
        classes = [record.target.classes[e.outcome or 0] for e in equations for _ in terms]
        table = table.hstack([pl.Series("class", classes)])
    columns = wald_statistics(estimate, std_error, record.statistics)
    for first, equation in zip(range(0, len(estimate), len(terms)), equations, strict=True):
        _replace_wald(columns, first, equation, record.statistics.ci == "profile")
    has_ratio = np.tile(_has_odds_ratio(record), len(equations))
    ratios = {"odds_ratio": "estimate", "odds_ratio_low": "ci_low", "odds_ratio_high": "ci_high"}
    for name, source in ratios.items():
        logs = columns[source]
        columns[name] = np.exp(np.where(has_ratio & (np.abs(logs) < _MAX_LOG), logs, np.nan))
    return table.hstack(as_columns(columns))


def _has_odds_ratio(record: Record) -> Mask:
    """Intercepts and thresholds (which give odds), shifts and basis columns have no odds ratio."""
    spec, first = record.spec, len(record.intercept_names())
    has_ratio = np.arange(first + spec.n_columns) >= first
    has_ratio &= record.model_type.supports("odds ratios")
    for each, span in zip(spec.products, spec.spans, strict=True):
        if each.is_shift or any(
            isinstance(factor, Numeric) and factor.is_basis for factor in each.factors
        ):
            has_ratio[first:][span] = False
    return has_ratio


def _replace_wald(
    columns: dict[str, Floats], first: int, equation: Equation, is_all_profiled: bool
) -> None:
    """Put one equation's profile limits and likelihood-ratio tests in place of Wald's."""
    size = len(equation.estimates)
    for term, p_value in equation.separated:
        columns["z"][first + term] = np.nan
        columns["p_value"][first + term] = np.nan if p_value is None else p_value
    if is_all_profiled or equation.separated:
        terms = np.array(range(size) if is_all_profiled else [t for t, _ in equation.separated])
        limits = np.array(equation.limits or [[None] * size] * 2, float)[:, terms]
        columns["ci_low"][first + terms], columns["ci_high"][first + terms] = limits


def wald_statistics(estimate: Floats, std_error: Floats, fit: Statistics) -> dict[str, Floats]:
    margin = critical_value(fit.level, fit.df) * std_error
    with np.errstate(all="ignore"):
        z = estimate / std_error
    return {
        "estimate": estimate,
        "std_error": std_error,
        "z": z,
        "p_value": np.array([two_sided_p(value, fit.df) for value in z.tolist()]),
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }


def as_columns(columns: dict[str, Floats]) -> list[pl.Series]:
    return [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
