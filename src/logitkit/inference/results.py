"""One likelihood over a design, and the way back from the solver's parameters to the terms."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit.core import Family, Objective, Penalty, Point, Source
from logitkit.inference.firth import Restarts
from logitkit.solvers import Solution
from logitkit.solvers.conditioning import Conditioned, Standard


class Subproblem:
    """Column j of `source` is the recipe's column `order[j]`, after `standard` was applied.

    A multinomial class `reference` is reported as zero and left out. With None, every class has
    an equation.
    """

    def __init__(
        self,
        source: Source,
        family: Family,
        order: Integers,
        intercept: bool,
        reference: int | None,
        standard: Standard | None,
    ) -> None:
        self.source, self.family, self.order, self.intercept = source, family, order, intercept
        self.reference = reference if family.n_etas > 1 else None
        whole = Objective(source, family, Penalty.none(len(order)), intercept)
        self._conditioned = Conditioned(whole, standard)

    def objective(self, omitted: Mask | None = None, penalty: Penalty | None = None) -> Objective:
        """With these of the recipe's columns held at zero."""
        whole = self._conditioned.objective
        if omitted is None or not omitted.any():
            return whole.with_penalty(penalty or whole.penalty)
        free = np.ones(whole.size, dtype=bool)
        whole.split(free)[1][:] = ~omitted[self.order]
        return Objective(self.source, self.family, penalty or whole.penalty, self.intercept, free)

    @cached_property
    def indices(self) -> Integers:
        """(equations, terms): where each reported coefficient lies among the parameters."""
        whole = self._conditioned.objective
        intercepts, coef = whole.split(np.arange(whole.size))
        indices = coef[:, np.argsort(self.order)]
        if self.intercept:
            indices = np.hstack([intercepts.reshape(len(coef), -1), indices])
        return indices if self.reference is None else np.delete(indices, self.reference, axis=0)

    def reported(self, parameters: Floats) -> Floats:
        """Turn (..., parameters) into (..., equations, terms), in the columns' own units."""
        return self.contrasts(self._conditioned.to_outer(parameters))

    def parameters(self, intercepts: Floats, coef: Floats) -> Floats:
        """From a model's intercepts, and its coefficients (k, p) in the recipe's order."""
        return self._conditioned.to_inner(Objective.join(intercepts, coef[:, self.order]))

    def contrasts(self, parameters: Floats) -> Floats:
        """As `reported`, but in the units that the parameters have."""
        values = parameters.take(self.indices, axis=-1)
        if self.reference is None:
            return values
        # A class's parameters lie a fixed stride from the next class's.
        strides = np.where(self.indices[0] < self.family.n_intercepts, 1, len(self.order))
        own = self.indices[0] + (self.reference - (self.reference == 0)) * strides
        return values - parameters[..., None, own]


class Separation(NamedTuple):
    terms: Mask  # A smallest set of the reported terms that separates the classes.
    is_complete: bool
    directions: Floats  # (d, parameters): those in which the likelihood has no maximum.
    unbounded: Mask  # (equations, terms): the coefficients that any of them moves.


@dataclass
class FitResult:
    """Arrays are (equations, terms), and NaN where undefined."""

    subproblem: Subproblem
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
        values = self.subproblem.reported(self.solution.parameters)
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
