"""Fits with a penalty or bounds, at a given strength or the one that cross-validation picks."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Sums, add_up
from logitkit.errors import InputError, suggestion
from logitkit.features.dataset import Dataset
from logitkit.features.effects import RowScores, split_terms
from logitkit.features.observations import Observations
from logitkit.features.recipe import Recipe
from logitkit.features.replay import Replay
from logitkit.fitting.folds import split
from logitkit.fitting.study import Study
from logitkit.inference.estimates import Estimates, check_finite
from logitkit.learning.recipes import Plan, learn_recipe
from logitkit.model.record import Search
from logitkit.options import TOLERANCE
from logitkit.progress import announce
from logitkit.solvers import FULL_PRECISION, Shrinkage, Solution, Status
from logitkit.solvers.choice import solve_with
from logitkit.solvers.shrinkage import checked_shrinkage, default_grid
from logitkit.solvers.tuning import best_place, log_likelihoods, standard_errors
from logitkit.threads import in_parallel

_GRID_SIZE = 40
_KEPT_PATHS = 20
_BY_TERM = {"penalty_factors": 1.0, "lower_bounds": -inf, "upper_bounds": inf}
_SCORED_CELLS = 2**19


def penalised_estimates(study: Study, C: float, l1_ratio: float) -> list[Estimates]:
    found, penalty = [], _shrinkage(study).penalty(C, l1_ratio)
    for problem, (solution,) in zip(
        study.problems, _paths(study, [C], l1_ratio, FULL_PRECISION), strict=True
    ):
        if solution.status is Status.DIVERGING:
            raise InputError(
                "Terms with no penalty separate the classes, so their estimates grow without end. "
                "Give every term a penalty factor above 0, with a finite C."
            )
        objective = problem.objective(penalty=penalty)
        values = problem.reported(objective.balanced(solution.parameters))
        _onto_bounds(study, values)
        found.append(Estimates(values, -objective.loss(solution.parameters).value, solution))
    return found


def choose_penalty(study: Study, plan: Plan, l1_ratio: float) -> tuple[float, Search]:
    """Each fold learns its own recipe and scales, so its held-out rows are truly unseen."""
    rows, options, shrinkage = study.rows, study.options, _shrinkage(study)
    pulls = [shrinkage.largest_pull(problem.objective()) for problem in study.problems]
    Cs = default_grid(pulls, study.source.shape, l1_ratio, _GRID_SIZE)
    scores = []
    for fold, (training, held_out) in enumerate(split(rows, options.folds, options.seed), start=1):
        announce(f"Choosing the penalty: fold {fold} of {options.folds}")
        part = Study(learn_recipe(replace(plan, is_fold=True), training), training, options, None)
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
        [] if plan.is_fold else _largest_paths(study, Cs, l1_ratio),
    )
    return float(Cs[place]), search


def _path_values(study: Study, Cs: Floats, l1_ratio: float) -> Floats:
    """(Cs, k, terms)."""
    paths = zip(study.problems, _paths(study, Cs.tolist(), l1_ratio, TOLERANCE), strict=True)
    by_stage = [stage.reported(np.array([s.parameters for s in path])) for stage, path in paths]
    return np.concatenate(by_stage, axis=1)


def _largest_paths(study: Study, Cs: Floats, l1_ratio: float) -> list[tuple[str, list[float]]]:
    names, values = study.recipe.column_names, _path_values(study, Cs, l1_ratio)
    scales = study.spreads[np.argsort(study.order)] if study.options.standardize else 1.0
    values = (values[..., -len(names) :] * scales).reshape(len(Cs), -1)
    largest = np.argsort(-np.abs(values).sum(axis=0))[:_KEPT_PATHS]
    return [(names[j % len(names)], values[:, j].tolist()) for j in largest]


def _held_out_scores(part: Study, values: Floats, held_out: Dataset) -> Floats:
    """The mean log-likelihood of each of `values` (fits, k, terms)."""
    p, link = part.recipe.n_columns, part.link
    intercepts, coef = split_terms(values, p, link.n_intercepts)
    coef = coef.reshape(len(values) * link.n_scores, p)
    row_scores, step = RowScores(Replay(part.recipe), coef), _SCORED_CELLS // len(coef) + 1

    def sums(rows: Observations) -> Sums:
        scores = row_scores.of(rows.columns, rows.offsets)

        def of_block(block: slice) -> Sums:
            logs = log_likelihoods(link, scores(block), intercepts, rows.labels[block])
            return [logs.sum(axis=0) if rows.weights is None else rows.weights[block] @ logs]

        starts = range(0, len(rows.labels), step)
        return add_up(in_parallel(of_block, (slice(start, start + step) for start in starts)))

    return held_out.parts.reduce(sums)[0] / held_out.class_totals.sum()


def _paths(
    study: Study, Cs: Sequence[float], l1_ratio: float, tolerance: float
) -> list[list[Solution]]:
    shrinkage, options = _shrinkage(study), study.options
    penalties = [shrinkage.penalty(C, l1_ratio) for C in Cs]
    paths = [
        solve_with(
            options.solver, problem.objective(), penalties, None, tolerance, seed=options.seed
        )
        for problem in study.problems
    ]
    for path in paths:
        check_finite(path[-1])
    return paths


def _shrinkage(study: Study) -> Shrinkage:
    order, names = study.order, study.recipe.column_names
    factors, lower, upper = (_by_column(study, option)[order] for option in _BY_TERM)
    shrinkage = checked_shrinkage(factors, lower, upper, [names[place] for place in order])
    if study.options.standardize:
        shrinkage = replace(shrinkage, scales=study.spreads)
    return shrinkage if study.standard is None else shrinkage.rescaled(study.standard[1])


def _by_column(study: Study, option: str) -> Floats:
    """A fold may lack a level that is named, so only `check_named_terms` objects to a name."""
    values, places = np.full(study.recipe.n_columns, _BY_TERM[option]), _places(study.recipe)
    for name, value in (getattr(study.options, option) or {}).items():
        values[places.get(name, [])] = value
    return values


def _places(recipe: Recipe) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for product, span in zip(recipe.products, recipe.spans, strict=True):
        places.setdefault(product.term, []).extend(range(span.start, span.stop))
    return places | {name: [place] for place, name in enumerate(recipe.column_names)}


def _onto_bounds(study: Study, values: Floats) -> None:
    """Undoing a scale can leave an estimate a rounding error beyond its bound."""
    coef = values[:, values.shape[1] - study.recipe.n_columns :]
    np.clip(coef, _by_column(study, "lower_bounds"), _by_column(study, "upper_bounds"), out=coef)


def check_named_terms(study: Study) -> None:
    known = _places(study.recipe)
    for option in _BY_TERM:
        for name in (getattr(study.options, option) or {}).keys() - known.keys():
            raise InputError(
                f"{option} names {name!r}, which is not a term. {suggestion(name, [*known])}"
            )
