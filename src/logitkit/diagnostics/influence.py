"""Residuals, leverage and Cook's distance of each row."""

from typing import Any, Unpack

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats
from logitkit.core import Block, Sums
from logitkit.diagnostics.training import TrainingFit, on_training_rows
from logitkit.inference.leverage import SURE_LEVERAGE, Rows, reduce_rows
from logitkit.model import Model
from logitkit.options import ReadKeywords


def influence(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
    """A row for each row of the training data, null where that was left out.

    Binary models give R's values. With more classes, residuals have no sign, and an ordinal model
    has no leverage.
    """
    with on_training_rows(model, data, "influence", read_options) as restored:
        rows, observed = restored.observed.rows, restored.observed
        weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
        logs = model.scorer.log_probabilities(rows.columns)
        own = logs[np.arange(len(logs)), rows.y]
        has_hats = rows.model_type.supports("leverage")
        leverages, squares = _by_hats(restored) if has_hats else _by_gradients(restored)
    indices = np.arange(len(own)) if rows.columns.row_numbers is None else rows.columns.row_numbers

    def by_row(values: Floats) -> Floats:
        return np.bincount(indices, values, observed.n_input_rows) * 1.0

    with np.errstate(all="ignore"):
        totals, leverage = by_row(weights), by_row(leverages)
        deviances = 2 * by_row(weights * (np.log(weights / totals[indices]) - own))
        pearson = np.sqrt(by_row(weights * np.expm1(-own)))
        cooks = by_row(squares)
        if rows.n_classes == 2:
            chances = np.exp(logs)
            errors = by_row(weights * np.where(rows.y, chances[:, 0], -chances[:, 1]))
            pearson = errors / np.sqrt(by_row(weights * chances.prod(axis=1)))
            cooks = (pearson / (1 - leverage)) ** 2 * leverage
        cooks[leverage > SURE_LEVERAGE if rows.n_classes == 2 else ~(cooks < 1e12)] = np.nan
        columns = {
            "leverage": leverage,
            "pearson_residual": pearson,
            "deviance_residual": np.copysign(np.sqrt(np.maximum(deviances, 0)), pearson),
            "cooks_distance": cooks / model.record.statistics.n_parameters,
        }
    return pl.DataFrame(
        {n: np.where(totals > 0, v, np.nan) for n, v in columns.items()}, nan_to_null=True
    )


def _root(restored: TrainingFit) -> Floats:
    objective = restored.objective
    return objective.factor(
        restored.parameters, objective.hessian(restored.parameters)
    ).inverse_root()


def _by_hats(restored: TrainingFit) -> tuple[Floats, Floats]:
    """Leverages, and how far the estimates would move without each row, squared."""

    def sums(rows: Rows) -> Sums:
        moves = rows.left_out_residuals()
        return [np.einsum("naa->n", rows.hats())], [
            np.einsum("an,abn,bn->n", moves, rows.spreads, moves)
        ]

    root = _root(restored)
    leverages, squares = reduce_rows(restored.objective, restored.parameters, root.T @ root, sums)
    return np.concatenate(leverages), np.concatenate(squares)


def _by_gradients(restored: TrainingFit) -> tuple[Floats, Floats]:
    objective, root = restored.objective, _root(restored)
    m = objective.family.n_intercepts

    def sums(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, restored.parameters)
        moves = (
            root[:, :m] @ rows.intercept_residuals() + matrix.matmul(root[:, m:]) * rows.residuals
        )
        return [[np.square(moves).sum(axis=0)]]

    squares = np.concatenate(objective.source.reduce(sums)[0])
    return squares * np.nan, squares
