"""The default solver: condition the columns, settle the precision, and follow the plan."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.options import MAX_STEPS, TOLERANCE
from logitkit.progress import announce
from logitkit.solvers import smooth
from logitkit.solvers.conditioning import condition
from logitkit.solvers.driver import FLAT, FULL_PRECISION, Solution, Status
from logitkit.solvers.kinked import proximal_for
from logitkit.solvers.objective import Objective
from logitkit.solvers.penalty import Penalty
from logitkit.solvers.plan import SolverPlan, make_plan
from logitkit.solvers.working_set import solve_on_working_sets
from logitkit.threads import worker_threads

# Problems of so few cells are solved until flat whatever the tolerance, since that takes no time.
_SMALL_CELLS, _SMALL_PATH_CELLS, _SMALL_PATH_SIZE = 3.3e6, 3.5e5, 200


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
    with np.errstate(all="ignore"):
        conditioned = condition(objective.with_penalty(penalties[-1]))
        inner = conditioned.objective
        plan = make_plan(inner, penalties)
        announce(f"Solving by {plan}")
        rescaled = [conditioned.penalty(each) for each in penalties]
        start = None if start is None else conditioned.to_inner(start)
        goals = _tolerances(objective, penalties, tolerance)
        with worker_threads(threads) if plan.uses_threads else nullcontext():
            solutions = _follow(plan, inner, rescaled, start, goals, max_steps)
        for solution in solutions:
            solution.plan = plan
        return list(map(conditioned.finished, solutions, penalties))


def _tolerances(objective: Objective, penalties: Sequence[Penalty], asked: float) -> list[float]:
    """They depend on the problem's shape alone, and not on how its rows are stored."""
    cells = objective.n_rows * objective.family.n_scores * (objective.n_columns + 20)
    is_small = cells <= _SMALL_CELLS
    if len(penalties) > 1:
        is_small = cells <= _SMALL_PATH_CELLS and objective.size <= _SMALL_PATH_SIZE
    # Without a penalty, only a flat surface can tell an optimum from separated classes.
    loose, flat = max(asked, FULL_PRECISION), max(min(asked, FLAT), FULL_PRECISION)
    return [loose if each.is_everywhere and not is_small else flat for each in penalties]


def _follow(
    plan: SolverPlan,
    objective: Objective,
    penalties: Sequence[Penalty],
    start: Floats | None,
    goals: Sequence[float],
    max_steps: int,
) -> list[Solution]:
    def new_route() -> Callable[[Objective, Floats | None, float, int], Solution]:
        if plan.method in ("Newton", "Newton-CG"):
            return partial(smooth.minimise_smooth, plan)
        method = proximal_for(objective)
        return method.minimise_from_sample if plan.starts_from_sample else method.minimise

    solutions: list[Solution] = []
    if plan.uses_working_sets:
        kinked = [each for each in penalties if each.kinks]
        solutions, start = solve_on_working_sets(objective, kinked, goals, start, max_steps)
    route = new_route()
    for penalty, goal in zip(penalties[len(solutions) :], goals[len(solutions) :], strict=True):
        solution = route(objective.with_penalty(penalty), start, goal, max_steps)
        if start is not None and solution.status in (Status.STALLED, Status.NOT_FINITE):
            route = new_route()  # The start may have been far off.
            solution = route(objective.with_penalty(penalty), None, goal, max_steps)
        start = solution.parameters
        solutions.append(solution)
    return solutions
