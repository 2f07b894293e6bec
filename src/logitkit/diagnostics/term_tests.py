"""Likelihood-ratio tests of whole terms."""

from math import nan
from typing import Any

import polars as pl

from logitkit.diagnostics.training import on_training_rows
from logitkit.errors import InputError
from logitkit.inference.distributions import chi_square_p
from logitkit.inference.firth import Firth
from logitkit.inference.likelihood import trial_constants
from logitkit.inference.submodels import Submodels
from logitkit.model import Model
from logitkit.solvers import Status
from logitkit.solvers.scoring import minimise_by_scoring

_SCHEMA = {"term": pl.String, "df": pl.Int64} | dict.fromkeys(
    ("statistic", "p_value", "aic"), pl.Float64
)


def lr_tests(model: Model, data: Any, **read_options: Any) -> pl.DataFrame:
    """Drop each term that no interaction contains, as R's `drop1`. `data` is the training data.

    `aic` is the smaller model's. A Firth fit is tested by its penalised likelihood, with no `aic`.
    """
    with on_training_rows(model, data, "likelihood-ratio tests", read_options) as refit:
        recipe, rows = model.record.recipe, refit.study.rows
        if not rows.are_frequencies or rows.clusters is not None:
            raise InputError(
                "Likelihood-ratio tests are not valid with clusters, or with weights that are not "
                "whole numbers. Use the robust p-values of coefficients()."
            )
        submodels, constant = Submodels(refit.problem), trial_constants(rows)[0]
        whole = submodels.without(refit.aliased)
        firth = Firth(refit.objective) if model.record.statistics.method == "firth" else None
        best = (firth or refit.objective).evaluate(refit.parameters, hessian=True)
        results = []
        for term in recipe.removable(set(recipe.terms)):
            smaller = submodels.without(recipe.columns_of({term}))
            df, aic = whole.n_parameters - smaller.n_parameters, None
            if firth is None:
                value = submodels.fit(smaller, best).value
                aic = 2 * (value - constant + smaller.n_parameters)
            else:
                held = refit.problem.objective(refit.aliased | recipe.columns_of({term}))
                solution = minimise_by_scoring(firth.holding(held), held.null_parameters())
                value = solution.value if solution.status is Status.CONVERGED else nan
            statistic = max(2 * (value - best.value), 0.0) if df else 0.0
            results.append((term, df, statistic, chi_square_p(statistic, df), aic))
    return pl.DataFrame(results, _SCHEMA, orient="row").fill_nan(None)
