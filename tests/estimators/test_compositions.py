"""One-vs-rest and cascades are their separate binary fits."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import minmax_scale

import logitkit
from logitkit import LogisticRegression
from tests.samples import arrays


def peer(C):
    return linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12)


def cascade_by_hand(X, y, order, C):
    reach, chances = np.ones(len(y)), np.zeros((len(y), len(order)))
    for index, label in enumerate(order[:-1]):
        rows = np.isin(y, order[index:])
        passes = peer(C).fit(X[rows], y[rows] != label).predict_proba(X)[:, 1]
        chances[:, label], reach = reach * (1 - passes), reach * passes
    chances[:, order[-1]] = reach
    return chances


def test_one_vs_rest():
    X, y = arrays(0, n_classes=4)
    model, expected = (
        LogisticRegression(multiclass="ovr").fit(X, y),
        OneVsRestClassifier(peer(1)).fit(X, y),
    )
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-8)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)


def test_a_cascade_in_a_given_order():
    X, y = arrays(1, n_classes=4)
    model = LogisticRegression(multiclass="cascade", order=[2, 0, 3, 1]).fit(X, y)
    expected = cascade_by_hand(X, y, [2, 0, 3, 1], 1)
    assert model.coef_.shape == (3, 4)
    assert_allclose(model.predict_proba(X), expected, atol=1e-8)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("C", [None, 0.5])
@pytest.mark.parametrize("multiclass", ["ovr", "cascade"])
def test_on_a_table_and_in_a_file(multiclass, C, tmp_path):
    X, y = arrays(2, n_classes=3)
    table = pl.DataFrame(X).with_columns(y=y)
    logitkit.fit(table, target="y", multiclass=multiclass, C=C, standardize=False).save(
        tmp_path / "m"
    )
    model = logitkit.load(tmp_path / "m")
    expected = cascade_by_hand(X, y, [0, 1, 2], C or np.inf)
    if multiclass == "ovr":
        expected = OneVsRestClassifier(peer(C or np.inf)).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(table), expected, atol=1e-8)
    assert_allclose(model.statistics()["loglik"], np.log(expected[np.arange(len(y)), y]).sum())


def test_iris_by_cyclic_per_row_descent():
    X, y = load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(minmax_scale(X), y, test_size=0.3, random_state=42)
    solver = logitkit.StochasticGradientDescent(0.1, 8000, 1e-5, 1.0, shuffle=False, stop="step")
    model = LogisticRegression(C=np.inf, multiclass="cascade", solver=solver).fit(X, y)
    assert_allclose(model.intercept_, [-2.6785760066, -10.6441352126], rtol=1e-9)
    assert_array_equal(model.predict(X_test), y_test)
