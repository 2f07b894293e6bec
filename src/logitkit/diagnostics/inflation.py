"""Generalised variance inflation factors, of Fox and Monette."""

from math import inf

import numpy as np
import polars as pl

from logitkit._utils.arrays import Mask
from logitkit._utils.errors import InputError
from logitkit.model import Model, check_model
from logitkit.model.uncertainty import stored_root

_SCHEMA = {"term": pl.String, "gvif": pl.Float64, "df": pl.Int64, "gvif_adjusted": pl.Float64}


def vif(model: Model) -> pl.DataFrame:
    """Compute each term's generalised variance inflation factor, as R's ``car::vif``.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load` that has standard errors.

    Returns
    -------
    polars.DataFrame
        A row for each term, with these columns:

        - ``term``, and ``df``, its number of coefficients.
        - ``gvif``: Fox and Monette's factor, which is 1 if there is no collinearity.
        - ``gvif_adjusted``: ``gvif ** (1 / (2 * df))``, comparable between terms of any size.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Amount + Price")
    >>> logitkit.vif(model)["gvif"].round(1).to_list()
    [1.0, 3.1, 3.1]
    """
    check_model(model)
    spec, fit = model.record.spec.without_shifts(), model.record.statistics
    if fit.cov is not None and (fit.n_clusters or inf) <= fit.n_parameters:
        raise InputError("Variance inflation needs more clusters than terms. Fit without them.")
    first = len(model.record.intercept_names())
    root = stored_root(model.record, "variance inflation")[..., first : first + spec.n_columns]
    defined = np.abs(root).max(axis=0, initial=0) > 0

    def log_det_correlation(chosen: Mask) -> float:
        columns = root[:, chosen & defined]
        return 2 * float(np.log(np.linalg.svdvals(columns / np.hypot.reduce(columns))).sum())

    log_det, results = log_det_correlation(defined), []
    for term in spec.terms:
        in_term = spec.columns_of({term})
        df = int(np.count_nonzero(in_term & defined))
        gvif = np.exp(log_det_correlation(in_term) + log_det_correlation(~in_term) - log_det)
        results.append((term, gvif, df, gvif ** (0.5 / df)) if df else (term, None, 0, None))
    return pl.DataFrame(results, _SCHEMA, orient="row")
