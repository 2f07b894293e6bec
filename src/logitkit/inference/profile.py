"""Profile-likelihood limits: where the best objective with a coefficient held has risen enough."""

from math import copysign, inf, isfinite, nan, sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.progress import announce
from logitkit.core import Cholesky, Objective, Point
from logitkit.inference.firth import DISTINCT, Firth, Restarts, work_of
from logitkit.solvers import Solution, Status
from logitkit.solvers.newton import minimise_by_scoring

# In standard errors.
_PRECISION = 1e-8
_SAME_PRIOR = 1e-3
_MAX_ROUNDS = 12
_MAX_SEARCH = 60
_STRIDE, _NARROW = 3.0, 0.1
_LARGE_WORK = 4e5
_MAX_RESTARTS = 20


def profile_limits(
    objective: Objective,
    best: Point,
    factor: Cholesky,
    contrasts: Floats,
    z: float,
    restarts: Restarts,
) -> Floats:
    """The lower and upper limits (2, r) of `contrasts @ parameters`; NaN if not found."""
    signed = np.vstack([-contrasts, contrasts])
    rays = factor.solve(signed)
    rays /= np.sqrt(np.vecdot(signed, rays))[:, None]  # A step along a ray is one standard error.
    points = best.parameters + z * rays
    found = np.zeros(len(signed), dtype=bool)
    if not isinstance(objective, Firth) or (
        work_of(objective) > _LARGE_WORK and not restarts.n_starts
    ):
        found = _together(objective, best, factor, rays, points, z)
    limits = (np.vecdot(signed, points).reshape(2, -1) * [[-1], [1]]).ravel()
    profiles = {
        at: Profile(objective, best, factor, contrasts[at % len(contrasts)], restarts)
        for at in np.flatnonzero(~found).tolist()
    }
    for _ in range(2):  # The search for one limit may show that another was short.
        for at, profile in profiles.items():
            announce(f"Profiling limit {at + 1} of {len(signed)}")
            limits[at] = profile.limit(z if at >= len(contrasts) else -z)
    return limits.reshape(2, -1)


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
        for index in open_:
            anchors[index] = points[index]
            goals[index], slopes[index] = tangent(points[index])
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


class Profile:
    """The best objective as one contrast is held at a distance from its estimate.

    Distances are in standard errors. Firth's objective is not convex, so with the contrast held it
    may have several optima, and the profile may dip again after it has risen.
    """

    def __init__(
        self,
        objective: Objective,
        best: Point,
        factor: Cholesky,
        contrast: Floats,
        restarts: Restarts,
    ) -> None:
        self._objective, self._best, self._restarts = objective, best, restarts
        ray = factor.solve(contrast)
        self._estimate, self._error = contrast.dot(best.parameters), sqrt(contrast.dot(ray))
        self._unit, self._ray = contrast / self._error, ray / self._error
        self._reached: dict[float, float] = {}

    def rise_at_zero(self) -> float:
        """Half the likelihood-ratio statistic. NaN if it is not found."""
        distance = -self._estimate / self._error
        start: Floats = self._best.parameters
        for step in np.linspace(0, distance, min(int(abs(distance) / _STRIDE), 8) + 2)[1:]:
            if (solution := self._held_at(step, start)) is None:
                return nan
            start = solution.parameters
        assert solution is not None
        return max(self._best_of_starts(solution).value - self._best.value, 0.0)

    def limit(self, z: float) -> float:
        """The farthest value on the side of `z` at which the rise is z ** 2 / 2."""
        sign, goal = copysign(1, z), self._best.value + z * z / 2
        for _ in range(_MAX_RESTARTS):
            inside = (each for each in self._restarts.found if each.value < goal - DISTINCT)
            points = np.array([self._best.parameters, *(each.parameters for each in inside)])
            start = points[np.argmax(points @ (sign * self._unit))]
            if sign * self._distance(start) < sign * self._reached.get(z, -sign * inf):
                return float(self._estimate + self._error * self._reached[z])
            self._reached[z], solution = self._crossing(z, start)
            if solution is None:
                break
            if (better := self._best_of_starts(solution)) is not solution:
                self._reached[z] = self._distance(better.parameters) - sign * _PRECISION
        return nan

    def _distance(self, parameters: Floats) -> float:
        return float(self._unit.dot(parameters - self._best.parameters))

    def _beside(self, near: Floats, distance: float) -> Floats:
        return near + (distance - self._distance(near)) * self._ray

    def _held_at(self, distance: float, near: Floats) -> Solution | None:
        """Start on the line through `near`, if that is on the same side."""
        own, best = self._distance(near), self._best.parameters
        start = self._beside(near, distance)
        if 0 < own * distance < 5 * own**2:
            start = min(start, best + (near - best) * (distance / own), key=self._value)
        solution = minimise_by_scoring(self._objective, start, self._unit, 1e-12)
        if solution.status is not Status.CONVERGED or solution.last is None:
            return None
        self._restarts.add(solution)
        return solution

    def _value(self, parameters: Floats) -> float:
        return float(np.nan_to_num(self._objective.evaluate(parameters).value, nan=inf))

    def _best_of_starts(self, solution: Solution) -> Solution:
        restarts = self._restarts
        return restarts.try_random_starts(self._objective, solution, restarts.n_starts, self._unit)

    def _crossing(self, z: float, near: Floats) -> tuple[float, Solution | None]:
        """Go outwards from `near`, by Newton's method on the root of the deviance."""
        sign, z = copysign(1, z), abs(z)
        inside, outside = sign * self._distance(near), inf
        distance = max(z, inside + 0.5)
        for _ in range(_MAX_SEARCH):
            following = nan
            if (solution := self._held_at(sign * distance, near)) is None:
                outside = distance
            else:
                assert solution.last is not None
                root = sqrt(2 * max(solution.value - self._best.value, 0))
                slope = sign * solution.last.gradient.dot(self._ray)
                following = distance + (z - root) * root / slope if slope > 0 else nan
                if abs(following - distance) < sqrt(_PRECISION) / 10:
                    return sign * following, solution
                if root < z:
                    inside, near = distance, solution.parameters
                    if outside - inside < _NARROW and not following < outside:
                        outside = inf  # That was a worse optimum, since a profile has no jumps.
                else:
                    outside, near = distance, near if inside else solution.parameters
            if not inside < following < min(outside, 4 * distance):
                following = (inside + outside) / 2 if isfinite(outside) else 2 * distance
            distance = following
        return nan, None
