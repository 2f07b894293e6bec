"""Profile-likelihood limits: where the best objective with a coefficient held has risen enough."""

from math import inf, isfinite, nan, sqrt

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.inference.firth import Firth
from logitkit.progress import announce
from logitkit.solvers import Cholesky, Objective, Status
from logitkit.solvers.costs import MILLISECOND, Costs
from logitkit.solvers.objective import Point
from logitkit.solvers.scoring import minimise_by_scoring

# In standard errors.
_PRECISION = 1e-8
_SAME_PRIOR = 1e-3
_MAX_ROUNDS = 12
_MAX_SEARCH = 60


def profile_limits(
    objective: Objective, best: Point, factor: Cholesky, contrasts: Floats, z: float
) -> Floats:
    """The lower and upper limits (2, r) of `contrasts @ parameters`; NaN if not found."""
    signed = np.vstack([-contrasts, contrasts])
    rays = factor.solve(signed)
    errors = np.sqrt(np.vecdot(signed, rays))
    rays /= errors[:, None]  # A step along a ray is one standard error.
    points = best.parameters + z * rays
    found = np.zeros(len(signed), dtype=bool)
    if not isinstance(objective, Firth) or Costs.of(objective).newton > 2 * MILLISECOND:
        found = _together(objective, best, factor, rays, points, z)
    limits = np.vecdot(signed, points)
    for place in np.flatnonzero(~found):
        announce(f"Profiling limit {place + 1} of {len(signed)}")
        unit = signed[place] / errors[place]
        limits[place] = signed[place].dot(best.parameters) + errors[place] * _search(
            objective, best, unit, rays[place], z
        )
    return limits.reshape(2, -1) * [[-1], [1]]


def _together(
    objective: Objective, best: Point, factor: Cholesky, rays: Floats, points: Floats, z: float
) -> Mask:
    """Move all `points` onto their limits in shared passes, and return which have got there.

    Firth's prior is nearly linear in a large fit, and costly, so it is only now and then measured.
    """
    goal = best.value + z * z / 2
    if not isinstance(objective, Firth):
        return _converge(objective, factor, rays, points, np.full(len(points), goal), 0 * points)

    def tangent(at: Floats) -> tuple[float, Floats]:
        value, slopes = objective.prior(objective.plain.loss(at, hessian=True))
        return goal - value + slopes.dot(at), slopes

    first = tangent(best.parameters)
    goals = np.full(len(points), first[0])
    slopes = np.tile(first[1], (len(points), 1))
    anchors = np.tile(best.parameters, (len(points), 1))
    found = np.zeros(len(points), dtype=bool)
    open_ = np.arange(len(points))
    for _ in range(4):
        moved = points[open_]
        converged = _converge(
            objective.plain, factor, rays[open_], moved, goals[open_], slopes[open_]
        )
        points[open_], change = moved, moved - anchors[open_]
        is_same = np.vecdot(change @ np.asarray(best.hessian), change) < _SAME_PRIOR**2
        found[open_], open_ = converged & is_same, open_[converged & ~is_same]
        for place in open_:
            anchors[place] = points[place]
            goals[place], slopes[place] = tangent(points[place])
    return found


def _converge(
    objective: Objective,
    factor: Cholesky,
    rays: Floats,
    points: Floats,
    goals: Floats,
    tilts: Floats,
) -> Mask:
    """Venzon and Moolgavkar's steps on the optimum's Hessian, for the loss plus `tilts @ point`."""
    found = np.zeros(len(points), dtype=bool)
    lengths = np.full(len(points), inf)
    open_ = np.arange(len(points))
    for rounds in range(_MAX_ROUNDS):
        if not len(open_):
            break
        losses = objective.losses(list(points[open_]))
        values = np.array([loss.value for loss in losses]) + np.vecdot(tilts[open_], points[open_])
        gradients = np.array([loss.gradient for loss in losses]) + tilts[open_]
        downhill = factor.solve(gradients)
        squares, pulls = np.vecdot(gradients, downhill), np.vecdot(gradients, rays[open_])
        reach = np.sqrt(2 * (goals[open_] - values) + squares)
        points[open_] += reach[:, None] * rays[open_] - downhill
        length = np.sqrt((reach - pulls) ** 2 + np.maximum(squares - pulls**2, 0))
        rate, lengths[open_] = length / lengths[open_], length
        found[open_] = length * (np.minimum(rate, 1) if rounds else 1) < 10 * _PRECISION
        open_ = open_[~found[open_] & (rate < 0.5)]
    return found


def _search(objective: Objective, best: Point, unit: Floats, ray: Floats, z: float) -> float:
    """One limit's distance in standard errors, by Newton's method on the root of the deviance."""
    inside, outside, distance = 0.0, inf, z
    for _ in range(_MAX_SEARCH):
        solution = minimise_by_scoring(objective, best.parameters + distance * ray, unit, 1e-13)
        root = sqrt(2 * max(solution.value - best.value, 0))
        following = nan
        if solution.status is Status.CONVERGED and solution.last is not None:
            ray = (solution.parameters - best.parameters) / distance
            slope = solution.last.gradient.dot(ray)
            following = distance + (z - root) * root / slope if slope > 0 else nan
            if abs(following - distance) < sqrt(_PRECISION) / 10:
                return float(following)
            inside, outside = (distance, outside) if root < z else (inside, distance)
        else:
            outside = distance
        is_sound = inside < following < min(outside, 4 * distance)
        distance = (
            following if is_sound else (inside + outside) / 2 if isfinite(outside) else 4 * distance
        )
    return nan
