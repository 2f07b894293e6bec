"""L1, elastic net, penalty factors and bounds, on each of the solver's routes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import entr, expit
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer

from logitkit import LogisticRegression, SeparationWarning
from tests.optimality import assert_optimal
from tests.samples import arrays, draw


@given(
    seed=st.integers(0, 10_000),
    n=st.sampled_from([12, 60, 500]),
    p=st.sampled_from([1, 4, 40]),
    n_classes=st.sampled_from([2, 3, 4]),
    log_c=st.floats(-3, 3),
    l1_ratio=st.sampled_from([0.0, 0.3, 1.0]),
    bounded=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_small_problems_of_any_scale(
    seed, n, p, n_classes, log_c, l1_ratio, bounded, fit_intercept
):
    rng = np.random.default_rng(seed)
    X, y = arrays(seed, n, p, n_classes)
    y[:n_classes] = range(n_classes)
    X = (X + rng.choice([0, 0, 1e3 * fit_intercept], p)) * 10 ** rng.uniform(-2, 2, p)
    weights, factors = rng.lognormal(size=n), rng.uniform(0.2, 2, p)
    lower = rng.choice([-np.inf, -0.1, 0, 0.001], p) if bounded else -np.inf
    upper = rng.choice([np.inf, 0.2], p) if bounded else np.inf
    model = LogisticRegression(
        C=10**log_c,
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        penalty_factors=factors,
        lower_bounds=lower,
        upper_bounds=upper,
    ).fit(X, y, weights)
    assert_optimal(model, X, y, weights, 1e-9, factors, lower=lower, upper=upper)


def words(n, p):
    """Sparse counts in topics, so that columns are correlated."""
    rng = np.random.default_rng(0)
    topics = rng.integers(0, 20, (n, 1))
    columns = (rng.zipf(1.3, (n, 30)) + topics * (rng.random((n, 30)) < 0.7) * 97) % p
    rows = np.repeat(np.arange(n), 30)
    X = sparse.csr_array((np.full(30 * n, 0.2), (rows, columns.ravel())), shape=(n, p))
    return X, draw(rng, X @ rng.normal(size=p))


LARGE = {
    "tall": lambda: arrays(1, 100_000, 30),
    "tall and raw": lambda: (
        np.exp(arrays(1, 60_000, 20)[0]) * np.logspace(-2, 6, 20),
        arrays(1, 60_000, 20)[1],
    ),
    "tall with classes": lambda: arrays(2, 20_000, 40, 5),
    "broad": lambda: arrays(3, 4000, 700),
    "wide": lambda: arrays(4, 200, 5000),
    "wide with classes": lambda: arrays(5, 150, 1500, 3),
    "sparse": lambda: words(5000, 3000),
}


@pytest.mark.parametrize(("C", "l1_ratio"), [(0.03, 1.0), (1.0, 1.0), (0.2, 0.5)])
@pytest.mark.parametrize("shape", LARGE)
def test_large_problems(shape, C, l1_ratio):
    X, y = LARGE[shape]()
    assert_optimal(LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y), X, y, gap=1e-6)


def titles(n=2500):
    """Short texts, whose rare words and pairs of words repeat each other and separate rows."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.zipf(1.3, rng.integers(1, 4))) for _ in range(n)]
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts)
    return X, X @ rng.normal(size=X.shape[1]) + rng.logistic(size=n)


@pytest.mark.parametrize("C", [30.0, 1000.0])
def test_a_weak_lasso_on_short_texts_closes_the_duality_gap(C):
    X, latent = titles()
    y = latent > 0
    model = LogisticRegression(C=C, l1_ratio=1, fit_intercept=False).fit(X, y)
    tight = LogisticRegression(C=C, l1_ratio=1, fit_intercept=False, tol=1e-12).fit(X, y)
    # Any residuals that no column is more correlated with than 1 / C give a lower bound.
    misses = expit(-(2 * y - 1) * tight.decision_function(X))
    misses /= max(1, C * abs(X.T @ (misses * (2 * y - 1))).max())
    bound = (entr(misses) + entr(1 - misses)).sum()
    loss = np.logaddexp(0, -(2 * y - 1) * model.decision_function(X)).sum()
    assert model.converged_
    assert loss + abs(model.coef_).sum() / C <= bound * (1 + 1e-5)


def test_a_weak_lasso_on_cells_stored_in_several_parts():
    rng = np.random.default_rng(0)
    columns, starts = rng.zipf(1.2, 16_000) % 1500, np.arange(0, 16_001, 8)
    X = sparse.csr_array((np.ones(16_000), columns, starts), (2000, 1500))
    y = draw(rng, X @ rng.normal(size=1500) / 2)
    assert_optimal(LogisticRegression(C=5, l1_ratio=0.9).fit(X, y), X, y, gap=1e-6)


@pytest.mark.parametrize("multiclass", ["multinomial", "ordinal"])
def test_a_weak_lasso_on_short_texts_with_classes(multiclass):
    X, latent = titles(1500)
    y = np.digitize(latent, [-1, 1])
    model = LogisticRegression(C=20, l1_ratio=1, multiclass=multiclass, tol=1e-12).fit(X, y)
    if multiclass == "ordinal":
        edges, scores = np.array([-np.inf, *model.intercept_, np.inf]), X @ model.coef_[0]
        residuals = 1 - expit(edges[y + 1] - scores) - expit(edges[y] - scores)
    else:
        residuals = model.predict_proba(X) - np.eye(3)[y]
    pulls, signs = -20 * (X.T @ residuals).T.ravel(), np.sign(model.coef_.ravel())
    assert model.converged_
    assert abs(pulls).max() < 1.001
    assert_allclose(pulls[signs != 0], signs[signs != 0], atol=1e-3)


@pytest.mark.parametrize("settings", [{"l1_ratio": 1.0}, {"penalty": "l1", "solver": "liblinear"}])
def test_zeros_are_exact_and_those_of_scikit_learn(settings):
    X, y = arrays(6, 200, 12)
    peer = linear_model.LogisticRegression(
        C=0.1, l1_ratio=1, solver="saga", tol=1e-12, max_iter=9999
    )
    model = LogisticRegression(C=0.1, **settings).fit(X, y)
    assert_allclose(model.coef_, peer.fit(X, y).coef_, atol=1e-8)
    assert_array_equal(model.coef_ == 0, peer.coef_ == 0)
    assert 0 < np.count_nonzero(model.coef_) < 12


def test_ordinal_lasso_against_a_general_optimiser():
    X, _ = arrays(7, 300, 5)
    y = np.digitize(X[:, 0] - X[:, 1] + np.random.default_rng(0).logistic(size=300), [-1, 1])

    def objective(v):  # Each coefficient is a positive part less a negative one.
        edges, scores = np.array([-np.inf, v[0], v[1], np.inf]), X @ (v[2:7] - v[7:])
        return (
            -np.log(expit(edges[y + 1] - scores) - expit(edges[y] - scores)).sum()
            + 12 * v[2:].sum()
        )

    bounds = [(None, 0), (0.1, None)] + [(0, None)] * 10
    best = optimize.minimize(objective, [-1, 1] + [0] * 10, bounds=bounds, tol=1e-14).x
    model = LogisticRegression(C=1 / 12, l1_ratio=1, multiclass="ordinal").fit(X, y)
    assert_allclose(model.coef_[0], best[2:7] - best[7:], atol=1e-5)
    assert not model.coef_.all()


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_a_required_sign_and_an_unpenalised_feature(shape):
    X, y = LARGE[shape]()
    factors = np.minimum(np.arange(X.shape[1]), 1)
    model = LogisticRegression(C=0.05, l1_ratio=1, penalty_factors={0: 0}, upper_bounds=0).fit(X, y)
    assert_optimal(model, X, y, gap=1e-6, factors=factors, upper=0)


def test_features_can_be_named():
    X, y = arrays(8)
    frame = pd.DataFrame(X * 1e12, columns=list("abcd"))
    model = LogisticRegression(C=np.inf, lower_bounds={"b": 0.3}, upper_bounds={"b": 0.3 + 1e-13})
    with pytest.raises(ValueError, match="names 'b', which is not a feature"):
        model.fit(X, y)
    model.set_params(lower_bounds={"b": 7e-12}, upper_bounds=None).fit(frame, y)
    assert model.coef_[0, 1] == 7e-12


def test_separation_by_an_unpenalised_feature_is_reported():
    X, y = arrays(9)
    X[:, 0] = y * (np.arange(len(y)) < 30)
    with pytest.warns(SeparationWarning):
        assert not LogisticRegression(l1_ratio=1, penalty_factors={0: 0}).fit(X, y).converged_
    assert LogisticRegression(C=np.inf, upper_bounds=3).fit(X, y).coef_[0, 0] == 3


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"l1_ratio": 1.5}, "l1_ratio must be"),
        ({"penalty": "l2", "l1_ratio": 0.5}, "contradicts l1_ratio"),
        ({"penalty": "elasticnet", "l1_ratio": None}, "needs l1_ratio"),
        ({"penalty_factors": [1, 1]}, "penalty_factors must be a number, a dict, or 4 numbers"),
        ({"penalty_factors": -1}, "at least 0"),
        ({"lower_bounds": 1, "upper_bounds": {2: 0}}, "leave no value for 2"),
        ({"lower_bounds": np.nan}, "leave no value"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(ValueError, match=named):
        LogisticRegression(**settings).fit(*arrays(7))
