"""Minimise a quadratic over the active set: the variables not held at zero or at a bound."""

import numpy as np
from scipy.linalg import lapack

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit.core import Cholesky
from logitkit.core.penalty import NonSmooth

# With damping, a step along a direction of zero curvature runs to the nearest zero or bound.
_DAMPINGS = 1e-10, 1e-7, 1e-4, 1.0
_TRIALS = np.linspace(0, 1, 8)


def are_active(values: Floats, nonsmooth: NonSmooth) -> Mask:
    is_interior = (nonsmooth.lower < values) & (values < nonsmooth.upper)
    return is_interior & ((values != 0) | (nonsmooth.l1 == 0))


class _Inverse:
    """An inverse in which fixing variables is a low-rank update, far cheaper than refactorising."""

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal()
        factorise, self._solve = lapack.get_lapack_funcs(("potrf", "potrs"), [matrix])
        for damping in _DAMPINGS:
            damped = matrix.copy()
            np.fill_diagonal(damped, np.where(diagonal > 0, diagonal * (1 + damping), np.inf))
            self._factor, failed = factorise(damped.T, lower=True, clean=False, overwrite_a=True)
            if not failed:
                break
        self._removed = np.empty((0, len(matrix)))

    def times(self, vectors: Floats) -> Floats:
        solved = self._solve(self._factor, vectors.T, lower=True)[0].T
        return solved - vectors @ self._removed.T @ self._removed

    def fix(self, indices: Integers) -> None:
        rows = self.times(1.0 * (indices[:, None] == np.arange(len(self._factor))))
        self._removed = np.vstack([self._removed, Cholesky(rows[:, indices]).inverse_root() @ rows])


def minimise_on_active_set(
    matrix: Floats, values: Floats, gradient: Floats, nonsmooth: NonSmooth
) -> tuple[Floats, float]:
    """Return the new values and the decrease. `gradient` is that of the smooth part only.

    A variable that reaches zero or a bound is fixed there, and the others are solved for again.
    """
    gradient = gradient + nonsmooth.l1 * np.sign(values)
    has_l1 = nonsmooth.l1 > 0
    lower = np.where(has_l1 & (values > 0), np.maximum(nonsmooth.lower, 0), nonsmooth.lower)
    upper = np.where(has_l1 & (values < 0), np.minimum(nonsmooth.upper, 0), nonsmooth.upper)
    inverse = _Inverse(matrix)
    free = np.ones(len(values), dtype=bool)
    decrease = 0.0
    while True:
        direction = -inverse.times(gradient * free) * free
        max_lengths = np.where(direction > 0, upper - values, values - lower) / np.abs(direction)
        nearest = max(max_lengths[free].min() * (1 + 1e-12), 1e-300)
        lengths = np.ones(1) if nearest >= 1 else nearest**_TRIALS
        trials = np.clip(values + lengths[:, None] * direction, lower, upper)
        changes = (trials - values).astype(matrix.dtype) @ matrix
        decreases = -np.vecdot(trials - values, gradient + changes / 2)
        if not decreases[best := decreases.argmax()] > 0:
            return values, decrease
        values, gradient = trials[best], gradient + changes[best]
        decrease += decreases[best]
        stopped = np.flatnonzero(free & ((values == lower) | (values == upper)))
        free[stopped] = False
        if not (len(stopped) and free.any()):
            return values, decrease
        inverse.fix(stopped)
