"""The textbook solvers, against their update rules written out in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from logitkit import GradientDescent, LogisticRegression, StochasticGradientDescent
from tests.samples import arrays


def by_hand(
    X, y, rate, batches, C=np.inf, l1_ratio=0.0, factors=1.0, lower=-np.inf, tol=0, start=0
):
    w, b, m = np.maximum(np.full(X.shape[1], float(start)), lower), float(start), len(y)
    for rows in batches:
        error = expit(X[rows] @ w + b) - y[rows]
        gradient = error @ X[rows] / len(error) + factors * (1 - l1_ratio) * w / C / m
        w, b = w - rate * gradient, b - rate * error.mean()
        w = np.maximum(
            np.sign(w) * np.maximum(abs(w) - rate * factors * l1_ratio / C / m, 0), lower
        )
        if np.hypot(np.linalg.norm(gradient), error.mean()) < tol:
            break
    return [b, *w]


def parameters(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.6])
def test_gradient_descent(l1_ratio):
    X, y = arrays(0)
    solver = GradientDescent(learning_rate=0.3, max_steps=25, tol=0, start=0.5)
    model = LogisticRegression(C=0.05, l1_ratio=l1_ratio, solver=solver).fit(X, y)
    assert_allclose(
        parameters(model), by_hand(X, y, 0.3, [slice(None)] * 25, 0.05, l1_ratio, start=0.5)
    )
    assert (model.n_iter_, len(model.loss_curve_), model.converged_) == (25, 26, False)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(
    ("l1_ratio", "factors", "lower"),
    [(0.0, 1.0, -np.inf), (1.0, 1.0, -np.inf), (0.5, np.arange(250) % 3, -0.05)],
    ids=["ridge", "lasso", "factors and bounds"],
)
def test_per_row_descent(container, batch_size, l1_ratio, factors, lower):
    X, y = arrays(1, 300, 250)
    X *= abs(X) > 2
    batches = [slice(at, at + batch_size) for at in range(0, 300, batch_size)] * 3
    solver = StochasticGradientDescent(0.05, len(batches) - 5, 0, 0.1, batch_size, shuffle=False)
    model = LogisticRegression(
        C=0.5, l1_ratio=l1_ratio, penalty_factors=factors, lower_bounds=lower, solver=solver
    )
    expected = by_hand(X, y, 0.05, batches[:-5], 0.5, l1_ratio, factors, lower, start=0.1)
    assert_allclose(parameters(model.fit(container(X), y)), expected, atol=1e-12)


def test_the_classic_rule_stops_on_one_easy_row():
    X, y = arrays(2)
    X[40], y[40] = 1000 * np.array(by_hand(X, y, 0.1, [[i] for i in range(40)])[1:]), 1
    solver = StochasticGradientDescent(0.1, 900, tol=1e-3, shuffle=False, stop="step")
    model = LogisticRegression(C=np.inf, solver=solver).fit(X, y)
    assert_allclose(
        parameters(model), by_hand(X, y, 0.1, [[i % 300] for i in range(900)], tol=1e-3)
    )
    assert_allclose(parameters(model), by_hand(X, y, 0.1, [[i] for i in range(41)]))
    assert not model.converged_


@pytest.mark.parametrize("multiclass", ["multinomial", "ordinal"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_compiled_derivatives_are_the_families(multiclass, n_classes):
    X, y = arrays(3, n_classes=n_classes)
    weights = np.arange(len(y)) % 4
    solvers = GradientDescent(0.2, 6), StochasticGradientDescent(0.2, 6, batch_size=len(y))
    whole, compiled = (
        LogisticRegression(multiclass=multiclass, solver=s).fit(X, y, weights) for s in solvers
    )
    assert_allclose(parameters(compiled), parameters(whole), atol=1e-13)


@pytest.mark.parametrize("solver", ["gd", "sgd", StochasticGradientDescent(batch_size=16)], ids=str)
@pytest.mark.parametrize("multiclass", ["multinomial", "ordinal", "ovr", "cascade"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_defaults_reach_the_exact_fit(solver, multiclass, l1_ratio):
    X, y = arrays(4, n_classes=3)
    X, y = X[y.argsort()], np.sort(y)
    exact = LogisticRegression(C=0.2, l1_ratio=l1_ratio, multiclass=multiclass).fit(X, y)
    model = LogisticRegression(**exact.get_params() | {"solver": solver}).fit(X, y)
    assert model.converged_
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=5e-3)
    assert_array_equal(model.coef_ == 0, exact.coef_ == 0)


def test_a_small_gradient_is_not_taken_for_the_optimum():
    X, y = arrays(5)
    with pytest.warns(ConvergenceWarning, match="Scale the columns"):
        assert not LogisticRegression(C=np.inf, solver="gd").fit(X * 1e-7, y).converged_


@pytest.mark.parametrize("kind", [GradientDescent, StochasticGradientDescent])
def test_a_rate_that_diverges_is_reported(kind):
    X, y = arrays(6)
    with pytest.raises(ValueError, match="diverges at learning_rate=1000000"):
        LogisticRegression(solver=kind(1e6, 600)).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="diverges"):
        model = LogisticRegression(C=np.inf, solver=kind(1e3, 600)).fit(X, y)
    assert np.isfinite(model.coef_).all()


def test_shuffles_follow_the_seed():
    X, y = arrays(7)
    solver = StochasticGradientDescent(max_steps=500)
    first, again, other = (
        LogisticRegression(solver=solver, random_state=s).fit(X, y) for s in (1, 1, 2)
    )
    assert_array_equal(first.coef_, again.coef_)
    assert (first.coef_ != other.coef_).all()


def test_the_rate_can_be_searched():
    model = LogisticRegression(solver=GradientDescent(max_steps=20))
    search = GridSearchCV(model, {"solver__learning_rate": [1e-4, 1]}, scoring="neg_log_loss")
    assert search.fit(*arrays(8)).best_estimator_.solver.learning_rate == 1


@pytest.mark.parametrize("settings", [{"learning_rate": 0}, {"max_steps": 1.5}, {"stop": "never"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        LogisticRegression(solver=StochasticGradientDescent(**settings)).fit(*arrays(9))


@pytest.mark.filterwarnings("ignore:The descent did not converge")
def test_ordinal_thresholds_stay_in_order_around_a_rare_class():
    X, y = arrays(10, 600, 2)
    y = np.append(2 * y[:-3], [1, 1, 1])
    model, exact = (
        LogisticRegression(multiclass="ordinal", solver=s).fit(X, y) for s in ("sgd", "auto")
    )
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=0.02)


def test_a_named_descent_honours_max_iter():
    with pytest.warns(ConvergenceWarning):
        assert LogisticRegression(solver="sgd", max_iter=3).fit(*arrays(11)).n_iter_ == 3
