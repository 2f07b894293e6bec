"""Solutions as an estimator's coefficients, and back."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from logitkit.arrays import Floats, Mask
from logitkit.errors import SeparationWarning
from logitkit.families import Rule
from logitkit.options import Solver
from logitkit.solvers import Objective, Solution, Status

# The intercept of a class with no rows. The optimum is minus infinity, and this gives the same 0.
_NEVER = -1000.0


@dataclass(slots=True)
class Fit:
    intercepts: Floats
    coef: Floats
    solutions: Sequence[Solution]  # One for each stage.
    present: Mask | None = None  # Which classes had rows, if not all.

    @property
    def converged(self) -> bool:
        return all(solution.status is Status.CONVERGED for solution in self.solutions)

    @property
    def n_iter(self) -> int:
        return max(len(solution.trace) for solution in self.solutions)


def starts(objectives: list[Objective], start: Fit | None) -> Sequence[Floats | None]:
    n_stages = len(objectives)
    if start is None or start.intercepts.size + start.coef.size != n_stages * objectives[0].size:
        return [None] * n_stages
    intercepts = start.intercepts * objectives[0].has_intercepts
    return list(map(Objective.join, np.split(intercepts, n_stages), np.split(start.coef, n_stages)))


def assembled(objectives: list[Objective], solutions: Sequence[Solution], balance: bool) -> Fit:
    parts = [
        o.split(o.balanced(s.parameters) if balance else s.parameters)
        for o, s in zip(objectives, solutions, strict=True)
    ]
    intercepts, coef = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    return Fit(intercepts, coef, solutions)


def with_absent_classes(fit: Fit, present: Mask, rule: Rule) -> Fit:
    """Widen a fit of the `present` classes to all, giving the others no chance."""
    if rule == "ordinal":
        inner = fit.intercepts
        edges = np.r_[inner[0] + _NEVER, inner[: present.sum() - 1], inner[-1] - _NEVER]
        thresholds = edges[present.cumsum()[:-1]]
        # Equal thresholds would make a log-probability infinite.
        thresholds += 16 * np.spacing(np.abs(thresholds).max()) * np.arange(len(thresholds))
        return Fit(thresholds, fit.coef, fit.solutions, present)
    fitted, intercepts = present, np.full(len(present), _NEVER)
    if rule in ("binomial", "cascade"):
        # Every row passes an absent class, and none passes the last that is present.
        is_early = np.arange(len(present) - 1) < np.flatnonzero(present)[-1]
        fitted, intercepts = present[:-1] & is_early, np.where(is_early, -_NEVER, _NEVER)
    coef = np.zeros((len(fitted), fit.coef.shape[1]))
    intercepts[fitted], coef[fitted] = fit.intercepts, fit.coef
    return Fit(intercepts, coef, fit.solutions, present)


def unfitted(objective: Objective) -> Solution:
    """Where the rows say nothing of the coefficients, the penalty takes them to zero."""
    parameters = objective.feasible(np.zeros(objective.size))
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(objective.evaluate(parameters).gradient).all()
    return Solution(parameters, Status.CONVERGED if is_finite else Status.NOT_FINITE, [0.0])


def warn_unless_converged(fits: Sequence[Fit], solver: Solver) -> None:
    statuses = {solution.status for fit in fits for solution in fit.solutions}
    if Status.DIVERGING in statuses:
        message = (
            "The classes are separated, so with no penalty the coefficients grow without end. "
            "Use a finite C."
        )
        warnings.warn(message, SeparationWarning, stacklevel=3)
    elif Status.OUT_OF_STEPS in statuses:
        message = "The fit did not converge in max_iter steps. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.OVERSHOT in statuses:
        message = "The descent diverges: its loss has risen. Lower learning_rate, or scale X."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.SHORT in statuses and isinstance(solver, str):
        message = "The descent did not converge. Scale the columns, or use solver='auto'."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif Status.STALLED in statuses:
        message = "Rounding error kept the fit from converging. Check X for extreme values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
