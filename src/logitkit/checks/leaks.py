"""Checks for target leakage: columns whose values, or missingness, reveal the outcome."""

from collections.abc import Iterator
from math import log
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.columns.types import CategoricalColumn, Column
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.factors import columns_of
from logitkit.design.learn.training_data import TrainingData
from logitkit.model.record import Check, Record

_LEAK_ACCURACY = 0.92  # Balanced accuracy.
# A model that explains less of the deviance has no leak. A penalty lowers that R-squared.
_MIN_R2, _MIN_PENALISED_R2 = 0.2, 0.02
_SAMPLE_ROWS, _MIN_CLASS_ROWS = 2000, 10
_BINS = 40
_MAX_CLASSES = 50
_ALPHA = 0.005
_MAX_ODDS_RATIO = 1.5  # Of being missing, between classes.


def likely_leaks(record: Record, rows: Dataset) -> Iterator[Check]:
    fit = record.statistics
    if (fit.mcfadden_r2 or 0) < (_MIN_R2 if fit.C is None else _MIN_PENALISED_R2):
        return
    is_too_rare = rows.class_totals.min() < _MIN_CLASS_ROWS * rows.unit_weight
    if rows.n_classes > _MAX_CLASSES or is_too_rare:
        return
    y, weights, *values = _sample_of_each_class(rows)
    for column, sample in zip(rows.template.columns.all(), values, strict=True):
        if column.name not in record.spec.value_columns:
            continue
        bins = sample + 1 if isinstance(column, CategoricalColumn) else _binned(sample)
        if (accuracy := _balanced_accuracy(bins, y, weights, rows.n_classes)) >= _LEAK_ACCURACY:
            yield Check(
                "leak",
                column.name,
                f"{column.name} alone tells the class of {accuracy:.0%} of rows. If it is known "
                "only once the outcome is, leave it out.",
            )


def _sample_of_each_class(rows: Dataset) -> list[Any]:
    """Return y, the weights and each column of a stratified sample, whatever the partitioning."""
    k = rows.n_classes
    (sizes,) = rows.partitions.reduce(lambda partition: [[np.bincount(partition.y, minlength=k)]])
    steps = np.sum(sizes, axis=0) * k // _SAMPLE_ROWS + 1
    firsts = -(np.cumsum(sizes, axis=0) - sizes) % steps

    def values(column: Column) -> Floats | Integers:
        return column.codes if isinstance(column, CategoricalColumn) else column.values

    def sums(numbered: tuple[int, Observations]) -> Sums:
        i, partition = numbered
        by_class = [np.flatnonzero(partition.y == c)[firsts[i, c] :: steps[c]] for c in range(k)]
        partition = partition.take(np.concatenate(by_class))
        weights = np.ones(len(partition.y)) if partition.weights is None else partition.weights
        return [[each] for each in (partition.y, weights, *map(values, partition.columns.all()))]

    return [np.concatenate(each) for each in rows.partitions.numbered().reduce(sums)]


def _binned(values: Floats) -> Integers:
    """Bin by quantiles. A tied value has a bin to itself, and missing values have the last."""
    ordered = np.sort(values)
    edges = np.unique(ordered[:: max(len(values) // _BINS, 5)])
    sides = edges.searchsorted(values), edges.searchsorted(values, "right")
    is_tied = np.append(ordered.searchsorted(edges, "right") - ordered.searchsorted(edges) > 1, 0)
    return 2 * sides[0] + (sides[1] > sides[0]) * is_tied[sides[0]]


def _balanced_accuracy(bins: Integers, y: Integers, weights: Floats, k: int) -> float:
    """Return the leave-one-out balanced accuracy of predicting each bin's likeliest class."""
    shares = weights / np.bincount(y, weights)[y]
    bins, rows = np.unique(bins, return_inverse=True)[1], np.arange(len(bins))
    table = np.bincount(bins * k + y, shares, k * (bins.max() + 1)).reshape(-1, k)[bins]
    true_class = table[rows, y] - shares
    table[rows, y] = 0.0
    return float(shares.dot(true_class > table.max(axis=1) + 1e-12) / k)


def missing_by_class(record: Record, training: TrainingData) -> Iterator[Check]:
    rows, classes = training.rows, record.target.classes
    used = set(columns_of(training.plan.formula.factors())) if training.gaps else set()
    totals = rows.class_totals
    if training.gaps and not rows.weight_type.are_frequencies:
        (totals,) = rows.partitions.reduce(lambda p: [np.bincount(p.y, minlength=p.n_classes)])
    for name, missing in training.gaps.items():
        n_missing, n_present = missing.by_class, totals - missing.by_class
        if name not in used or _p_value_bound(n_missing, n_present) > _ALPHA:
            continue
        only = [counts.nonzero()[0] for counts in (n_missing, n_present)]
        odds = (n_missing + 0.5) / (n_present + 0.5)
        if len(only[0]) == 1 or len(only[1]) == 1:
            side = int(len(only[0]) > 1)
            yield Check(
                "gaps_in_one_class",
                name,
                f"{name} {('is missing', 'has a value')[side]} only where the class is "
                f"{classes[only[side][0]]!r}, so its gaps give the outcome away. If they arise "
                "after the outcome, leave it out.",
            )
        elif name in record.roles.complete and odds.max() > _MAX_ODDS_RATIO * odds.min():
            shares, ends = n_missing / totals, (odds.argmax(), odds.argmin())
            most, least = (f"{shares[end]:.1%} of {classes[end]!r}" for end in ends)
            yield Check(
                "gaps_by_class",
                name,
                f"{name} is missing in {most} rows but {least} rows. If the reason for its gaps "
                "involves the outcome, the complete rows are a biased sample.",
            )


def _p_value_bound(first: Floats, second: Floats) -> float:
    """Return Chernoff's bound on the p-value of the G-test of independence."""
    table = np.array([first, second])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    ratio = 2 * table[table > 0].dot(np.log(table[table > 0] / expected[table > 0]))
    ratio /= (df := len(first) - 1)
    return float(np.exp(df / 2 * (log(ratio) + 1 - ratio))) if ratio > 1 else 1.0
