"""Centre and scale the columns that would lose digits as they stand.

Every method is invariant to such changes in exact arithmetic, so other columns are left alone and
cost nothing.
"""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.objective import Objective

_PROBE_ROWS = 64
_PROBE_CELLS = 2**20
# A column this many times further from zero than it is wide loses digits in the Hessian.
_FAR_OFF = 30.0
# Squares of sizes beyond this, either way, would strain single precision.
_EXTREME = 1e10


@dataclass(frozen=True)
class Conditioned:
    """`objective` sees the columns (X - centre) / scale."""

    objective: Objective
    centre: Floats
    scale: Floats

    def to_inner(self, parameters: Floats) -> Floats:
        intercepts, coef = self.objective.split(parameters)
        return self.objective.join(intercepts + self._shift(coef), coef * self.scale)

    def to_outer(self, parameters: Floats) -> Floats:
        intercepts, coef = self.objective.split(parameters)
        coef = coef / self.scale
        return self.objective.join(intercepts - self._shift(coef), coef)

    def _shift(self, coef: Floats) -> Floats:
        return self.objective.family.intercept_map @ (coef @ self.centre)


def condition(objective: Objective) -> Conditioned | None:
    """Return None if all columns are fine. Order statistics keep outliers from deciding."""
    size = min(_PROBE_ROWS, _PROBE_CELLS // (objective.n_columns + 1) + 8)
    probe = np.sort(objective.source.probe(size), axis=0)
    trim = len(probe) // 16
    low, middle, high = probe[trim], probe[len(probe) // 2], probe[-1 - trim]
    spread = high - low
    far_off = np.abs(middle) > _FAR_OFF * spread
    if not np.count_nonzero(far_off | (spread > _EXTREME) | (spread < 1 / _EXTREME)):
        return None

    # A flag that is nearly always 1 is harmless.
    centre = np.where(far_off & (middle != 1) & objective.has_intercepts, middle, 0.0)
    sizes = np.maximum(centre - low, high - centre)
    # A tiny column is scaled up only as far as its penalty allows.
    sizes = np.where(sizes > 0, np.maximum(sizes, np.minimum(np.sqrt(objective.penalty.l2), 1)), 1)
    scale = np.where(np.abs(np.log10(sizes)) > np.log10(_EXTREME), sizes, 1.0)
    if not centre.any() and (scale == 1).all():
        return None
    source = objective.source.standardised(centre, scale)
    penalty = objective.penalty.rescaled(scale)
    return Conditioned(objective.on(source, penalty), centre, scale)
