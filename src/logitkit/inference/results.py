"""A subproblem (one likelihood on a design matrix), and the result of fitting it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit.core import Family, Objective, Penalty, Point, Source
from logitkit.inference.firth import Restarts
from logitkit.solvers import Solution
from logitkit.solvers.conditioning import Conditioned, Standardisation


class Subproblem:
    """One likelihood, and the map between the solver's parameters and the reported coefficients.

    Column j of `source` is the design spec's column `order[j]`, after `standardisation`. The
    multinomial class `reference` is the baseline; with None, every class has an equation.
    """

    def __init__(
        self,
        source: Source,
        family: Family,
        order: Integers,
        intercept: bool,
        reference: int | None,
        standardisation: Standardisation | None,
    ) -> None:
        self.source, self.family, self.order, self.intercept = source, family, order, intercept
        self.reference = reference if family.n_etas > 1 else None
        full = Objective(source, family, Penalty.none(len(order)), intercept)
        self._conditioned = Conditioned(full, standardisation)

    def objective(self, omitted: Mask | None = None, penalty: Penalty | None = None) -> Objective:
        """Return the objective with the design spec's `omitted` columns fixed at zero."""
        full = self._conditioned.objective
        if omitted is None or not omitted.any():
            return full.with_penalty(penalty or full.penalty)
        free = np.ones(full.size, dtype=bool)
        full.split(free)[1][:] = ~omitted[self.order]
        return Objective(self.source, self.family, penalty or full.penalty, self.intercept, free)

    @cached_property
    def indices(self) -> Integers:
        """The index (equations, terms) of each reported coefficient among the parameters."""
        full = self._conditioned.objective
        intercepts, coef = full.split(np.arange(full.size))
        indices = coef[:, np.argsort(self.order)]
        if self.intercept:
            indices = np.hstack([intercepts.reshape(len(coef), -1), indices])
        return indices if self.reference is None else np.delete(indices, self.reference, axis=0)

    def reported(self, parameters: Floats) -> Floats:
        """Turn (..., parameters) into (..., equations, terms), in the columns' own units."""
        return self.contrasts(self._conditioned.to_outer(parameters))

    def parameters(self, intercepts: Floats, coef: Floats) -> Floats:
        """Convert a model's intercepts and coefficients (k, p) to the solver's parameters."""
        return self._conditioned.to_inner(Objective.join(intercepts, coef[:, self.order]))

    def contrasts(self, parameters: Floats) -> Floats:
        """Like `reported`, but without undoing the standardisation."""
        values = parameters.take(self.indices, axis=-1)
        if self.reference is None:
            return values
        # A class's parameters lie a fixed stride from the next class's.
        strides = np.where(self.indices[0] < self.family.n_intercepts, 1, len(self.order))
        reference = self.indices[0] + (self.reference - (self.reference == 0)) * strides
        return values - parameters[..., None, reference]


class Separation(NamedTuple):
    terms: Mask  # A smallest set of the reported terms that separates the classes.
    is_complete: bool
    directions: Floats  # (d, parameters): those in which the likelihood has no maximum.
    unbounded: Mask  # (equations, terms): the coefficients that diverge along those directions.


@dataclass
class FitResult:
    """The fit of one subproblem. Arrays are (equations, terms), and NaN where undefined."""

    subproblem: Subproblem
    objective: Objective  # What `solution` minimises.
    solution: Solution
    loglik: float
    aliased: Mask  # By column of the design.
    separation: Separation | None = None
    is_flat: bool = False  # Whether the maximum is finite, but the likelihood nearly flat.
    undetermined: Floats | None = None  # With aliasing, a null vector of the design matrix.
    restarts: Restarts = field(default_factory=Restarts)

    root: Floats | None = None  # (r, equations, terms): the covariance is its Gram matrix.
    has_error: Mask | bool = True  # False where the root is model-based, for lack of a robust one.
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
        """Return the solver's last point, with its Hessian."""
        if self.solution.last is None or self.solution.last.hessian is None:
            self.solution.last = self.objective.evaluate(self.solution.parameters, hessian=True)
        return self.solution.last

    def errors(self) -> Floats:
        errors = 0 * self.values if self.root is None else _norms(self.root)
        return np.where((errors > 0) & self.has_error, errors, np.nan)


def _norms(root: Floats) -> Floats:
    """Return norms along the first axis. Squares are quicker than `hypot`, but can overflow."""
    norms = np.sqrt(np.einsum("r...,r...->...", root, root))
    extreme = ~((norms > 1e-140) & (norms < 1e140))
    norms[extreme] = np.hypot.reduce(root[:, extreme], axis=0)
    return norms
