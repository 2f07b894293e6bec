"""Likelihood-ratio tests of whole terms."""

from math import nan
from typing import Any, Unpack

import numpy as np
import polars as pl

from logitkit._utils.distributions import chi_square_p
from logitkit.diagnostics.training import check_trusts_likelihood, on_training_rows
from logitkit.inference.firth import Firth
from logitkit.inference.submodels import Submodels
from logitkit.model import Model
from logitkit.options import ReadKeywords
from logitkit.solvers import Status

_SCHEMA = {"term": pl.String, "df": pl.Int64} | dict.fromkeys(
    ("statistic", "p_value", "aic"), pl.Float64
)


def lr_tests(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
    """Drop each term that no interaction contains, as R's `drop1`. `data` is the training data.

    `aic` is the smaller model's. A Firth fit is tested by its penalised likelihood, with no `aic`.
    """
    with on_training_rows(model, data, "likelihood-ratio tests", read_options) as restored:
        spec, rows = restored.problem.spec, restored.problem.rows
        check_trusts_likelihood(restored, model.record, "Likelihood-ratio tests")
        submodels = Submodels(restored.subproblem)
        constant = rows.trial_constants[0]
        whole = submodels.without(restored.aliased)
        firth = Firth(restored.objective) if model.record.statistics.method == "firth" else None
        best = (firth or restored.objective).evaluate(restored.parameters, hessian=True)
        if model.record.statistics.method == "partial_ridge":
            best = submodels.fit(whole, best)
        results = []
        for term in spec.removable(set(spec.terms)):
            smaller = submodels.without(spec.columns_of({term}))
            df, aic = whole.n_parameters - smaller.n_parameters, None
            if firth is None:
                value = submodels.fit(smaller, best).value
                aic = 2 * (value - constant + smaller.n_parameters)
            else:
                held = restored.subproblem.objective(restored.aliased | spec.columns_of({term}))
                start = restored.parameters * np.asarray(held.free)
                solution = firth.holding(held).highest_maximum(start, is_finite=False)[0]
                value = solution.value if solution.status is Status.CONVERGED else nan
            # A smaller model that fits better shows that the larger is at a lesser maximum.
            rise = 2 * (value - best.value) if df else 0.0
            statistic = max(rise, 0.0) if rise > -1e-6 else nan
            results.append((term, df, statistic, chi_square_p(statistic, df), aic))
    return pl.DataFrame(results, _SCHEMA, orient="row").fill_nan(None)
