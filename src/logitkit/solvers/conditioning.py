"""Centre and scale those columns that would otherwise lose floating-point precision.

Every method is invariant to such changes in exact arithmetic, so other columns are left alone and
cost nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Objective, Penalty, Source
from logitkit.solvers.driver import Solution

Standardisation = tuple[Floats, Floats]  # Each column's centre and scale.

_PROBE_ROWS = 64
_PROBE_CELLS = 2**20
# A column whose median is this many times its spread loses digits in the Hessian.
_MAX_OFFSET = 30.0
# The square of a size above this, or below its reciprocal, nears the limits of float32.
_EXTREME = 1e10


@dataclass(slots=True)
class Conditioned:
    """`objective` sees the columns (X - centre) / scale, or X itself with no `standardisation`."""

    objective: Objective
    standardisation: Standardisation | None = None

    def penalty(self, outer: Penalty) -> Penalty:
        return outer if self.standardisation is None else outer.rescaled(self.standardisation[1])

    def to_inner(self, parameters: Floats) -> Floats:
        if self.standardisation is None:
            return parameters
        intercepts, coef = self.objective.split(parameters)
        return self.objective.join(intercepts + self._shift(coef), coef * self.standardisation[1])

    def to_outer(self, parameters: Floats) -> Floats:
        """Convert a vector, or each row of a matrix."""
        if self.standardisation is None:
            return parameters
        m, stacked = self.objective.family.n_intercepts, parameters.shape[:-1]
        shape = *stacked, self.objective.family.n_etas, self.objective.n_columns
        coef = parameters[..., m:].reshape(shape) / self.standardisation[1]
        intercepts = parameters[..., :m] - self._shift(coef)
        return np.concatenate([intercepts, coef.reshape(*stacked, -1)], axis=-1)

    def restored(self, solution: Solution, penalty: Penalty) -> Solution:
        """Convert a solution back to the original columns."""
        if self.standardisation is None and penalty.nonsmooth is None:
            return solution
        parameters = self.to_outer(solution.parameters).copy()
        if penalty.nonsmooth is not None:
            coef = self.objective.split(parameters)[1]
            coef[:] = penalty.nonsmooth.snap(coef)
        return replace(solution, parameters=parameters, last=None)

    def _shift(self, coef: Floats) -> Floats:
        assert self.standardisation is not None
        return coef @ self.standardisation[0] @ self.objective.family.intercept_map.T


def condition(objective: Objective) -> Conditioned:
    standardisation = needed_standardisation(
        objective.source, objective.has_intercepts, objective.penalty.l2
    )
    if standardisation is None:
        return Conditioned(objective)
    source = objective.source.standardised(*standardisation)
    penalty = objective.penalty.rescaled(standardisation[1])
    return Conditioned(objective.on(source, penalty), standardisation)


def needed_standardisation(
    source: Source, may_centre: bool, l2: Floats | float = 0.0
) -> Standardisation | None:
    """Return centres and scales, or None if none is needed. Quantiles make them robust."""
    size = min(_PROBE_ROWS, _PROBE_CELLS // (source.shape[1] + 1) + 8)
    probe = np.sort(source.probe(size), axis=0)
    trim = len(probe) // 16
    low = probe[trim]
    median = probe[len(probe) // 2]
    high = probe[-1 - trim]
    spread = high - low
    off_centre = np.abs(median) > _MAX_OFFSET * spread
    if not np.count_nonzero(off_centre | (spread > _EXTREME) | (spread < 1 / _EXTREME)):
        return None

    # An indicator that is nearly always 1 is harmless.
    centre = np.where(off_centre & (median != 1) & may_centre, median, 0.0)
    centre[source.n_centrable :] = 0.0
    sizes = np.maximum(centre - low, high - centre)
    # A tiny column is scaled up only as far as its penalty allows.
    sizes = np.where(sizes > 0, sizes, np.abs(probe - centre).max(axis=0))
    sizes = np.where(sizes > 0, np.maximum(sizes, np.minimum(np.sqrt(l2), 1)), 1)
    scale = np.where(np.abs(np.log10(sizes)) > np.log10(_EXTREME), sizes, 1.0)
    return (centre, scale) if centre.any() or (scale != 1).any() else None
