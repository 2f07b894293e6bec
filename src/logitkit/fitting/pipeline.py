"""The steps of a fit, in order."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import fields
from inspect import Parameter, signature
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Block, MemorySource
from logitkit.data.stages import stages
from logitkit.data.tables import open_table
from logitkit.errors import InputError, listing
from logitkit.families import Rule, make_link
from logitkit.features.design import build_design
from logitkit.inference.aliasing import aliased_columns
from logitkit.inference.covariance import standard_errors
from logitkit.inference.likelihood import fit_measures
from logitkit.inference.problem import Problem
from logitkit.learning.classes import find_class
from logitkit.learning.gathering import Gathered, gather
from logitkit.learning.recipes import learn_recipe
from logitkit.model import Model
from logitkit.model.record import Equation, Record, Statistics, intercept_names
from logitkit.options import FitOptions, describe
from logitkit.progress import announce
from logitkit.solvers import FULL_PRECISION, Status, solve
from logitkit.threads import worker_threads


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
    recipe, rule = learn_recipe(gathered.plan, rows), rows.rule
    terms = intercept_names(target, rule, recipe) + recipe.column_names
    _check_model(rule, gathered, terms)
    labels = [str(label) for label in target.classes]
    reference = 0
    if options.reference is not None:
        reference = find_class("reference", options.reference, labels, target.kind)

    design = build_design(recipe, rows.columns)
    source = MemorySource(Block(design.matrix, rows.labels, rows.weights, rows.offsets))
    ((family, stage),) = stages(make_link(rule, rows.n_classes), source)
    problem = Problem(stage, family, design.order, recipe.intercept, reference)
    aliased = aliased_columns(problem)
    objective = problem.objective(aliased)
    solution = solve(objective, tolerance=FULL_PRECISION)
    if solution.status is Status.NOT_FINITE:
        raise InputError("Some values are so large that sums overflow. Rescale those columns.")
    if solution.runaway is not None:
        runaway = np.flatnonzero(solution.runaway[problem.places].any(axis=0))
        named = [terms[place] for place in runaway if terms[place] != "Intercept"]
        raise InputError(
            f"The classes are separated by {listing(named)}, so no finite estimates exist. "
            "Leave out those terms, or merge their rare levels."
        )

    announce("Finding standard errors")
    cov = "model" if rows.are_frequencies else "HC0"
    errors = standard_errors(problem, objective, solution, cov, rows.are_frequencies)
    estimates = problem.reported(solution.parameters)
    undefined = len(terms) - len(aliased) + np.flatnonzero(aliased)
    estimates[:, undefined] = errors[:, undefined] = np.nan
    outcomes = (
        [c for c in range(rows.n_classes) if c != reference] if rule == "multinomial" else [None]
    )
    equations = [
        Equation(outcome, _listed(values), _listed(spreads))
        for outcome, values, spreads in zip(outcomes, estimates, errors, strict=True)
    ]
    statistics = Statistics(
        **fit_measures(objective, rows, -solution.value, int(np.isfinite(estimates).sum())),
        method="ml",
        cov=cov,
        level=float(options.level),
        converged=solution.status is Status.CONVERGED,
        separated=[],
        aliased=[terms[place] for place in undefined],
    )
    return Record(
        target,
        rule,
        recipe,
        gathered.offset,
        equations,
        statistics,
        gathered.left_out,
        gathered.notes,
    )


def _check_model(rule: Rule, gathered: Gathered, terms: list[str]) -> None:
    if not terms:
        raise InputError("The formula has no terms and no intercept. Add one.")
    if rule == "ordinal" and not gathered.plan.formula.intercept:
        raise InputError("An ordinal model needs its thresholds. Remove '- 1' or '0 +'.")
    if rule == "multinomial" and gathered.offset is not None:
        raise InputError("One offset cannot serve several classes. Remove it, or use two classes.")
    if repeated := [term for term, count in Counter(terms).items() if count > 1]:
        raise InputError(f"More than one term would be named {listing(repeated)}. Rename a column.")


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
