"""Choose methods from the shape of the problem, cheapest first, each going on from the last."""

from contextlib import nullcontext
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers import preconditioners, sampling
from logitkit.solvers.conditioning import condition
from logitkit.solvers.costs import Costs
from logitkit.solvers.driver import FLAT, Method, Solution, Status, minimise
from logitkit.solvers.newton import Newton
from logitkit.solvers.objective import Objective
from logitkit.solvers.preconditioners import Preconditioner
from logitkit.solvers.quasi_newton import QuasiNewton
from logitkit.solvers.truncated_newton import TruncatedNewton
from logitkit.threads import worker_threads

_MILLISECOND = 1e6
_MAX_MATRIX_SIZE = 4096
# A matrix that costs more passes than this is slower than conjugate gradients without it.
_MAX_MATRIX_PASSES = 100
_SAMPLE_SHARE = 1 / 7
# The rows per parameter that make a sample worth fitting, and its Gram matrix worth using.
_ROWS_TO_FIT = 30
_ROWS_FOR_GRAM = 4


def solve(
    objective: Objective,
    start: Floats | None = None,
    tolerance: float = 1e-6,
    max_steps: int = 1000,
    threads: int | None = None,
) -> Solution:
    """Minimise to a relative gap of `tolerance`, or further where that is cheap or needed."""
    costs = Costs.of(objective)
    # Without a penalty, only a flat surface can tell an optimum from separated classes.
    if costs.gradient < 2 * _MILLISECOND or not objective.penalised:
        tolerance = min(tolerance, FLAT)
    tiny = costs.newton < _MILLISECOND / 2
    with np.errstate(all="ignore"), nullcontext() if tiny else worker_threads(threads):
        conditioned = condition(objective)
        if conditioned is None:
            return _climb(objective, costs, start, tolerance, max_steps)
        start = None if start is None else conditioned.to_inner(start)
        solution = _climb(conditioned.objective, costs, start, tolerance, max_steps)
        solution.parameters = conditioned.to_outer(solution.parameters)
        solution.last.hessian = None  # It is of other coordinates.
        return solution


def _climb(
    objective: Objective, costs: Costs, start: Floats | None, tolerance: float, max_steps: int
) -> Solution:
    trace: list[float] = []
    inverse = None
    if costs.newton > 2 * _MILLISECOND:
        start, inverse = _head_start(objective, costs, start)
    if start is None:
        start = objective.null_parameters()
    newton_fits = _affordable(objective.size, costs.newton, costs)
    if inverse is not None:
        patience = 3 * costs.newton / costs.gradient if newton_fits else _MAX_MATRIX_PASSES
        quasi_newton = QuasiNewton(objective, inverse, tolerance, patience)
        solution = minimise(objective, quasi_newton, start, tolerance, max_steps)
        done = solution.status is Status.CONVERGED and tolerance > FLAT
        if done or solution.status in (Status.NOT_FINITE, Status.OUT_OF_STEPS):
            return solution
        start, trace = solution.parameters, solution.trace
        max_steps -= len(trace)
    method: Method = Newton(objective, tolerance)
    if not newton_fits:
        method = TruncatedNewton(objective, partial(_precondition, objective, costs), tolerance)
    solution = minimise(objective, method, start, tolerance, max_steps)
    solution.trace = trace + solution.trace
    return solution


def _precondition(objective: Objective, costs: Costs, parameters: Floats) -> Preconditioner:
    if _affordable(objective.n_columns, 10 * costs.shared_gram, costs):
        inverse = preconditioners.shared_gram(objective, parameters)
        if inverse is not None:
            return inverse
    return preconditioners.diagonal(objective, parameters)


def _affordable(size: int, cost: float, costs: Costs) -> bool:
    budget = max(_MAX_MATRIX_PASSES * costs.gradient, 50 * _MILLISECOND)
    return size <= _MAX_MATRIX_SIZE and cost <= budget


def _head_start(
    objective: Objective, costs: Costs, start: Floats | None
) -> tuple[Floats | None, Preconditioner | None]:
    """Get a starting point and an approximate inverse Hessian from a sample of the rows."""
    if costs.newton < 12 * costs.gradient and (fitted := _fit_sample(objective, start)):
        parameters, newton = fitted
        inverse = preconditioners.from_factor(newton.latest_factor())
        return parameters if start is None else start, inverse
    if costs.newton < 4 * costs.gradient:
        return start, None
    at = objective.null_parameters() if start is None else start
    if not _affordable(objective.n_columns, costs.shared_gram, costs):
        return start, preconditioners.diagonal(objective, at)
    if _SAMPLE_SHARE * objective.n_rows > _ROWS_FOR_GRAM * objective.n_columns:
        objective, _ = sampling.sample(objective, _SAMPLE_SHARE * objective.n_rows)
    return start, preconditioners.shared_gram(objective, at)


def _fit_sample(objective: Objective, start: Floats | None) -> tuple[Floats, Newton] | None:
    """Fit a sample as closely as its own noise deserves."""
    size = _SAMPLE_SHARE * objective.n_rows
    if size < max(_ROWS_TO_FIT * objective.size, 2000):
        return None
    sample, is_even = sampling.sample(objective, size)
    if not sample.class_totals.all():
        return None
    noise = sample.size / size
    # A sample of the sample would lose the rows that stand out, and start far off because of it.
    if start is None and is_even and (smaller := _fit_sample(sample, None)):
        start, noise = smaller[0], 2 * noise / _SAMPLE_SHARE
    tolerance = min(noise, 0.05)
    newton = Newton(sample, tolerance)
    start = sample.null_parameters() if start is None else start
    solution = minimise(sample, newton, start, tolerance, max_steps=20)
    return (solution.parameters, newton) if solution.status is Status.CONVERGED else None
