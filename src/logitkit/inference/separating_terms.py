"""From the directions that might separate the classes to the few terms that do."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.inference.separation import Candidates

_POSITIVE = 1e-6
_ROWS_PER_ROUND = 400
_MAX_TRIALS = 60
_MAX_PRUNED = 300


def separating_terms(candidates: Candidates, by_term: Floats, importance: Floats) -> Mask | None:
    """Return a set of terms that separates every row that can be, or None if no row can be.

    `by_term` is (directions, equations, terms). The least important terms are left out first.
    """
    effects = candidates.effects / np.abs(candidates.effects).max(axis=1, keepdims=True)
    by_term = np.where(np.abs(by_term) > 1e-9, by_term, 0.0)
    if not candidates.is_complete and (np.count_nonzero(effects, axis=1) == 1).all():
        # Each direction has rows of its own, as a rare level does: it separates if they agree.
        is_open = (effects > 0).any(axis=0) != (effects < 0).any(axis=0)
        return _support(by_term[is_open]) if is_open.any() else None
    separable = np.ones(len(effects), dtype=bool) if candidates.is_complete else _separable(effects)
    if not separable.any():
        return None
    if len(by_term) > _MAX_PRUNED and candidates.is_complete:
        return _support(by_term)

    def support(dropped: list[int]) -> Mask | None:
        zeros = by_term[:, :, dropped].reshape(len(by_term), -1).T
        found = _solve(np.zeros(len(by_term)), effects, 1.0 * separable, (None, None), zeros)
        if found is None:
            return None
        sizes = np.abs(np.tensordot(found, by_term, 1)).max(axis=0)
        return sizes > 1e-9 * sizes.max()

    if (terms := support([])) is None:
        return _support(by_term)
    dropped: list[int] = []
    groups = [[t for t in np.argsort(importance).tolist() if by_term[:, :, t].any()]]
    for _ in range(_MAX_TRIALS):
        if not groups:
            break
        group = groups.pop()
        if (fewer := support(dropped + group) if terms[group].any() else terms) is not None:
            terms, dropped = fewer, dropped + group
        elif len(group) > 1:
            groups += group[len(group) // 2 :], group[: len(group) // 2]
    return terms


def _support(by_term: Floats) -> Mask:
    return np.abs(by_term).max(axis=(0, 1)) > 0


def _separable(effects: Floats) -> Mask:
    """Each round finds a direction that raises more margins. Their sum raises them all."""
    separable, no_floor = np.zeros(len(effects), dtype=bool), np.zeros(len(effects))
    while True:
        found = _solve(-effects[~separable].sum(axis=0), effects, no_floor, (-1, 1), effects[:0])
        if found is None or not (raised := (effects @ found > _POSITIVE) & ~separable).any():
            return separable
        separable |= raised


def _solve(cost: Floats, rows: Floats, floors: Floats, bounds: Any, zeros: Floats) -> Floats | None:
    """Minimise with rows @ z >= floors and zeros @ z = 0, taking in rows as they are violated."""
    from scipy.optimize import linprog

    taken = np.arange(min(len(rows), max(_ROWS_PER_ROUND, 4 * len(cost))))
    while True:
        result = linprog(cost, -rows[taken], -floors[taken], zeros, np.zeros(len(zeros)), bounds)
        if not result.success:
            return None
        shortfalls = floors - rows @ result.x
        shortfalls[taken] = 0.0
        if not len(violated := np.flatnonzero(shortfalls > 1e-9)):
            return result.x
        taken = np.append(taken, violated[np.argsort(-shortfalls[violated])[:_ROWS_PER_ROUND]])
