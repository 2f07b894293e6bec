"""Choose how a study is estimated, and estimate it."""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from logitkit.checks.sizes import FEW_CLUSTERS, small_groups
from logitkit.errors import InputError, listing
from logitkit.fitting import unpenalised
from logitkit.fitting.penalised import check_named_terms, penalised_estimates
from logitkit.fitting.search import choose_penalty
from logitkit.fitting.study import Study
from logitkit.fitting.unpenalised import Refit
from logitkit.inference.estimates import Estimates
from logitkit.learning.recipes import MAX_COEFFICIENTS, Plan
from logitkit.model.record import Search, penalty_name
from logitkit.progress import begin

# With so many more terms than rows, maximum likelihood is not even tried.
_SURELY_TOO_MANY = 1000
# Firth's method costs the square of the classes in each row, and a step on many
# coefficients of rare classes can take minutes.
_MAX_FIRTH_CLASSES = 50
_MAX_FIRTH_COEFFICIENTS = 600
_MAX_PROFILED = 1000
# With no more rows to a level than this, estimates are too large by a quarter or more.
_FEWEST_ROWS_PER_LEVEL = 5
_TOO_MANY = "more terms than rows"


@dataclass
class Estimation:
    method: str
    stages: list[Estimates]
    cov: str | None = None
    C: float | None = None
    l1_ratio: float | None = None
    search: Search | None = None
    separated: list[str] = field(default_factory=list)
    separation: str | None = None
    notes: list[str] = field(default_factory=list)


def estimate(
    study: Study, plan: Plan, terms: list[str], refit: Refit | None, why_filled: str | None
) -> Estimation:
    options = study.options
    begin("Fitting")
    if options.is_penalised:
        check_named_terms(study)
        return _penalised(study, plan, options.C or inf, options.l1_ratio, refit)
    cov = None if refit else _covariance(study)
    if why_no_errors := why_filled or _too_many_levels(study):
        cov = None
    obstacle = _obstacle_to_firth(study, len(terms))
    if options.method == "firth" and obstacle:
        raise InputError(f"Firth's method cannot serve {obstacle}. Use a penalty: C='cv'.")
    if len(terms) > max(study.rows.n_rows, _SURELY_TOO_MANY) and options.method == "auto":
        return _by_ridge(study, plan, obstacle or _TOO_MANY, refit)
    _check_size(study, terms)

    attempts = [unpenalised.maximise(study, problem, terms, refit) for problem in study.problems]
    masks = [attempt.separation.terms for attempt in attempts if attempt.separation]
    separated = [terms[place] for place in np.flatnonzero(np.any(masks, axis=0))]
    is_complete = all(attempt.separation and attempt.separation.is_complete for attempt in attempts)
    if separated and options.method == "ml":
        raise InputError(
            f"The classes are separated by {listing(separated)}, so maximum likelihood has no "
            "finite estimates. Leave method at 'auto', leave out those terms, or merge rare levels."
        )
    if not separated and options.method != "firth":
        result = Estimation("ml", [unpenalised.ml_estimates(study, a, cov) for a in attempts], cov)
    elif not obstacle:
        stages = [unpenalised.firth_estimates(study, a, cov, refit is not None) for a in attempts]
        result = Estimation("firth", stages, cov)
    elif obstacle == _TOO_MANY or is_complete:
        result = _by_ridge(study, plan, obstacle, refit)
    else:
        stages = [unpenalised.partial_ridge_estimates(study, a, cov) for a in attempts]
        result = Estimation("partial_ridge", stages, cov)
        result.notes.append(
            f"Firth's method cannot serve {obstacle}, so the separated terms have a normal prior "
            f"with a standard deviation of {unpenalised.PRIOR_DEVIATION}. The others have none."
        )
    if result.C is None:
        result.notes += [*filter(None, [why_no_errors]), *_doubts(study, attempts, result)]
    if separated:
        result.separated = separated
        result.separation = "complete" if is_complete else "quasi-complete"
    return result


def _too_many_levels(study: Study) -> str | None:
    """Why errors are withheld, unless a kind of them is asked for."""
    small = small_groups(study.recipe, study.rows, _FEWEST_ROWS_PER_LEVEL)
    if not small or study.options.cov is not None:
        return None
    return (
        f"{listing(small)} has a level for every few rows. That biases all the estimates, so they "
        "have no errors or p-values: see the checks."
    )


def _check_size(study: Study, terms: list[str]) -> None:
    if len(terms) > MAX_COEFFICIENTS:
        raise InputError(
            f"With over {MAX_COEFFICIENTS:,} terms a fit needs a penalty. Set C to 'cv'."
        )
    if study.options.ci == "profile" and study.problems[0].objective().size > _MAX_PROFILED:
        raise InputError(f"ci='profile' is limited to {_MAX_PROFILED:,} coefficients. Use 'wald'.")


def _doubts(study: Study, attempts: list[unpenalised.Attempt], result: Estimation) -> list[str]:
    doubts, n_clusters = [], study.rows.n_clusters
    if any(attempt.is_flat for attempt in attempts) and study.options.method != "firth":
        doubts.append(
            "The likelihood is almost flat, from an outlier or near separation. Try method='firth'."
        )
    if study.options.descent:
        doubts.append("Separation is not tested under gradient descent.")
    for attempt, each in zip(attempts, result.stages, strict=True):
        if each.root is None:
            continue
        defined = np.isfinite(each.values)
        is_separated = defined & (attempt.separation is not None and attempt.separation.unbounded)
        if result.cov != "model" and is_separated.any():
            doubts.append(
                "Separated terms have no robust errors, since their rows have no residuals to "
                "speak of. To get them, merge their rare levels."
            )
        if result.cov != "model" and np.isnan(each.errors()[defined & ~is_separated]).any():
            doubts.append(
                "Some errors are null, as one cluster alone decides those terms. Merge or remove "
                "the levels that lie in one cluster."
                if result.cov == "jackknife"
                else "Some robust errors are null, as the model fits every group exactly."
            )
        if result.cov == "cluster" and (n_clusters or 0) <= defined.sum():
            doubts.append(
                "WARNING: with no more clusters than coefficients, the errors may be too small. "
                "Use cov='jackknife'."
            )
        if attempt.may_stop_short and each.limits is not None:
            doubts.append(
                "WARNING: Firth's likelihood has several maxima here, so some intervals may be too "
                "narrow. ci='profile' searches longer. Fewer terms, or C='cv', would serve better."
            )
        is_profiled = defined if study.options.ci == "profile" else is_separated
        if each.limits is not None and np.isnan(each.limits[:, is_profiled]).any():
            doubts.append(
                "Some profile limits could not be found, and are null."
                if study.options.ci == "profile"
                else "Some separated terms have no interval or p-value, which would take long to "
                "find. Set ci='profile' to get them."
            )
    return list(dict.fromkeys(doubts))


def _covariance(study: Study) -> str:
    options, rows = study.options, study.rows
    if options.cov is not None:
        cov = options.cov
    elif rows.n_clusters is not None:
        cov = "jackknife" if rows.n_clusters < FEW_CLUSTERS else "cluster"
    else:
        cov = "model" if rows.are_frequencies else "HC0"
    if cov == "HC3" and rows.rule == "ordinal":
        raise InputError("HC3 needs leverages, which an ordinal model lacks. Use cov='HC1'.")
    if options.ci == "profile" and cov != "model":
        raise InputError(
            f"Profile intervals trust the likelihood, which the errors here ({cov}) do not. "
            "Use ci='wald', or cov='model' with no cluster."
        )
    return cov


def _obstacle_to_firth(study: Study, n_terms: int) -> str:
    rows = study.rows
    if n_terms > (rows.class_totals.sum() if rows.are_frequencies else rows.n_rows):
        return _TOO_MANY
    if rows.rule == "ordinal":
        return "an ordinal model"
    if rows.rule == "multinomial" and rows.n_classes > _MAX_FIRTH_CLASSES:
        return f"more than {_MAX_FIRTH_CLASSES} classes"
    if rows.rule == "multinomial" and (rows.n_classes - 1) * n_terms > _MAX_FIRTH_COEFFICIENTS:
        return f"a multinomial model with over {_MAX_FIRTH_COEFFICIENTS} coefficients"
    return ""


def _by_ridge(study: Study, plan: Plan, obstacle: str, refit: Refit | None) -> Estimation:
    result = _penalised(study, plan, "cv", 0.0, refit)
    result.notes.append(
        f"Firth's method cannot serve {obstacle}, so a cross-validated ridge is used."
    )
    return result


def _penalised(
    study: Study, plan: Plan, C: float | str, l1_ratio: float, refit: Refit | None
) -> Estimation:
    search = None
    if isinstance(C, str):
        C, search = choose_penalty(study, plan, l1_ratio, with_paths=refit is None)
    stages = penalised_estimates(study, C, l1_ratio)
    if inf == C:
        return Estimation("bounded", stages)
    return Estimation(penalty_name(l1_ratio), stages, None, C, l1_ratio, search)
