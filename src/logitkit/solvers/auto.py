"""The default solver: condition the columns, settle the precision, and take the fitting route."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers import smooth
from logitkit.solvers.conditioning import condition
from logitkit.solvers.costs import MILLISECOND, Costs
from logitkit.solvers.driver import FLAT, FULL_PRECISION, Solution, Status
from logitkit.solvers.ladder import ladder
from logitkit.solvers.objective import Objective
from logitkit.solvers.penalty import Penalty
from logitkit.solvers.proximal import Proximal
from logitkit.solvers.working_set import WorkingSet
from logitkit.threads import worker_threads

# Up to this many parameters, a linear solve at each step costs less than a pass that it saves.
_SOLVE_EACH_STEP = 300


class Route(Protocol):
    def __call__(
        self, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
    ) -> Solution: ...


def solve(
    objective: Objective,
    start: Floats | None = None,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
    threads: int | None = None,
) -> Solution:
    """Minimise to a relative gap of `tolerance`, or further where that is cheap or needed."""
    return solve_path(objective, [objective.penalty], start, tolerance, max_steps, threads)[0]


def solve_path(
    objective: Objective,
    penalties: Sequence[Penalty],
    start: Floats | None = None,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
    threads: int | None = None,
) -> list[Solution]:
    """Solve at each penalty in turn, each time going on from the last. Put the strongest first."""
    costs, is_path = Costs.of(objective), len(penalties) > 1
    is_cheap = (costs.newton if is_path else costs.gradient) < 2 * MILLISECOND
    tiny = costs.newton < MILLISECOND / 2
    solutions = []
    with np.errstate(all="ignore"), nullcontext() if tiny else worker_threads(threads):
        conditioned = condition(objective.with_penalty(penalties[-1]))
        start = None if start is None else conditioned.to_inner(start)
        route = _route(conditioned.objective, costs, penalties)
        for penalty in penalties:
            inner = conditioned.with_penalty(penalty)
            # Without a penalty, only a flat surface can tell an optimum from separated classes.
            goal = tolerance if inner.penalised and not is_cheap else min(tolerance, FLAT)
            goal = max(goal, FULL_PRECISION)
            solution = route(inner, start, goal, max_steps)
            if start is not None and solution.status in (Status.STALLED, Status.NOT_FINITE):
                route = _route(inner, costs, penalties)  # The start may have been far off.
                solution = route(inner, None, goal, max_steps)
            start = solution.parameters
            solutions.append(conditioned.finished(solution, penalty))
    return solutions


def _route(objective: Objective, costs: Costs, penalties: Sequence[Penalty]) -> Route:
    has_kinks = any(penalty.kinks for penalty in penalties)
    hessian_is_slow = costs.newton > max(12 * costs.gradient, MILLISECOND)
    if has_kinks and hessian_is_slow and all(penalty.kinks for penalty in penalties):
        return WorkingSet(lambda part: Proximal(ladder(part))).minimise
    reuse_pays = costs.newton > MILLISECOND and objective.size <= _SOLVE_EACH_STEP
    if has_kinks or (len(penalties) > 1 and reuse_pays):
        return partial(_from_sample, Proximal(ladder(objective)), costs)
    return partial(smooth.minimise_smooth, costs)


def _from_sample(
    method: Proximal,
    costs: Costs,
    objective: Objective,
    start: Floats | None,
    tolerance: float,
    max_steps: int,
) -> Solution:
    if start is None and costs.newton > 2 * MILLISECOND:
        start = method.head_start(objective)
    return method.minimise(objective, start, tolerance, max_steps)
