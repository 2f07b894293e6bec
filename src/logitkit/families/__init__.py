"""Likelihoods of the linear predictor with their derivatives, and compositions of them."""

from collections.abc import Callable
from typing import Literal, cast

from logitkit.families.base import Family, Likelihood, Link
from logitkit.families.binomial import Binomial
from logitkit.families.compositions import Cascade, OneVsRest
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal

__all__ = [
    "COMPOSED", "ONE_SCORE", "Binomial", "Cascade", "Family", "Likelihood", "Link", "Multinomial",
    "OneVsRest", "Ordinal", "Rule", "choose_rule", "make_link",
]  # fmt: skip

Rule = Literal["binomial", "multinomial", "ordinal", "ovr", "cascade"]
ONE_SCORE = ("binomial", "ordinal")
COMPOSED = ("ovr", "cascade")  # Of binomial fits that are made separately.

_LINKS: dict[Rule, Callable[[int], Link]] = {
    "binomial": lambda n_classes: Binomial(),
    "multinomial": Multinomial,
    "ordinal": Ordinal,
    "ovr": OneVsRest,
    "cascade": Cascade,
}


def choose_rule(multiclass: str, n_classes: int) -> Rule:
    """With two classes, every rule is the binomial model."""
    return "binomial" if n_classes == 2 else cast(Rule, multiclass)


def make_link(rule: Rule, n_classes: int) -> Link:
    return _LINKS[rule](n_classes)
