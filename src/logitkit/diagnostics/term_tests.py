"""Likelihood-ratio tests of whole terms."""

from math import nan
from typing import Any, Unpack

import numpy as np
import polars as pl

from logitkit._utils.distributions import chi_square_p
from logitkit.diagnostics.training import check_likelihood_tests_valid, on_training_rows
from logitkit.inference.firth import Firth
from logitkit.inference.submodels import Submodels
from logitkit.model import Model
from logitkit.options import ReadKeywords
from logitkit.solvers import Status

_SCHEMA = {"term": pl.String, "df": pl.Int64} | dict.fromkeys(
    ("statistic", "p_value", "aic"), pl.Float64
)


def lr_tests(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
    """Test each term by the likelihood ratio of dropping it, as R's ``drop1``.

    A term that an interaction contains is not dropped. A Firth fit is tested by its penalised
    likelihood. A model with clusters, robust errors or sampling weights is refused.

    Parameters
    ----------
    model : Model
        An unpenalised model from `fit` or `load`, other than one-vs-rest or a cascade.
    data : path or DataFrame
        The data that the model was fitted to.
    **read_options
        Options for reading `data`, as in `fit`, such as `delimiter`.

    Returns
    -------
    polars.DataFrame
        A row for each term, with the columns ``term``, ``df``, ``statistic`` (chi-squared),
        ``p_value`` and ``aic``. The AIC is that of the reduced model, and null for a Firth fit.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> table = logitkit.lr_tests(model, "examples/credit.csv")
    >>> table["term"].to_list(), table["statistic"].round(1).to_list()
    (['Age', 'Records'], [63.5, 337.8])
    """
    with on_training_rows(model, data, "likelihood-ratio tests", read_options) as fitted:
        spec, rows = fitted.problem.spec, fitted.problem.rows
        check_likelihood_tests_valid(fitted, model.record, "Likelihood-ratio tests")
        submodels = Submodels(fitted.subproblem)
        constant = rows.trial_constants[0]
        full = submodels.without(fitted.aliased)
        firth = Firth(fitted.objective) if model.record.statistics.method == "firth" else None
        best = (firth or fitted.objective).evaluate(fitted.parameters, hessian=True)
        if model.record.statistics.method == "partial_ridge":
            best = submodels.fit(full, best)
        results = []
        for term in spec.removable(set(spec.terms)):
            reduced = submodels.without(spec.columns_of({term}))
            df, aic = full.n_parameters - reduced.n_parameters, None
            if firth is None:
                value = submodels.fit(reduced, best).value
                aic = 2 * (value - constant + reduced.n_parameters)
            else:
                constrained = fitted.subproblem.objective(fitted.aliased | spec.columns_of({term}))
                start = fitted.parameters * np.asarray(constrained.free)
                solution = firth.restricted_to(constrained).highest_maximum(start, is_finite=False)[
                    0
                ]
                value = solution.value if solution.status is Status.CONVERGED else nan
            # If the reduced model fits better, the full model is only at a local maximum.
            deviance = 2 * (value - best.value) if df else 0.0
            statistic = max(deviance, 0.0) if deviance > -1e-6 else nan
            results.append((term, df, statistic, chi_square_p(statistic, df), aic))
    return pl.DataFrame(results, _SCHEMA, orient="row").fill_nan(None)
