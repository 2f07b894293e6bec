"""Choose the estimation method: maximum likelihood, Firth's method or a penalty."""

from math import inf

import numpy as np

from logitkit._utils.errors import InputError, listing
from logitkit.checks.sizes import small_groups
from logitkit.design.learn.spec import MAX_COEFFICIENTS, DesignPlan
from logitkit.estimation.penalised import Penalised, check_named_terms
from logitkit.estimation.problem import Method, Problem, Refit
from logitkit.estimation.unpenalised import FirthMethod, MaximumLikelihood, PartialRidge, maximise
from logitkit.inference.covariance import choose_covariance

# With so many more terms than rows, maximum likelihood is not even tried.
_SURELY_TOO_MANY = 1000
# Firth's cost per row is quadratic in the number of classes, and a step on many coefficients of
# rare classes can take minutes.
_MAX_FIRTH_CLASSES = 50
_MAX_FIRTH_COEFFICIENTS = 600
_MAX_PROFILED = 1000
# With no more rows per level than this, estimates are too large by a quarter or more.
_MIN_ROWS_PER_LEVEL = 5
_TOO_MANY = "more terms than rows"
_INSTEAD = "Firth's method cannot serve {}, so {}"


def choose_method(
    problem: Problem, plan: DesignPlan, refit: Refit | None, why_imputed: str | None
) -> Method:
    """Without a penalty, the likelihood is maximised first, to test for separation."""
    options, n_terms = problem.options, len(problem.terms)
    if options.is_penalised:
        check_named_terms(problem)
        return Penalised(options.C or inf, options.l1_ratio, plan, refit)
    covariance = None if refit else choose_covariance(problem.rows, options)
    why_no_errors = why_imputed or _too_many_levels(problem)
    obstacle = _obstacle_to_firth(problem)
    if options.method == "firth" and obstacle:
        raise InputError(f"Firth's method cannot serve {obstacle}. Use a penalty: C='cv'.")
    if n_terms > max(problem.rows.n_rows, _SURELY_TOO_MANY) and options.method == "auto":
        return _ridge_instead(obstacle or _TOO_MANY, plan, refit)
    _check_size(problem)

    maxima = [maximise(problem, subproblem, refit) for subproblem in problem.subproblems]
    masks = [fit.separation.terms for fit in maxima if fit.separation]
    separated = [problem.terms[index] for index in np.flatnonzero(np.any(masks, axis=0))]
    is_complete = all(fit.separation and fit.separation.is_complete for fit in maxima)
    if separated and options.method == "ml":
        raise InputError(
            f"The classes are separated by {listing(separated)}, so maximum likelihood has no "
            "finite estimates. Leave method at 'auto', leave out those terms, or merge rare levels."
        )
    method: Method
    if not separated and options.method != "firth":
        method = MaximumLikelihood(maxima)
    elif not obstacle:
        method = FirthMethod(maxima, is_thorough=refit is None)
    elif obstacle == _TOO_MANY or is_complete:
        method = _ridge_instead(obstacle, plan, refit)
    else:
        method = PartialRidge(maxima, notes=[_INSTEAD.format(obstacle, PartialRidge.remedy)])
    if method.is_maximum:
        method.covariance = None if why_no_errors else covariance
        method.notes += filter(None, [why_no_errors])
    if separated:
        method.separated = separated
        method.separation = "complete" if is_complete else "quasi-complete"
    return method


def _ridge_instead(obstacle: str, plan: DesignPlan, refit: Refit | None) -> Method:
    note = _INSTEAD.format(obstacle, "a cross-validated ridge is used.")
    return Penalised("cv", 0.0, plan, refit, notes=[note])


def _too_many_levels(problem: Problem) -> str | None:
    """Return why standard errors are withheld, or None. Setting `cov` overrides this."""
    small = small_groups(problem.spec, problem.rows, _MIN_ROWS_PER_LEVEL)
    if not small or problem.options.cov is not None:
        return None
    return (
        f"{listing(small)} has a level for every few rows. That biases all the estimates, so they "
        "have no errors or p-values: see the checks."
    )


def _check_size(problem: Problem) -> None:
    if len(problem.terms) > MAX_COEFFICIENTS:
        raise InputError(
            f"With over {MAX_COEFFICIENTS:,} terms a fit needs a penalty. Set C to 'cv'."
        )
    if problem.options.ci == "profile" and problem.subproblems[0].objective().size > _MAX_PROFILED:
        raise InputError(f"ci='profile' is limited to {_MAX_PROFILED:,} coefficients. Use 'wald'.")


def _obstacle_to_firth(problem: Problem) -> str:
    family, n_terms = problem.subproblems[0].family, len(problem.terms)
    if n_terms > problem.rows.sample_size:
        return _TOO_MANY
    if not family.supports("firth"):
        return f"the {family.name} model"
    if family.n_classes > _MAX_FIRTH_CLASSES:
        return f"more than {_MAX_FIRTH_CLASSES} classes"
    if family.n_etas > 1 and (family.n_classes - 1) * n_terms > _MAX_FIRTH_COEFFICIENTS:
        return f"a multinomial model with over {_MAX_FIRTH_COEFFICIENTS} coefficients"
    return ""
