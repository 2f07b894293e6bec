"""The route for a smooth objective: cheap methods first, each going on from the last."""

from functools import partial

from logitkit.arrays import Floats
from logitkit.solvers import preconditioners, sampling
from logitkit.solvers.driver import FLAT, Solution, Status, Stepper, minimise
from logitkit.solvers.newton import Newton
from logitkit.solvers.objective import Objective
from logitkit.solvers.outliers import without_outliers
from logitkit.solvers.plan import SolverPlan
from logitkit.solvers.preconditioners import Preconditioner
from logitkit.solvers.quasi_newton import QuasiNewton
from logitkit.solvers.truncated_newton import TruncatedNewton


def minimise_smooth(
    plan: SolverPlan, objective: Objective, start: Floats | None, tolerance: float, max_steps: int
) -> Solution:
    trace: list[float] = []
    if plan.starts_from_sample and (fitted := _fit_sample(objective, start)):
        start = fitted[0] if start is None else start
        inverse = preconditioners.from_factor(fitted[1].latest_factor())
    else:
        start = objective.null_parameters() if start is None else start
        inverse = _preconditioner(plan.preconditioner, objective, start)
    if inverse is not None and plan.lbfgs_passes:
        quasi_newton = QuasiNewton(objective, inverse, tolerance, plan.lbfgs_passes)
        solution = minimise(objective, quasi_newton, start, tolerance, max_steps)
        done = solution.status is Status.CONVERGED and tolerance > FLAT
        if done or solution.status in (Status.NOT_FINITE, Status.OUT_OF_STEPS):
            return solution
        start, trace = solution.parameters, solution.trace
    method: Stepper = Newton(objective, tolerance)
    if plan.method == "Newton-CG":
        method = TruncatedNewton(objective, partial(_for_cg, plan, objective), tolerance)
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


def _preconditioner(kind: str | None, objective: Objective, at: Floats) -> Preconditioner | None:
    if kind == "diagonal":
        return preconditioners.diagonal(objective, at)
    rows = sampling.sample(objective)[0] if kind == "sampled Gram matrix" else objective
    return None if kind is None else preconditioners.shared_gram(rows, at)


def _for_cg(plan: SolverPlan, objective: Objective, at: Floats) -> Preconditioner:
    found = _preconditioner(plan.cg_preconditioner, objective, at)
    return found or preconditioners.diagonal(objective, at)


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
