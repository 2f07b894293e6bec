"""Minimise a quadratic over a face: values that are at no kink, and stop at any that they meet."""

import numpy as np
from scipy.linalg import lapack

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit.core import Cholesky
from logitkit.core.penalty import NonSmooth

# Damping lets a step run along a direction of no curvature, as far as the nearest kink.
_DAMPINGS = 1e-10, 1e-7, 1e-4, 1.0
_TRIALS = np.linspace(0, 1, 8)


def are_active(values: Floats, nonsmooth: NonSmooth) -> Mask:
    return (
        (nonsmooth.lower < values)
        & (values < nonsmooth.upper)
        & ((values != 0) | (nonsmooth.l1 == 0))
    )


class _Inverse:
    """Holding some values is a low-rank change to an inverse, far cheaper than a new factor."""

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

    def hold(self, indices: Integers) -> None:
        rows = self.times(1.0 * (indices[:, None] == np.arange(len(self._factor))))
        self._removed = np.vstack([self._removed, Cholesky(rows[:, indices]).inverse_root() @ rows])


def minimise_on_active_set(
    matrix: Floats, values: Floats, slopes: Floats, nonsmooth: NonSmooth
) -> tuple[Floats, float]:
    """Return the new values and the gain. `slopes` leave out the kinks."""
    slopes = slopes + nonsmooth.l1 * np.sign(values)
    has_l1 = nonsmooth.l1 > 0
    lower = np.where(has_l1 & (values > 0), np.maximum(nonsmooth.lower, 0), nonsmooth.lower)
    upper = np.where(has_l1 & (values < 0), np.minimum(nonsmooth.upper, 0), nonsmooth.upper)
    inverse = _Inverse(matrix)
    loose = np.ones(len(values), dtype=bool)
    gain = 0.0
    while True:
        direction = -inverse.times(slopes * loose) * loose
        room = np.where(direction > 0, upper - values, values - lower) / np.abs(direction)
        nearest = max(room[loose].min() * (1 + 1e-12), 1e-300)
        lengths = np.ones(1) if nearest >= 1 else nearest**_TRIALS
        trials = np.clip(values + lengths[:, None] * direction, lower, upper)
        changes = (trials - values).astype(matrix.dtype) @ matrix
        gains = -np.vecdot(trials - values, slopes + changes / 2)
        if not gains[best := gains.argmax()] > 0:
            return values, gain
        values, slopes, gain = trials[best], slopes + changes[best], gain + gains[best]
        stopped = np.flatnonzero(loose & ((values == lower) | (values == upper)))
        loose[stopped] = False
        if not (len(stopped) and loose.any()):
            return values, gain
        inverse.hold(stopped)
