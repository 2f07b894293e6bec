"""Search from several starts, for an objective that may have several optima."""

from bisect import insort
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers import Objective, Solution, Status
from logitkit.solvers.scoring import minimise_by_scoring

DISTINCT = 1e-3  # Optima whose values are closer than this are taken to be the same.
FULL_STARTS = 10
_ROUGHLY = 1e-7
_EVALUATIONS = 120  # A start that needs more has been lost among saturated rows.
_SPREADS = 4.0, 2.0, 6.0  # In standard errors.
_MOST_STRETCH = 3.0


@dataclass
class Restarts:
    """The optima that have been found, with or without a contrast held, from the best."""

    n_starts: int = 0  # So many in a row must lead to nothing better, when a contrast is held.
    is_cut_short: bool = False  # Whether those are too few for an objective with several optima.
    found: list[Solution] = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(self, solution: Solution) -> None:
        insort(self.found, solution, key=attrgetter("value"))

    def try_start(
        self, objective: Objective, start: Floats, best: Solution, held: Floats | None = None
    ) -> Solution:
        """Return the optimum that it leads to if that is better than `best`, or else `best`."""
        solution = minimise_by_scoring(objective, start, held, _ROUGHLY, _EVALUATIONS)
        if solution.status is not Status.CONVERGED:
            return best
        is_sound = best.status is Status.CONVERGED
        if abs(solution.value - best.value) < DISTINCT and is_sound:
            return best
        is_better = solution.value < best.value or not is_sound
        if is_better:
            solution = minimise_by_scoring(objective, solution.parameters, held)
        self.add(solution)
        return solution if is_better else best

    def try_random_starts(
        self, objective: Objective, best: Solution, n_starts: int, held: Floats | None = None
    ) -> Solution:
        """Around the best so far, until so many in a row have led to nothing better."""
        n_in_vain = 0
        while n_in_vain < n_starts and best.last is not None and best.last.hessian is not None:
            root = objective.factor(best.last.parameters, best.last.hessian).inverse_root()
            spread = _SPREADS[n_in_vain % len(_SPREADS)] * np.sqrt(objective.unit)
            move = spread * self.random.normal(size=objective.size) @ root
            if n_in_vain % 2:  # Under separation, other optima lie at other scales.
                stretch = _MOST_STRETCH ** self.random.uniform(-1, 1) - 1
                move = move / 2 + stretch * best.parameters
            if held is not None:
                along = root.T @ (root @ held)
                move -= along * held.dot(move) / held.dot(along)
            tried = self.try_start(objective, best.parameters + move, best, held)
            best, n_in_vain = tried, n_in_vain + 1 if tried is best else 0
        return best
