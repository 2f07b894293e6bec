"""The default solver reaches the optimum by each of its methods, whatever the columns are like."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from statsmodels.miscmodels.ordinal_model import OrderedModel

from logitkit import LogisticRegression, SeparationWarning
from logitkit.core import (
    Binomial,
    Block,
    DenseMatrix,
    MemorySource,
    Multinomial,
    Objective,
    Penalty,
)
from logitkit.core.penalty import QuadraticBlock
from logitkit.solvers import solve
from tests.optimality import assert_optimal
from tests.samples import arrays, draw


@given(
    seed=st.integers(0, 10_000),
    n=st.sampled_from([12, 60, 500]),
    p=st.sampled_from([1, 3, 20]),
    n_classes=st.sampled_from([2, 4]),
    log_c=st.floats(-4, 4),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_small_problems_of_any_scale(seed, n, p, n_classes, log_c, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    X, y = arrays(seed, n, p, n_classes)
    y[:n_classes] = range(n_classes)
    X = (X + rng.choice([0, 0, 1e4 * fit_intercept], p)) * 10 ** rng.uniform(-3, 2, p)
    weights = rng.lognormal(size=n) if weighted else None
    model = LogisticRegression(C=10**log_c, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_optimal(model, X, y, weights, gap=1e-10)


def _rare_and_sorted(X, y):
    rng = np.random.default_rng(5)
    X = np.column_stack([np.exp(2 * X[:, :6]), X[:, 6:12] > [1, 2, 3, 3.5, 4, 4.3]])
    y = draw(rng, np.arcsinh(X) @ rng.normal(size=12) / 2 - 6)
    return X[np.argsort(y)], np.sort(y)


CHANGES = {
    "plain": lambda X, y: (X, y),
    "float32 far from zero": lambda X, y: ((X + 1000).astype(np.float32), y),
    "fortran": lambda X, y: (np.asfortranarray(X), y),
    "mixed units": lambda X, y: (X * np.logspace(-12, 12, X.shape[1]), y),
    "nearly collinear": lambda X, y: (X[:, :1] + 1e-3 * X, y),
    "duplicated columns": lambda X, y: (np.hstack([X, X[:, :3]]), y),
    "rare events and indicators, sorted": _rare_and_sorted,
    "sparse": lambda X, y: (sparse.csr_array(X * (abs(X) > 1.5)), y),
}


@pytest.mark.parametrize("C", [1.0, 1e4])
@pytest.mark.parametrize("change", CHANGES)
def test_tall_problems(change, C):
    X, y = CHANGES[change](*arrays(1, 120_000, 24))
    assert_optimal(LogisticRegression(C=C).fit(X, y), X, y, gap=1e-6)


@pytest.mark.parametrize(("n", "p", "n_classes"), [(8000, 400, 2), (20_000, 40, 6), (200, 900, 2)])
def test_other_shapes(n, p, n_classes):
    X, y = arrays(2, n, p, n_classes)
    weights = np.random.default_rng(2).integers(0, 4, n)
    assert_optimal(LogisticRegression().fit(X, y, weights), X, y, weights, gap=1e-6)


def test_sparse_problem_too_wide_for_a_hessian():
    rng = np.random.default_rng(3)
    X = sparse.random_array((6000, 20_000), density=1e-3, format="csr", rng=rng)
    y = draw(rng, X @ rng.normal(size=20_000))
    model = LogisticRegression(C=10).fit(X, y)
    eta = model.decision_function(X)
    errors = 1 / (1 + np.exp(-eta)) - y
    value = np.logaddexp(0, eta * (1 - 2 * y)).sum() + (model.coef_**2).sum() / 20
    # A ridge of 1/C bounds the gap by C/2 times the squared gradient.
    assert 5 * np.square(errors @ X + model.coef_[0] / 10).sum() < 1e-5 * value
    assert abs(errors.mean()) < 1e-4


def test_ordinal_agrees_with_statsmodels():
    X, _ = arrays(4, 600, 3)
    latent = X @ [1.0, -0.5, 0.2] + np.random.default_rng(0).logistic(size=600)
    y = np.digitize(latent, [-1, 0.5, 2])
    peer = OrderedModel(y, X, distr="logit").fit(method="newton", disp=False)
    model = LogisticRegression(C=np.inf, multiclass="ordinal").fit(X, y)
    assert_allclose(model.coef_[0], peer.params[:3], rtol=1e-5)
    assert_allclose(model.predict_proba(X), peer.predict(X), atol=1e-6)


@pytest.mark.parametrize("n", [200, 100_000])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_indicator_that_separates_is_reported(n, n_classes):
    X, y = arrays(5, n, 5, n_classes)
    X[:, 4] = np.isin(np.arange(n), np.flatnonzero(y == 1)[:3])
    with pytest.warns(SeparationWarning):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert not model.converged_
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("outlier", [1e3, 1e7])
def test_an_outlier_is_not_separation(outlier):
    X, y = arrays(6)
    X[0, 0], X[1, 1] = outlier, -outlier
    assert_optimal(LogisticRegression(C=np.inf).fit(X, y), X, y, gap=1e-9)


def test_the_result_does_not_depend_on_the_number_of_threads():
    X, y = arrays(7, 100_000, 20)
    one, three = (LogisticRegression(n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_adds_at_most_a_quarter_of_x(dtype, order):
    X, y = arrays(8, 400_000, 50)
    X = X.astype(dtype, order=order)
    tracemalloc.start()
    LogisticRegression(n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("size", [1e5, 1e7, 99_999_999])
@pytest.mark.parametrize("columns", [[0], [0, 1, 2]], ids=["one column", "all columns"])
@pytest.mark.parametrize(("n_classes", "label"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)])
def test_one_extreme_row(n_classes, label, columns, size, C):
    """Moving the row further out only tightens a constraint, so the optimum hardly changes."""
    X, y = arrays(9, 400, 3, n_classes)

    def loss(size):
        X[np.argmax(y == label), columns] = size
        model = LogisticRegression(C=C).fit(X, y)
        assert model.converged_
        return -model.predict_log_proba(X)[np.arange(400), y].sum()

    assert_allclose(loss(size), loss(1e4), rtol=1e-3)


def test_columns_that_differ_in_their_eighth_digit():
    X, y = arrays(10, 400, 3)
    mixed = np.column_stack([X[:, 0] * 1e7, X[:, 0] * 1e7 + X[:, 1], X[:, 2]])
    model, plain = (LogisticRegression(C=np.inf).fit(columns, y) for columns in (mixed, X))
    assert_allclose(model.predict_proba(mixed), plain.predict_proba(X), atol=1e-6)


def test_a_hopeless_warm_start_is_abandoned():
    X, y = arrays(11)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert_optimal(model.fit(X * 1e5, 1 - y), X * 1e5, 1 - y)


@pytest.mark.parametrize("size", [1e6, 1e9, 1e10, 1e11, 1e12, 1e15])
@pytest.mark.parametrize("seed", range(4))
def test_a_correctly_classified_extreme_row_changes_nothing(size, seed):
    X, y = arrays(seed, n_classes=3)
    expected = LogisticRegression().fit(X[1:], y[1:])
    X[0] = size * np.array([1, -0.5, 0.7, 2])
    y[0] = expected.predict(X[:1])[0]
    assert_allclose(LogisticRegression().fit(X, y).coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("family", [Binomial(), Multinomial(3)])
@pytest.mark.parametrize("n_rows", [300, 60_000])
def test_a_quadratic_block_is_a_ridge_on_transformed_columns(family, n_rows):
    X, y = arrays(n=n_rows, p=6, n_classes=family.n_classes)
    columns, root = np.array([4, 1, 2]), np.random.default_rng(0).normal(size=(3, 3)) * 9
    change = np.eye(6)
    change[np.ix_(columns, columns)] = np.linalg.inv(root)

    def coefficients(X, penalty):
        objective = Objective(MemorySource(Block(DenseMatrix(X), y)), family, penalty)
        return objective.split(objective.sum_to_zero(solve(objective, tolerance=1e-14).parameters))[
            1
        ]

    found = coefficients(X, Penalty(np.zeros(6), blocks=(QuadraticBlock(columns, root.T @ root),)))
    by_ridge = coefficients(X @ change, Penalty(1.0 * np.isin(np.arange(6), columns)))
    assert_allclose(found, by_ridge @ change.T, atol=1e-6)


def test_verbose_names_the_plan(capsys):
    LogisticRegression(verbose=1).fit(*arrays())
    assert "Solving by Newton" in capsys.readouterr().err
