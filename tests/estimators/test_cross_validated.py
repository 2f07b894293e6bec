import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from logitkit import LogisticRegression, LogisticRegressionCV
from tests.optimality import assert_optimal
from tests.samples import arrays


@pytest.mark.filterwarnings("ignore:cv=5 is more than")
@parametrize_with_checks([LogisticRegressionCV()])
def test_estimator_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_agrees_with_scikit_learn(scoring, n_classes, legacy):
    X, y = arrays(0, 120, 3, n_classes)
    settings = {"Cs": [0.1, 0.3, 3], "l1_ratios": [0.0, 0.5], "cv": 3, "scoring": scoring}
    settings["use_legacy_attributes"] = legacy
    peer = linear_model.LogisticRegressionCV(solver="saga", tol=1e-9, max_iter=9999, **settings)
    model = LogisticRegressionCV(**settings).fit(X, y)
    peer.fit(X, y)
    for name in "C_", "l1_ratio_", "coef_", "scores_", "coefs_paths_":
        found, expected = getattr(model, name), getattr(peer, name)
        if isinstance(expected, dict):
            assert found.keys() == expected.keys()
            found, expected = list(found.values()), list(expected.values())
        assert_allclose(found, expected, atol=1e-5, strict=True)
    assert model.n_iter_.shape == peer.n_iter_.shape


@pytest.mark.parametrize(
    "cv", [GroupKFold(3), ShuffleSplit(3, train_size=0.3, random_state=0), 4], ids=str
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_scores_are_those_of_separate_fits(cv):
    X, y = arrays(1, 2000, 40)
    X, groups, Cs = sparse.csr_array(X * (X > 0)), np.arange(2000) // 50, [0.01, 0.1, 10]
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=[1], cv=cv).fit(X, y, groups=groups)
    splitter = StratifiedGroupKFold(cv) if cv == 4 else cv
    search = GridSearchCV(
        LogisticRegression(l1_ratio=1), {"C": Cs}, cv=splitter, scoring="neg_log_loss"
    )
    search.fit(X, y, groups=groups)
    assert_allclose(
        model.scores_[1].mean(axis=0)[:, 0], search.cv_results_["mean_test_score"], 1e-3
    )
    assert_optimal(model, X, y, gap=1e-6)


def test_one_standard_error():
    X, y = arrays(2, 300, 20)
    settings = {"Cs": 30, "l1_ratios": [1], "use_legacy_attributes": False}
    model = LogisticRegressionCV(one_standard_error=True, **settings).fit(X, y)
    scores = model.scores_[:, 0]
    best = scores.mean(axis=0).argmax()
    floor = scores[:, best].mean() - scores[:, best].std(ddof=1) / np.sqrt(5)
    assert model.C_ == model.Cs_[scores.mean(axis=0) >= floor].min() < model.Cs_[best]


def test_score_is_accuracy_unless_scoring_is_set():
    X, y = arrays(3)
    model = make_pipeline(StandardScaler(), LogisticRegressionCV()).fit(X, y)
    assert model.score(X, y) == accuracy_score(y, model.predict(X))
    model = LogisticRegressionCV(scoring="roc_auc").fit(X, y)
    assert model.score(X, y) == roc_auc_score(y, model.decision_function(X))


@pytest.mark.parametrize(("rows", "folds"), [(3, 3), (1, 2)])
def test_folds_shrink_to_the_smallest_class(rows, folds):
    X, y = arrays(4)
    y[:rows] = 2
    with pytest.warns(UserWarning, match=f"Using {folds} folds"):
        model = LogisticRegressionCV().fit(X, y)
    assert model.scores_[2].shape == (folds, 10)
    assert_optimal(model, X, y)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"cv": 1}, "cv must be"),
        ({"l1_ratios": [2]}, "l1_ratios must be"),
        ({"scoring": "best"}, "scoring"),
        ({"penalty": None}, "nothing to choose"),
        ({"one_standard_error": True, "refit": False}, "needs refit"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(ValueError, match=named):
        LogisticRegressionCV(**settings).fit(*arrays(5))


@pytest.mark.filterwarnings("ignore:The classes are separated")
def test_no_fold_starts_from_a_fit_of_its_held_out_rows():
    X, y = arrays(6, 100, 400)[0], np.arange(100) % 2
    assert LogisticRegressionCV(Cs=[np.inf], scoring="accuracy").fit(X, y).scores_[1].mean() < 0.65


def test_a_fold_with_no_weight_is_passed_over():
    X, y = arrays(7)
    folds = [(np.arange(100, 300), np.arange(100)), (np.arange(200), np.arange(200, 300))]
    model = LogisticRegressionCV(cv=folds).fit(X, y, np.arange(300) >= 100)
    assert model.C_[0] == model.Cs_[model.scores_[1][1].argmax()]
