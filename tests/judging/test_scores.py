import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import logitkit
from tests import samples
from tests.samples import fold_numbers


@pytest.mark.parametrize("terms", ["income + age", "city + owner"], ids=["distinct", "tied"])
@pytest.mark.parametrize("weighted", [False, True])
def test_binary_scores_agree_with_scikit_learn(terms, weighted):
    train, test = (
        samples.loans(seed).eval("w = age / 40" if weighted else "w = 1") for seed in (0, 1)
    )
    model = logitkit.fit(train, f"late ~ {terms}", weights="w")
    y, p, w = test["late"], model.predict_proba(test)[:, 1], {"sample_weight": test["w"]}
    alarms, hits, _ = metrics.roc_curve(y, p, **w)
    refit = sm.GLM(
        y, sm.add_constant(np.log(p / (1 - p))), sm.families.Binomial(), var_weights=test["w"]
    ).fit()
    expected = {
        "auc": metrics.roc_auc_score(y, p, **w),
        "ks": abs(hits - alarms).max(),
        "average_precision": metrics.average_precision_score(y, p, **w),
        "log_loss": metrics.log_loss(y, p, **w),
        "brier": metrics.brier_score_loss(y, p, **w),
        "accuracy": metrics.accuracy_score(y, p > 0.5, **w),
        "precision": metrics.precision_score(y, p > 0.5, **w),
        "recall": metrics.recall_score(y, p > 0.5, **w),
        "f1": metrics.f1_score(y, p > 0.5, **w),
        "confusion_matrix": metrics.confusion_matrix(y, p > 0.5, **w),
        "calibration_intercept": refit.params.iloc[0],
        "calibration_slope": refit.params.iloc[1],
    }
    scores = logitkit.evaluate(model, test)
    for name, value in expected.items():
        assert_allclose(scores[name], value, rtol=1e-6, err_msg=name)
    assert (scores["basis"], logitkit.evaluate(model, train)["basis"]) == (
        "other data",
        "in-sample",
    )


def test_lift(loans):
    model = logitkit.fit(loans, target="late")
    rates = (
        loans["late"]
        .to_numpy()[np.argsort(-model.predict_proba(loans)[:, 1])]
        .reshape(10, -1)
        .mean(axis=1)
    )
    assert_allclose(
        [tenth["lift"] for tenth in logitkit.evaluate(model, loans)["lift"]], rates / rates.mean()
    )


def test_multiclass_scores_agree_with_scikit_learn(births):
    model = logitkit.fit(births, "race ~ age + lwt + smoke")
    y, p, scores = births["race"], model.predict_proba(births), logitkit.evaluate(model, births)
    assert_allclose(scores["auc"], metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert_allclose(scores["brier"], metrics.brier_score_loss(y, p))
    assert_allclose(scores["f1"], metrics.f1_score(y, model.predict(births), average="macro"))


@pytest.mark.parametrize(
    ("options", "merit"),
    [
        ({"threshold": "youden"}, metrics.balanced_accuracy_score),
        ({"threshold": "f1"}, metrics.f1_score),
        ({"cost_ratio": 4}, lambda y, flagged: -np.where(y, 4 * ~flagged, flagged).sum()),
    ],
)
def test_a_chosen_threshold_is_the_best_and_is_saved(births, tmp_path, options, merit):
    logitkit.fit(births, target="low", **options).save(tmp_path / "model.json")
    model, y = logitkit.load(tmp_path / "model.json"), births["low"]
    p = model.predict_proba(births)[:, 1]
    assert merit(y, model.predict(births) == 1) == max(merit(y, p >= cut) for cut in p)


def test_cross_validation_repeats_imputation_and_selection(loans):
    loans["income"], y = loans["income"].mask(loans.index < 40), loans["late"].to_numpy()
    folds = fold_numbers(y, 4, 7)
    aucs = []
    for held in (folds == fold for fold in range(4)):
        with pytest.warns(logitkit.DataNotice):
            p = logitkit.fit(loans[~held], target="late", select="backward").predict_proba(
                loans[held]
            )
        aucs.append(metrics.roc_auc_score(y[held], p[:, 1]))
    for method, expected in ("cv", np.mean(aucs)), ("holdout", aucs[0]):
        model = logitkit.fit(
            loans, target="late", select="backward", validate=method, folds=4, seed=7
        )
        assert_allclose(model.validation().filter(measure="auc")["validated"], expected)


def test_the_bootstrap_is_harrells(births):
    X, y, random, optimisms = (
        sm.add_constant(births[["age", "lwt"]]).values,
        births["low"].values,
        np.random.default_rng(0),
        [],
    )
    for _ in range(20):
        rows = random.integers(len(y), size=len(y))
        p = sm.Logit(y[rows], X[rows]).fit(disp=False).predict(X)
        optimisms.append(metrics.roc_auc_score(y[rows], p[rows]) - metrics.roc_auc_score(y, p))
    model = logitkit.fit(births, "low ~ age + lwt", validate="bootstrap", resamples=20)
    _, in_sample, validated = model.validation().row(0)
    assert_allclose(in_sample - validated, np.mean(optimisms))


def test_selection_from_noise_does_not_survive_validation():
    noise = pd.DataFrame(samples.arrays(0, 150, 20)[0]).assign(y=np.arange(150) % 2)
    _, in_sample, validated = (
        logitkit.fit(noise, target="y", select="forward", validate="cv").validation().row(0)
    )
    assert validated < 0.58 < in_sample


def test_contributions_add_up_and_reasons_are_the_largest(loans):
    model = logitkit.fit(loans, "late ~ log(income) * age + city * owner + ns(age, 2):owner")
    parts, log_odds = model.contributions(loans), np.diff(np.log(model.predict_proba(loans)))[:, 0]
    assert np.ptp(log_odds - parts.sum_horizontal().to_numpy()) < 1e-9
    pushes = parts.to_numpy() * np.sign(log_odds)[:, None]
    some = pushes.max(axis=1) > 0
    assert_array_equal(
        model.reasons(loans, 1).to_numpy()[some, 0],
        np.take(parts.columns, pushes.argmax(axis=1))[some],
    )
    plain = logitkit.fit(loans, "late ~ age")
    slope = plain.coefficients()["estimate"][1]
    assert_allclose(
        plain.contributions(loans)["age"],
        slope * (loans["age"] - loans["age"].median()),
        atol=1e-12,
    )
