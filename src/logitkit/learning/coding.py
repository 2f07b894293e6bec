"""Decide where each categorical factor needs all its levels, so that no columns are redundant.

A term with categorical factors A and B spans four parts: the constant, A's contrasts, B's, and
their product, each times the term's numeric factors. It gets columns for the parts that no earlier
term spans.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from logitkit.features.recipe import Categorical, Factor, Product

# For each categorical factor present, whether it has all its levels.
_Part = dict[str, bool]


def code_terms(terms: Sequence[Sequence[Factor]], intercept: bool) -> Iterator[Product]:
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    for term in terms:
        categories = [factor.name for factor in term if isinstance(factor, Categorical)]
        numeric = frozenset(factor.name for factor in term).difference(categories)
        parts: list[_Part] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := numeric.union(subset)) not in spanned:
                    spanned.add(key)
                    _absorb(parts, dict.fromkeys(subset, False))
        for part in parts:
            factors = [
                replace(factor, reference=None) if part.get(factor.name) else factor
                for factor in term
                if factor.name in numeric or factor.name in part
            ]
            yield Product(":".join(factor.name for factor in term), factors)


def _absorb(parts: list[_Part], new: _Part) -> None:
    """X beside X times A's contrasts is X times all of A's levels."""
    for old in parts:
        extra = new.keys() - old.keys()
        if len(extra) == 1 and old.items() <= new.items() and not new[name := extra.pop()]:
            parts.remove(old)
            _absorb(parts, new | {name: True})
            return
    parts.append(new)
