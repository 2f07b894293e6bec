"""From the directions that might separate the classes to the few terms that do."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.inference.separation import Candidates

_POSITIVE = 1e-6
_ROWS_PER_ROUND = 400
_MAX_TRIALS = 60
_MAX_PRUNED = 300
# The cells of all the programmes, after which naming is cut short. They take about five seconds.
_MAX_WORK = 10**7


def separating_terms(candidates: Candidates, by_term: Floats, importance: Floats) -> Mask | None:
    """Return a set of terms that separates every row that can be, or None if no row can be.

    `by_term` is (directions, equations, terms). The least important terms are left out first.
    """
    effects = candidates.effects / np.abs(candidates.effects).max(axis=1, keepdims=True)
    by_term = np.where(np.abs(by_term) > 1e-9, by_term, 0.0)
    is_large = len(by_term) > _MAX_PRUNED
    if candidates.is_complete and is_large:
        return _support(by_term)
    # A direction whose rows all agree, as a rare level's may, separates them by itself.
    is_open = (effects > 0).any(axis=0) != (effects < 0).any(axis=0)
    are_apart = (np.count_nonzero(effects, axis=1) == 1).all()
    if not candidates.is_complete and (are_apart or (is_large and is_open.any())):
        return _support(by_term[is_open]) if is_open.any() else None
    programme = _Programme(effects)
    if is_large:
        found = programme.raising(np.ones(len(effects), dtype=bool))
        return None if found is None else _terms_of(found, by_term)
    separable = np.ones(len(effects), bool) if candidates.is_complete else programme.separable()
    return _fewest(programme, separable, by_term, importance) if separable.any() else None


def _fewest(programme: "_Programme", separable: Mask, by_term: Floats, importance: Floats) -> Mask:
    def support(dropped: list[int]) -> Mask | None:
        zeros = by_term[:, :, dropped].reshape(len(by_term), -1).T
        found = programme.solve(np.zeros(len(by_term)), 1.0 * separable, (None, None), zeros)
        return None if found is None else _terms_of(found, by_term)

    if (terms := support([])) is None:
        return _support(by_term)
    dropped: list[int] = []
    groups = [[t for t in np.argsort(importance).tolist() if by_term[:, :, t].any()]]
    for _ in range(_MAX_TRIALS):
        if not groups or programme.work > _MAX_WORK:
            break
        group = groups.pop()
        if (fewer := support(dropped + group) if terms[group].any() else terms) is not None:
            terms, dropped = fewer, dropped + group
        elif len(group) > 1:
            groups += group[len(group) // 2 :], group[: len(group) // 2]
    return terms


def _terms_of(direction: Floats, by_term: Floats) -> Mask:
    sizes = np.abs(np.tensordot(direction, by_term, 1)).max(axis=0)
    return sizes > 1e-9 * sizes.max()


def _support(by_term: Floats) -> Mask:
    return np.abs(by_term).max(axis=(0, 1)) > 0


class _Programme:
    """Linear programmes on the directions' effects. A row is taken in once it has been violated."""

    def __init__(self, effects: Floats) -> None:
        self._effects, self.work = effects, 0
        self._taken = np.arange(min(len(effects), max(_ROWS_PER_ROUND, 4 * effects.shape[1])))

    def raising(self, rows: Mask) -> Floats | None:
        """A direction that raises some of these margins, and lowers none at all."""
        effects = self._effects
        found = self.solve(-effects[rows].sum(axis=0), np.zeros(len(effects)), (-1, 1), effects[:0])
        return found if found is not None and (effects[rows] @ found > _POSITIVE).any() else None

    def separable(self) -> Mask:
        """Each round finds a direction that raises more margins. Their sum raises them all."""
        separable = np.zeros(len(self._effects), dtype=bool)
        while self.work <= _MAX_WORK and (found := self.raising(~separable)) is not None:
            separable |= self._effects @ found > _POSITIVE
        return separable

    def solve(self, cost: Floats, floors: Floats, bounds: Any, zeros: Floats) -> Floats | None:
        """Minimise with effects @ z >= floors and zeros @ z = 0."""
        from scipy.optimize import linprog

        while True:
            rows, least = self._effects[self._taken], floors[self._taken]
            self.work += rows.size
            result = linprog(cost, -rows, -least, zeros, np.zeros(len(zeros)), bounds)
            if not result.success:
                return None
            shortfalls = floors - self._effects @ result.x
            shortfalls[self._taken] = 0.0
            if not len(violated := np.flatnonzero(shortfalls > 1e-9)):
                return result.x
            worst = violated[np.argsort(-shortfalls[violated])[:_ROWS_PER_ROUND]]
            self._taken = np.append(self._taken, worst)
