"""Set down what a fit found as the record of a model."""

import numpy as np
from msgspec import structs

from logitkit.arrays import Floats, Rows
from logitkit.errors import counted
from logitkit.features.recipe import Recipe
from logitkit.fitting.study import Method, Study
from logitkit.inference.estimates import FitResult
from logitkit.inference.likelihood import fit_measures
from logitkit.learning.gathering import Gathered
from logitkit.learning.missing import Cases
from logitkit.model.record import Equation, Record, Selection, Statistics
from logitkit.model.uncertainty import MAX_KEPT, packed
from logitkit.solvers import Status
from logitkit.solvers.driver import combined_trace

_CURVE_POINTS = 200


def record(
    gathered: Gathered,
    cases: Cases,
    study: Study,
    found: Method,
    stages: list[FitResult],
    selection: Selection | None,
) -> Record:
    options, recipe, covariance = study.options, study.recipe, found.covariance
    aliased = {recipe.column_names[j]: 0 for each in stages for j in np.flatnonzero(each.aliased)}
    measures = fit_measures(study.source, stages, study.rows, found.is_maximum)
    statistics = Statistics(
        **measures,
        method=found.name,
        cov=None if covariance is None else covariance.name,
        df=None if covariance is None else covariance.df(study.rows),
        ci=None if covariance is None else options.ci,
        level=options.level,
        C=found.C,
        l1_ratio=found.l1_ratio,
        converged=all(each.solution.status is Status.CONVERGED for each in stages),
        separation=found.separation,
        separated=found.separated,
        aliased=list(aliased),
    )
    root = stages[0].root if len(stages) == 1 and stages[0].values.size <= MAX_KEPT else None
    recipe, used = (
        _without_zero_features(recipe, stages) if found.l1_ratio else (recipe, slice(None))
    )
    remarks = found.notes + _solver_notes(study, stages)
    if n_zero := study.recipe.n_columns - recipe.n_columns:
        remarks.append(
            f"The penalty set {counted(n_zero, 'feature')} to zero. They are not listed."
        )
    target, roles = gathered.target, gathered.roles
    if cases.incomplete is not None:
        target = structs.replace(target, totals=study.rows.class_totals.tolist())
        labels = study.rows.outline.columns.labels
        roles = structs.replace(roles, complete={n: n in labels for n in gathered.missing.columns})
    return Record(
        target=target,
        type_name=study.rows.model_type.name,
        roles=roles,
        recipe=recipe,
        offset=gathered.offset,
        equations=_equations(study, stages, used),
        covariance_root=None if root is None else packed(root.reshape(len(root), -1)),
        undetermined=None
        if len(stages) > 1 or stages[0].undetermined is None
        else stages[0].undetermined.ravel().tolist(),
        statistics=statistics,
        scaling=options.scaling if found.C and options.standardize else None,
        search=found.search,
        selection=selection,
        loss_curve=_thinned(
            combined_trace([each.solution for each in stages]) / measures["sum_weights"]
        ),
        descriptions={
            name: gathered.descriptions[name]
            for name in (target.name, *recipe.input_order)
            if name in gathered.descriptions
        },
        left_out=gathered.left_out,
        notes=gathered.notes,
        log_loss=(study.rows.trial_constants[0] - measures["loglik"]) / measures["sum_weights"],
        remarks=remarks,
    )


def _without_zero_features(recipe: Recipe, stages: list[FitResult]) -> tuple[Recipe, Rows]:
    """Of very many numbered features a lasso keeps few. Also return the terms that are left."""
    if recipe.vector is None:
        return recipe, slice(None)
    is_used = np.count_nonzero(np.vstack([each.values for each in stages]), axis=0) > 0
    first = len(is_used) - recipe.n_columns
    is_used[: first + (not is_used[first:].any())] = True
    indices = np.array(recipe.vector.indices)[is_used[first:]]
    vector = structs.replace(recipe.vector, indices=indices.tolist())
    return Recipe([], [], [], True, vector), np.flatnonzero(is_used)


def _equations(study: Study, stages: list[FitResult], used: Rows) -> list[Equation]:
    k, reference = study.rows.model_type.n_scores, study.problems[0].reference
    outcomes = iter([None] if k == 1 else [a for a in range(k) if a != reference])
    return [
        Equation.of(
            next(outcomes),
            each.values[place, used],
            errors[used],
            None if each.limits is None else each.limits[:, place, used],
            [(term, p) for (own, term), p in each.lr_tests.items() if own == place],
        )
        for each in stages
        for place, errors in enumerate(each.errors())
    ]


def _solver_notes(study: Study, stages: list[FitResult]) -> list[str]:
    if (solver := study.options.descent) is None:
        return []
    diverges = any(each.solution.status is Status.OVERSHOT for each in stages)
    passes = counted(max(len(each.solution.trace) for each in stages) - 1, "pass", "passes")
    ending = " It diverges: lower its learning_rate." if diverges else ""
    return [f"Fitted by {type(solver).__name__}, in {passes} over the rows.{ending}"]


def _thinned(curve: Floats) -> list[tuple[int, float]]:
    places = np.arange(len(curve))
    if len(curve) > _CURVE_POINTS:
        places = np.unique(np.geomspace(1, len(curve), _CURVE_POINTS).round().astype(int)) - 1
    return list(zip(places.tolist(), curve[places].tolist(), strict=True))
