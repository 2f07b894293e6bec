"""Choose how a study is estimated, and estimate it."""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from logitkit.errors import InputError, listing
from logitkit.fitting import unpenalised
from logitkit.fitting.penalised import check_named_terms, choose_penalty, penalised_estimates
from logitkit.fitting.study import Study
from logitkit.inference.estimates import Estimates
from logitkit.learning.recipes import MAX_COEFFICIENTS, Plan
from logitkit.model.record import Search, penalty_name
from logitkit.options import textbook_solver
from logitkit.progress import begin

# With so many more terms than rows, maximum likelihood is not even tried.
_SURELY_TOO_MANY = 1000
# Firth's method costs the square of the classes in each row.
_MAX_FIRTH_CLASSES = 50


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


def estimate(study: Study, plan: Plan, terms: list[str]) -> Estimation:
    options, rows = study.options, study.rows
    begin("Fitting")
    if options.is_penalised:
        check_named_terms(study)
        return _penalised(study, plan, options.C or inf, options.l1_ratio)
    cov, obstacle = (
        "model" if plan.is_fold else _covariance(study),
        _obstacle_to_firth(study, len(terms)),
    )
    if options.method == "firth" and obstacle:
        raise InputError(f"Firth's method cannot serve {obstacle}. Use a penalty: C='cv'.")
    if len(terms) > max(rows.n_rows, _SURELY_TOO_MANY) and options.method == "auto":
        return _by_ridge(study, plan, obstacle)

    if len(terms) > MAX_COEFFICIENTS:
        raise InputError(
            f"With over {MAX_COEFFICIENTS:,} terms a fit needs a penalty. Set C to 'cv'."
        )
    guess = np.array([plan.guesses.get(term, 0.0) for term in terms]) if plan.guesses else None
    attempts = [unpenalised.maximise(study, problem, guess) for problem in study.problems]
    masks = [attempt.separating for attempt in attempts if attempt.separating is not None]
    separated = [terms[place] for place in np.flatnonzero(np.any(masks, axis=0))]
    if masks and options.method == "ml":
        raise InputError(
            f"The classes are separated by {listing(separated)}, so maximum likelihood has no "
            "finite estimates. Leave method at 'auto', leave out those terms, or merge rare levels."
        )
    if masks and obstacle:
        result = _by_ridge(study, plan, obstacle)
    else:
        use_firth, notes = bool(masks) or options.method == "firth", []
        if masks and cov != "model":
            notes.append("Robust errors are not defined under separation, so there are none.")
        errors = None if notes or plan.is_fold else cov  # A refit is only scored.
        stages = [unpenalised.estimates(study, a, use_firth, errors) for a in attempts]
        doubts = _doubts(study, attempts, stages, cov) if not notes else []
        result = Estimation("firth" if use_firth else "ml", stages, errors, notes=notes + doubts)
    if masks:
        is_complete = all(attempt.is_complete for attempt in attempts)
        result.separated, result.separation = (
            separated,
            "complete" if is_complete else "quasi-complete",
        )
    return result


def _doubts(
    study: Study, attempts: list[unpenalised.Attempt], stages: list[Estimates], cov: str
) -> list[str]:
    doubts, n_clusters = [], study.rows.n_clusters
    if any(attempt.is_flat for attempt in attempts) and study.options.method != "firth":
        doubts.append(
            "The likelihood is almost flat, from an outlier or near separation. Try method='firth'."
        )
    if textbook_solver(study.options.solver):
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
    n_rows = rows.class_totals.sum() if rows.are_frequencies else rows.n_rows
    return "more terms than rows" if n_terms > n_rows else ""


def _by_ridge(study: Study, plan: Plan, obstacle: str) -> Estimation:
    result = _penalised(study, plan, "cv", 0.0)
    result.notes.append(
        f"Firth's method cannot serve {obstacle}, so a cross-validated ridge is used."
    )
    return result


def _penalised(study: Study, plan: Plan, C: float | str, l1_ratio: float) -> Estimation:
    chosen, search = choose_penalty(study, plan, l1_ratio) if isinstance(C, str) else (C, None)
    stages = penalised_estimates(study, chosen, l1_ratio)
    if chosen == inf:
        return Estimation("bounded", stages)
    return Estimation(penalty_name(l1_ratio), stages, None, chosen, l1_ratio, search)
