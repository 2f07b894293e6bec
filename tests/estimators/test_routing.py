"""Metadata reaches the splitter and the scorer as it does in scikit-learn's own class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, linear_model
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedGroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from logitkit import InputError, LogisticRegressionCV
from tests.samples import arrays

X, y = arrays(0)
WEIGHTS, GROUPS = np.where(X[:, 0] > 0, 5.0, 1.0), np.arange(len(y)) // 10
SETTINGS = {"Cs": [0.01, 1], "l1_ratios": [0.0], "use_legacy_attributes": False}


@pytest.fixture(autouse=True)
def _routing():
    with config_context(enable_metadata_routing=True):
        yield


def both(**settings):
    peer = linear_model.LogisticRegressionCV(
        solver="newton-cholesky", tol=1e-12, **SETTINGS, **settings
    )
    return LogisticRegressionCV(**SETTINGS, **settings), peer


def cost(y, chances, stakes, power):
    return np.mean(stakes * np.abs(y - chances) ** power)


def in_a_pipeline(model, **metadata):
    return make_pipeline(model).fit(X, y, **metadata)[-1].scores_


def in_a_search(model, **metadata):
    search = GridSearchCV(model, {"fit_intercept": [True, False]}, cv=GroupKFold(2))
    return search.fit(X, y, **metadata).cv_results_["mean_test_score"]


def cross_validated(model, **metadata):
    return cross_validate(model, X, y, cv=GroupKFold(2), params=metadata)["test_score"]


@pytest.mark.parametrize("use", [in_a_pipeline, in_a_search, cross_validated])
@pytest.mark.parametrize("wanted", [True, False, "importance"])
def test_groups_and_weights_go_where_they_are_requested(use, wanted):
    scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=wanted)
    metadata = {"groups": GROUPS, "sample_weight": WEIGHTS}
    metadata |= {"importance": 1 / WEIGHTS} if wanted == "importance" else {}
    found, expected = (
        use(model.set_fit_request(sample_weight=True), **metadata)
        for model in both(cv=GroupKFold(3), scoring=scorer)
    )
    assert_allclose(found, expected, rtol=1e-6)


def test_other_metadata_in_fit_and_score():
    scorer = make_scorer(cost, response_method="predict_proba", greater_is_better=False)
    scorer.set_score_request(stakes=True, power=True)
    cv, metadata = GroupKFold(3).set_split_request(groups="site"), {"stakes": WEIGHTS, "power": 2}
    found, expected = (
        make_pipeline(model).fit(X, y, site=GROUPS, **metadata)
        for model in both(cv=cv, scoring=scorer)
    )
    assert_allclose(found[-1].scores_, expected[-1].scores_, rtol=1e-6)
    assert_allclose(found.score(X, y, **metadata), expected[-1].score(X, y, **metadata), rtol=1e-6)


@pytest.mark.parametrize("model", both(scoring="roc_auc"), ids=["ours", "peer"])
def test_metadata_that_nothing_requests_is_refused(model):
    with pytest.raises(UnsetMetadataPassedError):
        model.fit(X, y, sample_weight=WEIGHTS)
    with pytest.raises(TypeError, match="stakes"):
        model.fit(X, y, stakes=WEIGHTS)


def test_a_scorer_may_be_a_plain_function():
    model = LogisticRegressionCV(scoring=lambda own, X, y: accuracy_score(y, own.predict(X)))
    assert make_pipeline(model).fit(X, y).score(X, y) == accuracy_score(y, model.predict(X))


def test_with_no_splitter_or_scorer_the_estimator_makes_the_requests():
    model = LogisticRegressionCV(cv=3, **SETTINGS).set_fit_request(groups=True, sample_weight=True)
    pipeline = make_pipeline(model.set_score_request(sample_weight=True))
    pipeline.fit(X, y, groups=GROUPS, sample_weight=WEIGHTS)
    scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=True)
    _, peer = both(cv=StratifiedGroupKFold(3), scoring=scorer)
    peer.fit(X, y, groups=GROUPS, sample_weight=WEIGHTS)
    assert_allclose(model.scores_, peer.scores_, rtol=1e-6)
    expected = accuracy_score(y, peer.predict(X), sample_weight=WEIGHTS)
    assert pipeline.score(X, y, sample_weight=WEIGHTS) == expected


def test_other_metadata_needs_routing():
    with config_context(enable_metadata_routing=False), pytest.raises(InputError, match="routing"):
        LogisticRegressionCV().fit(X, y, stakes=WEIGHTS)
