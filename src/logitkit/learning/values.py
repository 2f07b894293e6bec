"""An expression's values in the training rows, for the transforms that learn from them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Sums
from logitkit.features.dataset import Dataset
from logitkit.features.expressions import Expression, Piecewise, Value
from logitkit.features.observations import Observations
from logitkit.features.recipe import Numeric, Product, Recipe
from logitkit.features.replay import Replay, evaluate
from logitkit.parts import Parts
from logitkit.parts.quantiles import Weighted, locate


class Sample:
    def __init__(
        self, expression: Expression, parts: Parts[Weighted], are_frequencies: bool
    ) -> None:
        self.expression, self._parts = expression, parts.kept()
        self._n_rows, self.size, limits = self._parts.reduce(_extent)
        self.low, negated_high, least_weight = np.min(limits, axis=0).tolist()
        self.high = -negated_high
        # The weight of one observation. The scale of sampling weights must not move a quantile.
        self._unit = 1.0 if are_frequencies else least_weight

    @classmethod
    def of(cls, expression: Expression, name: str, inputs: Recipe, rows: Dataset) -> "Sample":
        """From the rows that have values, not those that were filled in, unless all were."""
        term = Product(name, [Numeric(name, [expression])])
        replay = Replay(Recipe(inputs.numbers, inputs.labels, [term], False).with_terms({name}))
        used = {node.column for node in expression.nodes() if isinstance(node, Value)}

        def weighted(columns: set[str], part: Observations) -> Weighted:
            prepared = replay.prepare(part.columns)
            values = evaluate(expression, name, prepared, part.columns)
            if not (filled := [prepared.missing[own] for own in columns & prepared.missing.keys()]):
                return values, part.weights
            kept = ~np.any(filled, axis=0)
            return values[kept], None if part.weights is None else part.weights[kept]

        def lacking_none_of(columns: set[str]) -> Sample:
            return cls(
                expression,
                rows.parts.map(partial(weighted, columns)),
                rows.weight_type.are_frequencies,
            )

        return sample if (sample := lacking_none_of(used)).size else lacking_none_of(set())

    def mean(self, function: Callable[[Floats], Floats] = np.asarray) -> float:
        def sums(part: Weighted) -> Sums:
            values, weights = function(part[0]), part[1]
            return [values.sum() if weights is None else values.dot(weights)]

        return float(self._parts.reduce(sums)[0] / self.size)

    def has_more_values_than(self, few: int) -> bool:
        def some(part: Weighted) -> Sums:
            distinct = np.unique(part[0][:10_000])
            return [(distinct if len(distinct) > few else np.unique(part[0]))[: few + 1].tolist()]

        return len(set(self._parts.reduce(some)[0])) > few

    def quantiles(self, n_parts: int) -> Floats:
        """Those that divide the rows, repeated by their weights, into so many equal parts."""
        unit = self._unit
        ranks = np.arange(1, n_parts) / n_parts * (self.size / unit - 1)
        wanted = [(0, unit * rank) for rank in (*ranks, *(ranks + 1))]
        found = locate(self._parts.map(lambda part: [part]), self._n_rows, wanted)
        (at, following), (running, _) = np.reshape(found, (2, -1, 2)).transpose(2, 0, 1)
        return at + (following - at) * np.clip(ranks + 1 - running / unit, 0, 1)

    def rounded(self, edges: Floats) -> Floats:
        """To six digits, or to as many more as leave every value on its side of each edge."""

        def neighbours(part: Weighted) -> Sums:
            bins, values = edges.searchsorted(part[0]), part[0]
            tops, negated_bottoms = np.full((2, len(edges) + 1), -np.inf)
            np.maximum.at(tops, bins, values)
            np.maximum.at(negated_bottoms, bins, -values)
            return [[(tops, negated_bottoms)]]

        tops, negated_bottoms = np.max(self._parts.reduce(neighbours)[0], axis=0)
        below = np.maximum.accumulate(tops)[:-1]
        above = -np.maximum.accumulate(negated_bottoms[::-1])[-2::-1]
        return np.array(
            [
                next(own for d in range(6, 18) if low <= (own := float(f"{edge:.{d}g}")) < high)
                for edge, low, high in zip(edges, below, above, strict=True)
            ]
        )

    def polynomial(self, centre: float, coefficients: Floats) -> Piecewise:
        return Piecewise(self.expression, [], [centre], [coefficients.tolist()])


def _extent(part: Weighted) -> Sums:
    values, weights = part
    size, least = (
        (len(values), 1) if weights is None else (weights.sum(), weights.min(initial=np.inf))
    )
    limits = values.min(initial=np.inf), -values.max(initial=-np.inf), least
    return len(values), float(size), [limits]
