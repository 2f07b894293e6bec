"""The normal distribution, without the half second that importing SciPy's takes."""

from math import erfc, sqrt
from statistics import NormalDist


def critical_value(level: float) -> float:
    """How many standard errors an interval of this level reaches either way."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def two_sided_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))
