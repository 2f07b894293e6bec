"""How far to go along a direction."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite

from logitkit.arrays import Floats
from logitkit.solvers.objective import Objective, Point

_SUFFICIENT_DECREASE = 1e-4
# A shortened step that leaves the slope steeper than this share of the first is too short.
_STILL_STEEP = 0.9
_MAX_TRIALS = 30


@dataclass(slots=True)
class _Trial:
    length: float
    value: float
    slope: float


_UNTRIED = _Trial(1.0, inf, inf)


def line_search(
    evaluate: Callable[[Floats], Point], start: Point, step: Floats, objective: Objective
) -> Point | None:
    """Try the whole step, then shorter ones. Return None if none lowers the objective."""
    # Kinks are convex, so the chord across the step bounds them from above.
    kinks = objective.kinks
    chord = 0.0 if kinks is None else kinks.change(start.parameters, step)
    slope = float(start.gradient.dot(step)) + chord
    if not slope < 0:
        return None
    short, long = _Trial(0.0, start.value, slope), _UNTRIED
    length, best = 1.0, None
    for _ in range(_MAX_TRIALS):
        point = evaluate(start.parameters + (step if length == 1 else length * step))
        trial = _Trial(length, point.value, float(point.gradient.dot(step)) + chord)
        lower = trial.value <= start.value + _SUFFICIENT_DECREASE * length * slope
        # Near the optimum rounding hides the decrease in value, but the slope still shows it.
        lower |= trial.value <= start.value * (1 + objective.rounding) and trial.slope <= -slope / 2
        if not (lower and isfinite(trial.slope)):
            long = trial
        elif length == 1 or trial.slope >= _STILL_STEEP * slope:
            return point
        else:
            short, best = trial, point
        length = short.length + (long.length - short.length) * _share_to_minimum(short, long)
    return best


def _share_to_minimum(short: _Trial, long: _Trial) -> float:
    width = long.length - short.length
    rise = long.value - short.value - width * short.slope
    turn = width * (long.slope - short.slope)
    if not 0 < rise < turn < inf:
        return 0.1
    # The loss is a parabola near its minimum and a V from afar, where the two tangents meet.
    is_parabola = 1.8 < turn / rise < 2.2 and short.length == 0
    return min(0.9, max(1e-9, -width * short.slope / turn if is_parabola else 1 - rise / turn))
