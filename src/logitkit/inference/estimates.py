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
    aliased: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))  # By recipe column.
    root: Floats | None = None  # (r, equations, terms): the covariance is its Gram matrix.
    limits: Floats | None = None  # (2, equations, terms), from the profile likelihood.
    undetermined: Floats | None = None  # A change in the values that no training row would show.
    has_error: Mask | bool = True  # False where the root only stands in for a robust error.
    # By equation and term, the p-value of each coefficient that separation leaves unbounded.
    lr_tests: dict[tuple[int, int], float] = field(default_factory=dict)

    def errors(self) -> Floats:
        errors = 0 * self.values if self.root is None else lengths(self.root)
        return np.where((errors > 0) & self.has_error, errors, np.nan)


def check_finite(solution: Solution) -> None:
    if solution.status is Status.NOT_FINITE:
        raise InputError("Some values are so large that sums overflow. Rescale those columns.")


def lengths(root: Floats) -> Floats:
    """Along the first axis. Squares are quicker than `hypot`, but overflow in extreme units."""
    found = np.sqrt(np.einsum("r...,r...->...", root, root))
    extreme = ~((found > 1e-140) & (found < 1e140))
    found[extreme] = np.hypot.reduce(root[:, extreme], axis=0)
    return found
