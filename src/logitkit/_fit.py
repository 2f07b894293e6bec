"""The function `fit`: read the data, learn the design spec, estimate, check and validate."""

from dataclasses import replace
from typing import Any, Unpack

from msgspec import structs

from logitkit._utils.errors import InputError
from logitkit._utils.progress import begin
from logitkit.checks import find_checks
from logitkit.design.dataset import Dataset
from logitkit.design.learn.spec import learn_spec
from logitkit.design.learn.training_data import TrainingData, training_data
from logitkit.design.spec.target import Target
from logitkit.estimation.choice import choose_method
from logitkit.estimation.problem import Problem, Refit, check_terms
from logitkit.estimation.recording import build_record
from logitkit.estimation.selection import select_terms
from logitkit.estimation.shifts import with_shifts
from logitkit.estimation.validation import validate
from logitkit.io.opening import open_data
from logitkit.metrics.evaluation import all_predictions
from logitkit.metrics.predictions import rankings
from logitkit.metrics.ranking import best_threshold
from logitkit.model import Model
from logitkit.model.record import Record
from logitkit.options import FitKeywords, FitOptions, document


def fit(data: Any, formula: str | None = None, **options: Unpack[FitKeywords]) -> Model:
    """Fit a logistic regression to a table.

    Give either `target` or `formula`. By default there is no penalty, as in R's glm.

    Parameters
    ----------
    data : path or DataFrame
        A file, a folder or a pattern of files, or a pandas, Polars, Arrow or Dask frame.
    formula : str, optional
        The target and the terms, as in ``"low ~ log(lwt) + C(race) + smoke:age"``.
    **options
        The column to predict, as `target`, and the other options that `FitKeywords` lists.

    Returns
    -------
    Model
        The fitted model. Print it for a summary.

    Raises
    ------
    InputError
        If there is a mistake in the data or the options.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> model.coefficients()["odds_ratio"].round(2).to_list()
    [None, 0.97, 4.64]
    """
    settings = FitOptions.checked(**options)
    memory_factor = _memory_factor(formula, settings)
    with open_data(data, settings, settings.in_memory_only, memory_factor) as table:
        training = training_data(table, formula, settings)
        model = _procedure(training, settings)
        return model if settings.validate is None else _validated(model, training, settings)


document(fit, FitOptions)


def _memory_factor(formula: object, options: FitOptions) -> int:
    """Estimate memory relative to a plain fit: transforms, products and folds copy columns."""
    has_transforms = any(sign in str(formula) for sign in "(:*^")
    return (1 + 2 * has_transforms) * (1 + (options.C == "cv") + bool(options.validate))


def _validated(model: Model, training: TrainingData, options: FitOptions) -> Model:
    plan = replace(training.plan, lenient=True)
    refit = Refit(_warm_start(model))

    def repeated(rows: Dataset) -> Model:
        return _procedure(replace(training, plan=plan, rows=rows), options, refit)

    validation = validate(model, training.rows, repeated, options)
    return Model(structs.replace(model.record, validation=validation))


def _warm_start(model: Model) -> dict[str, float]:
    """Return a warm start for refits. It saves iterations, and does not change the optimum."""
    if len(model.classes) > 2 or model.record.statistics.method != "ml":
        return {}
    return dict(model.coefficients().select("term", "estimate").drop_nulls().iter_rows())


def _procedure(training: TrainingData, options: FitOptions, refit: Refit | None = None) -> Model:
    """Run every step that learns from the rows, which is what validation must repeat."""
    model = Model(_estimate(training, options, refit))
    criterion = options.threshold if options.cost_ratio is None else options.cost_ratio
    if criterion is None:
        return model
    if isinstance(options.threshold, float):
        return model.with_threshold(options.threshold)
    ranking = rankings(all_predictions(model, training.rows))[0]
    return model.with_threshold(best_threshold(ranking, criterion))


def _estimate(training: TrainingData, options: FitOptions, refit: Refit | None) -> Record:
    begin("Preparing the terms")
    cases, target, plan = training.missing.cases(training.rows), training.target, training.plan
    rows = cases.fitted
    spec = learn_spec(plan, rows)
    reference = _reference(target, options)
    intercepts = rows.model_type.intercept_names(target.classes, spec.intercept)
    check_terms(rows, spec, intercepts + spec.column_names)
    problem = Problem(spec, rows, options, reference, intercepts)
    selection = None
    if options.select is not None:
        kept, selection = select_terms(problem)
        plan = replace(plan, kept_terms=kept)
        if not (kept or intercepts):
            raise InputError(
                "No term improves on nothing, and the formula has no intercept. Add one."
            )
        problem = Problem(spec.with_terms(kept), rows, options, reference, intercepts)
    begin("Fitting")
    method = choose_method(problem, plan, refit, cases.why_imputed)
    fits = method.fit(problem)
    fitted = build_record(training, cases, problem, method, fits, selection)
    if refit is None:
        begin("Checking")
        checks = find_checks(fitted, training, rows, fits[0])
        fitted = structs.replace(fitted, checks=checks)
    return fitted if cases.incomplete is None else with_shifts(fitted, cases.incomplete)


def _reference(target: Target, options: FitOptions) -> int | None:
    """Return the reference class, or None under a penalty, which treats all classes alike."""
    if options.reference is None:
        return None if options.is_penalised else 0
    if options.lower_bounds or options.upper_bounds:
        raise InputError("Bounds hold for each class's own equation, so remove reference.")
    return target.index_of("reference", options.reference)
