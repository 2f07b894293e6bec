"""What counts as valid row weights."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError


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
