"""The ways of measuring an objective's curvature that are worth their cost, cheapest first."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from logitkit.arrays import Floats
from logitkit.solvers import curvature, sampling
from logitkit.solvers.costs import MAX_MATRIX_SIZE, Costs
from logitkit.solvers.curvature import Curvature
from logitkit.solvers.objective import Objective

# The best rung that costs no more steps than this is the first.
_FIRST_COST = 8.0
# Nanoseconds of a step beside its pass: the interpreter, and the descent for each matrix entry.
_STEP = 300_000.0
_DESCENT = 1.5
# From this many columns, single precision about halves the time of a Hessian.
_ROUGH_FROM = 256


class Rung(NamedTuple):
    measure: Callable[[Floats], Curvature]
    steps: float  # Its cost.
    is_exact: bool = False
    sample: Callable[[], Objective] | None = None  # If it is good enough to be fitted.


def diagonal_rung(objective: Objective) -> Rung:
    return Rung(partial(curvature.diagonal, objective), 2.5)


def ladder(objective: Objective) -> list[Rung]:
    costs = Costs.of(objective)
    has_classes = objective.family.n_scores > 1
    step = costs.gradient + _STEP + _DESCENT * min(objective.size, 1000) ** 2
    gram, hessian = costs.gram / step, costs.hessian / step
    sample = cache(lambda: sampling.sample(objective)[0])
    fitted = sample if sampling.suits_fit(objective) else None

    rungs = [diagonal_rung(objective)]
    if objective.n_columns <= MAX_MATRIX_SIZE:
        if sampling.suits_gram(objective):
            cost = 1 + sampling.share(objective) * gram
            rungs.append(Rung(lambda at: curvature.shared_gram(sample(), at), cost, False, fitted))
        if has_classes:
            rungs.append(Rung(partial(curvature.shared_gram, objective), gram))
    if objective.size <= MAX_MATRIX_SIZE:
        if has_classes and fitted:
            cost = 1 + sampling.share(objective) * hessian
            rungs.append(Rung(lambda at: curvature.exact(sample(), at), cost, False, fitted))
        if objective.n_columns >= _ROUGH_FROM and not has_classes:
            rungs.append(Rung(partial(curvature.exact, objective, rough=True), hessian / 2))
        rungs.append(Rung(partial(curvature.exact, objective), hessian, is_exact=True))

    # Where a cheaper matrix is to be had, the exact Hessian waits until it is shown to be needed.
    starters = rungs[:-1] if len(rungs) > 2 and rungs[-1].is_exact and hessian > 2 else rungs
    first = max(place for place, rung in enumerate(starters) if rung.steps <= _FIRST_COST)
    return rungs[first:]
