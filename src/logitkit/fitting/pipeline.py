"""The steps of a fit, in order."""

from dataclasses import fields, replace
from inspect import Parameter, signature
from typing import Any

from msgspec import structs

from logitkit.errors import InputError
from logitkit.evaluation.evaluating import all_predictions
from logitkit.evaluation.predictions import rankings
from logitkit.evaluation.thresholds import best_threshold
from logitkit.features.target import Target
from logitkit.fitting.estimation import estimate
from logitkit.fitting.recording import record
from logitkit.fitting.selection import select_terms
from logitkit.fitting.study import Study, check_terms
from logitkit.fitting.validation import validate
from logitkit.learning.classes import find_class
from logitkit.learning.gathering import Gathered, gather
from logitkit.learning.recipes import learn_recipe
from logitkit.model import Model
from logitkit.model.record import Record, intercept_names
from logitkit.options import FitOptions, describe
from logitkit.parts.opening import open_data
from logitkit.progress import begin


def fit(data: Any, formula: str | None = None, **options: Any) -> Model:
    """Fit a logistic regression to a table, by `target=` or by formula.

    `data` is a file, a folder or a pattern, or a pandas, Polars, Arrow or Dask frame. `formula`
    is like "low ~ log(lwt) + C(race) + smoke:age". A mistake in either raises `InputError`.
    """
    settings = FitOptions.checked(**options)
    if formula is not None and not isinstance(formula, str):
        raise InputError(f"formula must be text like 'y ~ x', not {type(formula).__name__}.")
    # Transforms, interactions and folds each add copies of the columns.
    growth = 1 + 2 * any(sign in (formula or "") for sign in "(:*^")
    growth *= 1 + (settings.C == "cv") + bool(settings.validate)
    with open_data(data, settings, settings.in_memory_only, growth) as table:
        gathered = gather(table, formula, settings)
        model = _procedure(gathered, settings)
        if settings.validate is None:
            return model
        part = replace(gathered, plan=replace(gathered.plan, is_fold=True, guesses=_guesses(model)))
        found = validate(
            model,
            gathered.rows,
            lambda rows: _procedure(replace(part, rows=rows), settings),
            settings,
        )
        return Model(structs.replace(model.record, validation=found))


def _guesses(model: Model) -> dict[str, float] | None:
    """A start near the maximum saves steps, and does not change where they end."""
    if len(model.classes) > 2 or model.record.statistics.method != "ml":
        return None
    return dict(model.coefficients().select("term", "estimate").drop_nulls().iter_rows())


def _procedure(gathered: Gathered, options: FitOptions) -> Model:
    """All that is learnt from the rows, so all that validation repeats."""
    model, rule = Model(_estimate(gathered, options)), options.threshold
    if rule is None and options.cost_ratio is None:
        return model
    if rule is None or isinstance(rule, str):
        ranking = rankings(all_predictions(model, gathered.rows))[0]
        rule = best_threshold(ranking, rule or "cost", options.cost_ratio or 1.0)
    return model.with_threshold(rule)


def _estimate(gathered: Gathered, options: FitOptions) -> Record:
    begin("Preparing the terms")
    rows, target, plan = gathered.rows, gathered.target, gathered.plan
    recipe, reference, selection = learn_recipe(plan, rows), _reference(target, options), None
    intercepts = intercept_names(target, rows.rule, recipe)
    check_terms(rows, recipe, intercepts + recipe.column_names)
    study = Study(recipe, rows, options, reference)
    if options.select is not None:
        kept, selection = select_terms(study)
        plan = replace(plan, kept_terms=kept)
        if not (kept or intercepts):
            raise InputError(
                "No term improves on nothing, and the formula has no intercept. Add one."
            )
        study = Study(recipe.with_terms(kept), rows, options, reference)
    found = estimate(study, plan, intercepts + study.recipe.column_names)
    return record(gathered, study, found, selection)


def _reference(target: Target, options: FitOptions) -> int | None:
    """A penalty treats all classes alike, so each then has an equation."""
    if options.reference is None:
        return None if options.is_penalised else 0
    if options.lower_bounds or options.upper_bounds:
        raise InputError("Bounds hold for each class's own equation, so remove reference.")
    return find_class("reference", options.reference, list(map(str, target.classes)), target.kind)


def _document(function: Any) -> None:
    """Show each option to `help` and to editors, from where it is declared."""
    declared, own = fields(FitOptions), signature(function)
    keywords = [Parameter(o.name, Parameter.KEYWORD_ONLY, default=o.default) for o in declared]
    function.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:2], *keywords])
    lines = (f"\n    {option.name}: {describe(option)}" for option in declared)
    function.__doc__ = (function.__doc__ or "") + "".join(lines)


_document(fit)
