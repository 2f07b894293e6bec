"""What the residuals show: counts that vary too much, and a row that decides an estimate."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.checks.sizes import effective_counts
from logitkit.core import Block, Objective, Sums, WeightType
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.terms import Numeric
from logitkit.inference.leverage import SURE_LEVERAGE, rows_of
from logitkit.inference.results import FitResult
from logitkit.model.record import Check, Record
from logitkit.model.scoring import Scorer

_OVERDISPERSED, _LEAST_Z = 1.1, 2.5
_GREAT = 1.0  # Standard errors.
_ALWAYS_SEARCHED = 5000  # Rows.
_MAX_EQUATIONS, _MAX_TERMS = 4, 200


def overdispersion(record: Record, rows: Dataset) -> Iterator[Check]:
    """Pearson's statistic, against its variance for these numbers of trials."""
    df = rows.n_observations - record.statistics.n_parameters
    is_trusted = record.statistics.cov in ("model", None) and rows.weight_type.are_frequencies
    if rows.outline.trials is None or df < 1 or not is_trusted:
        return
    scorer = Scorer(record)

    def sums(partition: Observations) -> Sums:
        assert partition.trials is not None
        scores = scorer.linear_predictors.of(partition.columns, partition.offsets)
        chances = scorer.by_class(scorer.model_type.probabilities, scores, partition.columns)
        _, firsts, units = np.unique(partition.trials.units, return_index=True, return_inverse=True)
        counts, frequencies = (
            np.asarray(partition.weights) / partition.trials.frequencies,
            partition.trials.frequencies[firsts],
        )
        residuals = np.bincount(units, counts * (partition.y - chances[:, 1]))
        spreads = np.maximum(chances[firsts].prod(axis=1), 1e-12)
        variances = np.bincount(units, counts) * spreads
        return frequencies.dot(residuals**2 / variances), frequencies.dot(
            2 + (1 - 6 * spreads) / variances
        )

    statistic, variance = rows.partitions.reduce(sums)
    if statistic > max(_OVERDISPERSED * df, df + _LEAST_Z * sqrt(max(variance, 0))):
        yield Check(
            "overdispersion",
            record.target.name,
            f"The counts vary {statistic / df:.1f} times as much as binomial ones would, so the "
            "model's own errors are too small. Set cov='HC3', or add the terms that are lacking.",
        )


def influential_row(record: Record, rows: Dataset, estimates: FitResult) -> Iterator[Check]:
    """By DFBETAS of the numeric terms. A level that one row decides is found as sparse."""
    subproblem, point, fit = estimates.subproblem, estimates.solution.last, record.statistics
    if (
        fit.cov is None
        or fit.separation
        or subproblem.family.n_classes < rows.n_classes
        or rows.outline.trials
    ):
        return
    if point is None or point.hessian is None or not (terms := _numeric_terms(record, rows)):
        return
    objective = subproblem.objective(estimates.aliased)
    root = objective.factor(point.parameters, point.hessian).inverse_root()
    by_term = subproblem.reported(root)[..., terms].reshape(len(root), -1)
    # Unequal weights make the true errors larger than the model's.
    unit = rows.class_totals.sum() / effective_counts(rows).sum()
    rays = (by_term / np.maximum(np.hypot.reduce(by_term), 1e-300)).T @ root / sqrt(unit)
    m, k = objective.family.n_intercepts, objective.family.n_etas
    by_coef, inverse = rays[:, m:].reshape(len(rays) * k, -1), root.T @ root
    shifts = objective.eta_shifts(rays)

    def largest(block: Block) -> Sums:
        """The move, its ray and row, and the rows of the block."""
        changes = block.matrix.matmul(by_coef).reshape(len(rays), k, -1)
        # Residuals are below 1, so most rows need no leverage to be ruled out.
        reach = np.abs(changes + shifts[..., None]).max(axis=(0, 1))
        weights = (
            1.0 if block.weights is None or rows.weight_type.are_frequencies else block.weights
        )
        if not len(chosen := np.flatnonzero(reach * weights > _GREAT / 10)):
            return [[(0.0, 0, 0, len(reach))]]
        by_intercept, by_eta = _left_out_residuals(
            objective, block.take(chosen), point.parameters, inverse, rows.weight_type
        )
        moves = np.abs(rays[:, :m] @ by_intercept + (changes[..., chosen] * by_eta).sum(axis=1))
        ray, row = np.unravel_index(moves.argmax(), moves.shape)
        return [[(moves[ray, row], ray, chosen[row], len(reach))]]

    (found,) = objective.source.reduce(largest)
    piece = int(np.argmax([own[0] for own in found]))
    move, ray, row, _ = found[piece]
    if move > _GREAT:
        term = record.spec.column_names[terms[ray % len(terms)] - len(record.intercept_names())]
        number = rows.table_row(row + sum(own[3] for own in found[:piece])) + 1
        yield Check(
            "influence",
            term,
            f"Row {number:,} alone moves the estimate of {term} by about {move:.1f} standard "
            "errors. Check that row, and see influence() for the others.",
        )


def _left_out_residuals(
    objective: Objective, block: Block, at: Floats, inverse: Floats, weight_type: WeightType
) -> tuple[Floats, Floats]:
    """Of one observation in each row, by intercept and by score. Ordinal rows have no leverage."""
    frequencies = 1.0 if (counts := weight_type.counts(block.weights)) is None else counts
    if not objective.family.supports("leverage"):
        own = objective.at_rows(block, at)[1]
        return own.intercept_residuals() / frequencies, own.residuals / frequencies
    rows = rows_of(objective, at, inverse, block)
    decides = np.einsum("naa->n", rows.hats()) / frequencies > SURE_LEVERAGE
    residuals = rows.left_out_residuals(np.where(decides, np.inf, frequencies)) / frequencies
    return residuals, residuals


def _numeric_terms(record: Record, rows: Dataset) -> list[int]:
    """Among many rows, one can matter only to a column in which it is extreme, or by its weight."""
    spec, first = record.spec, len(record.intercept_names())
    errors = np.max([each.errors() for each in record.equations], axis=0)
    if len(record.equations) > _MAX_EQUATIONS:
        return []
    if rows.n_rows > _ALWAYS_SEARCHED and rows.weight_type.are_frequencies:
        limits = (
            (spec.numeric_inputs[c].limits or (0, 0), at) for c, at in spec.plain_columns.items()
        )
        return [
            first + at
            for (low, high), at in limits
            if (high - low) * errors[first + at] > _GREAT / 2
        ][:_MAX_TERMS]
    return [
        first + span.start
        for each, span in zip(spec.products, spec.spans, strict=True)
        if all(isinstance(f, Numeric) and len(f.columns) == 1 for f in each.factors)
    ][:_MAX_TERMS]
