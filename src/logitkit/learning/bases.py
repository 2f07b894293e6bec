"""Transforms that learn from a column's values: scales, polynomials, splines and bins.

Each is a set of piecewise polynomials. Their columns are those of R's functions of the same names.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.features.expressions import Expression, Piecewise
from logitkit.learning.values import Sample
from logitkit.options import check_choice, check_number

MAX_DEGREE = 10
MAX_PIECES = 100

Basis = tuple[list[Expression], list[str] | None]  # Columns, and their names if not numbers.


def center(x: Sample) -> Basis:
    return [x.polynomial(x.mean(), np.array([0.0, 1.0]))], None


def scale(x: Sample) -> Basis:
    mean = x.mean()
    deviation = np.sqrt(x.mean(lambda values: (values - mean) ** 2) / (1 - 1 / max(x.size, 2)))
    return [x.polynomial(mean, np.array([0.0, 1 / (deviation or 1)]))], None


def poly(x: Sample, degree: Any = 1, raw: Any = False) -> Basis:
    """Orthonormal over the training rows, by the three-term recurrence."""
    check_number("The degree of poly", degree, whole=True, at_least=1, at_most=MAX_DEGREE)
    check_choice("raw", raw, (True, False))
    if raw:
        return [x.polynomial(0.0, np.eye(power + 1)[-1]) for power in range(1, degree + 1)], None
    if not x.has_more_values_than(degree):
        raise InputError(f"A polynomial of degree {degree} needs more distinct values than that.")
    centre, basis = x.mean(), [np.array([x.size**-0.5])]

    def product(first: Floats, second: Floats, values: Floats) -> Floats:
        centred = values - centre
        return polynomial.polyval(centred, first) * polynomial.polyval(centred, second)

    for _ in range(degree):
        new = polynomial.polymulx(basis[-1])
        for earlier in basis[:-3:-1]:
            new = polynomial.polysub(new, x.mean(partial(product, new, earlier)) * x.size * earlier)
        basis.append(new / np.sqrt(x.size * x.mean(partial(product, new, new))))
    return [x.polynomial(centre, each) for each in basis[1:]], None


def ns(x: Sample, df: Any = None, knots: Any = None) -> Basis:
    """Natural cubic splines: straight beyond the least and the greatest training value."""
    breaks, pieces = _cubic_pieces(x, df, knots, extra=1)
    constraints = pieces[[0, -1], 2]
    pieces = pieces @ np.asarray(np.linalg.qr(constraints.T, "complete")[0])[:, 2:]
    pieces[[0, -1], 2:] = 0.0
    return _splines(x, breaks, pieces)


def bs(x: Sample, df: Any = None, knots: Any = None) -> Basis:
    """Cubic B-splines."""
    return _splines(x, *_cubic_pieces(x, 3 if df is None and knots is None else df, knots, extra=3))


def _cubic_pieces(x: Sample, df: Any, knots: Any, extra: int) -> tuple[Floats, Floats]:
    """The breaks, and (pieces, powers, splines) for all B-splines but the first."""
    from scipy.interpolate import BSpline

    if (df is None) == (knots is None):
        raise InputError("A spline takes either df or knots, as in ns(x, df=3).")
    low, high = x.low, x.high
    if knots is None:
        check_number("The df of a spline", df, whole=True, at_least=extra, at_most=MAX_PIECES)
        inner = x.quantiles(df - extra + 1)
    else:
        inner = _ascending("knots", knots)
        if not ((low < inner) & (inner < high)).any():
            raise InputError(f"No knot lies within the values, which run from {low:g} to {high:g}.")
    # Tied values can put knots on each other or on the ends, where they would add nothing.
    breaks = np.unique([low, *inner[(low < inner) & (inner < high)], high])
    if len(breaks) < 2:
        raise InputError("A spline needs a column with more than one value.")
    splines = BSpline(np.pad(breaks, 3, "edge"), np.eye(len(breaks) + 2)[:, 1:], 3)
    origins = np.append(low, breaks)
    return breaks, np.stack([splines(origins, power) / factorial(power) for power in range(4)], 1)


def _splines(x: Sample, breaks: Floats, pieces: Floats) -> Basis:
    origins = np.append(breaks[0], breaks).tolist()
    by_column = pieces.transpose(2, 0, 1).tolist()
    return [Piecewise(x.expression, breaks.tolist(), origins, each) for each in by_column], None


def cut(x: Sample, breaks: Any = 4) -> Basis:
    """Bins that include their upper edge, compared with the lowest. A number gives equal counts."""
    if isinstance(breaks, Sequence):
        edges = _ascending("breaks", breaks)
    else:
        check_number("The bins of cut", breaks, whole=True, at_least=2, at_most=MAX_PIECES)
        edges = np.unique(x.rounded(np.unique(x.quantiles(breaks))))
    edges = edges[(x.low <= edges) & (edges < x.high)]
    if not len(edges):
        raise InputError("cut has no break within the values of its column.")
    written = [repr(edge).removesuffix(".0") for edge in (*edges.tolist(), np.inf)]
    names = [f"T.({low}, {high}]" for low, high in pairwise(written)]
    steps = np.eye(len(edges) + 1)[1:, :, None].tolist()
    return [
        Piecewise(x.expression, edges.tolist(), [0.0] * len(each), each) for each in steps
    ], names


def _ascending(name: str, given: Any) -> Floats:
    if not isinstance(given, Sequence) or not 0 < len(given) <= MAX_PIECES:
        raise InputError(f"{name} must be a list of 1 to {MAX_PIECES} numbers.")
    for value in given:
        check_number(f"Each of {name}", value, at_least=-1e300, at_most=1e300)
    return np.unique(np.array(given, dtype=float))


BASES: Mapping[str, Callable[..., Basis]] = {
    "bs": bs,
    "center": center,
    "cr": ns,
    "cut": cut,
    "ns": ns,
    "poly": poly,
    "scale": scale,
    "standardize": scale,
}
