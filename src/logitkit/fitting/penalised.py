"""Fits with a penalty or bounds, at given strengths."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError, suggestion
from logitkit.features.recipe import Recipe
from logitkit.fitting.study import Study
from logitkit.inference.estimates import Estimates, check_finite
from logitkit.options import BY_TERM
from logitkit.solvers import FULL_PRECISION, Shrinkage, Solution, Status
from logitkit.solvers.choice import solve_with
from logitkit.solvers.shrinkage import checked_shrinkage


def penalised_estimates(study: Study, C: float, l1_ratio: float) -> list[Estimates]:
    found = []
    penalty = shrinkage_of(study).penalty(C, l1_ratio)
    for problem, (solution,) in zip(
        study.problems, solve_paths(study, [C], l1_ratio, FULL_PRECISION), strict=True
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


def solve_paths(
    study: Study, Cs: Sequence[float], l1_ratio: float, tolerance: float
) -> list[list[Solution]]:
    shrinkage, options = shrinkage_of(study), study.options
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


def shrinkage_of(study: Study) -> Shrinkage:
    order, names = study.order, study.recipe.column_names
    factors, lower, upper = (_by_column(study, option)[order] for option in BY_TERM)
    shrinkage = checked_shrinkage(factors, lower, upper, [names[place] for place in order])
    if study.options.standardize:
        shrinkage = replace(shrinkage, scales=study.spreads)
    return shrinkage if study.standard is None else shrinkage.rescaled(study.standard[1])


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


def _onto_bounds(study: Study, values: Floats) -> None:
    """Undoing a scale can leave an estimate a rounding error beyond its bound."""
    coef = values[:, values.shape[1] - study.recipe.n_columns :]
    np.clip(coef, _by_column(study, "lower_bounds"), _by_column(study, "upper_bounds"), out=coef)


def check_named_terms(study: Study) -> None:
    known = _places(study.recipe)
    for option in BY_TERM:
        for name in (getattr(study.options, option) or {}).keys() - known.keys():
            raise InputError(
                f"{option} names {name!r}, which is not a term. {suggestion(name, [*known])}"
            )
