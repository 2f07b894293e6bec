"""The textbook solvers: gradient descent on all rows, and on one row or a mini-batch at a time."""

from collections.abc import Callable
from math import inf, isfinite, sqrt

import numpy as np

from logitkit.arrays import Floats
from logitkit.families import Ordinal
from logitkit.options import GradientDescent, StochasticGradientDescent
from logitkit.progress import announce
from logitkit.solvers.auto import solve
from logitkit.solvers.costs import MILLISECOND, Costs
from logitkit.solvers.driver import Solution, Status
from logitkit.solvers.objective import Objective, Point

# A descent has converged if its objective is within this share of the optimum.
CLOSE_ENOUGH = 1e-4
_DEFAULT_BUDGET = 30_000 * MILLISECOND
# Rows beyond this many average out more noise than a bold rate is worth.
_BOLD_ROWS = 2000

# From a point, a rate and the steps allowed, to parameters, steps taken, and whether to stop.
Advance = Callable[[Point, float, int], tuple[Floats, int, bool]]


def descend(
    objective: Objective, solver: GradientDescent, start: Floats | None, seed: object
) -> Solution:
    """The trace has the objective at the start and after each pass over the rows."""
    point = objective.evaluate(first_parameters(objective, solver) if start is None else start)
    trace = [point.value]
    if not isfinite(point.value + point.gradient.sum()):
        return Solution(point.parameters, Status.NOT_FINITE, trace)
    advance, is_stochastic = (
        advancer(objective, solver, seed),
        isinstance(solver, StochasticGradientDescent),
    )
    by_step = isinstance(solver, StochasticGradientDescent) and solver.stop == "step"
    rate = solver.learning_rate or safe_rate(objective, solver)
    steps_left = 2**60 if solver.max_steps is None else solver.max_steps
    passes_left = _default_passes(objective, is_stochastic) if solver.max_steps is None else inf

    stopped = False
    while steps_left > 0 and passes_left > 0 and not stopped:
        parameters, steps, stopped = advance(point, rate, steps_left)
        following = objective.evaluate(parameters)
        steps_left, passes_left = steps_left - steps, passes_left - 1
        if solver.learning_rate is None and not following.value <= point.value * (1 + 1e-13):
            rate, stopped = rate / 2, False
        elif not isfinite(following.value):
            return Solution(point.parameters, Status.BLOWN_UP, trace)
        else:
            point = following
            rate *= 1.05 if is_stochastic and solver.learning_rate is None else 1
            stopped |= not by_step and _gradient_norm(objective, point) < solver.tol
        trace.append(point.value)
        announce(f"Descending: pass {len(trace) - 1}")

    if point.value > trace[0] * (2 if is_stochastic else 1 + 1e-9):
        return Solution(point.parameters, Status.OVERSHOT, trace)
    is_close = _is_close(objective, point, trace)
    return Solution(point.parameters, Status.CONVERGED if is_close else Status.SHORT, trace)


def first_parameters(objective: Objective, solver: GradientDescent) -> Floats:
    parameters = np.full(objective.size, float(solver.start))
    if isinstance(objective.family, Ordinal):  # Equal thresholds would leave a class no room.
        totals = np.maximum(objective.class_totals, objective.class_totals.mean() / 100)
        objective.split(parameters)[0][:] = objective.family.null_intercepts(totals)
    return objective.feasible(parameters if objective.free is None else parameters * objective.free)


def advancer(objective: Objective, solver: GradientDescent, seed: object) -> Advance:
    if not isinstance(solver, StochasticGradientDescent):
        return lambda point, rate, _: (gradient_step(objective, point, rate), 1, False)
    from logitkit.solvers.stochastic import Epochs

    epochs = Epochs(objective, solver, seed)
    return lambda point, rate, steps: epochs.run(point.parameters, rate, steps)


def gradient_step(objective: Objective, point: Point, rate: float) -> Floats:
    """theta - rate * gradient / m, then the proximal step of any L1 penalty and bounds."""
    share, kinks = rate / objective.class_totals.sum(), objective.kinks
    gradient = point.gradient if objective.free is None else point.gradient * objective.free
    parameters = point.parameters - share * gradient
    if kinks is None:
        return parameters
    return kinks.clip(parameters - np.clip(parameters, -share * kinks.l1, share * kinks.l1))


def _gradient_norm(objective: Objective, point: Point) -> float:
    gradient = objective.steepest_slopes(point)
    return sqrt(gradient.dot(gradient)) / objective.class_totals.sum()


def safe_rate(objective: Objective, solver: GradientDescent, rows_before: float = 0) -> float:
    """One over the largest curvature that a step can meet."""
    total = objective.class_totals.sum()
    if isinstance(solver, StochasticGradientDescent) and solver.batch_size < objective.n_rows:
        row = np.square(objective.split(objective.column_sizes)[1][0]).sum() + 1
        calm = min(1, sqrt(_BOLD_ROWS * solver.batch_size / (objective.n_rows + rows_before)))
        return calm / (row / 2 + 2 * objective.ridge.max() / total)
    times = objective.hessian_operator(first_parameters(objective, GradientDescent()))
    vector: Floats = np.random.default_rng(0).random(objective.size)
    for _ in range(8):
        vector = times(vector / np.linalg.norm(vector))
    return float(total / np.linalg.norm(vector))


def _default_passes(objective: Objective, is_stochastic: bool) -> int:
    cost = Costs.of(objective).gradient + MILLISECOND / 4
    return max(100, int(_DEFAULT_BUDGET / cost / (10 if is_stochastic else 1)))


def _is_close(objective: Objective, point: Point, trace: list[float]) -> bool:
    """A small gradient proves nothing on unscaled columns, so the exact solver is the judge."""
    is_moving = len(trace) < 2 or abs(trace[-1] - trace[-2]) > 10 * CLOSE_ENOUGH * point.value
    if is_moving and Costs.of(objective).gradient > 2 * MILLISECOND:
        return False
    best = solve(objective, point.parameters, CLOSE_ENOUGH / 10)
    return best.status is Status.CONVERGED and point.value <= best.value * (1 + CLOSE_ENOUGH)
