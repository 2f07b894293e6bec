"""The hat matrix: leverages and leave-one-out residuals, computed block by block."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Block, Likelihood, Matrix, Objective, Sums, add_up

CHUNK_CELLS = 2**21
# Above this, a row alone determines a term, and the fit without it is undefined.
MAX_LEVERAGE = 1 - 1e-8


class Rows(NamedTuple):
    """A block of rows of a binomial or multinomial fit, with what its hat matrix needs."""

    block: Block
    matrix: Matrix
    likelihood: Likelihood
    eta_covariances: Floats  # (k, k, n): the covariance of each row's eta, intercepts included.

    def hats(self) -> Floats:
        """Return each row's block (n, k, k) of the hat matrix. Its trace is the leverage."""
        curvatures = [self.likelihood.curvature(a) for a in range(len(self.eta_covariances))]
        return np.einsum("abn,bcn->nac", curvatures, self.eta_covariances)

    def left_out_residuals(self, frequencies: Floats | float = 1.0) -> Floats:
        """Return one-step leave-one-out residuals (k, n), leaving out one observation per row."""
        k, residuals = len(self.eta_covariances), self.likelihood.residuals
        remainders = np.eye(k) - self.hats() / np.reshape(frequencies, (-1, 1, 1))
        if k == 1:
            return residuals / remainders[:, 0, 0]
        return np.linalg.solve(remainders, residuals.T[..., None])[..., 0].T


def rows_of(objective: Objective, parameters: Floats, covariance: Floats, block: Block) -> Rows:
    k, p = objective.family.n_etas, objective.n_columns
    spans = [slice(k + a * p, k + (a + 1) * p) for a in range(k)]
    matrix, likelihood = objective.block_likelihood(block, parameters)
    cross = matrix.matmul(covariance[:k, k:].reshape(k * k, p)).reshape(k, k, -1)
    covariances = cross + cross.swapaxes(0, 1) + covariance[:k, :k, None]
    for a in range(k):
        for b in range(a + 1):
            covariances[a, b] += matrix.quadratic_forms(covariance[spans[a], spans[b]])
            covariances[b, a] = covariances[a, b]
    return Rows(block, matrix, likelihood, covariances)


def reduce_rows(
    objective: Objective, parameters: Floats, covariance: Floats, function: Callable[[Rows], Sums]
) -> Sums:
    step = CHUNK_CELLS // objective.family.n_etas**2 + 1

    def sums(block: Block) -> Sums:
        chunks = block.pieces(step) if len(block.y) > step else [block]
        return add_up(function(rows_of(objective, parameters, covariance, each)) for each in chunks)

    return objective.source.reduce(sums)
