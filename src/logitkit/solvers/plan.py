"""Choose the solver's methods by their estimated cost. The precision never depends on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, NamedTuple

from logitkit._utils.arrays import Floats
from logitkit.core import MemorySource, Objective, Penalty
from logitkit.core.matrix.dense import dense_row_costs
from logitkit.solvers import sampling
from logitkit.solvers.hessians import (
    Curvature,
    diagonal_hessian,
    exact_hessian,
    shared_gram_hessian,
)

MILLISECOND = 1e6
MAX_MATRIX_SIZE = 4096
# A matrix that costs more passes than this is slower than conjugate gradients without it.
MAX_MATRIX_PASSES = 100

_CALL = 20_000.0  # The interpreter's overhead for one sum, however few the rows.
_LIKELIHOOD = 12.0  # For one score of one row.
_FACTOR = 0.03  # Times the cube of the size.
# The best rung that costs no more steps than this is the first.
_FIRST_COST = 8.0
# Nanoseconds of a step beside its pass: the interpreter, and the descent for each matrix entry.
_STEP = 300_000.0
_DESCENT = 1.5
# From this many columns, single precision about halves the time of a Hessian.
_FLOAT32_FROM = 256
# Up to this many parameters, a linear solve at each step costs less than a pass that it saves.
_SOLVE_EACH_STEP = 300


@dataclass(frozen=True, slots=True)
class Costs:
    gradient: float
    gram: float
    hessian: float
    shared_gram: float  # These two include factorising.
    newton: float

    @classmethod
    def of(cls, objective: Objective) -> "Costs":
        n, k, row = objective.n_rows, objective.family.n_etas, objective.source.row_costs
        gradient = _CALL + n * (k * _LIKELIHOOD + row.products * (k + 3) / 4)
        product = _CALL + n * row.gram
        gram, hessian = gradient + product, k * gradient + k * (k + 1) / 2 * product
        shared_gram = gram + _FACTOR * objective.n_columns**3
        return cls(gradient, gram, hessian, shared_gram, hessian + _FACTOR * objective.size**3)

    def allow_matrix(self, size: int, cost: float) -> bool:
        budget = max(MAX_MATRIX_PASSES * self.gradient, 50 * MILLISECOND)
        return size <= MAX_MATRIX_SIZE and cost <= budget


@dataclass(frozen=True, slots=True)
class SolverPlan:
    """The methods of one solve, each going on from the last. One that fails is passed over."""

    method: Literal["Newton", "Newton-CG", "proximal Newton", "coordinate descent"]
    uses_threads: bool
    uses_working_sets: bool = False
    starts_from_sample: bool = False
    lbfgs_passes: float = 0.0  # L-BFGS goes first, unless it would need more passes than these.
    # For L-BFGS if no sample gives it a Hessian, and for conjugate gradients.
    preconditioner: Literal["diagonal", "Gram matrix", "sampled Gram matrix"] | None = None
    cg_preconditioner: Literal["diagonal", "Gram matrix"] = "diagonal"

    def __str__(self) -> str:
        has_lbfgs = self.lbfgs_passes and (self.starts_from_sample or self.preconditioner)
        steps = {
            "a fit to a sample of the rows": self.starts_from_sample,
            "working sets of columns": self.uses_working_sets,
            "L-BFGS": has_lbfgs,
            self.method: True,
        }
        return ", then ".join(step for step, is_taken in steps.items() if is_taken)


def make_plan(objective: Objective, penalties: Sequence[Penalty]) -> SolverPlan:
    costs, first = Costs.of(objective), penalties[0]
    uses_threads, is_slow = costs.newton >= MILLISECOND / 2, costs.newton > 2 * MILLISECOND
    # Along a path, the proximal method carries its Hessian from one penalty to the next.
    reuse_pays = len(penalties) > 1 and uses_threads and objective.size <= _SOLVE_EACH_STEP
    if first.nonsmooth or (reuse_pays and not first.blocks):
        return SolverPlan(
            "coordinate descent" if suits_columns(objective) else "proximal Newton",
            uses_threads,
            bool(first.nonsmooth) and costs.newton > max(12 * costs.gradient, MILLISECOND),
            is_slow and sampling.suits_fit(objective),
        )
    passes, has_hessian = (
        costs.newton / costs.gradient,
        costs.allow_matrix(objective.size, costs.newton),
    )
    plan = SolverPlan("Newton" if has_hessian else "Newton-CG", uses_threads)
    if costs.allow_matrix(objective.n_columns, 10 * costs.shared_gram):
        plan = replace(plan, cg_preconditioner="Gram matrix")
    if not is_slow:
        return plan
    plan = replace(plan, starts_from_sample=passes < 12 and sampling.suits_fit(objective))
    # Where a pass is mostly the fetching of rows, it may as well find the Hessian.
    if not (has_hessian and passes < 1.5):
        plan = replace(plan, lbfgs_passes=3 * passes if has_hessian else MAX_MATRIX_PASSES)
    if passes < 4:
        return plan
    if not costs.allow_matrix(objective.n_columns, costs.shared_gram):
        return replace(plan, preconditioner="diagonal")
    is_sampled = sampling.suits_gram(objective)
    return replace(plan, preconditioner="sampled Gram matrix" if is_sampled else "Gram matrix")


def suits_columns(objective: Objective) -> bool:
    """Whether a sparse matrix in memory is too wide for a Hessian."""
    source, costs = objective.source, Costs.of(objective)
    is_sparse = source.row_costs.products < dense_row_costs(objective.n_columns).products / 4
    has_hessian = costs.allow_matrix(objective.size, costs.newton)
    return isinstance(source, MemorySource) and is_sparse and not has_hessian


class HessianApproximation(NamedTuple):
    measure: Callable[[Floats], Curvature]
    steps: float  # Its cost.
    is_exact: bool = False
    sample: Callable[[], Objective] | None = None  # If it is good enough to be fitted.


def diagonal_approximation(objective: Objective) -> HessianApproximation:
    return HessianApproximation(partial(diagonal_hessian, objective), 2.5)


def hessian_options(objective: Objective) -> list[HessianApproximation]:
    costs = Costs.of(objective)
    has_classes = objective.family.n_etas > 1
    step = costs.gradient + _STEP + _DESCENT * min(objective.size, 1000) ** 2
    gram, hessian = costs.gram / step, costs.hessian / step
    sample = cache(lambda: sampling.sample(objective)[0])
    fitted = sample if sampling.suits_fit(objective) else None

    approximations = [diagonal_approximation(objective)]
    if objective.n_columns <= MAX_MATRIX_SIZE:
        if sampling.suits_gram(objective):
            cost = 1 + sampling.share(objective) * gram
            approximations.append(
                HessianApproximation(
                    lambda at: shared_gram_hessian(sample(), at), cost, False, fitted
                )
            )
        if has_classes:
            approximations.append(
                HessianApproximation(partial(shared_gram_hessian, objective), gram)
            )
    if objective.size <= MAX_MATRIX_SIZE:
        if has_classes and fitted:
            cost = 1 + sampling.share(objective) * hessian
            approximations.append(
                HessianApproximation(lambda at: exact_hessian(sample(), at), cost, False, fitted)
            )
        if objective.n_columns >= _FLOAT32_FROM and not has_classes:
            approximations.append(
                HessianApproximation(partial(exact_hessian, objective, float32=True), hessian / 2)
            )
        approximations.append(
            HessianApproximation(partial(exact_hessian, objective), hessian, is_exact=True)
        )

    # Where a cheaper matrix is to be had, the exact Hessian waits until it is shown to be needed.
    starters = (
        approximations[:-1]
        if len(approximations) > 2 and approximations[-1].is_exact and hessian > 2
        else approximations
    )
    first = max(
        index for index, approximation in enumerate(starters) if approximation.steps <= _FIRST_COST
    )
    return approximations[first:]
