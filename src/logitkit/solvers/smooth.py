"""The route for a smooth objective: cheap methods first, each going on from the last."""

from functools import partial

from logitkit.arrays import Floats
from logitkit.solvers import preconditioners, sampling
from logitkit.solvers.costs import MAX_MATRIX_PASSES, MILLISECOND, Costs
from logitkit.solvers.driver import FLAT, Method, Solution, Status, minimise
from logitkit.solvers.newton import Newton
from logitkit.solvers.objective import Objective
from logitkit.solvers.outliers import without_outliers
from logitkit.solvers.preconditioners import Preconditioner
from logitkit.solvers.quasi_newton import QuasiNewton
from logitkit.solvers.truncated_newton import TruncatedNewton


def minimise_smooth(
    costs: Costs, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
) -> Solution:
    trace: list[float] = []
    inverse = None
    if costs.newton > 2 * MILLISECOND:
        start, inverse = _head_start(objective, costs, start)
    if start is None:
        start = objective.null_parameters()
    newton_fits = costs.allow_matrix(objective.size, costs.newton)
    # Where a pass is mostly the fetching of rows, it may as well find the Hessian.
    if inverse is not None and not (newton_fits and costs.newton < 1.5 * costs.gradient):
        patience = 3 * costs.newton / costs.gradient if newton_fits else MAX_MATRIX_PASSES
        quasi_newton = QuasiNewton(objective, inverse, tolerance, patience)
        solution = minimise(objective, quasi_newton, start, tolerance, max_steps)
        done = solution.status is Status.CONVERGED and tolerance > FLAT
        if done or solution.status in (Status.NOT_FINITE, Status.OUT_OF_STEPS):
            return solution
        start, trace = solution.parameters, solution.trace
    method: Method = Newton(objective, tolerance)
    if not newton_fits:
        method = TruncatedNewton(objective, partial(_precondition, objective, costs), tolerance)
    solution = minimise(objective, method, start, tolerance, max_steps - len(trace))
    if isinstance(method, Newton) and method.has_doubted:
        solution = _with_second_opinion(objective, solution, tolerance, max_steps)
    solution.trace = trace + solution.trace
    return solution


def _with_second_opinion(
    objective: Objective, solution: Solution, tolerance: float, max_steps: int
) -> Solution:
    """If the other rows' fit puts the outliers on their own side, nothing is hidden there."""
    if solution.status is Status.NOT_FINITE or (rest := without_outliers(objective)) is None:
        return solution
    start = minimise(rest, Newton(rest, tolerance), rest.null_parameters(), tolerance, max_steps)
    if not objective.evaluate(start.parameters).value < solution.value:
        return solution
    return minimise(objective, Newton(objective, tolerance), start.parameters, tolerance, max_steps)


def _precondition(objective: Objective, costs: Costs, parameters: Floats) -> Preconditioner:
    if costs.allow_matrix(objective.n_columns, 10 * costs.shared_gram):
        inverse = preconditioners.shared_gram(objective, parameters)
        if inverse is not None:
            return inverse
    return preconditioners.diagonal(objective, parameters)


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
    if not costs.allow_matrix(objective.n_columns, costs.shared_gram):
        return start, preconditioners.diagonal(objective, at)
    if sampling.suits_gram(objective):
        objective, _ = sampling.sample(objective)
    return start, preconditioners.shared_gram(objective, at)


def _fit_sample(objective: Objective, start: Floats | None) -> tuple[Floats, Newton] | None:
    """Fit a sample as closely as its own noise deserves."""
    if not sampling.suits_fit(objective):
        return None
    sample, is_even = sampling.sample(objective)
    if not sample.class_totals.all():
        return None
    noise = sample.size / sample.n_rows
    # A sample of the sample would lose the rows that stand out, and start far off because of it.
    if start is None and is_even and (smaller := _fit_sample(sample, None)):
        start = smaller[0]
        noise = 2 * noise / sampling.share(sample)
    tolerance = min(noise, 0.05)
    newton = Newton(sample, tolerance)
    start = sample.null_parameters() if start is None else start
    solution = minimise(sample, newton, start, tolerance, max_steps=20)
    return (solution.parameters, newton) if solution.status is Status.CONVERGED else None
