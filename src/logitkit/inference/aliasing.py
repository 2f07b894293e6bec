"""Find the columns that earlier ones determine."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.families import Binomial
from logitkit.inference.problem import Problem
from logitkit.solvers import Cholesky, Objective, Penalty

# The least share of a column's squared size that must be its own. R's glm asks for the same.
_ALIASED = 1e-22
# Columns that are this clearly independent on a sample are independent on all rows.
_CLEARLY_INDEPENDENT = 1e-6
_SAMPLE_ROWS_PER_COLUMN = 20


def aliased_columns(problem: Problem) -> Mask:
    """In the recipe's order. The columns' units do not matter."""
    n, p = problem.source.shape
    # At zero, a binomial Hessian is the Gram matrix of a column of ones and the columns.
    source = problem.source.changed(lambda b: replace(b, labels=b.labels * 0, offsets=None))
    objective, zero = Objective(source, Binomial(), Penalty.none(p)), np.zeros(p + 1)
    order = np.append(0, 1 + np.argsort(problem.order))
    free = (order > 0) | problem.intercept

    def gram(objective: Objective) -> Floats:
        return objective.hessian(zero)[np.ix_(order, order)]

    # A sample must be large to hold every level of a category.
    share = max(_SAMPLE_ROWS_PER_COLUMN * (p + 1) / n, 0.1 if source.n_centrable < p else 0.001)
    if share < 0.2:
        sample = source.sample(lambda block: np.full(len(block.labels), share))
        if Cholesky(gram(objective.on(sample)), free, _CLEARLY_INDEPENDENT).is_complete:
            return np.zeros(p, dtype=bool)

    whole = gram(objective)
    if not (factor := Cholesky(whole, free)).is_doubtful:
        return factor.dropped[1:]
    times, back = objective.hessian_operator(zero), np.argsort(order)
    return Cholesky.checked(whole, free, lambda v: times(v[back])[order], _ALIASED).dropped[1:]
