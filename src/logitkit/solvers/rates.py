"""Learning rates: the user's own, or ones that adapt to what each pass does to the objective."""

from math import inf, sqrt

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.objective import Objective

# Rows beyond this many average out more noise than a bold rate is worth.
_BOLD_ROWS = 2000
_PATIENCE = 4
_STILL = 1e-6


class Fixed:
    is_spent = False

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def accepts(self, before: float, after: float) -> bool:
        return True


class Descending(Fixed):
    """Take back any step that raises the objective, and halve the rate."""

    def accepts(self, before: float, after: float) -> bool:
        is_lower = after <= before * (1 + 1e-13)
        self.rate /= 1 if is_lower else 2
        return is_lower


class Cooling(Fixed):
    """Noise sets a floor under the objective. Halve the rate whenever passes stop lowering it."""

    def __init__(self, rate: float) -> None:
        self.rate, self._best = rate, inf
        self._since_best: list[float] = []

    def accepts(self, before: float, after: float) -> bool:
        if not after < 2 * before:
            self.rate /= 2
            return False
        if after < self._best * (1 - _STILL / 10):
            self._best, self._since_best = after, []
        self._since_best.append(after)
        if len(self._since_best) > _PATIENCE:
            self.is_spent = max(self._since_best) < self._best * (1 + _STILL)
            self.rate, self._best = self.rate / 2, inf
        return True


def safe_for_all_rows(objective: Objective, at: Floats) -> float:
    """One over the largest curvature of the mean objective, by power iteration."""
    times = objective.hessian_operator(at)
    vector: Floats = np.random.default_rng(0).random(objective.size)
    for _ in range(8):
        vector = times(vector / np.linalg.norm(vector))
    return float(objective.class_totals.sum() / np.linalg.norm(vector))


def safe_for_one_row(objective: Objective, batch_size: int, n_rows: float) -> float:
    squares = np.square(objective.split(objective.column_sizes)[1][0]).sum() + 1
    ridge = objective.ridge.max() / objective.class_totals.sum()
    return min(1, sqrt(_BOLD_ROWS * batch_size / n_rows)) / (squares / 2 + 2 * ridge)
