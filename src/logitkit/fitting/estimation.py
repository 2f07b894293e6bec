"""Choose how a study is estimated, and estimate it."""

from dataclasses import dataclass, field
from math import inf

import numpy as np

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


def estimate(study: Study, plan: Plan, terms: list[str], refit: Refit | None) -> Estimation:
    options = study.options
    begin("Fitting")
    if options.is_penalised:
        check_named_terms(study)
        return _penalised(study, plan, options.C or inf, options.l1_ratio, refit)
    cov = None if refit else _covariance(study)
    obstacle = _obstacle_to_firth(study, len(terms))
    if options.method == "firth" and obstacle:
        raise InputError(f"Firth's method cannot serve {obstacle}. Use a penalty: C='cv'.")
    if len(terms) > max(study.rows.n_rows, _SURELY_TOO_MANY) and options.method == "auto":
        return _by_ridge(study, plan, obstacle or _TOO_MANY, refit)
    _check_size(study, terms)

    attempts = [unpenalised.maximise(study, problem, terms, refit) for problem in study.problems]
    masks = [attempt.separating for attempt in attempts if attempt.separating is not None]
    if not masks:
        return _unpenalised(study, attempts, options.method == "firth", cov)
    separated = [terms[place] for place in np.flatnonzero(np.any(masks, axis=0))]
    if options.method == "ml":
        raise InputError(
            f"The classes are separated by {listing(separated)}, so maximum likelihood has no "
            "finite estimates. Leave method at 'auto', leave out those terms, or merge rare levels."
        )
    if obstacle:
        result = _by_ridge(study, plan, obstacle, refit)
    elif cov in ("model", None):
        result = _unpenalised(study, attempts, True, cov)
    else:
        result = _unpenalised(study, attempts, True, None)
        result.notes = [
            "Robust errors are not defined under separation, so there are none. To get them, leave "
            "out the separating columns, or merge their rare levels."
        ]
    result.separated = separated
    result.separation = "complete" if all(a.is_complete for a in attempts) else "quasi-complete"
    return result


def _check_size(study: Study, terms: list[str]) -> None:
    if len(terms) > MAX_COEFFICIENTS:
        raise InputError(
            f"With over {MAX_COEFFICIENTS:,} terms a fit needs a penalty. Set C to 'cv'."
        )
    if study.options.ci == "profile" and study.problems[0].objective().size > _MAX_PROFILED:
        raise InputError(f"ci='profile' is limited to {_MAX_PROFILED:,} coefficients. Use 'wald'.")


def _unpenalised(
    study: Study, attempts: list[unpenalised.Attempt], use_firth: bool, cov: str | None
) -> Estimation:
    stages = [unpenalised.estimates(study, attempt, use_firth, cov) for attempt in attempts]
    doubts = _doubts(study, attempts, stages, cov)
    return Estimation("firth" if use_firth else "ml", stages, cov, notes=doubts)


def _doubts(
    study: Study, attempts: list[unpenalised.Attempt], stages: list[Estimates], cov: str | None
) -> list[str]:
    doubts, n_clusters = [], study.rows.n_clusters
    if any(attempt.is_flat for attempt in attempts) and study.options.method != "firth":
        doubts.append(
            "The likelihood is almost flat, from an outlier or near separation. Try method='firth'."
        )
    if study.options.descent:
        doubts.append("Separation is not tested under gradient descent.")
    for each in (each for each in stages if each.root is not None):
        defined = np.isfinite(each.values)
        if cov != "model" and np.isnan(each.errors()[defined]).any():
            doubts.append("Some robust errors are null, as the model fits every group exactly.")
        if n_clusters is not None and n_clusters <= defined.sum():
            doubts.append(
                "WARNING: with no more clusters than coefficients, the errors are too small."
            )
        if each.limits is not None and np.isnan(each.limits[:, defined]).any():
            doubts.append("Some profile limits could not be found, and are null.")
    return list(dict.fromkeys(doubts))


def _covariance(study: Study) -> str:
    options, rows = study.options, study.rows
    cov = options.cov or (
        "cluster" if options.cluster else "model" if rows.are_frequencies else "HC0"
    )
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
    if rows.rule == "ordinal":
        return "an ordinal model"
    if rows.rule == "multinomial" and rows.n_classes > _MAX_FIRTH_CLASSES:
        return f"more than {_MAX_FIRTH_CLASSES} classes"
    if rows.rule == "multinomial" and (rows.n_classes - 1) * n_terms > _MAX_FIRTH_COEFFICIENTS:
        return f"a multinomial model with over {_MAX_FIRTH_COEFFICIENTS} coefficients"
    n_rows = rows.class_totals.sum() if rows.are_frequencies else rows.n_rows
    return _TOO_MANY if n_terms > n_rows else ""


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
