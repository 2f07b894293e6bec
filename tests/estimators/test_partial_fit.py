import numpy as np
import pytest
from numpy.testing import assert_allclose

from logitkit import LogisticRegression, StochasticGradientDescent
from tests.samples import arrays


def in_batches(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=np.unique(y))
    return model


@pytest.mark.parametrize("multiclass", ["multinomial", "ordinal", "ovr", "cascade"])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1, "C": 0.1}, {"C": np.inf}], ids=str)
def test_one_pass_comes_close_to_a_fit_of_all_rows(multiclass, settings):
    X, y = arrays(0, 4000, 4, 3)
    X = X * [1, 1000, 0.1, 1] + [0, 0, 0, 500]
    whole = LogisticRegression(multiclass=multiclass, **settings).fit(X, y)
    model = in_batches(LogisticRegression(multiclass=multiclass, **settings), X, y, 200)
    assert abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < 5e-3


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_batches_that_lack_a_class(n_classes, size):
    X, y = arrays(1, 1000, 3, n_classes)
    y[:10] = 0
    model, whole = in_batches(LogisticRegression(), X, y, size), LogisticRegression().fit(X, y)
    assert abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < 0.03


def test_it_goes_on_from_a_fit():
    X, y = arrays(2, 5000)
    model = LogisticRegression().fit(X[:4000], y[:4000]).partial_fit(X[4000:], y[4000:])
    assert_allclose(model.coef_, LogisticRegression().fit(X, y).coef_, atol=5e-3)


def test_per_row_descent_takes_the_same_steps_as_in_a_fit():
    X, y = arrays(3)
    solver = StochasticGradientDescent(learning_rate=0.1, max_steps=len(y), shuffle=False)
    whole = LogisticRegression(C=np.inf, solver=solver).fit(X, y)
    assert_allclose(
        in_batches(LogisticRegression(C=np.inf, solver=solver), X, y, 70).coef_, whole.coef_
    )


def test_classes_are_checked():
    X, y = arrays(4)
    with pytest.raises(ValueError, match="first call"):
        LogisticRegression().partial_fit(X, y)
    with pytest.raises(ValueError, match="y holds 2"):
        LogisticRegression().partial_fit(X, y, [0, 1]).partial_fit(X, y + 1)


def test_many_unscaled_columns():
    X = np.random.default_rng(5).normal(size=(2000, 1100))
    y = X[:, :5].sum(axis=1) > 0
    X[:, 9] *= 1000
    assert in_batches(LogisticRegression(), X, y, 200).score(X, y) > 0.85
