"""How uncertain each row's scores are, and so how much the row steers its own fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Block, Likelihood, Matrix, Objective, Sums, add_up

PIECE_CELLS = 2**21
# Beyond this a row alone decides a term, and what would happen without it is not defined.
SURE_LEVERAGE = 1 - 1e-8


class Rows(NamedTuple):
    """Some rows of a binomial or multinomial fit."""

    block: Block
    matrix: Matrix
    likelihood: Likelihood
    spreads: Floats  # (k, k, n): the covariance of each row's scores, intercepts included.

    def hats(self) -> Floats:
        """(n, k, k): each row's block of the hat matrix. Its trace is the leverage."""
        curvatures = [self.likelihood.curvature(a) for a in range(len(self.spreads))]
        return np.einsum("abn,bcn->nac", curvatures, self.spreads)

    def left_out_residuals(self, frequencies: Floats | float = 1.0) -> Floats:
        """(k, n): the residuals, to first order, had one of a row's `frequencies` been left out."""
        k, residuals = len(self.spreads), self.likelihood.residuals
        remainders = np.eye(k) - self.hats() / np.reshape(frequencies, (-1, 1, 1))
        if k == 1:
            return residuals / remainders[:, 0, 0]
        return np.linalg.solve(remainders, residuals.T[..., None])[..., 0].T


def rows_of(objective: Objective, parameters: Floats, covariance: Floats, block: Block) -> Rows:
    k, p = objective.family.n_etas, objective.n_columns
    spans = [slice(k + a * p, k + (a + 1) * p) for a in range(k)]
    matrix, likelihood = objective.at_rows(block, parameters)
    mixed = matrix.matmul(covariance[:k, k:].reshape(k * k, p)).reshape(k, k, -1)
    spreads = mixed + mixed.swapaxes(0, 1) + covariance[:k, :k, None]
    for a in range(k):
        for b in range(a + 1):
            spreads[a, b] += matrix.row_forms(covariance[spans[a], spans[b]])
            spreads[b, a] = spreads[a, b]
    return Rows(block, matrix, likelihood, spreads)


def reduce_rows(
    objective: Objective, parameters: Floats, covariance: Floats, function: Callable[[Rows], Sums]
) -> Sums:
    step = PIECE_CELLS // objective.family.n_etas**2 + 1

    def sums(block: Block) -> Sums:
        pieces = block.pieces(step) if len(block.y) > step else [block]
        return add_up(function(rows_of(objective, parameters, covariance, own)) for own in pieces)

    return objective.source.reduce(sums)
