"""The result of fitting one subproblem, in the terms that a user sees."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.inference.problem import Problem
from logitkit.inference.restarts import Restarts
from logitkit.solvers.driver import Solution
from logitkit.solvers.objective import Objective, Point


class Separation(NamedTuple):
    terms: Mask  # A smallest set of the reported terms that separates the classes.
    is_complete: bool
    directions: Floats  # (d, parameters): those in which the likelihood has no maximum.
    unbounded: Mask  # (equations, terms): the coefficients that any of them moves.


@dataclass
class FitResult:
    """Arrays are (equations, terms), and NaN where undefined."""

    problem: Problem
    objective: Objective  # What `solution` minimises.
    solution: Solution
    loglik: float
    aliased: Mask  # By column of the design.
    separation: Separation | None = None
    is_flat: bool = False  # Whether the maximum is finite, but as flat as if it were not.
    undetermined: Floats | None = None  # A change in the values that no training row would show.
    restarts: Restarts = field(default_factory=Restarts)

    root: Floats | None = None  # (r, equations, terms): the covariance is its Gram matrix.
    has_error: Mask | bool = True  # False where the root only stands in for a robust error.
    limits: Floats | None = None  # (2, equations, terms), from the profile likelihood.
    # By equation and term, the p-value of each coefficient that separation leaves unbounded.
    lr_tests: dict[tuple[int, int], float] = field(default_factory=dict)

    @cached_property
    def values(self) -> Floats:
        values = self.problem.reported(self.solution.parameters)
        values[:, values.shape[1] - len(self.aliased) + np.flatnonzero(self.aliased)] = np.nan
        return values

    @property
    def is_separated(self) -> Mask:
        return np.isfinite(self.values) & (
            self.separation is not None and self.separation.unbounded
        )

    def last_point(self) -> Point:
        """The solver's last point, with its Hessian."""
        if self.solution.last is None or self.solution.last.hessian is None:
            self.solution.last = self.objective.evaluate(self.solution.parameters, hessian=True)
        return self.solution.last

    def errors(self) -> Floats:
        errors = 0 * self.values if self.root is None else lengths(self.root)
        return np.where((errors > 0) & self.has_error, errors, np.nan)


def lengths(root: Floats) -> Floats:
    """Along the first axis. Squares are quicker than `hypot`, but overflow in extreme units."""
    found = np.sqrt(np.einsum("r...,r...->...", root, root))
    extreme = ~((found > 1e-140) & (found < 1e140))
    found[extreme] = np.hypot.reduce(root[:, extreme], axis=0)
    return found
