"""The steps of a fit, in order."""

from contextlib import nullcontext
from dataclasses import fields
from inspect import Parameter, signature
from math import inf
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.tables import open_table
from logitkit.errors import InputError, counted
from logitkit.features.target import Target
from logitkit.fitting.penalised import check_named_terms, choose_penalty, penalised_estimates
from logitkit.fitting.study import Study, check_terms
from logitkit.fitting.unpenalised import likelihood_estimates
from logitkit.inference.estimates import Estimates
from logitkit.inference.likelihood import fit_measures
from logitkit.learning.classes import find_class
from logitkit.learning.gathering import Gathered, gather
from logitkit.learning.recipes import learn_recipe
from logitkit.model import Model
from logitkit.model.record import Equation, Record, Statistics, intercept_names
from logitkit.options import FitOptions, describe, textbook_solver
from logitkit.progress import announce
from logitkit.solvers import Status
from logitkit.solvers.driver import combined_trace
from logitkit.threads import worker_threads

_PENALTIES = {0.0: "ridge", 1.0: "lasso"}
_CURVE_POINTS = 200


def fit(data: Any, formula: str | None = None, **options: Any) -> Model:
    """Fit a logistic regression to a table, by `target=` or by formula.

    `data` is the path of a CSV or Parquet file, or a pandas, Polars or Arrow frame. `formula` is
    like "low ~ log(lwt) + C(race) + smoke:age". A mistake in either raises `InputError`.
    """
    settings = FitOptions.checked(**options)
    if formula is not None and not isinstance(formula, str):
        raise InputError(f"formula must be text like 'y ~ x', not {type(formula).__name__}.")
    table = open_table(data, settings)
    with np.errstate(all="ignore"), worker_threads() if table.is_large else nullcontext():
        gathered = gather(table, formula, settings)
        return Model(_estimate(gathered, settings))


def _estimate(gathered: Gathered, options: FitOptions) -> Record:
    announce("Preparing the terms")
    rows, target = gathered.rows, gathered.target
    recipe = learn_recipe(gathered.plan, rows)
    check_terms(rows, recipe, intercept_names(target, rows.rule, recipe) + recipe.column_names)
    study = Study(recipe, rows, options, _reference(target, options))

    C, search, cov = options.C, None, None
    if options.is_penalised:
        check_named_terms(study)
        if C == "cv":
            C, search = choose_penalty(study, gathered.plan, options.l1_ratio)
        found = penalised_estimates(study, float(C or inf), options.l1_ratio)
        method = "bounded" if C in (None, inf) else _PENALTIES.get(options.l1_ratio, "elastic_net")
    else:
        method, cov = "ml", "model" if rows.are_frequencies else "HC0"
        found = [likelihood_estimates(study, problem, cov) for problem in study.problems]

    aliased = {recipe.column_names[j]: 0 for each in found for j in np.flatnonzero(each.aliased)}
    has_penalty = C not in (None, inf)
    statistics = Statistics(
        **fit_measures(study.link, study.problems, found, rows, not options.is_penalised),
        method=method,
        cov=cov,
        level=options.level,
        C=float(C) if C is not None and has_penalty else None,
        l1_ratio=options.l1_ratio if has_penalty else None,
        converged=all(each.solution.status is Status.CONVERGED for each in found),
        separated=[],
        aliased=list(aliased),
    )
    total = statistics.sum_weights
    return Record(
        target=target,
        rule=rows.rule,
        roles=gathered.roles,
        recipe=recipe,
        offset=gathered.offset,
        equations=_equations(study, found),
        statistics=statistics,
        scaling=options.scaling if has_penalty and options.standardize else None,
        search=search,
        loss_curve=_thinned(combined_trace([each.solution for each in found]) / total),
        left_out=gathered.left_out,
        notes=gathered.notes + _solver_notes(found, options),
    )


def _reference(target: Target, options: FitOptions) -> int | None:
    """A penalty treats all classes alike, so each then has an equation."""
    if options.reference is None:
        return None if options.is_penalised else 0
    if options.lower_bounds or options.upper_bounds:
        raise InputError("Bounds hold for each class's own equation, so remove reference.")
    return find_class("reference", options.reference, list(map(str, target.classes)), target.kind)


def _equations(study: Study, found: list[Estimates]) -> list[Equation]:
    values = np.vstack([each.values for each in found])
    errors = np.vstack(
        [each.values * np.nan if each.errors is None else each.errors for each in found]
    )
    k, reference = study.link.n_scores, study.problems[0].reference
    outcomes = [None] if k == 1 else [a for a in range(k) if a != reference]
    return [
        Equation(outcome, _listed(own), _listed(spreads))
        for outcome, own, spreads in zip(outcomes, values, errors, strict=True)
    ]


def _solver_notes(found: list[Estimates], options: FitOptions) -> list[str]:
    if (solver := textbook_solver(options.solver)) is None:
        return []
    diverges = any(each.solution.status is Status.OVERSHOT for each in found)
    passes = counted(max(len(each.solution.trace) for each in found) - 1, "pass", "passes")
    ending = " It diverges: lower its learning_rate." if diverges else ""
    return [f"Fitted by {type(solver).__name__}, in {passes} over the rows.{ending}"]


def _thinned(curve: Floats) -> list[tuple[int, float]]:
    places = np.unique(np.geomspace(1, len(curve), _CURVE_POINTS).round().astype(int)) - 1
    places = np.arange(len(curve)) if len(curve) <= _CURVE_POINTS else places
    return list(zip(places.tolist(), curve[places].tolist(), strict=True))


def _listed(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _document(function: Any) -> None:
    """Show each option to `help` and to editors, from where it is declared."""
    declared, own = fields(FitOptions), signature(function)
    keywords = [Parameter(o.name, Parameter.KEYWORD_ONLY, default=o.default) for o in declared]
    function.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:2], *keywords])
    lines = (f"\n    {option.name}: {describe(option)}" for option in declared)
    function.__doc__ = (function.__doc__ or "") + "".join(lines)


_document(fit)
