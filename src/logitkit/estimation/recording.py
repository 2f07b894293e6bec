"""Build a model's `Record` from the results of a fit, with its goodness-of-fit statistics."""

from collections.abc import Sequence
from math import expm1, log
from typing import Any

import numpy as np
from msgspec import structs

from logitkit._utils.arrays import Floats, Rows
from logitkit._utils.errors import counted
from logitkit.core import Block, ModelType, Objective, Source, Sums
from logitkit.design.dataset import Dataset
from logitkit.design.learn.missing import Cases
from logitkit.design.learn.training_data import TrainingData
from logitkit.design.spec.terms import DesignSpec
from logitkit.estimation.paths import log_likelihoods
from logitkit.estimation.problem import Method, Problem
from logitkit.inference.results import FitResult
from logitkit.model.record import Equation, Record, Selection, Statistics
from logitkit.model.uncertainty import MAX_COVARIANCE_SIZE, pack_root
from logitkit.solvers import FULL_PRECISION, Status, solve
from logitkit.solvers.driver import combined_trace

_CURVE_POINTS = 200


def build_record(
    training: TrainingData,
    cases: Cases,
    problem: Problem,
    method: Method,
    fits: list[FitResult],
    selection: Selection | None,
) -> Record:
    options, spec, covariance = problem.options, problem.spec, method.covariance
    aliased = {spec.column_names[j]: 0 for each in fits for j in np.flatnonzero(each.aliased)}
    measures = _fit_measures(problem.source, fits, problem.rows, method.is_maximum)
    statistics = Statistics(
        **measures,
        method=method.name,
        cov=None if covariance is None else covariance.name,
        df=None if covariance is None else covariance.df(problem.rows),
        ci=None if covariance is None else options.ci,
        level=options.level,
        C=method.C,
        l1_ratio=method.l1_ratio,
        converged=all(each.solution.status is Status.CONVERGED for each in fits),
        separation=method.separation,
        separated=method.separated,
        aliased=list(aliased),
    )
    root = fits[0].root if len(fits) == 1 and fits[0].values.size <= MAX_COVARIANCE_SIZE else None
    null_vector = fits[0].undetermined if len(fits) == 1 else None
    spec, used = _without_zero_features(spec, fits) if method.l1_ratio else (spec, slice(None))
    remarks = method.notes + _solver_notes(problem, fits)
    if n_zero := problem.spec.n_columns - spec.n_columns:
        remarks.append(
            f"The penalty set {counted(n_zero, 'feature')} to zero. They are not listed."
        )
    target, roles = training.target, training.roles
    if cases.incomplete is not None:
        target = structs.replace(target, totals=problem.rows.class_totals.tolist())
        categoricals = problem.rows.template.columns.categoricals
        complete = {name: name in categoricals for name in training.missing.columns}
        roles = structs.replace(roles, complete=complete)
    return Record(
        target=target,
        type_name=problem.rows.model_type.name,
        roles=roles,
        spec=spec,
        offset=training.offset,
        equations=_equations(problem, fits, used),
        covariance_root=None if root is None else pack_root(root.reshape(len(root), -1)),
        undetermined=None if null_vector is None else null_vector.ravel().tolist(),
        statistics=statistics,
        scaling=options.scaling if method.C and options.standardize else None,
        search=method.search,
        selection=selection,
        loss_curve=_thinned(
            combined_trace([each.solution for each in fits]) / measures["sum_weights"]
        ),
        descriptions={
            name: training.descriptions[name]
            for name in (target.name, *spec.input_order)
            if name in training.descriptions
        },
        left_out=training.left_out,
        notes=training.notes,
        log_loss=(problem.rows.trial_constants[0] - measures["loglik"]) / measures["sum_weights"],
        remarks=remarks,
    )


def _without_zero_features(spec: DesignSpec, fits: list[FitResult]) -> tuple[DesignSpec, Rows]:
    """Drop the svmlight features that a lasso set to zero. Also index the terms that remain."""
    if spec.vector is None:
        return spec, slice(None)
    is_used = np.count_nonzero(np.vstack([each.values for each in fits]), axis=0) > 0
    first = len(is_used) - spec.n_columns
    is_used[: first + (not is_used[first:].any())] = True
    indices = np.array(spec.vector.indices)[is_used[first:]]
    vector = structs.replace(spec.vector, indices=indices.tolist())
    return DesignSpec([], [], [], True, vector), np.flatnonzero(is_used)


def _equations(problem: Problem, fits: list[FitResult], used: Rows) -> list[Equation]:
    k, reference = problem.rows.model_type.n_etas, problem.subproblems[0].reference
    outcomes = iter([None] if k == 1 else [a for a in range(k) if a != reference])
    return [
        Equation.of(
            next(outcomes),
            each.values[index, used],
            errors[used],
            None if each.limits is None else each.limits[:, index, used],
            [(term, p) for (equation, term), p in each.lr_tests.items() if equation == index],
        )
        for each in fits
        for index, errors in enumerate(each.errors())
    ]


def _solver_notes(problem: Problem, fits: list[FitResult]) -> list[str]:
    if (solver := problem.options.descent) is None:
        return []
    diverges = any(each.solution.status is Status.OVERSHOT for each in fits)
    passes = counted(max(len(each.solution.trace) for each in fits) - 1, "pass", "passes")
    ending = " It diverges: lower its learning_rate." if diverges else ""
    return [f"Fitted by {type(solver).__name__}, in {passes} over the rows.{ending}"]


def _thinned(curve: Floats) -> list[tuple[int, float]]:
    indices = np.arange(len(curve))
    if len(curve) > _CURVE_POINTS:
        indices = np.unique(np.geomspace(1, len(curve), _CURVE_POINTS).round().astype(int)) - 1
    return list(zip(indices.tolist(), curve[indices].tolist(), strict=True))


def _null_loglik(objective: Objective) -> float:
    """Return the null model's log-likelihood, with the intercepts and offset if there are any."""
    if objective.source.has_offsets:
        none = np.empty(0, dtype=np.intp)
        null = objective.with_columns(none, objective.source.columns(none))
        return -solve(null, tolerance=FULL_PRECISION).value
    return _loglik_of_proportions(objective.class_totals, objective.has_intercepts)


def _loglik_of_proportions(totals: Floats, has_intercepts: bool) -> float:
    proportions = totals / totals.sum() if has_intercepts else 1 / len(totals)
    return float((totals * np.log(proportions)).sum())


def _combined_loglik(model_type: ModelType, source: Source, fits: Sequence[FitResult]) -> float:
    """One-vs-rest fits are rescaled to give probabilities, so their likelihoods do not add up."""
    parameters = np.array([each.solution.parameters for each in fits])

    def sums(block: Block) -> Sums:
        eta = block.matrix.matmul(parameters[:, 1:])
        logliks = log_likelihoods(model_type, eta, parameters[None, :, 0], block.y)[:, 0]
        return [logliks.sum() if block.weights is None else logliks.dot(block.weights)]

    return float(source.reduce(sums)[0])


def _fit_measures(
    source: Source, fits: Sequence[FitResult], rows: Dataset, is_maximum: bool
) -> dict[str, Any]:
    model_type, subproblems = rows.model_type, [each.subproblem for each in fits]
    total = float(subproblems[0].objective().class_totals.sum())
    if not model_type.supports("likelihood"):
        loglik = _combined_loglik(model_type, source, fits)
        null = _loglik_of_proportions(rows.class_totals, subproblems[0].intercept)
    else:
        loglik = sum(each.loglik for each in fits)
        null = sum(_null_loglik(subproblem.objective()) for subproblem in subproblems)
    counts = (np.isfinite(e.values) if is_maximum else e.values != 0 for e in fits)
    n_parameters = sum(int(np.count_nonzero(count)) for count in counts)
    # Weights that are not frequencies have no natural scale, so neither has their likelihood.
    comparable = (
        is_maximum and rows.weight_type.are_frequencies and model_type.supports("likelihood")
    )
    constant, saturated = rows.trial_constants
    bic = log(rows.n_observations) * n_parameters - 2 * (loglik + constant) if comparable else None
    return {
        "n": rows.count,
        "sum_weights": total,
        "n_clusters": rows.n_clusters,
        "n_parameters": n_parameters,
        "loglik": loglik + constant,
        "aic": 2 * (n_parameters - loglik - constant) if comparable else None,
        "bic": bic,
        "deviance": 2 * (saturated - loglik),
        "null_deviance": 2 * (saturated - null),
        "mcfadden_r2": 1 - loglik / null if null else None,
        "nagelkerke_r2": expm1(2 * (null - loglik) / total) / expm1(2 * null / total)
        if null
        else None,
    }
