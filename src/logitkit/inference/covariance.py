"""The covariance of the estimates: from the model's own information, or robust to its faults."""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.data.source import Block, Sums, add_up
from logitkit.errors import InputError
from logitkit.families import Likelihood
from logitkit.features.observations import Observations
from logitkit.inference.leverage import PIECE_CELLS, SURE_LEVERAGE, Rows, reduce_rows
from logitkit.matrix import Matrix
from logitkit.solvers import Cholesky, Objective


def covariance_root(
    objective: Objective, at: Floats, factor: Cholesky, cov: str, rows: Observations
) -> Floats:
    """Return R such that R'R is the covariance. It keeps twice the digits of that product."""
    root = factor.inverse_root()
    if cov == "model":
        return root
    inverse = root.T @ root if cov == "HC3" else None
    if rows.groups is None:
        meat, n_units = _by_row(objective, at, inverse, rows.are_frequencies)
    else:
        meat, n_units = _by_group(objective, at, inverse, rows)
    spent = {"HC1": int(np.count_nonzero(~factor.dropped)), "cluster": 1}.get(cov, 0)
    if n_units <= spent:
        needs = "at least two clusters" if cov == "cluster" else "more rows than terms"
        raise InputError(f"cov={cov!r} needs {needs}.")
    values, vectors = np.linalg.eigh(root @ meat @ root.T * (n_units / (n_units - spent)))
    return (vectors * np.sqrt(np.maximum(values, 0))).T @ root


def _by_row(
    objective: Objective, at: Floats, inverse: Floats | None, are_frequencies: bool
) -> tuple[Floats, float]:
    """The sum of each observation's gradient times itself, and the number of observations."""

    def copies(block: Block) -> Floats:
        if block.weights is None:
            return np.ones(len(block.labels))
        return block.weights if are_frequencies else 1.0 * (block.weights > 0)

    def products(block: Block, matrix: Matrix, by_intercept: Floats, by_score: Floats) -> Sums:
        roots = np.sqrt(np.maximum(copies(block), 1))
        by_intercept, by_score = by_intercept / roots, by_score / roots
        parts = ((by_intercept * own, by_score * own) for own in by_score)
        return objective.chained(matrix, by_intercept @ by_intercept.T, parts), copies(block).sum()

    def plain(block: Block) -> Sums:
        matrix, rows = objective.at_rows(block, at)
        return products(block, matrix, rows.intercept_residuals(), rows.residuals)

    def left_out(rows: Rows) -> Sums:
        shares = np.maximum(copies(rows.block), 1)
        _check_leverages(
            np.linalg.eigvals(rows.hats()).real.max(axis=1) / shares
            if len(rows.spreads) > 1
            else rows.hats()[:, 0, 0] / shares
        )
        residuals = rows.left_out_residuals(shares)
        return products(rows.block, rows.matrix, residuals, residuals)

    sums = (
        objective.for_matrices.reduce(plain)
        if inverse is None
        else reduce_rows(objective, at, inverse, left_out)
    )
    return sums[0], float(sums[1])


@dataclass
class _GroupSums:
    """A row of sums for each group that has been met. Adding two merges their groups."""

    groups: Integers
    sums: Floats

    def __post_init__(self) -> None:
        order = np.argsort(self.groups, kind="stable")
        self.groups, firsts = np.unique(self.groups[order], return_index=True)
        self.sums = np.add.reduceat(self.sums[order], firsts)

    def __add__(self, other: "_GroupSums") -> "_GroupSums":
        return _GroupSums(np.append(self.groups, other.groups), np.vstack([self.sums, other.sums]))


def _by_group(
    objective: Objective, at: Floats, inverse: Floats | None, rows: Observations
) -> tuple[Floats, float]:
    """The same, where an observation is a cluster or a row of trials."""
    step = PIECE_CELLS // objective.size + 1

    def grouped(block: Block, matrix: Matrix, likelihood: Likelihood, leverages: Floats) -> Sums:
        assert block.groups is not None
        weights = np.ones(len(block.labels)) if block.weights is None else block.weights
        extras = np.column_stack([weights, leverages, likelihood.intercept_residuals().T])

        def of_piece(piece: slice) -> Sums:
            X = matrix.take(piece).to_array()
            by_score = (own[piece, None] * X for own in likelihood.residuals)
            return [
                _GroupSums(np.asarray(block.groups)[piece], np.hstack([extras[piece], *by_score]))
            ]

        return add_up(
            of_piece(slice(first, first + step)) for first in range(0, len(weights), step)
        )

    if inverse is None:
        (found,) = objective.source.reduce(
            lambda b: grouped(b, *objective.at_rows(b, at), 0.0 * b.labels)
        )
    else:
        (found,) = reduce_rows(objective, at, inverse, lambda r: grouped(*r[:3], r.hats()[:, 0, 0]))
    copies = 1.0 * (found.sums[:, 0] > 0)
    if rows.clusters is None and rows.trials is not None and rows.are_frequencies:
        copies = rows.trials.copies_by_unit()
    shares = np.maximum(copies, 1)
    _check_leverages(leverages := found.sums[:, 1] / shares)
    scores = found.sums[:, 2:] / (np.sqrt(shares) * (1 - leverages))[:, None]
    return scores.T @ scores, float(copies.sum())


def _check_leverages(leverages: Floats) -> None:
    if leverages.max() > SURE_LEVERAGE:
        raise InputError(
            "HC3 is not defined here: some row has a leverage of 1, so it alone decides a term. "
            "Use cov='HC1', or merge rare levels."
        )
