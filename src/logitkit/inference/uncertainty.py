"""Give estimates their errors, limits and tests, each by a method that holds for that term."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.features.dataset import Dataset
from logitkit.inference.covariance import sandwich_root
from logitkit.inference.estimates import Estimates
from logitkit.inference.firth import Firth
from logitkit.inference.jackknife import jackknife_root
from logitkit.inference.problem import Problem
from logitkit.inference.profile import profile_limits
from logitkit.inference.restarts import Restarts
from logitkit.inference.separated_terms import profile_separated
from logitkit.normal import critical_value
from logitkit.options import FitOptions
from logitkit.solvers import Cholesky, Objective
from logitkit.solvers.objective import Point

_ROUNDING = 1e-6


class Separation(NamedTuple):
    terms: Mask  # A smallest set of the reported terms that separates the classes.
    is_complete: bool
    directions: Floats  # (d, parameters): those in which the likelihood has no maximum.
    unbounded: Mask  # (equations, terms): the coefficients that any of them moves.


class Optimum(NamedTuple):
    problem: Problem
    objective: Objective
    point: Point  # With its Hessian.
    restarts: Restarts
    separation: Separation | None


def add_uncertainty(
    found: Estimates, optimum: Optimum, cov: str, rows: Dataset, options: FitOptions
) -> None:
    problem, objective, point, restarts, separation = optimum
    assert point.hessian is not None
    factor = objective.factor(point.parameters, point.hessian)
    if not factor.is_complete:
        return
    is_defined = np.isfinite(found.values)
    is_separated = is_defined & (separation is not None and separation.unbounded)
    if cov != "model":
        _add_robust_root(found, optimum, factor, cov, rows)
        found.has_error &= ~is_separated
        return
    # As in R, cov="model" takes weights at face value, but a prior must be measured against them.
    unit = rows.unit_weight if isinstance(objective, Firth) or separation is not None else 1.0
    found.root = problem.reported(factor.inverse_root() * sqrt(unit))
    is_profiled = is_defined & ~is_separated & (options.ci == "profile")
    if not (is_profiled | is_separated).any():
        return
    z, contrasts = critical_value(options.level), problem.reported(np.eye(objective.size))
    found.limits = np.full((2, *is_defined.shape), np.nan)
    if separation is not None:
        # The terms that are named come first, in case there is no time for all.
        equations, terms = np.nonzero(is_separated)
        order = np.argsort(~separation.terms[terms], kind="stable")
        equations, terms = equations[order], terms[order]
        chosen = contrasts[:, equations, terms].T
        wants_all = options.ci == "profile"
        found.limits[:, equations, terms], p_values = profile_separated(
            objective, point, factor, chosen, z, unit, restarts, wants_all
        )
        places = zip(equations.tolist(), terms.tolist(), strict=True)
        found.lr_tests = dict(zip(places, p_values.tolist(), strict=True))
    if is_profiled.any():
        chosen = contrasts[:, is_profiled].T
        limits = profile_limits(objective, point, factor, chosen, z * sqrt(unit), restarts)
        found.limits[:, is_profiled] = limits


def _add_robust_root(
    found: Estimates, optimum: Optimum, factor: Cholesky, cov: str, rows: Dataset
) -> None:
    """Residuals say nothing of a direction that is separated, or that one cluster decides.

    Its terms get no error. The model's own variance is added along it, so that predictions and
    averages which depend on it a little are not taken as certain.
    """
    problem, objective, point, _, separation = optimum
    plain = objective.plain if isinstance(objective, Firth) else objective
    directions: Floats = np.zeros((0, objective.size))
    if cov == "jackknife":
        root, directions = jackknife_root(plain, point, np.asarray(rows.cluster_codes))
    else:
        at = found.solution.parameters
        root = sandwich_root(plain, at, factor, cov, rows, separation is not None)
    found.root = problem.reported(root)
    by_model = np.hypot.reduce(problem.reported(factor.inverse_root())) * sqrt(rows.unit_weight)
    # Where scores cancel exactly within every group, a sandwich holds only rounding error.
    found.has_error = np.hypot.reduce(found.root) > _ROUNDING * by_model
    found.root *= found.has_error
    if separation is not None:
        directions = np.vstack([directions, separation.directions])
    if len(directions):
        information = Cholesky(directions @ np.asarray(point.hessian) @ directions.T, None, 1e-10)
        along = problem.reported(information.inverse_root() @ directions) * sqrt(rows.unit_weight)
        found.has_error &= np.hypot.reduce(along) <= sqrt(_ROUNDING) * by_model
        found.root = np.concatenate([found.root, along])
