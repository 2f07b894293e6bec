"""The model types: binomial, multinomial, ordinal, and compositions of binomial fits."""

from collections.abc import Callable

from logitkit.core.families.base import Family, Likelihood, ModelType
from logitkit.core.families.binomial import Binomial
from logitkit.core.families.compositions import Cascade, OneVsRest
from logitkit.core.families.multinomial import Multinomial
from logitkit.core.families.ordinal import Ordinal

__all__ = ["Binomial", "Family", "Likelihood", "ModelType", "Multinomial", "Ordinal"]

# Each is called with the number of classes.
MODEL_TYPES: dict[str, Callable[[int], ModelType]] = {
    model_type.name: model_type
    for model_type in (Binomial, Multinomial, Ordinal, OneVsRest, Cascade)
}


def choose_model_type(multiclass: str | None, n_classes: int) -> ModelType:
    """With two classes, every multiclass model is the binomial one."""
    return Binomial() if n_classes == 2 else MODEL_TYPES[multiclass or "multinomial"](n_classes)
