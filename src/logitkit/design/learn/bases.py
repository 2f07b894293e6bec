"""Transforms that are learnt from a column: centring, scaling, polynomials, splines and bins.

Each is a set of piecewise polynomials, with the same columns as R's function of the same name.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit.backends.partitions import Partitions
from logitkit.backends.quantiles import Weighted, locate
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.expressions import Expression, Piecewise, Value
from logitkit.design.spec.terms import DesignSpec, Numeric, Product
from logitkit.design.spec.transform import Transform, evaluate
from logitkit.options import check_choice, check_number

MAX_DEGREE = 10
MAX_PIECES = 100

Basis = tuple[list[Expression], list[str] | None]  # Columns, and their names if not numbers.


class Sample:
    def __init__(
        self, expression: Expression, partitions: Partitions[Weighted], are_frequencies: bool
    ) -> None:
        self.expression, self._partitions = expression, partitions.persisted()
        self._n_rows, self.size, limits = self._partitions.reduce(_extent)
        self.low, negated_high, least_weight = np.min(limits, axis=0).tolist()
        self.high = -negated_high
        # The weight of one observation. The scale of sampling weights must not move a quantile.
        self._unit = 1.0 if are_frequencies else least_weight

    @classmethod
    def of(cls, expression: Expression, name: str, inputs: DesignSpec, rows: Dataset) -> "Sample":
        """Use the rows with no imputed input, or all rows if there are no such rows."""
        term = Product(name, [Numeric(name, [expression])])
        spec = DesignSpec(inputs.numbers, inputs.categoricals, [term], False)
        transform = Transform(spec.with_terms({name}))
        used = {node.column for node in expression.nodes() if isinstance(node, Value)}

        def weighted(columns: set[str], partition: Observations) -> Weighted:
            prepared = transform.prepare(partition.columns)
            values = evaluate(expression, name, prepared, partition.columns)
            if not (imputed := [prepared.missing[c] for c in columns & prepared.missing.keys()]):
                return values, partition.weights
            kept = ~np.any(imputed, axis=0)
            return values[kept], None if partition.weights is None else partition.weights[kept]

        def complete_in(columns: set[str]) -> Sample:
            partitions = rows.partitions.map(partial(weighted, columns))
            return cls(expression, partitions, rows.weight_type.are_frequencies)

        return sample if (sample := complete_in(used)).size else complete_in(set())

    def mean(self, function: Callable[[Floats], Floats] = np.asarray) -> float:
        def sums(partition: Weighted) -> Sums:
            values, weights = function(partition[0]), partition[1]
            return [values.sum() if weights is None else values.dot(weights)]

        return float(self._partitions.reduce(sums)[0] / self.size)

    def has_more_values_than(self, few: int) -> bool:
        def some(partition: Weighted) -> Sums:
            distinct = np.unique(partition[0][:10_000])
            distinct = distinct if len(distinct) > few else np.unique(partition[0])
            return [distinct[: few + 1].tolist()]

        return len(set(self._partitions.reduce(some)[0])) > few

    def quantiles(self, n_bins: int) -> Floats:
        """Return the weighted quantiles that divide the rows into `n_bins` equal groups."""
        unit = self._unit
        ranks = np.arange(1, n_bins) / n_bins * (self.size / unit - 1)
        wanted = [(0, unit * rank) for rank in (*ranks, *(ranks + 1))]
        found = locate(self._partitions.map(lambda partition: [partition]), self._n_rows, wanted)
        (value, following), (cumulative, _) = np.reshape(found, (2, -1, 2)).transpose(2, 0, 1)
        return value + (following - value) * np.clip(ranks + 1 - cumulative / unit, 0, 1)

    def rounded(self, edges: Floats) -> Floats:
        """Round edges to six digits, or to as many more as keep every value in its bin."""

        def neighbours(partition: Weighted) -> Sums:
            bins, values = edges.searchsorted(partition[0]), partition[0]
            tops, negated_bottoms = np.full((2, len(edges) + 1), -np.inf)
            np.maximum.at(tops, bins, values)
            np.maximum.at(negated_bottoms, bins, -values)
            return [[(tops, negated_bottoms)]]

        tops, negated_bottoms = np.max(self._partitions.reduce(neighbours)[0], axis=0)
        below = np.maximum.accumulate(tops)[:-1]
        above = -np.maximum.accumulate(negated_bottoms[::-1])[-2::-1]
        return np.array(
            [
                next(value for d in range(6, 18) if low <= (value := float(f"{edge:.{d}g}")) < high)
                for edge, low, high in zip(edges, below, above, strict=True)
            ]
        )

    def polynomial(self, centre: float, coefficients: Floats) -> Piecewise:
        return Piecewise(self.expression, [], [centre], [coefficients.tolist()])


def _extent(partition: Weighted) -> Sums:
    values, weights = partition
    size = len(values) if weights is None else weights.sum()
    least = 1 if weights is None else weights.min(initial=np.inf)
    limits = values.min(initial=np.inf), -values.max(initial=-np.inf), least
    return len(values), float(size), [limits]


def center(x: Sample) -> Basis:
    return [x.polynomial(x.mean(), np.array([0.0, 1.0]))], None


def scale(x: Sample) -> Basis:
    mean = x.mean()
    deviation = np.sqrt(x.mean(lambda values: (values - mean) ** 2) / (1 - 1 / max(x.size, 2)))
    return [x.polynomial(mean, np.array([0.0, 1 / (deviation or 1)]))], None


def poly(x: Sample, degree: Any = 1, raw: Any = False) -> Basis:
    """Orthonormal polynomials over the training rows, by the three-term recurrence."""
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
    """Natural cubic splines, which are linear beyond the range of the training values."""
    breaks, pieces = _cubic_pieces(x, df, knots, extra=1)
    constraints = pieces[[0, -1], 2]
    pieces = pieces @ np.asarray(np.linalg.qr(constraints.T, "complete")[0])[:, 2:]
    pieces[[0, -1], 2:] = 0.0
    return _splines(x, breaks, pieces)


def bs(x: Sample, df: Any = None, knots: Any = None) -> Basis:
    """Cubic B-splines."""
    return _splines(x, *_cubic_pieces(x, 3 if df is None and knots is None else df, knots, extra=3))


def _cubic_pieces(x: Sample, df: Any, knots: Any, extra: int) -> tuple[Floats, Floats]:
    """Return the breaks and coefficients (pieces, powers, splines), less the first B-spline."""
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
    """Right-closed bins, contrasted with the lowest. A number of bins gives equal counts."""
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
    origins = [0.0] * (len(edges) + 1)
    return [Piecewise(x.expression, edges.tolist(), origins, each) for each in steps], names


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
