"""Residuals, leverage and Cook's distance of each row."""

from typing import Any, Unpack

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats
from logitkit.core import Block, Sums
from logitkit.diagnostics.training import TrainingFit, on_training_rows
from logitkit.inference.leverage import MAX_LEVERAGE, Rows, reduce_rows
from logitkit.model import Model
from logitkit.options import ReadKeywords


def influence(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
    """Compute the leverage, residuals and Cook's distance of each training row.

    A binary model gives the values of R's ``glm``. With more classes the residuals have no sign,
    and an ordinal model has no leverage.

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
        A row for each row of `data`, with the columns ``leverage``, ``pearson_residual``,
        ``deviance_residual`` and ``cooks_distance``. They are null where the fit left a row out.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> table = logitkit.influence(model, "examples/credit.csv")
    >>> table["deviance_residual"].head(3).round(2).to_list()
    [-0.76, -0.55, 1.17]
    """
    with on_training_rows(model, data, "influence", read_options) as fitted:
        rows, observed = fitted.observed.rows, fitted.observed
        weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
        log_proba = model.scorer.log_probabilities(rows.columns)
        log_observed = log_proba[np.arange(len(log_proba)), rows.y]
        has_leverage = rows.model_type.supports("leverage")
        leverages, distances = _from_hat_matrix(fitted) if has_leverage else _from_gradients(fitted)
    numbers = rows.columns.row_numbers
    indices = np.arange(len(rows.y)) if numbers is None else numbers

    def by_row(values: Floats) -> Floats:
        return np.bincount(indices, values, observed.n_input_rows) * 1.0

    with np.errstate(all="ignore"):
        totals, leverage = by_row(weights), by_row(leverages)
        deviances = 2 * by_row(weights * (np.log(weights / totals[indices]) - log_observed))
        pearson = np.sqrt(by_row(weights * np.expm1(-log_observed)))
        cooks = by_row(distances)
        if rows.n_classes == 2:
            proba = np.exp(log_proba)
            residuals = by_row(weights * np.where(rows.y, proba[:, 0], -proba[:, 1]))
            pearson = residuals / np.sqrt(by_row(weights * proba.prod(axis=1)))
            cooks = (pearson / (1 - leverage)) ** 2 * leverage
        cooks[leverage > MAX_LEVERAGE if rows.n_classes == 2 else ~(cooks < 1e12)] = np.nan
        columns = {
            "leverage": leverage,
            "pearson_residual": pearson,
            "deviance_residual": np.copysign(np.sqrt(np.maximum(deviances, 0)), pearson),
            "cooks_distance": cooks / model.record.statistics.n_parameters,
        }
    return pl.DataFrame(
        {n: np.where(totals > 0, v, np.nan) for n, v in columns.items()}, nan_to_null=True
    )


def _covariance_root(fitted: TrainingFit) -> Floats:
    objective, parameters = fitted.objective, fitted.parameters
    return objective.factor(parameters, objective.hessian(parameters)).inverse_root()


def _from_hat_matrix(fitted: TrainingFit) -> tuple[Floats, Floats]:
    """Return leverages, and the squared one-step change in the estimates on deleting each row."""

    def sums(rows: Rows) -> Sums:
        residuals = rows.left_out_residuals()
        distances = np.einsum("an,abn,bn->n", residuals, rows.eta_covariances, residuals)
        return [np.einsum("naa->n", rows.hats())], [distances]

    root = _covariance_root(fitted)
    leverages, distances = reduce_rows(fitted.objective, fitted.parameters, root.T @ root, sums)
    return np.concatenate(leverages), np.concatenate(distances)


def _from_gradients(fitted: TrainingFit) -> tuple[Floats, Floats]:
    objective, root = fitted.objective, _covariance_root(fitted)
    m = objective.family.n_intercepts

    def sums(block: Block) -> Sums:
        matrix, rows = objective.block_likelihood(block, fitted.parameters)
        dfbeta = (
            root[:, :m] @ rows.intercept_residuals() + matrix.matmul(root[:, m:]) * rows.residuals
        )
        return [[np.square(dfbeta).sum(axis=0)]]

    distances = np.concatenate(objective.source.reduce(sums)[0])
    return distances * np.nan, distances
