"""The default solver: condition the columns, set the tolerance, and follow the `SolverPlan`."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.progress import announce
from logitkit._utils.threads import worker_threads
from logitkit.core import Objective, Penalty
from logitkit.options import MAX_STEPS, TOLERANCE
from logitkit.solvers import sampling
from logitkit.solvers.conditioning import condition
from logitkit.solvers.driver import (
    FULL_PRECISION,
    TIGHT_TOLERANCE,
    Solution,
    Status,
    StepRule,
    minimise,
)
from logitkit.solvers.hessians import (
    Preconditioner,
    diagonal_preconditioner,
    factor_preconditioner,
    gram_preconditioner,
)
from logitkit.solvers.newton import Lbfgs, Newton, NewtonCG
from logitkit.solvers.plan import SolverPlan, make_plan
from logitkit.solvers.proximal.method import proximal_for
from logitkit.solvers.proximal.working_set import solve_on_working_sets
from logitkit.solvers.sampling import without_outliers

# Problems this small are solved to a gap of FLAT or less, since that takes almost no time.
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
    """Solve at each penalty in turn, warm-started from the one before. Put the strongest first."""
    with np.errstate(all="ignore"):
        conditioned = condition(objective.with_penalty(penalties[-1]))
        inner = conditioned.objective
        plan = make_plan(inner, penalties)
        announce(f"Solving by {plan}")
        rescaled = [conditioned.penalty(each) for each in penalties]
        start = None if start is None else conditioned.to_inner(start)
        tolerances = _tolerances(objective, penalties, tolerance)
        with worker_threads(threads) if plan.uses_threads else nullcontext():
            solutions = _run_plan(plan, inner, rescaled, start, tolerances, max_steps)
        for solution in solutions:
            solution.plan = plan
        return list(map(conditioned.restored, solutions, penalties))


def _tolerances(objective: Objective, penalties: Sequence[Penalty], asked: float) -> list[float]:
    """Choose each penalty's tolerance from the problem's shape, never from how rows are stored."""
    cells = objective.n_rows * objective.family.n_etas * (objective.n_columns + 20)
    is_small = cells <= _SMALL_CELLS
    if len(penalties) > 1:
        is_small = cells <= _SMALL_PATH_CELLS and objective.size <= _SMALL_PATH_SIZE
    # Without a penalty, only a tight tolerance can tell an optimum from separation.
    loose, tight = max(asked, FULL_PRECISION), max(min(asked, TIGHT_TOLERANCE), FULL_PRECISION)
    return [loose if each.covers_all_columns and not is_small else tight for each in penalties]


def _run_plan(
    plan: SolverPlan,
    objective: Objective,
    penalties: Sequence[Penalty],
    start: Floats | None,
    tolerances: Sequence[float],
    max_steps: int,
) -> list[Solution]:
    def new_minimiser() -> Callable[[Objective, Floats | None, float, int], Solution]:
        if plan.method in ("Newton", "Newton-CG"):
            return partial(minimise_smooth, plan)
        method = proximal_for(objective)
        return method.minimise_from_sample if plan.starts_from_sample else method.minimise

    solutions: list[Solution] = []
    if plan.uses_working_sets:
        nonsmooth = [each for each in penalties if each.nonsmooth]
        solutions, start = solve_on_working_sets(objective, nonsmooth, tolerances, start, max_steps)
    minimiser = new_minimiser()
    for penalty, tolerance in list(zip(penalties, tolerances, strict=True))[len(solutions) :]:
        solution = minimiser(objective.with_penalty(penalty), start, tolerance, max_steps)
        if start is not None and solution.status in (Status.STALLED, Status.NOT_FINITE):
            minimiser = new_minimiser()  # The warm start may have been far off.
            solution = minimiser(objective.with_penalty(penalty), None, tolerance, max_steps)
        start = solution.parameters
        solutions.append(solution)
    return solutions


def minimise_smooth(
    plan: SolverPlan, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
) -> Solution:
    trace: list[float] = []
    if plan.starts_from_sample and (fitted := _fit_sample(objective, start)):
        start = fitted[0] if start is None else start
        inverse = factor_preconditioner(fitted[1].latest_factor())
    else:
        start = objective.null_parameters() if start is None else start
        inverse = _preconditioner(plan.preconditioner, objective, start)
    if inverse is not None and plan.lbfgs_passes:
        lbfgs = Lbfgs(objective, inverse, tolerance, plan.lbfgs_passes)
        solution = minimise(objective, lbfgs, start, tolerance, max_steps)
        done = solution.status is Status.CONVERGED and tolerance > TIGHT_TOLERANCE
        if done or solution.status in (Status.NOT_FINITE, Status.OUT_OF_STEPS):
            return solution
        start, trace = solution.parameters, solution.trace
    method: StepRule = Newton(objective, tolerance)
    if plan.method == "Newton-CG":
        method = NewtonCG(objective, partial(_cg_preconditioner, plan, objective), tolerance)
    solution = minimise(objective, method, start, tolerance, max_steps - len(trace))
    if isinstance(method, Newton) and method.was_ill_conditioned:
        solution = _retry_without_outliers(objective, solution, tolerance, max_steps)
    solution.trace = trace + solution.trace
    return solution


def _retry_without_outliers(
    objective: Objective, solution: Solution, tolerance: float, max_steps: int
) -> Solution:
    """Restart from a fit without the extreme rows, if that gives a lower objective.

    Such rows swamp the Hessian, and so can hide that the other rows are not yet fitted.
    """
    if solution.status is Status.NOT_FINITE or (inliers := without_outliers(objective)) is None:
        return solution
    null = inliers.null_parameters()
    start = minimise(inliers, Newton(inliers, tolerance), null, tolerance, max_steps)
    if not objective.evaluate(start.parameters).value < solution.value:
        return solution
    return minimise(objective, Newton(objective, tolerance), start.parameters, tolerance, max_steps)


def _preconditioner(kind: str | None, objective: Objective, at: Floats) -> Preconditioner | None:
    if kind == "diagonal":
        return diagonal_preconditioner(objective, at)
    rows = sampling.sample(objective)[0] if kind == "sampled Gram matrix" else objective
    return None if kind is None else gram_preconditioner(rows, at)


def _cg_preconditioner(plan: SolverPlan, objective: Objective, at: Floats) -> Preconditioner:
    found = _preconditioner(plan.cg_preconditioner, objective, at)
    return found or diagonal_preconditioner(objective, at)


def _fit_sample(objective: Objective, start: Floats | None) -> tuple[Floats, Newton] | None:
    """Fit a sample of the rows, to a tolerance that matches its sampling error."""
    if not sampling.suits_fit(objective):
        return None
    sample, is_uniform = sampling.sample(objective)
    if not sample.class_totals.all():
        return None
    noise = sample.size / sample.n_rows
    # A subsample would lose any high-leverage rows, and so give a poor start.
    if start is None and is_uniform and (smaller := _fit_sample(sample, None)):
        start = smaller[0]
        noise = 2 * noise / sampling.fraction(sample)
    tolerance = min(noise, 0.05)
    newton = Newton(sample, tolerance)
    start = sample.null_parameters() if start is None else start
    solution = minimise(sample, newton, start, tolerance, max_steps=20)
    return (solution.parameters, newton) if solution.status is Status.CONVERGED else None
