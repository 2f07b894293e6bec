import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from logitkit.core import Cholesky


@pytest.mark.parametrize("size", [1, 7, 130])
def test_inverts_whatever_the_units(size):
    rng = np.random.default_rng(size)
    X, units = rng.normal(size=(4 * size, size)), 10 ** rng.uniform(-12, 12, size)
    scales = np.outer(units, units)
    assert_allclose(
        Cholesky(X.T @ X * scales).inverse() * scales, np.linalg.inv(X.T @ X), atol=1e-12
    )


@pytest.mark.parametrize("size", [8, 130])
def test_drops_the_later_of_dependent_columns(size):
    X = np.random.default_rng(size).normal(size=(4 * size, size))
    X[:, 3], X[:, 5], X[:, -1] = X[:, 0] - 2 * X[:, 1], 0, 1e6 * X[:, 4]
    factor = Cholesky(X.T @ X, tolerance=1e-13)
    assert_array_equal(np.flatnonzero(factor.dropped), [3, 5, size - 1])
    assert_allclose(X @ factor.solve(X.T @ X[:, 3]), X[:, 3], atol=1e-10)


@pytest.mark.parametrize("is_aliased", [False, True])
def test_a_categorical_with_many_levels(is_aliased):
    rng = np.random.default_rng(0)
    levels = np.eye(400)[np.arange(3000) % 400]
    X = np.hstack([np.ones((3000, 1)), levels[:, 1 - is_aliased :], rng.normal(size=(3000, 3))])
    factor, kept = (
        Cholesky(X.T @ X, tolerance=1e-11),
        np.arange(X.shape[1]) != 400 * is_aliased - (not is_aliased),
    )
    assert_array_equal(factor.dropped, ~kept)
    gram, root = X[:, kept].T @ X[:, kept], factor.inverse_root()
    for inverse in factor.inverse(), root.T @ root, factor.solve(np.eye(len(kept))):
        assert_allclose(inverse[np.ix_(kept, kept)], np.linalg.inv(gram), atol=1e-10)
    assert_allclose(factor.log_determinant(), np.linalg.slogdet(gram)[1])
