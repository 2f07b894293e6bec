"""Judging models whose roles, thresholds or data are out of the ordinary."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import logitkit
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")


def numbers(n=300):
    X, y = samples.arrays(n=n, p=3)
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)


@pytest.mark.parametrize("method", ["cv", "holdout", "bootstrap"])
def test_validation_and_thresholds_use_the_offset(method):
    data = numbers()
    model = logitkit.fit(data, target="y", offset="c", threshold="youden", validate=method)
    chances = np.asarray(model.predict_proba(data))[:, 1]
    assert model.record.validation.scores["log_loss"][0] == pytest.approx(
        metrics.log_loss(data["y"], chances)
    )


def test_small_folds_pool_their_counts():
    data = numbers(40)
    scores = logitkit.fit(data, target="y", validate="cv", folds=40).record.validation.scores
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky")
    predicted = cross_val_predict(peer, data.drop(columns="y"), data["y"], cv=LeaveOneOut())
    assert scores["precision"][1] == pytest.approx(metrics.precision_score(data["y"], predicted))
    assert scores["f1"][1] == pytest.approx(metrics.f1_score(data["y"], predicted))


def test_counted_rows_are_held_out_by_class():
    data = pd.DataFrame({"x": np.arange(6.0), "s": [0, 1, 0, 2, 3, 4], "t": 40})
    for seed in range(30):
        model = logitkit.fit(data, target="s", trials="t", validate="holdout", seed=seed)
        assert "auc" in model.record.validation.scores


def test_a_new_threshold_drops_the_scores_that_it_outdates():
    model = logitkit.fit(numbers(), target="y", validate="cv").with_threshold(0)
    assert {"auc", "recall"} & set(model.record.validation.scores) == {"auc"}
    assert logitkit.evaluate(model, numbers())["recall"] == 1


def test_the_training_table_is_known_though_rows_were_dropped():
    data = numbers()
    data.loc[::9, "a"] = np.nan
    model = logitkit.fit(data, target="y", missing="drop")
    assert logitkit.evaluate(model, data)["basis"] == "in-sample"
    assert logitkit.evaluate(model, data[:200])["basis"] == "other data"


def test_the_effect_of_a_rare_flag_is_drawn():
    data = numbers(3000).assign(flag=lambda frame: (frame.index % 100 == 0).astype(int))
    ax = logitkit.plot_effect(logitkit.fit(data, target="y"), data, "flag", Figure().subplots())
    assert list(ax.lines[0].get_xdata()) == [0, 1]


def test_a_middle_class_has_the_reason_that_moved_the_row():
    data = numbers().assign(y=lambda frame: np.digitize(frame["a"] + frame["c"], [-1, 1]))
    model = logitkit.fit(data, "y ~ a", multiclass="ordinal")
    is_middle = np.asarray(model.predict(data)) == 1
    assert set(model.reasons(data, top=1)["reason_1"].filter(is_middle)) == {"a"}


def test_a_term_of_many_columns(tmp_path):
    X, y = samples.arrays(p=12)
    frame = pl.DataFrame(X).with_columns(y=y)
    model = logitkit.fit(frame, f"y ~ I({' + '.join(frame.columns[:12])})")
    expected = model.coefficients()["estimate"][1] * (X - np.median(X, axis=0))
    assert_allclose(model.contributions(frame), expected, atol=1e-12)
    logitkit.report(model, frame, tmp_path / "report.html")


@pytest.mark.parametrize("role", ["weights", "trials"])
def test_rows_dropped_for_their_weight_are_not_scored(role):
    data = numbers().assign(w=2.0)
    data.loc[5, "w"] = np.nan
    kind = "frequency" if role == "weights" else None
    model = logitkit.fit(data, target="y", missing="drop", weight_type=kind, **{role: "w"})
    assert logitkit.evaluate(model, data) == logitkit.evaluate(model, data.dropna())


def test_scores_say_when_they_include_rows_that_the_fit_dropped():
    data = numbers()
    data.loc[:19, "a"] = np.nan
    with pytest.warns(logitkit.DataNotice, match="include 20 rows that the fit left out"):
        logitkit.evaluate(logitkit.fit(data, target="y", missing="drop"), data)


def test_marginal_effects_are_over_the_rows_that_were_fitted():
    data = numbers()
    data.loc[data["a"] > 0.5, "y"] = np.nan
    model = logitkit.fit(data, target="y")
    chances = model.predict_proba(data.dropna())
    expected = chances.prod(axis=1).mean() * model.coefficients()["estimate"][1:]
    assert_allclose(logitkit.marginal_effects(model, data)["estimate"], expected, rtol=1e-6)
    unknown = logitkit.marginal_effects(model, data.dropna().assign(y=np.nan))
    assert_allclose(unknown["estimate"], expected, rtol=1e-6)


@pytest.mark.parametrize("method", ["predict_interval", "contributions", "reasons"])
def test_every_way_of_scoring_gives_notice_of_fills(method):
    model = logitkit.fit(numbers(), target="y")
    with pytest.warns(logitkit.DataNotice, match="filled"):
        getattr(model, method)(numbers().assign(a=np.nan))


def test_a_model_from_an_estimator_keeps_the_name_of_its_target():
    data = numbers().rename(columns={"y": "late"})
    fitted = logitkit.LogisticRegression().fit(X := data.drop(columns="late"), data["late"])
    expected = metrics.roc_auc_score(data["late"], fitted.decision_function(X))
    assert logitkit.evaluate(fitted.to_model(), data)["auc"] == pytest.approx(expected)


@pytest.mark.parametrize("weights", [None, "w"])
def test_calibration_in_the_large(weights):
    model = logitkit.fit(samples.loans().assign(w=0.5), "late ~ income + city", weights=weights)
    later = samples.loans(1).eval("income = 1.5 * income").eval("w = age / 7")
    risks, w = model.predict_proba(later)[:, 1], later["w"] if weights else np.ones(400)
    peer = sm.GLM(
        later["late"], np.ones(400), sm.families.Binomial(), offset=logit(risks), var_weights=w
    ).fit()
    scores = logitkit.evaluate(model, later)
    assert scores["calibration_in_the_large"] == pytest.approx(peer.params.iloc[0], rel=1e-7)
    assert scores["observed_over_expected"] == pytest.approx(w @ later["late"] / (w @ risks))


def test_a_report_is_headed_with_the_counts_of_its_data(tmp_path):
    model, later = logitkit.fit(samples.loans(), target="late"), samples.loans(1, 150)
    logitkit.report(model, later, tmp_path / "report.html")
    head = (tmp_path / "report.html").read_text("utf-8").partition("<h2>")[0]
    assert f"Judged on 150 rows: {150 - later['late'].sum()} are 0" in head
    assert "Fitted to 400 rows" in head
    with pytest.raises(logitkit.InputError, match=r"\.xlsx"):
        logitkit.report(model, later, tmp_path / "report.xlsx")
