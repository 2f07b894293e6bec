"""The default solver: condition the columns, settle the precision, and take the fitting route."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.options import MAX_STEPS, TOLERANCE
from logitkit.solvers import column_newton, smooth
from logitkit.solvers.conditioning import condition
from logitkit.solvers.costs import MILLISECOND, Costs
from logitkit.solvers.driver import FLAT, FULL_PRECISION, Solution, Status
from logitkit.solvers.kinked import proximal_for
from logitkit.solvers.objective import Objective
from logitkit.solvers.penalty import Penalty
from logitkit.solvers.proximal import Proximal
from logitkit.solvers.working_set import solve_on_working_sets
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
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    threads: int | None = None,
) -> Solution:
    """Minimise to a relative gap of `tolerance`, or further where that is cheap or needed."""
    return solve_path(objective, [objective.penalty], start, tolerance, max_steps, threads)[0]


def solve_path(
    objective: Objective,
    penalties: Sequence[Penalty],
    start: Floats | None = None,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    threads: int | None = None,
) -> list[Solution]:
    """Solve at each penalty in turn, each time going on from the last. Put the strongest first."""
    costs, is_path = Costs.of(objective), len(penalties) > 1
    tiny = costs.newton < MILLISECOND / 2
    is_cheap = tiny if is_path else costs.gradient < 2 * MILLISECOND
    with np.errstate(all="ignore"), nullcontext() if tiny else worker_threads(threads):
        conditioned = condition(objective.with_penalty(penalties[-1]))
        inner = conditioned.objective
        rescaled = [conditioned.penalty(each) for each in penalties]
        start = None if start is None else conditioned.to_inner(start)
        # Without a penalty, only a flat surface can tell an optimum from separated classes.
        loose, flat = max(tolerance, FULL_PRECISION), max(min(tolerance, FLAT), FULL_PRECISION)
        goals = [flat if is_cheap or not each.is_everywhere else loose for each in penalties]

        solutions: list[Solution] = []
        if costs.newton > max(12 * costs.gradient, MILLISECOND) and penalties[0].kinks:
            kinked = [each for each in rescaled if each.kinks]
            solutions, start = solve_on_working_sets(inner, kinked, goals, start, max_steps)
        if penalties[0].kinks and column_newton.suits(inner):  # No step is cheap there.
            goals = [loose if each.is_everywhere else flat for each in penalties]
        route = _route(inner, costs, penalties)
        for penalty, goal in zip(rescaled[len(solutions) :], goals[len(solutions) :], strict=True):
            solution = route(inner.with_penalty(penalty), start, goal, max_steps)
            if start is not None and solution.status in (Status.STALLED, Status.NOT_FINITE):
                route = _route(inner, costs, penalties)  # The start may have been far off.
                solution = route(inner.with_penalty(penalty), None, goal, max_steps)
            start = solution.parameters
            solutions.append(solution)
        return list(map(conditioned.finished, solutions, penalties))


def _route(objective: Objective, costs: Costs, penalties: Sequence[Penalty]) -> Route:
    reuse_pays = costs.newton > MILLISECOND / 2 and objective.size <= _SOLVE_EACH_STEP
    if penalties[0].kinks or (len(penalties) > 1 and reuse_pays):
        return partial(_from_sample, proximal_for(objective), costs)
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
