"""What an estimator adds to a fit: the classes that had no rows, and warnings."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from logitkit.arrays import Mask
from logitkit.errors import SeparationWarning
from logitkit.families.base import ModelType
from logitkit.families.ordinal import Ordinal
from logitkit.options import Solver
from logitkit.solvers import Status
from logitkit.solvers.shrinkage import Fit

# The intercept of a class with no rows. The optimum is minus infinity, and this gives the same 0.
_NEVER = -1000.0


def with_absent_classes(fit: Fit, present: Mask, model_type: ModelType) -> Fit:
    """Widen a fit of the `present` classes to all, giving the others no chance."""
    if isinstance(model_type, Ordinal):
        inner = fit.intercepts
        edges = np.r_[inner[0] + _NEVER, inner[: present.sum() - 1], inner[-1] - _NEVER]
        thresholds = edges[present.cumsum()[:-1]]
        # Equal thresholds would make a log-probability infinite.
        thresholds += 16 * np.spacing(np.abs(thresholds).max()) * np.arange(len(thresholds))
        return Fit(thresholds, fit.coef, fit.solutions, present)
    fitted, intercepts = present, np.full(len(present), _NEVER)
    if model_type.n_scores < model_type.n_classes:
        # Every row passes an absent class, and none passes the last that is present.
        is_early = np.arange(len(present) - 1) < np.flatnonzero(present)[-1]
        fitted, intercepts = present[:-1] & is_early, np.where(is_early, -_NEVER, _NEVER)
    coef = np.zeros((len(fitted), fit.coef.shape[1]))
    intercepts[fitted], coef[fitted] = fit.intercepts, fit.coef
    return Fit(intercepts, coef, fit.solutions, present)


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
