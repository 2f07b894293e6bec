"""One contract for every kind of matrix, checked against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from logitkit.core import DenseMatrix
from logitkit.core.matrix import CodedColumns, CodedMatrix, StackedMatrix
from logitkit.core.matrix.dense import CompactMatrix
from logitkit.core.matrix.sparse import SparseMatrix

N = 41
RNG = np.random.default_rng(0)
VALUES = (RNG.normal(size=(N, 5)) * (RNG.random((N, 5)) < 0.6)).astype(np.float32).astype(float)


def coded():
    first, second, amounts = RNG.integers(0, 4, N), RNG.integers(0, 3, N), RNG.normal(size=N)
    groups = CodedColumns(first.astype(np.int8), 3), CodedColumns(second, 2, amounts)
    array = np.hstack([VALUES, np.eye(4)[first, 1:], np.eye(3)[second, 1:] * amounts[:, None]])
    return CodedMatrix(DenseMatrix(VALUES), groups), array


def unsorted_with_repeats():
    columns = RNG.integers(0, 5, 3 * N)
    csr = sparse.csr_array((RNG.normal(size=3 * N), columns, np.arange(0, 3 * N + 1, 3)), (N, 5))
    return SparseMatrix.from_scipy(csr), csr.toarray()


KINDS = {
    "dense": (DenseMatrix(VALUES), VALUES),
    "float32": (DenseMatrix(VALUES.astype(np.float32)), VALUES),
    "fortran": (DenseMatrix(np.asfortranarray(VALUES)), VALUES),
    "strided": (DenseMatrix(VALUES[:, ::-2]), VALUES[:, ::-2]),
    "boolean": (DenseMatrix(VALUES > 0), (VALUES > 0) * 1.0),
    "compact": (CompactMatrix(DenseMatrix(VALUES)), VALUES),
    "stacked": (StackedMatrix(N, list(VALUES.T), np.ones(5), np.full(5, 2.0)), (VALUES - 1) / 2),
    "sparse": (SparseMatrix.from_scipy(sparse.csr_array(VALUES)), VALUES),
    "sparse columns": (SparseMatrix.from_scipy(sparse.csc_array(VALUES, dtype="f4")), VALUES),
    "sparse unsorted": unsorted_with_repeats(),
    "coded": coded(),
}


@pytest.fixture(params=KINDS)
def whole(request):
    return KINDS[request.param]


@pytest.fixture(params=[slice(None), slice(7, 30), np.array([3, 3, 20, 40])], ids=str)
def subset(request, whole):
    return whole[0].take(request.param), whole[1][request.param]


def test_entries(subset):
    matrix, array = subset
    assert matrix.shape == array.shape
    assert_allclose(matrix.to_array(), array)
    assert_allclose(matrix.loaded().to_array(), array)
    assert_allclose(matrix.to_sparse().toarray(), array)


@pytest.mark.parametrize("k", [1, 3])
def test_products(subset, k):
    matrix, array = subset
    coef, values = RNG.normal(size=(k, array.shape[1])), RNG.normal(size=(k, len(array)))
    assert_allclose(matrix.matmul(coef), coef @ array.T, atol=1e-13)
    assert_allclose(matrix.rmatmul(values), values @ array, atol=1e-13)


@pytest.mark.parametrize(("float32", "error"), [(False, 1e-13), (True, 1e-4)])
def test_gram(subset, float32, error):
    matrix, array = subset
    weights = RNG.random(len(array))
    assert_allclose(matrix.gram(weights, float32), array.T * weights @ array, atol=error)


def test_standardising_leaves_the_original(whole):
    matrix, array = whole
    centre, scale = np.zeros(array.shape[1]), np.ones(array.shape[1])
    centre[1], scale[2], scale[-1] = 3.0, 10.0, 0.1
    assert_allclose(matrix.standardised(centre, scale).to_array(), (array - centre) / scale)
    assert_allclose(matrix.to_array(), array)


def test_choosing_columns(subset):
    matrix, array = subset
    chosen = np.arange(array.shape[1])[1::2]
    assert_allclose(matrix.columns(chosen).to_array(), array[:, chosen])
    assert_allclose(matrix.columns(chosen).columns(np.array([0])).to_array(), array[:, [1]])


def test_row_forms(subset):
    matrix, array = subset
    square = RNG.normal(size=(array.shape[1],) * 2)
    assert_allclose(matrix.quadratic_forms(square), np.diag(array @ square @ array.T), atol=1e-13)
