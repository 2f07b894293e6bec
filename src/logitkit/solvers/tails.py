"""Where the surface is flat but parameters still move: separated classes, or one far outlier.

An outlier's curvature can mask what the other rows ask for. A leap along the tail removes it from
every sum, and so tells the two apart.
"""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.solvers.line_search import line_search
from logitkit.solvers.objective import Objective, Point

if TYPE_CHECKING:
    from logitkit.solvers.driver import Stepper

# Enough unit steps along an exponential tail for its rows to drop out of every sum.
_LEAP = 100.0


def still_moving(objective: Objective, point: Point, step: Floats, flat: float) -> Mask | None:
    """Find parameters whose step is large both for their own size and for their column's."""
    lengths = np.abs(step)
    moving = lengths > 1e-3 * np.abs(point.parameters)
    if moving.any():
        moving &= lengths * objective.column_sizes > 3 * sqrt(flat)
    return moving if moving.any() else None


def leap(
    objective: Objective, method: "Stepper", point: Point, step: Floats, flat: float, rise: float
) -> Point | None:
    """Return a point to go on from, `point` if the tail is all there is, or None if it is none.

    It is none if the leap raises the objective by more than the share `rise`.
    """
    far = method.evaluate(point.parameters + _LEAP * step)
    if not far.value <= point.value * (1 + rise):
        return None
    onward = method.propose(far)
    if onward is None or not onward.gap > 1000 * flat * point.value:
        return point
    return line_search(method.evaluate, far, onward.step, objective) or point
