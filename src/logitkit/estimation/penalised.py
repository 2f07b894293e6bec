"""Fits with a penalty or bounds, whose strength is given or cross-validated."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError, suggestion
from logitkit._utils.progress import announce
from logitkit._utils.threads import in_parallel
from logitkit.core import Sums, add_up
from logitkit.core.penalty import Penalty
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.spec import DesignPlan, learn_spec
from logitkit.design.spec.effects import LinearPredictors, split_terms
from logitkit.design.spec.terms import DesignSpec
from logitkit.design.spec.transform import Transform
from logitkit.estimation.folds import split
from logitkit.estimation.paths import (
    PenalisedProblem,
    best_index,
    checked_penalty_shape,
    log_likelihoods,
    standard_errors,
)
from logitkit.estimation.problem import Method, Problem, Refit
from logitkit.inference.results import FitResult, Subproblem
from logitkit.model.record import CrossValidation, penalty_name
from logitkit.options import PER_TERM_DEFAULTS, TOLERANCE
from logitkit.solvers import FULL_PRECISION, Solution, Status
from logitkit.solvers.settings import SolverSettings

_GRID_SIZE = 40
_KEPT_PATHS = 20
_SCORED_CELLS = 2**19


@dataclass
class Penalised(Method):
    strength: float | str  # C, which is infinite for bounds alone, or "cv".
    mixing: float  # The option `l1_ratio`.
    plan: DesignPlan
    refit: Refit | None

    @property
    def name(self) -> str:
        return "bounded" if self.strength == inf else penalty_name(self.mixing)

    def fit(self, problem: Problem) -> list[FitResult]:
        C = self.strength
        if isinstance(C, str):
            C, self.search = _cross_validate(problem, self.plan, self.mixing, self.refit is None)
        if inf > C:
            self.C, self.l1_ratio = C, self.mixing
        penalised = _penalised_problem(problem, FULL_PRECISION)
        (fit,) = penalised.solve([C], self.mixing)
        return [
            _result(problem, subproblem, solution, penalised.penalty_shape.penalty(C, self.mixing))
            for subproblem, solution in zip(problem.subproblems, fit.solutions, strict=True)
        ]


def _result(
    problem: Problem, subproblem: Subproblem, solution: Solution, penalty: Penalty
) -> FitResult:
    if solution.status is Status.DIVERGING:
        raise InputError(
            "Terms with no penalty separate the classes, so their estimates grow without end. "
            "Give every term a penalty factor above 0, with a finite C."
        )
    objective, aliased = (
        subproblem.objective(penalty=penalty),
        np.zeros(problem.spec.n_columns, dtype=bool),
    )
    solution.parameters = objective.sum_to_zero(solution.parameters)  # Also after a descent.
    loglik = -objective.loss(solution.parameters).value
    fit = FitResult(subproblem, objective, solution, loglik, aliased)
    # Undoing the scaling can leave an estimate a rounding error beyond its bound.
    coef = fit.values[:, fit.values.shape[1] - len(aliased) :]
    np.clip(
        coef, _by_column(problem, "lower_bounds"), _by_column(problem, "upper_bounds"), out=coef
    )
    return fit


def _penalised_problem(problem: Problem, tolerance: float) -> PenalisedProblem:
    order, names, options = problem.order, problem.spec.column_names, problem.options
    factors, lower, upper = (_by_column(problem, option)[order] for option in PER_TERM_DEFAULTS)
    penalty_shape = checked_penalty_shape(factors, lower, upper, [names[index] for index in order])
    if options.standardize:
        penalty_shape = replace(penalty_shape, scales=problem.column_scales)
    if problem.standardisation is not None:
        penalty_shape = penalty_shape.rescaled(problem.standardisation[1])
    settings = SolverSettings(options.solver, tolerance, seed=options.seed)
    subproblems = [(each.family, each.source) for each in problem.subproblems]
    return PenalisedProblem(subproblems, problem.spec.intercept, penalty_shape, settings)


def _by_column(problem: Problem, option: str) -> Floats:
    """Spread a per-term option over the columns. Unknown names pass: a fold may lack a level."""
    values = np.full(problem.spec.n_columns, PER_TERM_DEFAULTS[option])
    indices = _indices(problem.spec)
    for name, value in (getattr(problem.options, option) or {}).items():
        values[indices.get(name, [])] = value
    return values


def _indices(spec: DesignSpec) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for product, span in zip(spec.products, spec.spans, strict=True):
        indices.setdefault(product.term, []).extend(range(span.start, span.stop))
    return indices | {name: [index] for index, name in enumerate(spec.column_names)}


def check_named_terms(problem: Problem) -> None:
    known = _indices(problem.spec)
    for option in PER_TERM_DEFAULTS:
        for name in (getattr(problem.options, option) or {}).keys() - known.keys():
            raise InputError(
                f"{option} names {name!r}, which is not a term. {suggestion(name, [*known])}"
            )


def _cross_validate(
    problem: Problem, plan: DesignPlan, l1_ratio: float, with_paths: bool
) -> tuple[float, CrossValidation]:
    """Each fold learns its own design spec and scales, so its held-out rows are truly unseen."""
    rows, options = problem.rows, problem.options
    Cs = _penalised_problem(problem, TOLERANCE).grid(_GRID_SIZE, l1_ratio)
    scores = []
    for fold, (training, held_out) in enumerate(split(rows, options.folds, options.seed), start=1):
        announce(f"Choosing the penalty: fold {fold} of {options.folds}")
        on_fold = Problem(learn_spec(replace(plan, lenient=True), training), training, options)
        values = _path_values(on_fold, Cs, l1_ratio)
        scores.append(_held_out_scores(on_fold, values, held_out))
    table = np.array(scores)
    _, index = best_index(table[:, None], Cs, options.one_standard_error)
    losses, errors = -table.mean(axis=0), standard_errors(table)
    search = CrossValidation(
        len(table),
        options.one_standard_error,
        Cs.tolist(),
        losses.tolist(),
        errors.tolist(),
        _largest_paths(problem, Cs, l1_ratio) if with_paths else [],
    )
    return float(Cs[index]), search


def _path_values(problem: Problem, Cs: Floats, l1_ratio: float) -> Floats:
    """Return the coefficients (Cs, k, terms) along the path."""
    fits = _penalised_problem(problem, TOLERANCE).solve(Cs.tolist(), l1_ratio)
    by_subproblem = [
        subproblem.reported(np.array([fit.solutions[index].parameters for fit in fits]))
        for index, subproblem in enumerate(problem.subproblems)
    ]
    return np.concatenate(by_subproblem, axis=1)


def _largest_paths(problem: Problem, Cs: Floats, l1_ratio: float) -> list[tuple[str, list[float]]]:
    names, order = problem.spec.column_names, np.argsort(problem.order)
    values = _path_values(problem, Cs, l1_ratio)
    scales = problem.column_scales[order] if problem.options.standardize else 1.0
    values = (values[..., -len(names) :] * scales).reshape(len(Cs), -1)
    largest = np.argsort(-np.abs(values).sum(axis=0))[:_KEPT_PATHS]
    return [(names[j % len(names)], values[:, j].tolist()) for j in largest]


def _held_out_scores(problem: Problem, values: Floats, held_out: Dataset) -> Floats:
    """Return the mean held-out log-likelihood under each of `values` (fits, k, terms)."""
    p, model_type = problem.spec.n_columns, problem.rows.model_type
    intercepts, coef = split_terms(values, p, model_type.n_intercepts)
    coef = coef.reshape(len(values) * model_type.n_etas, p)
    linear_predictors = LinearPredictors(Transform(problem.spec), coef)
    step = _SCORED_CELLS // len(coef) + 1

    def sums(rows: Observations) -> Sums:
        eta = linear_predictors.of(rows.columns, rows.offsets)

        def of_block(block: slice) -> Sums:
            logliks = log_likelihoods(model_type, eta(block), intercepts, rows.y[block])
            return [logliks.sum(axis=0) if rows.weights is None else rows.weights[block] @ logliks]

        starts = range(0, len(rows.y), step)
        return add_up(in_parallel(of_block, (slice(start, start + step) for start in starts)))

    return held_out.partitions.reduce(sums)[0] / held_out.class_totals.sum()
