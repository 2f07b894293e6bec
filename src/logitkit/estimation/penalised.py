"""Fits with a penalty or bounds, whose strength is given or cross-validated."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError, suggestion
from logitkit._utils.progress import announce
from logitkit._utils.threads import in_parallel
from logitkit.core import Sums, add_up
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.spec import Plan, learn_recipe
from logitkit.design.spec.effects import RowScores, split_terms
from logitkit.design.spec.terms import Recipe
from logitkit.design.spec.transform import Replay
from logitkit.estimation.folds import split
from logitkit.estimation.paths import (
    PenalisedProblem,
    best_place,
    checked_shrinkage,
    log_likelihoods,
    standard_errors,
)
from logitkit.estimation.problem import Method, Refit, Study
from logitkit.inference.results import FitResult, Problem
from logitkit.model.record import Search, penalty_name
from logitkit.options import BY_TERM, TOLERANCE
from logitkit.solvers import FULL_PRECISION, Solution, Status
from logitkit.solvers.settings import SolverSettings

_GRID_SIZE = 40
_KEPT_PATHS = 20
_SCORED_CELLS = 2**19


@dataclass
class Penalised(Method):
    strength: float | str  # C, which is infinite for bounds alone, or "cv".
    ratio: float
    plan: Plan
    refit: Refit | None

    @property
    def name(self) -> str:
        return "bounded" if self.strength == inf else penalty_name(self.ratio)

    def fit(self, study: Study) -> list[FitResult]:
        C = self.strength
        if isinstance(C, str):
            C, self.search = _cross_validate(study, self.plan, self.ratio, self.refit is None)
        if inf > C:
            self.C, self.l1_ratio = C, self.ratio
        penalised = _problem_of(study, FULL_PRECISION)
        (found,) = penalised.solve([C], self.ratio)
        return [
            _result(study, problem, solution)
            for problem, solution in zip(study.problems, found.solutions, strict=True)
        ]


def _result(study: Study, problem: Problem, solution: Solution) -> FitResult:
    if solution.status is Status.DIVERGING:
        raise InputError(
            "Terms with no penalty separate the classes, so their estimates grow without end. "
            "Give every term a penalty factor above 0, with a finite C."
        )
    objective, none = problem.objective(), np.zeros(study.recipe.n_columns, dtype=bool)
    fit = FitResult(problem, objective, solution, -objective.loss(solution.parameters).value, none)
    # Undoing a scale can leave an estimate a rounding error beyond its bound.
    coef = fit.values[:, fit.values.shape[1] - len(none) :]
    np.clip(coef, _by_column(study, "lower_bounds"), _by_column(study, "upper_bounds"), out=coef)
    return fit


def _problem_of(study: Study, tolerance: float) -> PenalisedProblem:
    order, names, options = study.order, study.recipe.column_names, study.options
    factors, lower, upper = (_by_column(study, option)[order] for option in BY_TERM)
    shrinkage = checked_shrinkage(factors, lower, upper, [names[place] for place in order])
    if options.standardize:
        shrinkage = replace(shrinkage, scales=study.spreads)
    if study.standard is not None:
        shrinkage = shrinkage.rescaled(study.standard[1])
    settings = SolverSettings(options.solver, tolerance, seed=options.seed)
    return PenalisedProblem([own.objective() for own in study.problems], shrinkage, settings)


def _by_column(study: Study, option: str) -> Floats:
    """A fold may lack a level that is named, so only `check_named_terms` objects to a name."""
    values = np.full(study.recipe.n_columns, BY_TERM[option])
    places = _places(study.recipe)
    for name, value in (getattr(study.options, option) or {}).items():
        values[places.get(name, [])] = value
    return values


def _places(recipe: Recipe) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for product, span in zip(recipe.products, recipe.spans, strict=True):
        places.setdefault(product.term, []).extend(range(span.start, span.stop))
    return places | {name: [place] for place, name in enumerate(recipe.column_names)}


def check_named_terms(study: Study) -> None:
    known = _places(study.recipe)
    for option in BY_TERM:
        for name in (getattr(study.options, option) or {}).keys() - known.keys():
            raise InputError(
                f"{option} names {name!r}, which is not a term. {suggestion(name, [*known])}"
            )


def _cross_validate(
    study: Study, plan: Plan, l1_ratio: float, with_paths: bool
) -> tuple[float, Search]:
    """Each fold learns its own recipe and scales, so its held-out rows are truly unseen."""
    rows = study.rows
    options = study.options
    Cs = _problem_of(study, TOLERANCE).grid(_GRID_SIZE, l1_ratio)
    scores = []
    for fold, (training, held_out) in enumerate(split(rows, options.folds, options.seed), start=1):
        announce(f"Choosing the penalty: fold {fold} of {options.folds}")
        part = Study(learn_recipe(replace(plan, lenient=True), training), training, options)
        values = _path_values(part, Cs, l1_ratio)
        scores.append(_held_out_scores(part, values, held_out))
    table = np.array(scores)
    _, place = best_place(table[:, None], Cs, options.one_standard_error)
    losses, errors = -table.mean(axis=0), standard_errors(table)
    search = Search(
        len(table),
        options.one_standard_error,
        Cs.tolist(),
        losses.tolist(),
        errors.tolist(),
        _largest_paths(study, Cs, l1_ratio) if with_paths else [],
    )
    return float(Cs[place]), search


def _path_values(study: Study, Cs: Floats, l1_ratio: float) -> Floats:
    """(Cs, k, terms)."""
    fits = _problem_of(study, TOLERANCE).solve(Cs.tolist(), l1_ratio)
    by_stage = [
        own.reported(np.array([fit.solutions[at].parameters for fit in fits]))
        for at, own in enumerate(study.problems)
    ]
    return np.concatenate(by_stage, axis=1)


def _largest_paths(study: Study, Cs: Floats, l1_ratio: float) -> list[tuple[str, list[float]]]:
    names = study.recipe.column_names
    values = _path_values(study, Cs, l1_ratio)
    scales = study.spreads[np.argsort(study.order)] if study.options.standardize else 1.0
    values = (values[..., -len(names) :] * scales).reshape(len(Cs), -1)
    largest = np.argsort(-np.abs(values).sum(axis=0))[:_KEPT_PATHS]
    return [(names[j % len(names)], values[:, j].tolist()) for j in largest]


def _held_out_scores(part: Study, values: Floats, held_out: Dataset) -> Floats:
    """The mean log-likelihood of each of `values` (fits, k, terms)."""
    p, link = part.recipe.n_columns, part.rows.model_type
    intercepts, coef = split_terms(values, p, link.n_intercepts)
    coef = coef.reshape(len(values) * link.n_scores, p)
    row_scores = RowScores(Replay(part.recipe), coef)
    step = _SCORED_CELLS // len(coef) + 1

    def sums(rows: Observations) -> Sums:
        scores = row_scores.of(rows.columns, rows.offsets)

        def of_block(block: slice) -> Sums:
            logs = log_likelihoods(link, scores(block), intercepts, rows.labels[block])
            return [logs.sum(axis=0) if rows.weights is None else rows.weights[block] @ logs]

        starts = range(0, len(rows.labels), step)
        return add_up(in_parallel(of_block, (slice(start, start + step) for start in starts)))

    return held_out.parts.reduce(sums)[0] / held_out.class_totals.sum()
