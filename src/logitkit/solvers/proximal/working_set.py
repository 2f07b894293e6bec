"""Fit only the columns that may be non-zero, and check all the others at every penalty.

A check reads all of X, and costs little more for several points than for one. So close penalties
are solved in a batch, and those from the first that fails its check are solved again.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core import Objective, Penalty, Point
from logitkit.solvers.driver import Solution, Status
from logitkit.solvers.plan import MAX_MATRIX_SIZE
from logitkit.solvers.proximal.method import proximal_for

_FEWEST = 100
# With this many rows for each column, the first gradient already tells which columns will enter.
_AMPLE_ROWS = 10
# A column that is pulled this nearly as hard as its penalty holds is likely to enter soon.
_NEARLY = 0.76
# A batch takes penalties down to this share of its first.
_BATCH_SPAN = 0.67
_MAX_BATCH = 10
# While the set still lacks many columns, fitting it precisely would be wasted.
_LOOSE = 1e-2


def solve_on_working_sets(
    objective: Objective,
    penalties: Sequence[Penalty],
    goals: Sequence[float],
    start: Floats | None,
    max_steps: int,
) -> tuple[list[Solution], Floats]:
    """Stop once most columns are needed. Return the solutions so far, and where to go on from."""
    strengths = [penalty.nonsmooth.l1.sum() if penalty.nonsmooth else 0.0 for penalty in penalties]
    current = objective.with_penalty(penalties[0])
    loss = current.loss(current.null_parameters() if start is None else current.feasible(start))
    done: list[Solution] = []
    drafts: dict[int, Solution] = {}
    violations = _violations(current, loss)
    while len(done) < len(penalties) and np.isfinite(loss.value + loss.gradient.sum()):
        if (columns := _choose(objective, violations)) is None:
            break
        first = len(done)
        is_crowded = np.count_nonzero(violations > 1) > len(columns)
        batch = _batch(strengths, first, 1 if is_crowded else _MAX_BATCH)
        part = current.with_columns(columns, objective.source.columns(columns))
        indices = objective.indices(columns)
        method = proximal_for(part)
        method.remember(Point(loss.parameters[indices], loss.value, loss.gradient[indices]))
        for i in batch:
            earlier = drafts[i].trace[:-1] or drafts[i].trace if i in drafts else []
            guess = drafts[i].parameters if i in drafts else _guess(drafts, strengths, i, loss)
            solution = method.minimise(
                part.with_penalty(penalties[i].take(columns)),
                guess[indices],
                max(goals[i], _LOOSE * is_crowded),
                max_steps - len(earlier),
            )
            drafts[i] = _widened(solution, earlier, indices, objective.size)

        violations, has_failed = np.zeros(objective.n_columns), False
        for i, check in zip(
            batch, objective.losses([drafts[i].parameters for i in batch]), strict=True
        ):
            own = _violations(objective.with_penalty(penalties[i]), check)
            if not has_failed:
                loss = check
                lacks = is_crowded or np.delete(own, columns).max() > 1
                has_failed = lacks and drafts[i].status is not Status.OUT_OF_STEPS
                done += [] if has_failed else [drafts[i]]
            violations = np.maximum(violations, own) if has_failed else violations
        if not has_failed and len(done) < len(penalties):
            current = objective.with_penalty(penalties[len(done)])
            violations = _violations(current, loss)
    return done, loss.parameters


def _violations(objective: Objective, loss: Point) -> Floats:
    """For each column, its pull as a multiple of its L1 penalty; infinite if it is not zero."""
    nonsmooth, at = objective.nonsmooth, loss.parameters
    assert nonsmooth is not None
    pull = nonsmooth.pull(at, loss.gradient) * (1 if objective.free is None else objective.free)
    violations = np.where(at != 0, np.inf, pull / np.maximum(nonsmooth.l1, 1e-300))
    return objective.split(violations)[1].max(axis=0)


def _choose(objective: Objective, violations: Floats) -> Integers | None:
    """Return None if a set would save too little to repay copying its columns."""
    p = objective.n_columns
    n_active = int(np.count_nonzero(violations == np.inf))
    most = max(n_active + max(_FEWEST, n_active), objective.n_rows // _AMPLE_ROWS)
    size = min(most, int(np.count_nonzero(violations > _NEARLY)) + _FEWEST // 5)
    if 2 * size > p or (size > MAX_MATRIX_SIZE and 20 * size > p):
        return None
    return np.sort(np.argpartition(-violations, size)[:size])


def _batch(strengths: Sequence[float], first: int, most: int) -> list[int]:
    following = range(first, min(first + most, len(strengths)))
    return [i for i in following if strengths[i] >= _BATCH_SPAN * strengths[first]]


def _guess(drafts: dict[int, Solution], strengths: Sequence[float], i: int, loss: Point) -> Floats:
    """On a fine grid, carry on the line through the last two solutions, but not past zero."""
    if i == 0:
        return loss.parameters
    latest = drafts[i - 1].parameters
    if (
        i < 2
        or not strengths[i] > _BATCH_SPAN * strengths[i - 2]
        or strengths[i - 1] == strengths[i - 2]
    ):
        return latest
    reach = log(strengths[i] / strengths[i - 1]) / log(strengths[i - 1] / strengths[i - 2])
    guess = latest + min(reach, 2) * (latest - drafts[i - 2].parameters)
    return np.where(guess * latest > 0, guess, 0.0)


def _widened(solution: Solution, earlier: list[float], indices: Integers, size: int) -> Solution:
    parameters = np.zeros(size)
    parameters[indices] = solution.parameters
    return replace(solution, parameters=parameters, trace=earlier + solution.trace, last=None)
