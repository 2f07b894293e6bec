"""Tail probabilities."""

from scipy.special import chdtrc


def chi_square_p(statistic: float, df: int) -> float | None:
    return float(chdtrc(df, max(statistic, 0.0))) if df else None
