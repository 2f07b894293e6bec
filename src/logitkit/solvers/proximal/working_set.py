"""Working sets: fit only the columns that may be non-zero, and check the rest's KKT conditions.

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

_MIN_GROWTH = 100
# With this many rows for each column, the first gradient already tells which columns will enter.
_AMPLE_ROWS = 10
# A column whose gradient is this fraction of its L1 penalty is likely to enter soon.
_SCREENING = 0.76
# A batch takes penalties down to this fraction of its first.
_BATCH_SPAN = 0.67
_MAX_BATCH = 10
# While the set still lacks many columns, fitting it precisely would be wasted.
_LOOSE_TOLERANCE = 1e-2


def solve_on_working_sets(
    objective: Objective,
    penalties: Sequence[Penalty],
    tolerances: Sequence[float],
    start: Floats | None,
    max_steps: int,
) -> tuple[list[Solution], Floats]:
    """Solve until most columns are needed. Return the solutions so far, and a warm start."""
    strengths = [penalty.nonsmooth.l1.sum() if penalty.nonsmooth else 0.0 for penalty in penalties]
    current = objective.with_penalty(penalties[0])
    loss = current.loss(current.null_parameters() if start is None else current.feasible(start))
    done: list[Solution] = []
    fits: dict[int, Solution] = {}
    violations = _violations(current, loss)
    while len(done) < len(penalties) and np.isfinite(loss.value + loss.gradient.sum()):
        if (columns := _working_set(objective, violations)) is None:
            break
        first = len(done)
        is_too_small = np.count_nonzero(violations > 1) > len(columns)
        batch = _batch(strengths, first, 1 if is_too_small else _MAX_BATCH)
        restricted = current.with_columns(columns, objective.source.columns(columns))
        indices = objective.indices(columns)
        method = proximal_for(restricted)
        method.record_loss(Point(loss.parameters[indices], loss.value, loss.gradient[indices]))
        for i in batch:
            earlier = fits[i].trace[:-1] or fits[i].trace if i in fits else []
            guess = fits[i].parameters if i in fits else _warm_start(fits, strengths, i, loss)
            solution = method.minimise(
                restricted.with_penalty(penalties[i].take(columns)),
                guess[indices],
                max(tolerances[i], _LOOSE_TOLERANCE * is_too_small),
                max_steps - len(earlier),
            )
            fits[i] = _with_all_columns(solution, earlier, indices, objective.size)

        violations, has_failed = np.zeros(objective.n_columns), False
        checks = objective.losses([fits[i].parameters for i in batch])
        for i, check in zip(batch, checks, strict=True):
            found = _violations(objective.with_penalty(penalties[i]), check)
            if not has_failed:
                loss = check
                is_incomplete = is_too_small or np.delete(found, columns).max() > 1
                has_failed = is_incomplete and fits[i].status is not Status.OUT_OF_STEPS
                done += [] if has_failed else [fits[i]]
            violations = np.maximum(violations, found) if has_failed else violations
        if not has_failed and len(done) < len(penalties):
            current = objective.with_penalty(penalties[len(done)])
            violations = _violations(current, loss)
    return done, loss.parameters


def _violations(objective: Objective, loss: Point) -> Floats:
    """Return each column's gradient as a multiple of its L1 penalty, or inf if it is non-zero."""
    nonsmooth, at = objective.nonsmooth, loss.parameters
    assert nonsmooth is not None
    sizes = nonsmooth.descent_slope(at, loss.gradient) * (
        1 if objective.free is None else objective.free
    )
    violations = np.where(at != 0, np.inf, sizes / np.maximum(nonsmooth.l1, 1e-300))
    return objective.split(violations)[1].max(axis=0)


def _working_set(objective: Objective, violations: Floats) -> Integers | None:
    """Choose the working set. Return None if it would save too little to repay the copy."""
    p = objective.n_columns
    n_active = int(np.count_nonzero(violations == np.inf))
    max_size = max(n_active + max(_MIN_GROWTH, n_active), objective.n_rows // _AMPLE_ROWS)
    size = min(max_size, int(np.count_nonzero(violations > _SCREENING)) + _MIN_GROWTH // 5)
    if 2 * size > p or (size > MAX_MATRIX_SIZE and 20 * size > p):
        return None
    return np.sort(np.argpartition(-violations, size)[:size])


def _batch(strengths: Sequence[float], first: int, max_size: int) -> list[int]:
    following = range(first, min(first + max_size, len(strengths)))
    return [i for i in following if strengths[i] >= _BATCH_SPAN * strengths[first]]


def _warm_start(
    fits: dict[int, Solution], strengths: Sequence[float], i: int, loss: Point
) -> Floats:
    """On a fine grid, extrapolate linearly from the last two solutions, but not past zero."""
    if i == 0:
        return loss.parameters
    latest = fits[i - 1].parameters
    is_fine = i >= 2 and strengths[i] > _BATCH_SPAN * strengths[i - 2]
    if not is_fine or strengths[i - 1] == strengths[i - 2]:
        return latest
    ratio = log(strengths[i] / strengths[i - 1]) / log(strengths[i - 1] / strengths[i - 2])
    guess = latest + min(ratio, 2) * (latest - fits[i - 2].parameters)
    return np.where(guess * latest > 0, guess, 0.0)


def _with_all_columns(
    solution: Solution, earlier: list[float], indices: Integers, size: int
) -> Solution:
    parameters = np.zeros(size)
    parameters[indices] = solution.parameters
    return replace(solution, parameters=parameters, trace=earlier + solution.trace, last=None)
