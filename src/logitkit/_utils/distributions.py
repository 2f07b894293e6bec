"""Critical values and p-values. The normal ones avoid SciPy, which takes 0.5 s to import."""

from math import erfc, sqrt
from statistics import NormalDist


def critical_value(level: float, df: int | None = None) -> float:
    """Return the two-sided critical value of the normal distribution, or of Student's t."""
    if df is None:
        return -NormalDist().inv_cdf((1 - level) / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2))


def two_sided_p(z: float, df: int | None = None) -> float:
    if df is None:
        return erfc(abs(z) / sqrt(2))
    from scipy.special import stdtr

    return 2 * float(stdtr(df, -abs(z)))


def chi_square_p(statistic: float, df: int) -> float | None:
    from scipy.special import chdtrc

    return float(chdtrc(df, max(statistic, 0.0))) if df else None
