"""The result of solving one problem, in the terms that a user sees."""

from dataclasses import dataclass, field

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.errors import InputError
from logitkit.solvers import Solution, Status


@dataclass
class Estimates:
    """Arrays are (equations, terms), and NaN where undefined."""

    values: Floats
    loglik: float
    solution: Solution
    errors: Floats | None = None
    aliased: Mask = field(
        default_factory=lambda: np.zeros(0, dtype=bool)
    )  # By the recipe's columns.


def check_finite(solution: Solution) -> None:
    if solution.status is Status.NOT_FINITE:
        raise InputError("Some values are so large that sums overflow. Rescale those columns.")
