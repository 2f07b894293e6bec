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
    """How far the other terms inflate each term's variance, as R's `car::vif`.

    `gvif_adjusted` is gvif ** (1 / (2 * df)), which is comparable between terms of any size.
    """
    check_model(model)
    spec, fit = model.record.spec.without_shifts(), model.record.statistics
    if fit.cov is not None and (fit.n_clusters or inf) <= fit.n_parameters:
        raise InputError("Variance inflation needs more clusters than terms. Fit without them.")
    first = len(model.record.intercept_names())
    root = stored_root(model.record, "variance inflation")[..., first : first + spec.n_columns]
    defined = np.abs(root).max(axis=0, initial=0) > 0

    def log_volume(chosen: Mask) -> float:
        columns = root[:, chosen & defined]
        return 2 * float(np.log(np.linalg.svdvals(columns / np.hypot.reduce(columns))).sum())

    whole, results = log_volume(defined), []
    for term in spec.terms:
        own = spec.columns_of({term})
        df = int(np.count_nonzero(own & defined))
        gvif = np.exp(log_volume(own) + log_volume(~own) - whole)
        results.append((term, gvif, df, gvif ** (0.5 / df)) if df else (term, None, 0, None))
    return pl.DataFrame(results, _SCHEMA, orient="row")
