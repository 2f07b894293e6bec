import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from logitkit.solvers import Cholesky


@pytest.mark.parametrize("size", [1, 7, 130])
def test_inverts_whatever_the_units(size):
    rng = np.random.default_rng(size)
    X, units = rng.normal(size=(4 * size, size)), 10 ** rng.uniform(-12, 12, size)
    scales = np.outer(units, units)
    assert_allclose(
        Cholesky(X.T @ X * scales).inverse() * scales, np.linalg.inv(X.T @ X), atol=1e-12
    )


@pytest.mark.parametrize("size", [8, 130])
def test_sets_aside_the_later_of_dependent_columns(size):
    X = np.random.default_rng(size).normal(size=(4 * size, size))
    X[:, 3], X[:, 5], X[:, -1] = X[:, 0] - 2 * X[:, 1], 0, 1e6 * X[:, 4]
    factor = Cholesky(X.T @ X, tolerance=1e-13)
    assert_array_equal(np.flatnonzero(factor.dropped), [3, 5, size - 1])
    assert_allclose(X @ factor.solve(X.T @ X[:, 3]), X[:, 3], atol=1e-10)
