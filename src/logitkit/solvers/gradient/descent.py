"""The loop of full-batch and stochastic gradient descent, and its learning-rate schedules."""

from collections.abc import Callable
from math import inf, isfinite, nan, sqrt

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit._utils.progress import announce
from logitkit._utils.threads import in_parallel
from logitkit.core import Objective, Point
from logitkit.options import GradientDescent, StochasticGradientDescent
from logitkit.solvers.default import solve
from logitkit.solvers.driver import Solution, Status
from logitkit.solvers.plan import MILLISECOND, Costs

# A descent has converged if its relative gap to the optimum is below this.
_MAX_GAP = 1e-4
_CLOSING_STEPS = 10
_DEFAULT_BUDGET = 30_000 * MILLISECOND
# Beyond this many rows, a smaller learning rate gains more by averaging noise than it loses.
_FULL_RATE_ROWS = 2000
_PATIENCE = 4
_PLATEAU = 1e-6

# Maps a point, a rate and the steps allowed to the parameters, steps taken, and whether to stop.
Advance = Callable[[Point, float, int], tuple[Floats, int, bool]]


def descend(
    objective: Objective, solver: GradientDescent, start: Floats | None, seed: object
) -> Solution:
    """Run gradient descent. The trace has the objective at the start and after each pass."""
    is_stochastic = isinstance(solver, StochasticGradientDescent)
    by_step = isinstance(solver, StochasticGradientDescent) and solver.stop == "step"
    adaptive = _ReduceOnPlateau if is_stochastic else _Backtracking
    schedule = (_ConstantRate if solver.learning_rate else adaptive)(first_rate(objective, solver))
    advance = epoch_runner(objective, solver, seed)
    steps_left = 2**60 if solver.max_steps is None else solver.max_steps
    passes_left = _default_passes(objective, is_stochastic) if solver.max_steps is None else inf
    overlaps = is_stochastic and Costs.of(objective).gradient > 2 * MILLISECOND

    def evaluate(
        parameters: Floats, continues: bool
    ) -> tuple[Point, tuple[Floats, int, bool] | None]:
        """Evaluate on another thread while the next stochastic pass, which is serial, runs here."""
        if not (overlaps and continues):
            return objective.evaluate(parameters), None
        pending = in_parallel(objective.evaluate, [parameters])
        ahead = advance(Point(parameters, nan, parameters), schedule.rate, steps_left)
        return next(pending), ahead

    start = first_parameters(objective, solver) if start is None else start
    point, ahead = evaluate(start, steps_left > 0)
    trace, stopped = [point.value], False
    if not isfinite(point.value + point.gradient.sum()):
        return Solution(point.parameters, Status.NOT_FINITE, trace)
    while steps_left > 0 and passes_left > 0 and not (stopped or schedule.is_finished):
        parameters, steps, stopped = ahead or advance(point, schedule.rate, steps_left)
        steps_left, passes_left = steps_left - steps, passes_left - 1
        new_point, ahead = evaluate(parameters, steps_left > 0 and not stopped)
        if schedule.accepts(point.value, new_point.value):
            if not isfinite(new_point.value):
                return Solution(point.parameters, Status.BLOWN_UP, trace)
            point = new_point
            stopped |= not by_step and _gradient_norm(objective, point) < solver.tol
        else:
            ahead = None
        trace.append(point.value)
        announce(f"Descending: pass {len(trace) - 1}")
    if schedule.is_finished and objective.nonsmooth:
        # Full-batch steps restore the exact zeros that the last rows' noise has hidden.
        rate = first_rate(objective, GradientDescent())
        for _ in range(_CLOSING_STEPS):
            point = objective.evaluate(_gradient_step(objective, point, rate))
            trace.append(point.value)

    if point.value > trace[0] * (2 if is_stochastic else 1 + 1e-9):
        return Solution(point.parameters, Status.OVERSHOT, trace)
    is_close = _is_close(objective, point, trace)
    return Solution(point.parameters, Status.CONVERGED if is_close else Status.NOT_CONVERGED, trace)


def first_parameters(objective: Objective, solver: GradientDescent) -> Floats:
    parameters = np.full(objective.size, float(solver.start))
    if objective.family.shares_slopes:  # Equal thresholds would give a class probability 0.
        totals = np.maximum(objective.class_totals, objective.class_totals.mean() / 100)
        objective.split(parameters)[0][:] = objective.family.null_intercepts(totals)
    return objective.feasible(parameters if objective.free is None else parameters * objective.free)


def epoch_runner(objective: Objective, solver: GradientDescent, seed: object) -> Advance:
    if not isinstance(solver, StochasticGradientDescent):
        return lambda point, rate, _: (_gradient_step(objective, point, rate), 1, False)
    if not objective.family.supports("stochastic descent"):
        raise InputError(f"A {objective.family.name} model has no stochastic descent.")
    from logitkit.solvers.gradient.stochastic import Epochs

    epochs = Epochs(objective, solver, seed)
    return lambda point, rate, steps: epochs.run(point.parameters, rate, steps)


def _gradient_step(objective: Objective, point: Point, rate: float) -> Floats:
    """Return theta - rate * mean gradient, after the proximal step of any L1 penalty and bounds."""
    step_size = rate / objective.class_totals.sum()
    nonsmooth = objective.nonsmooth
    gradient = point.gradient if objective.free is None else point.gradient * objective.free
    parameters = point.parameters - step_size * gradient
    return parameters if nonsmooth is None else nonsmooth.prox(parameters, step_size)


def _gradient_norm(objective: Objective, point: Point) -> float:
    gradient = objective.subgradient_sizes(point)
    return sqrt(gradient.dot(gradient)) / objective.class_totals.sum()


def first_rate(objective: Objective, solver: GradientDescent, rows_before: float = 0) -> float:
    if solver.learning_rate:
        return solver.learning_rate
    if isinstance(solver, StochasticGradientDescent) and solver.batch_size <= objective.n_rows:
        return _stochastic_rate(objective, solver.batch_size, objective.n_rows + rows_before)
    return _full_batch_rate(objective, first_parameters(objective, GradientDescent()))


def _default_passes(objective: Objective, is_stochastic: bool) -> int:
    cost = Costs.of(objective).gradient + MILLISECOND / 4
    return max(100, int(_DEFAULT_BUDGET / cost / (10 if is_stochastic else 1)))


def _is_close(objective: Objective, point: Point, trace: list[float]) -> bool:
    """Compare with the default solver: a small gradient proves nothing on unscaled columns."""
    is_moving = len(trace) < 2 or abs(trace[-1] - trace[-2]) > 10 * _MAX_GAP * point.value
    if is_moving and Costs.of(objective).gradient > 2 * MILLISECOND:
        return False
    best = solve(objective, point.parameters, _MAX_GAP / 10)
    return best.status is Status.CONVERGED and point.value <= best.value * (1 + _MAX_GAP)


class _ConstantRate:
    is_finished = False

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def accepts(self, before: float, after: float) -> bool:
        return True


class _Backtracking(_ConstantRate):
    """Reject any step that raises the objective, and halve the rate."""

    def accepts(self, before: float, after: float) -> bool:
        is_lower = after <= before * (1 + 1e-13)
        self.rate /= 1 if is_lower else 2
        return is_lower


class _ReduceOnPlateau(_ConstantRate):
    """Halve the rate whenever passes stop lowering the objective, as gradient noise limits it."""

    def __init__(self, rate: float) -> None:
        self.rate, self._best = rate, inf
        self._since_best: list[float] = []

    def accepts(self, before: float, after: float) -> bool:
        if not after < 2 * before:
            self.rate /= 2
            return False
        if after < self._best * (1 - _PLATEAU / 10):
            self._best, self._since_best = after, []
        self._since_best.append(after)
        if len(self._since_best) > _PATIENCE:
            self.is_finished = max(self._since_best) < self._best * (1 + _PLATEAU)
            self.rate, self._best = self.rate / 2, inf
        return True


def _full_batch_rate(objective: Objective, at: Floats) -> float:
    """Return 1 / L, where power iteration finds L, the mean Hessian's largest eigenvalue."""
    times = objective.hessian_operator(at)
    vector: Floats = np.random.default_rng(0).random(objective.size)
    for _ in range(8):
        vector = times(vector / np.linalg.norm(vector))
    return float(objective.class_totals.sum() / np.linalg.norm(vector))


def _stochastic_rate(objective: Objective, batch_size: int, n_rows: float) -> float:
    squares = np.square(objective.split(objective.column_sizes)[1][0]).sum() + 1
    ridge = objective.ridge.max() / objective.class_totals.sum()
    return min(1, sqrt(_FULL_RATE_ROWS * batch_size / n_rows)) / (squares / 2 + 2 * ridge)
