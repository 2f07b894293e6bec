"""Bagging and boosting resample by weights, which can leave a class with none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier

import logitkit
from logitkit import InputError, LogisticRegression, LogisticRegressionCV
from tests.samples import arrays

KINDS = ["multinomial", "ordinal", "ovr", "cascade"]
ABSENT = [[0], [1], [3], [0, 1], [1, 2], [2, 3], [0, 1, 2], [0, 2, 3], [1, 2, 3]]


def peer(**settings):
    return linear_model.LogisticRegression(tol=1e-10, max_iter=9999, **settings)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n_classes", "absent"), [(2, [0]), (2, [1]), (3, [1]), (3, [0, 2])])
def test_agrees_with_scikit_learn(n_classes, absent, intercept):
    X, y = arrays(0, n_classes=n_classes)
    weights = 1.0 * ~np.isin(y, absent)
    model = LogisticRegression(fit_intercept=intercept).fit(X, y, weights)
    expected = peer(fit_intercept=intercept).fit(X, y, weights).predict_proba(X)
    assert model.converged_
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("absent", ABSENT, ids=str)
@pytest.mark.parametrize("multiclass", KINDS)
def test_it_is_the_limit_of_a_small_weight(multiclass, absent):
    X, y = arrays(1, n_classes=4)
    order = [2, 0, 3, 1] if multiclass in ("ordinal", "cascade") else None
    for intercept in {True, multiclass == "ordinal"}:
        model = LogisticRegression(multiclass=multiclass, order=order, fit_intercept=intercept)
        expected = model.fit(X, y, np.where(np.isin(y, absent), 1e-7, 1)).predict_proba(X)
        model.fit(X, y, ~np.isin(y, absent))
        assert_allclose(model.predict_proba(X), expected, atol=1e-4)
        assert np.isfinite(model.predict_log_proba(X)).all()
        saved = model.to_model().predict_proba(X)
        assert_allclose(saved, model.predict_proba(X)[:, order or slice(None)], atol=1e-10)


@pytest.mark.filterwarnings("ignore:divide by zero::sklearn.ensemble._weight_boosting")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("ensemble", [BaggingClassifier, AdaBoostClassifier])
def test_in_an_ensemble(ensemble, n_classes):
    X, y = arrays(2)
    y = np.where(np.arange(len(y)) < 2, n_classes - 1, y * (n_classes > 2))
    weights = 1.0 * (y < n_classes - 1) if ensemble is AdaBoostClassifier else None
    found, expected = (
        ensemble(own, n_estimators=20, random_state=0).fit(X, y, weights).predict_proba(X)
        for own in (LogisticRegression(), peer())
    )
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("multiclass", KINDS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_other_ways_to_fit(n_classes, multiclass):
    X, y = arrays(3, n_classes=n_classes)
    for refit in True, False:
        model = LogisticRegressionCV(Cs=3, multiclass=multiclass, refit=refit).fit(X, y, y != 1)
        assert_allclose(model.predict_proba(X)[:, 1], 0, atol=1e-10)
    assert logitkit.path(X, y, 3, sample_weight=y != 1, multiclass=multiclass).converged.all()
    model = LogisticRegression(multiclass=multiclass, warm_start=True).fit(X, y, y != 1)
    expected = LogisticRegression(multiclass=multiclass).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-5)


def test_a_fold_without_a_class_does_not_rule_it_out():
    X, y = arrays(4)
    folds = [(np.flatnonzero(y == 0), np.arange(50)), (np.arange(50, 300), np.arange(50))]
    model = LogisticRegressionCV(Cs=[1.0], cv=folds, refit=False).fit(X, y)
    assert_allclose(model.predict_proba(X), peer().fit(X[50:], y[50:]).predict_proba(X), atol=1e-5)


def test_faults_are_still_named():
    X, y = arrays(5)
    with pytest.raises(InputError, match="weight of zero"):
        LogisticRegression(class_weight={0: 0}).fit(X, y, y == 0)
    with pytest.raises(InputError, match="ruled out a class"):
        LogisticRegression().fit(X, y, y == 0).partial_fit(X, y)
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        LogisticRegression().fit(X, y, y == 0)
