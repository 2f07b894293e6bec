"""Validation of row weights, and their two types: frequency weights and sampling weights."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError


def check_weights(weights: Floats, name: str) -> None:
    if weights.min() >= 0 and 0 < weights.max() < np.inf:
        return
    invalid = ~(np.isfinite(weights) & (weights >= 0))
    if not invalid.any():
        raise InputError(f"All weights in {name} are zero. At least one weight must be positive.")
    raise InputError(
        f"Each weight must be a finite number, zero or more, but {name} holds "
        f"{weights[invalid][0]} ({np.count_nonzero(invalid):,} in all). Correct or remove them."
    )


class WeightType(ABC):
    name: ClassVar[Literal["frequency", "sampling"]]
    default_covariance: ClassVar[str]
    # Whether the likelihood has a natural scale, as AIC and likelihood-ratio tests need.
    are_frequencies: ClassVar[bool]

    @abstractmethod
    def counts(self, weights: Floats | None) -> Floats | None:
        """Return the number of observations that each row represents, or None for one each."""

    @abstractmethod
    def n_observations(self, total_weight: float, n_rows: int) -> float: ...


class FrequencyWeights(WeightType):
    """A row of weight w represents w identical rows. Unweighted rows have frequencies of 1."""

    name, default_covariance, are_frequencies = "frequency", "model", True

    def counts(self, weights: Floats | None) -> Floats | None:
        return weights

    def n_observations(self, total_weight: float, n_rows: int) -> float:
        return total_weight


class SamplingWeights(WeightType):
    """A row is one observation, drawn with a probability inverse to its weight."""

    name, default_covariance, are_frequencies = "sampling", "HC0", False

    def counts(self, weights: Floats | None) -> None:
        return None

    def n_observations(self, total_weight: float, n_rows: int) -> float:
        return n_rows
