"""A penalty's shape apart from its strength, and the strengths that are worth trying."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.solvers.auto import solve
from logitkit.solvers.driver import FULL_PRECISION
from logitkit.solvers.objective import Objective
from logitkit.solvers.penalty import Kinks, Penalty

# No ridge zeroes everything, so its grid starts where this much L1 would.
_LEAST_L1_RATIO = 0.01
# Keeps rounding error from letting one coefficient in at the start of a grid.
_MARGIN = 1e-7


@dataclass(frozen=True, slots=True)
class Shrinkage:
    """With w = coef * scales, the penalty is factors * (r |w| + (1 - r) w^2 / 2) / C."""

    factors: Floats
    bounds: tuple[Floats, Floats] | None = None
    scales: Floats | float = 1.0

    def penalty(self, C: float, l1_ratio: float) -> Penalty:
        l1 = self.factors * (self.scales / C)
        l2 = l1 * (self.scales * (1 - l1_ratio))
        if self.bounds is None and not (l1_ratio and l1.any()):
            return Penalty(l2)
        return Penalty(l2, Kinks(l1_ratio * l1, *self._limits))

    @property
    def _limits(self) -> tuple[Floats, Floats]:
        shape = self.factors.shape
        return self.bounds or (np.broadcast_to(-np.inf, shape), np.broadcast_to(np.inf, shape))

    def largest_pull(self, objective: Objective) -> float:
        """The least 1 / C at which a lasso holds every penalised coefficient at zero."""
        lasso = self.penalty(1.0, 1.0)
        if lasso.kinks is None or not lasso.kinks.l1.any():
            raise InputError("No term has a penalty factor above 0, so there is nothing to choose.")
        objective = objective.with_penalty(lasso)
        start, kinks = objective.null_parameters(), objective.kinks
        assert kinks is not None
        columns = np.flatnonzero(kinks.clip(start)[-objective.n_columns :] + (lasso.kinks.l1 == 0))
        if len(columns) or objective.source.has_offsets:
            part = objective.with_columns(columns, objective.source.columns(columns))
            start[objective.places(columns)] = solve(part, tolerance=FULL_PRECISION).parameters
        pull = kinks.pull(start, objective.loss(start).gradient)
        return float(np.max(pull[kinks.l1 > 0] / kinks.l1[kinks.l1 > 0]))

    def rescaled(self, scale: Floats) -> "Shrinkage":
        """The same for columns that have been divided by `scale`."""
        bounds = self.bounds and (self.bounds[0] * scale, self.bounds[1] * scale)
        return replace(self, bounds=bounds, scales=self.scales / scale)


def default_grid(
    pulls: Sequence[float], shape: tuple[int, int], l1_ratio: float, size: int
) -> Floats:
    """Values of C from where every coefficient is zero, evenly spaced in their logarithm.

    With more columns than rows, a weak penalty only interpolates the data, so the grid is shorter.
    """
    pull = (1 + _MARGIN) * max(pulls) or 1.0
    reach = 1e4 if shape[0] > shape[1] else 1e2
    return np.geomspace(
        max(l1_ratio, _LEAST_L1_RATIO if l1_ratio == 0 else 0) / pull, reach / pull, size
    )


def checked_shrinkage(
    factors: Floats, lower: Floats, upper: Floats, names: Sequence[object]
) -> Shrinkage:
    if (invalid := ~((factors >= 0) & (factors < np.inf))).any():
        place = int(invalid.argmax())
        raise InputError(
            f"penalty_factors must be finite and at least 0, but {names[place]!r} has "
            f"{factors[place]:g}."
        )
    if (invalid := ~((lower <= upper) & (lower < np.inf) & (upper > -np.inf))).any():
        place = int(invalid.argmax())
        raise InputError(
            f"lower_bounds and upper_bounds leave no value for {names[place]!r}: they are "
            f"{lower[place]:g} and {upper[place]:g}."
        )
    is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    return Shrinkage(factors, (lower.copy(), upper.copy()) if is_bounded else None)
