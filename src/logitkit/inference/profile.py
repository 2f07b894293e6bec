"""Profile-likelihood confidence limits and likelihood-ratio tests for single coefficients."""

from math import copysign, inf, isfinite, nan, sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.progress import announce
from logitkit.core import Cholesky, Objective, Point
from logitkit.inference.firth import SAME_OPTIMUM, Firth, Restarts, work_of
from logitkit.solvers import Solution, Status
from logitkit.solvers.newton import minimise_by_scoring

# In standard errors.
_PRECISION = 1e-8
_TANGENT_RADIUS = 1e-3
_MAX_ROUNDS = 12
_MAX_SEARCH = 60
_STEP, _NARROW_BRACKET = 3.0, 0.1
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
    """Return the lower and upper limits (2, r) of `contrasts @ parameters`; NaN if not found."""
    signed = np.vstack([-contrasts, contrasts])
    rays = factor.solve(signed)
    rays /= np.sqrt(np.vecdot(signed, rays))[:, None]  # Each is one standard error long.
    points = best.parameters + z * rays
    found = np.zeros(len(signed), dtype=bool)
    is_large = work_of(objective) > _LARGE_WORK and not restarts.n_starts
    if is_large or not isinstance(objective, Firth):
        found = _limits_jointly(objective, best, factor, rays, points, z)
    limits = (np.vecdot(signed, points).reshape(2, -1) * [[-1], [1]]).ravel()
    profiles = {
        index: Profile(objective, best, factor, contrasts[index % len(contrasts)], restarts)
        for index in np.flatnonzero(~found).tolist()
    }
    for _ in range(2):  # The search for one limit may find an optimum that widens another.
        for index, profile in profiles.items():
            announce(f"Profiling limit {index + 1} of {len(signed)}")
            limits[index] = profile.limit(z if index >= len(contrasts) else -z)
    return limits.reshape(2, -1)


def _limits_jointly(
    objective: Objective, best: Point, factor: Cholesky, rays: Floats, points: Floats, z: float
) -> Mask:
    """Move all `points` to their limits in shared passes, and return which have converged.

    Firth's penalty is costly, and nearly linear in a large fit, so its tangent replaces it.
    """
    target = best.value + z * z / 2
    if not isinstance(objective, Firth):
        return _iterate(objective, factor, rays, points, np.full(len(points), target), 0 * points)

    def tangent(at: Floats) -> tuple[float, Floats]:
        value, slopes = objective.prior(objective.unpenalised.loss(at, hessian=True))
        return target - value + slopes.dot(at), slopes

    level, slope = tangent(best.parameters)
    targets, slopes = np.full(len(points), level), np.tile(slope, (len(points), 1))
    anchors = np.tile(best.parameters, (len(points), 1))
    found = np.zeros(len(points), dtype=bool)
    pending = np.arange(len(points))
    for _ in range(4):
        moved = points[pending]
        converged = _iterate(
            objective.unpenalised, factor, rays[pending], moved, targets[pending], slopes[pending]
        )
        points[pending], change = moved, moved - anchors[pending]
        is_same = np.vecdot(change @ np.asarray(best.hessian), change) < _TANGENT_RADIUS**2
        found[pending], pending = converged & is_same, pending[converged & ~is_same]
        for index in pending:
            anchors[index] = points[index]
            targets[index], slopes[index] = tangent(points[index])
    return found


def _iterate(
    objective: Objective,
    factor: Cholesky,
    rays: Floats,
    points: Floats,
    targets: Floats,
    slopes: Floats,
) -> Mask:
    """Run Venzon and Moolgavkar's method with a fixed Hessian, on loss + `slopes @ point`."""
    found = np.zeros(len(points), dtype=bool)
    lengths = np.full(len(points), inf)
    pending = np.arange(len(points))
    for iteration in range(_MAX_ROUNDS):
        if not len(pending):
            break
        losses = objective.losses(list(points[pending]))
        linear = np.vecdot(slopes[pending], points[pending])
        values = np.array([loss.value for loss in losses]) + linear
        gradients = np.array([loss.gradient for loss in losses]) + slopes[pending]
        steps = factor.solve(gradients)
        decrements, along = np.vecdot(gradients, steps), np.vecdot(gradients, rays[pending])
        distances = np.sqrt(2 * (targets[pending] - values) + decrements)
        points[pending] += distances[:, None] * rays[pending] - steps
        length = np.sqrt((distances - along) ** 2 + np.maximum(decrements - along**2, 0))
        rate, lengths[pending] = length / lengths[pending], length
        found[pending] = length * (np.minimum(rate, 1) if iteration else 1) < 10 * _PRECISION
        pending = pending[~found[pending] & (rate < 0.5)]
    return found


class Profile:
    """The minimum of the objective, as a function of one contrast's distance from its estimate.

    Distances are in standard errors. Firth's objective is not convex, so with the contrast fixed it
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
        self._contrast, self._ray = contrast / self._error, ray / self._error
        self._reached: dict[float, float] = {}

    def half_lr_statistic(self) -> float:
        """Return half the likelihood-ratio statistic for a contrast of zero; NaN if not found."""
        distance = -self._estimate / self._error
        start: Floats = self._best.parameters
        for step in np.linspace(0, distance, min(int(abs(distance) / _STEP), 8) + 2)[1:]:
            if (solution := self._minimum_at(step, start)) is None:
                return nan
            start = solution.parameters
        assert solution is not None
        return max(self._best_of_starts(solution).value - self._best.value, 0.0)

    def limit(self, z: float) -> float:
        """Return the farthest value, on the side of `z`, at which the profile rises by z^2 / 2."""
        sign, target = copysign(1, z), self._best.value + z * z / 2
        for _ in range(_MAX_RESTARTS):
            inside = (each for each in self._restarts.optima if each.value < target - SAME_OPTIMUM)
            points = np.array([self._best.parameters, *(each.parameters for each in inside)])
            start = points[np.argmax(points @ (sign * self._contrast))]
            if sign * self._distance(start) < sign * self._reached.get(z, -sign * inf):
                return float(self._estimate + self._error * self._reached[z])
            self._reached[z], solution = self._crossing(z, start)
            if solution is None:
                break
            if (better := self._best_of_starts(solution)) is not solution:
                self._reached[z] = self._distance(better.parameters) - sign * _PRECISION
        return nan

    def _distance(self, parameters: Floats) -> float:
        return float(self._contrast.dot(parameters - self._best.parameters))

    def _minimum_at(self, distance: float, near: Floats) -> Solution | None:
        """Minimise at this distance. If `near` is on the same side, a start is extrapolated."""
        near_distance, best = self._distance(near), self._best.parameters
        start = near + (distance - near_distance) * self._ray
        if 0 < near_distance * distance < 5 * near_distance**2:
            start = min(start, best + (near - best) * (distance / near_distance), key=self._value)
        solution = minimise_by_scoring(self._objective, start, self._contrast, 1e-12)
        if solution.status is not Status.CONVERGED or solution.last is None:
            return None
        self._restarts.add(solution)
        return solution

    def _value(self, parameters: Floats) -> float:
        return float(np.nan_to_num(self._objective.evaluate(parameters).value, nan=inf))

    def _best_of_starts(self, solution: Solution) -> Solution:
        n_starts = self._restarts.n_starts
        return self._restarts.try_random_starts(self._objective, solution, n_starts, self._contrast)

    def _crossing(self, z: float, near: Floats) -> tuple[float, Solution | None]:
        """Search outwards for the limit, by safeguarded Newton steps on the root deviance."""
        sign, z = copysign(1, z), abs(z)
        inside, outside = sign * self._distance(near), inf
        distance = max(z, inside + 0.5)
        for _ in range(_MAX_SEARCH):
            proposal = nan
            if (solution := self._minimum_at(sign * distance, near)) is None:
                outside = distance
            else:
                assert solution.last is not None
                root = sqrt(2 * max(solution.value - self._best.value, 0))
                slope = sign * solution.last.gradient.dot(self._ray)
                proposal = distance + (z - root) * root / slope if slope > 0 else nan
                if abs(proposal - distance) < sqrt(_PRECISION) / 10:
                    return sign * proposal, solution
                if root < z:
                    inside, near = distance, solution.parameters
                    if outside - inside < _NARROW_BRACKET and not proposal < outside:
                        outside = inf  # A profile is continuous, so that was a local optimum.
                else:
                    outside, near = distance, near if inside else solution.parameters
            if not inside < proposal < min(outside, 4 * distance):
                proposal = (inside + outside) / 2 if isfinite(outside) else 2 * distance
            distance = proposal
        return nan, None
