"""Intervals and tests for coefficients that separation leaves unbounded, where Wald's fail."""

from math import inf, sqrt

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.firth import work_of
from logitkit.inference.local import Profiled, localised
from logitkit.inference.profile import Profile
from logitkit.inference.restarts import Restarts
from logitkit.normal import two_sided_p
from logitkit.progress import announce
from logitkit.solvers import Cholesky, Objective
from logitkit.solvers.objective import Point

# Up to this work over all the contrasts, each is profiled on every row.
_SMALL_WORK = 1.5e6
# Unless all are asked for, they are profiled until this is spent, which takes about ten seconds.
_MAX_WORK = 2e7


def profile_separated(
    objective: Objective,
    best: Point,
    factor: Cholesky,
    contrasts: Floats,
    z: float,
    unit_weight: float,
    restarts: Restarts,
    wants_all: bool,
) -> tuple[Floats, Floats]:
    """Profile limits (2, r) and penalised likelihood-ratio p-values; NaN where not found."""
    limits, p_values = np.full((2, len(contrasts)), np.nan), np.full(len(contrasts), np.nan)
    if work_of(objective) * len(contrasts) <= _SMALL_WORK:
        problems = (Profiled(objective, best, factor, contrast) for contrast in contrasts)
    else:
        problems = (own for own in localised(objective, best, factor, contrasts, unit_weight))
    budget, reach = inf if wants_all else _MAX_WORK, z * sqrt(unit_weight)
    on_all_rows = {}
    for at, own in enumerate(problems):
        if (budget := budget - work_of(own.objective)) < 0:
            break
        announce(f"Profiling separated term {at + 1} of {len(contrasts)}")
        profile = Profile(*own, restarts if own.objective is objective else Restarts())
        p_values[at] = two_sided_p(sqrt(2 * profile.rise_at_zero() / unit_weight))
        limits[:, at] = profile.limit(-reach), profile.limit(reach)
        if own.objective is objective:
            on_all_rows[at] = profile
    for at, profile in on_all_rows.items():  # A later search may show that a limit was short.
        limits[:, at] = profile.limit(-reach), profile.limit(reach)
    return limits, p_values
