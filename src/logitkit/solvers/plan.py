"""Choose the solver's methods and Hessian approximations by their estimated cost.

Costs are in nanoseconds unless stated. The precision of a fit never depends on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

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
_LIKELIHOOD = 12.0  # For one linear predictor of one row.
_FACTOR = 0.03  # A Cholesky factorisation costs this times the cube of the size.
# The proximal method starts with the best approximation that costs at most this many steps.
_FIRST_COST = 8.0
# A proximal step's cost beside its pass: the interpreter, and coordinate descent per matrix entry.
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


class SolverPlan(NamedTuple):
    """The methods of one solve, each starting where the last ended. One that fails is skipped."""

    method: Literal["Newton", "Newton-CG", "proximal Newton", "coordinate descent"]
    uses_threads: bool
    uses_working_sets: bool = False
    starts_from_sample: bool = False
    lbfgs_passes: float = 0.0  # L-BFGS goes first, unless it would need more passes than these.
    # Preconditioners for L-BFGS, if no sample gives it a Hessian, and for conjugate gradients.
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
            "coordinate descent" if is_wide_sparse(objective) else "proximal Newton",
            uses_threads,
            bool(first.nonsmooth) and costs.newton > max(12 * costs.gradient, MILLISECOND),
            is_slow and sampling.suits_fit(objective),
        )
    if not is_slow:
        return SolverPlan("Newton", uses_threads)
    passes = costs.newton / costs.gradient
    has_hessian = costs.allow_matrix(objective.size, costs.newton)
    plan = SolverPlan(
        "Newton" if has_hessian else "Newton-CG",
        uses_threads,
        starts_from_sample=passes < 12 and sampling.suits_fit(objective),
    )
    if costs.allow_matrix(objective.n_columns, 10 * costs.shared_gram):
        plan = plan._replace(cg_preconditioner="Gram matrix")
    # Where fetching the rows dominates a pass, the Hessian is almost free, so skip L-BFGS.
    if not (has_hessian and passes < 1.5):
        plan = plan._replace(lbfgs_passes=3 * passes if has_hessian else MAX_MATRIX_PASSES)
    if passes < 4:
        return plan
    if not costs.allow_matrix(objective.n_columns, costs.shared_gram):
        return plan._replace(preconditioner="diagonal")
    is_sampled = sampling.suits_gram(objective)
    return plan._replace(preconditioner="sampled Gram matrix" if is_sampled else "Gram matrix")


def is_wide_sparse(objective: Objective) -> bool:
    """Whether the matrix is sparse, in memory, and too wide for a Hessian."""
    source, costs = objective.source, Costs.of(objective)
    is_sparse = source.row_costs.products < dense_row_costs(objective.n_columns).products / 4
    has_hessian = costs.allow_matrix(objective.size, costs.newton)
    return isinstance(source, MemorySource) and is_sparse and not has_hessian


class HessianApproximation(NamedTuple):
    compute: Callable[[Floats], Curvature]
    cost: float  # In proximal steps.
    is_exact: bool = False
    sample: Callable[[], Objective] | None = None  # Its sample, if large enough to fit.


def diagonal_approximation(objective: Objective) -> HessianApproximation:
    return HessianApproximation(partial(diagonal_hessian, objective), 2.5)


def hessian_approximations(objective: Objective) -> list[HessianApproximation]:
    """List the approximations that the proximal method may use, from the crudest to the best."""
    costs = Costs.of(objective)
    is_multinomial = objective.family.n_etas > 1
    step = costs.gradient + _STEP + _DESCENT * min(objective.size, 1000) ** 2
    gram, hessian = costs.gram / step, costs.hessian / step
    sample = cache(lambda: sampling.sample(objective)[0])
    fitted = sample if sampling.suits_fit(objective) else None

    fraction, options = sampling.fraction(objective), [diagonal_approximation(objective)]

    def add(*fields: Any, **named: Any) -> None:
        options.append(HessianApproximation(*fields, **named))

    if objective.n_columns <= MAX_MATRIX_SIZE:
        if sampling.suits_gram(objective):
            add(lambda at: shared_gram_hessian(sample(), at), 1 + fraction * gram, sample=fitted)
        if is_multinomial:
            add(partial(shared_gram_hessian, objective), gram)
    if objective.size <= MAX_MATRIX_SIZE:
        if is_multinomial and fitted:
            add(lambda at: exact_hessian(sample(), at), 1 + fraction * hessian, sample=fitted)
        if objective.n_columns >= _FLOAT32_FROM and not is_multinomial:
            add(partial(exact_hessian, objective, float32=True), hessian / 2)
        add(partial(exact_hessian, objective), hessian, is_exact=True)

    # Where a cheaper matrix is available, the exact Hessian waits until it is shown to be needed.
    defers_exact = len(options) > 2 and options[-1].is_exact and hessian > 2
    candidates = options[:-1] if defers_exact else options
    first = max(index for index, option in enumerate(candidates) if option.cost <= _FIRST_COST)
    return options[first:]
