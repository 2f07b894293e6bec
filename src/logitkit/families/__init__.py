"""Likelihoods of the linear predictor, with their derivatives."""

from logitkit.families.base import Family, Likelihood
from logitkit.families.binomial import Binomial
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal

__all__ = ["Binomial", "Family", "Likelihood", "Multinomial", "Ordinal", "make_family"]


def make_family(n_classes: int, ordered: bool = False) -> Family:
    if n_classes == 2:
        return Binomial()
    if ordered:
        return Ordinal(n_classes)
    return Multinomial(n_classes)
