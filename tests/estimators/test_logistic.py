"""`LogisticRegression` stands in for scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from logitkit import LogisticRegression
from tests.optimality import assert_optimal
from tests.samples import arrays


@parametrize_with_checks([LogisticRegression(), LogisticRegression(l1_ratio=0.5)])
def test_estimator_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": 0.02},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {1: 3}},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(settings, n_classes):
    X, y = arrays(0, n_classes=n_classes)
    weights = np.random.default_rng(0).uniform(0, 2, len(y))
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **settings)
    peer.fit(X, y, weights)
    model = LogisticRegression(**settings).fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-7)
    for method in "decision_function", "predict_proba", "predict_log_proba", "predict":
        assert_allclose(getattr(model, method)(X), getattr(peer, method)(X), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty": "l2", "solver": "liblinear", "dual": True, "intercept_scaling": 5},
        {"solver": "saga", "random_state": 0, "n_jobs": -1},
        {"solver": "lbfgs", "n_jobs": -2, "tol": 1e-4, "max_iter": 100},
    ],
)
def test_accepts_scikit_learns_settings(settings):
    X, y = arrays(1)
    assert_optimal(LogisticRegression(**settings).fit(X, y), X, y)


def test_no_penalty_either_way():
    X, y = arrays(2)
    by_c = LogisticRegression(C=np.inf).fit(X, y)
    assert_optimal(by_c, X, y)
    assert_array_equal(LogisticRegression(penalty=None).fit(X, y).coef_, by_c.coef_)


def test_in_a_searched_pipeline():
    X, y = arrays(3)
    grid = {"logisticregression__C": [1e-4, 1e-2, 1]}

    def scores(model):
        search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss")
        return search.fit(X, y).cv_results_["mean_test_score"]

    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    assert_allclose(scores(LogisticRegression()), scores(peer), rtol=1e-7)


def test_frames_and_text_labels():
    X, y = arrays(4, n_classes=3)
    frame, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(np.array(list("zxy"))[y])
    model = LogisticRegression().fit(frame, labels)
    assert list(model.classes_) == list("xyz")
    assert_optimal(model, X, labels)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("badc")])


def test_a_warm_start_reaches_the_new_optimum():
    X, y = arrays(5, n_classes=3)
    model = LogisticRegression(warm_start=True)
    for C in 1e3, 1e-3, 1:
        assert_optimal(model.set_params(C=C).fit(X + 100, y), X + 100, y)
    assert model.fit(X + 100, y).n_iter_ == [1]


def test_too_few_steps_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not LogisticRegression(max_iter=1).fit(*arrays(6)).converged_


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"C": 0}, "C must be"),
        ({"C": "1"}, "C must be"),
        ({"solver": "fastest"}, "solver must be"),
        ({"penalty": "l3"}, "penalty must be"),
        ({"class_weight": {"a": 1}}, "class_weight names 'a'"),
        ({"class_weight": {0: -1}}, "class_weight holds -1"),
        ({"multiclass": "ordinal", "fit_intercept": False}, "thresholds"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(ValueError, match=named):
        LogisticRegression(**settings).fit(*arrays(7))


@pytest.mark.parametrize("n", [50, 100_000])
@pytest.mark.parametrize(("value", "named"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_named(n, value, named):
    X, y = arrays(8, n)
    model = LogisticRegression().fit(X, y)
    X[n // 3, 2] = value
    with pytest.raises(ValueError, match=named):
        model.predict(X)
    with pytest.raises(ValueError, match=named):
        model.fit(X, y)


def test_a_class_with_no_weight_gets_no_probability():
    X, y = arrays(9, n_classes=3)
    model = LogisticRegression(class_weight={0: 0}).fit(X, y)
    peer = linear_model.LogisticRegression(class_weight={0: 0}, tol=1e-10, max_iter=999).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)


def test_attributes_can_be_set_by_hand():
    model = LogisticRegression()
    model.classes_, model.coef_, model.intercept_ = np.array([3, 7]), np.ones((1, 2)), np.zeros(1)
    assert_allclose(model.predict_proba([[0, np.log(3)]]), [[0.25, 0.75]])


def test_a_tolerance_of_zero_means_full_precision():
    X, y = arrays(10)
    assert_optimal(LogisticRegression(tol=0).fit(X, y), X, y)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "saga", "newton-cg"])
def test_intercepts_sum_to_zero_under_any_name_of_a_solver(solver):
    fitted = LogisticRegression(solver=solver).fit(*arrays(n_classes=4))
    assert abs(fitted.intercept_.sum()) < 1e-12 < np.ptp(fitted.intercept_)
