"""The objective function and its components: the data, the likelihood and the penalty."""

from logitkit.core.cholesky import Cholesky
from logitkit.core.families import Binomial, Family, Likelihood, ModelType, Multinomial, Ordinal
from logitkit.core.matrix import DenseMatrix, Matrix
from logitkit.core.objective import Objective, Point
from logitkit.core.penalty import Penalty
from logitkit.core.source import Block, MemorySource, Source, Sums, add_up
from logitkit.core.weights import WeightType

__all__ = [
    "Binomial", "Block", "Cholesky", "DenseMatrix", "Family", "Likelihood", "Matrix",
    "MemorySource", "ModelType", "Multinomial", "Objective", "Ordinal", "Penalty", "Point",
    "Source", "Sums", "WeightType", "add_up",
]  # fmt: skip
