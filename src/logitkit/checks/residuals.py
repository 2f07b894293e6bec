"""Checks on the residuals: overdispersion, and single rows with great influence."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.checks.sizes import effective_counts
from logitkit.core import Block, Objective, Sums, WeightType
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.terms import Numeric
from logitkit.inference.leverage import MAX_LEVERAGE, rows_of
from logitkit.inference.results import FitResult
from logitkit.model.record import Check, Record
from logitkit.model.scoring import Scorer

_MAX_DISPERSION, _MAX_Z = 1.1, 2.5
_MAX_DFBETAS = 1.0
_ALWAYS_SEARCHED = 5000  # Up to this many rows, every numeric term is checked.
_MAX_EQUATIONS, _MAX_TERMS = 4, 200


def overdispersion(record: Record, rows: Dataset) -> Iterator[Check]:
    """Compare Pearson's chi-square with its mean and variance for these numbers of trials."""
    df = rows.n_observations - record.statistics.n_parameters
    is_trusted = record.statistics.cov in ("model", None) and rows.weight_type.are_frequencies
    if rows.template.trials is None or df < 1 or not is_trusted:
        return
    scorer = Scorer(record)

    def sums(partition: Observations) -> Sums:
        assert partition.trials is not None
        eta = scorer.linear_predictors.of(partition.columns, partition.offsets)
        probabilities = scorer.by_class(scorer.model_type.probabilities, eta, partition.columns)
        _, firsts, units = np.unique(partition.trials.units, return_index=True, return_inverse=True)
        counts = np.asarray(partition.weights) / partition.trials.frequencies
        frequencies = partition.trials.frequencies[firsts]
        residuals = np.bincount(units, counts * (partition.y - probabilities[:, 1]))
        pq = np.maximum(probabilities[firsts].prod(axis=1), 1e-12)
        variances = np.bincount(units, counts) * pq
        pearson = frequencies.dot(residuals**2 / variances)
        return pearson, frequencies.dot(2 + (1 - 6 * pq) / variances)

    statistic, variance = rows.partitions.reduce(sums)
    if statistic > max(_MAX_DISPERSION * df, df + _MAX_Z * sqrt(max(variance, 0))):
        yield Check(
            "overdispersion",
            record.target.name,
            f"The counts vary {statistic / df:.1f} times as much as binomial ones would, so the "
            "model's own errors are too small. Set cov='HC3', or add the terms that are lacking.",
        )


def influential_row(record: Record, rows: Dataset, estimates: FitResult) -> Iterator[Check]:
    """Check the DFBETAS of numeric terms. `sparse_levels` finds a level that one row determines."""
    subproblem, point, fit = estimates.subproblem, estimates.solution.last, record.statistics
    is_composite = subproblem.family.n_classes < rows.n_classes
    if fit.cov is None or fit.separation or is_composite or rows.template.trials:
        return
    if point is None or point.hessian is None or not (terms := _numeric_terms(record, rows)):
        return
    objective = subproblem.objective(estimates.aliased)
    root = objective.factor(point.parameters, point.hessian).inverse_root()
    by_term = subproblem.reported(root)[..., terms].reshape(len(root), -1)
    # Unequal weights make the true errors larger than the model's.
    unit = rows.class_totals.sum() / effective_counts(rows).sum()
    directions = (by_term / np.maximum(np.hypot.reduce(by_term), 1e-300)).T @ root / sqrt(unit)
    m, k = objective.family.n_intercepts, objective.family.n_etas
    by_coef, inverse = directions[:, m:].reshape(len(directions) * k, -1), root.T @ root
    shifts = objective.eta_shifts(directions)

    def largest(block: Block) -> Sums:
        """Return the largest DFBETAS, its direction and row, and the block's number of rows."""
        changes = block.matrix.matmul(by_coef).reshape(len(directions), k, -1)
        # Residuals are below 1, so most rows need no leverage to be ruled out.
        bounds = np.abs(changes + shifts[..., None]).max(axis=(0, 1))
        is_unweighted = block.weights is None or rows.weight_type.are_frequencies
        weights = 1.0 if is_unweighted else np.asarray(block.weights)
        if not len(chosen := np.flatnonzero(bounds * weights > _MAX_DFBETAS / 10)):
            return [[(0.0, 0, 0, len(bounds))]]
        by_intercept, by_eta = _left_out_residuals(
            objective, block.take(chosen), point.parameters, inverse, rows.weight_type
        )
        dfbetas = np.abs(
            directions[:, :m] @ by_intercept + (changes[..., chosen] * by_eta).sum(axis=1)
        )
        ray, row = np.unravel_index(dfbetas.argmax(), dfbetas.shape)
        return [[(dfbetas[ray, row], ray, chosen[row], len(bounds))]]

    (found,) = objective.source.reduce(largest)
    index = int(np.argmax([each[0] for each in found]))
    move, ray, row, _ = found[index]
    if move > _MAX_DFBETAS:
        term = record.spec.column_names[terms[ray % len(terms)] - len(record.intercept_names())]
        number = rows.table_row(row + sum(each[3] for each in found[:index])) + 1
        yield Check(
            "influence",
            term,
            f"Row {number:,} alone moves the estimate of {term} by about {move:.1f} standard "
            "errors. Check that row, and see influence() for the others.",
        )


def _left_out_residuals(
    objective: Objective, block: Block, parameters: Floats, inverse: Floats, weight_type: WeightType
) -> tuple[Floats, Floats]:
    """Return leave-one-out residuals by intercept and by eta. Ordinal rows have no leverage."""
    frequencies = 1.0 if (counts := weight_type.counts(block.weights)) is None else counts
    if not objective.family.supports("leverage"):
        likelihood = objective.block_likelihood(block, parameters)[1]
        return likelihood.intercept_residuals() / frequencies, likelihood.residuals / frequencies
    rows = rows_of(objective, parameters, inverse, block)
    has_leverage_one = np.einsum("naa->n", rows.hats()) / frequencies > MAX_LEVERAGE
    residuals = (
        rows.left_out_residuals(np.where(has_leverage_one, np.inf, frequencies)) / frequencies
    )
    return residuals, residuals


def _numeric_terms(record: Record, rows: Dataset) -> list[int]:
    """Choose the terms to check. Among many rows, only an extreme value or weight can matter."""
    spec, first = record.spec, len(record.intercept_names())
    errors = np.max([each.errors() for each in record.equations], axis=0)
    if len(record.equations) > _MAX_EQUATIONS:
        return []
    if rows.n_rows > _ALWAYS_SEARCHED and rows.weight_type.are_frequencies:
        limits = {j: spec.numeric_inputs[c].limits or (0, 0) for c, j in spec.plain_columns.items()}
        effects = {j: (high - low) * errors[first + j] for j, (low, high) in limits.items()}
        return [first + j for j in effects if effects[j] > _MAX_DFBETAS / 2][:_MAX_TERMS]
    return [
        first + span.start
        for each, span in zip(spec.products, spec.spans, strict=True)
        if all(isinstance(f, Numeric) and len(f.columns) == 1 for f in each.factors)
    ][:_MAX_TERMS]
