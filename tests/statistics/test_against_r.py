"""`r_values.R` made the expected values."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit
from tests.samples import public

R = json.loads(Path(__file__).with_name("r_values.json").read_text())
BIRTHS = "low ~ age + log(lwt) + race + smoke + ht + age:smoke"
HOUSING = {
    "multiclass": "ordinal",
    "order": ["Low", "Medium", "High"],
    "weights": "Freq",
    "weight_type": "frequency",
}


def assert_columns(table, expected, rtol=1e-6):
    names = [name for name in expected if name in table.columns and name != "term"]
    assert names
    for name in names:
        assert_allclose(table[name], expected[name], rtol, atol=1e-9, err_msg=name)


@pytest.fixture
def cancers():
    table = public("datasets", "esoph")
    ages = table["agegp"].rank(method="dense")
    return table.assign(n=table["ncases"] + table["ncontrols"], agegp=ages)


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC3"])
def test_robust_errors(births, cancers, cov):
    bacteria = public("MASS", "bacteria").eval("w = 1 / (1 + week)")
    models = {
        "births": logitkit.fit(births, BIRTHS, cov=cov),
        "trials": logitkit.fit(cancers, "ncases ~ agegp + alcgp", trials="n", cov=cov),
        "survey": logitkit.fit(bacteria, "y ~ ap + hilo + week", weights="w", cov=cov),
    }
    for name, model in models.items():
        assert_columns(model.coefficients(), R[name] | {"std_error": R[name]["robust"][cov]})


def test_clusters():
    model = logitkit.fit(public("MASS", "bacteria"), "y ~ ap + hilo + week", cluster="ID")
    assert_columns(model.coefficients(), {"std_error": R["clusters"]})
    assert "50 clusters of ID" in str(model)


def test_profile_intervals(births):
    assert_columns(
        logitkit.fit(births, BIRTHS, ci="profile").coefficients(), R["births"]["profile"]
    )


def test_diagnostics(births, tmp_path):
    logitkit.fit(births, BIRTHS).save(tmp_path / "model.json")
    model, expected = logitkit.load(tmp_path / "model.json"), R["births"]
    tests = logitkit.lr_tests(model, births)
    assert tests["term"].to_list() == expected["dropped"]["term"]
    assert_columns(tests, expected["dropped"])
    assert_columns(logitkit.influence(model, births), expected["rows"])
    assert_columns(logitkit.vif(model), expected)
    low, high = model.predict_interval(births)
    assert_allclose(
        [low[:, 1], high[:, 1], 1 - low[:, 0]], [expected[e] for e in ("low", "high", "high")], 1e-6
    )
    scores = logitkit.evaluate(model, births)
    assert_allclose(
        [scores[name] for name in ("auc_ci_low", "auc", "auc_ci_high")], expected["auc"]
    )


def test_events_out_of_trials(cancers):
    model, expected = logitkit.fit(cancers, "ncases ~ agegp + alcgp", trials="n"), R["trials"]
    assert_columns(model.coefficients(), expected)
    for name in "loglik", "aic", "bic", "deviance", "null_deviance":
        assert_allclose(model.statistics()[name], expected[name])
    assert_columns(logitkit.lr_tests(model, cancers), expected["dropped"])
    assert_columns(logitkit.influence(model, cancers), expected["rows"])


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("direction", ["backward", "forward", "both"])
def test_selection(births, direction, criterion):
    formula = "low ~ age + lwt + race + smoke + ptl + ht + ui + ftv + race:smoke + age:ftv"
    model = logitkit.fit(births, formula, select=direction, criterion=criterion)
    steps, expected = model.selection(), R["steps"][direction][criterion]
    signs = {"add": "+", "drop": "-"}
    assert [f"{signs[action]} {term}" for action, term, _ in steps[1:].rows()] == expected["step"][
        1:
    ]
    assert_allclose(steps[criterion], expected["score"])
    assert_allclose(model.statistics()[criterion], expected["score"][-1])
    assert "selection" in model.checks()["check"]


def test_firth(births):
    model = logitkit.fit(births, "low ~ lwt + smoke + I(ptl == 3)", ci="profile")
    assert_columns(model.coefficients(), R["firth"] | R["firth"]["profile"])
    assert_allclose(model.statistics()["loglik"], R["firth"]["loglik"])
    assert model.statistics()["separated"] == ["I(ptl == 3)"]
    assert_columns(logitkit.lr_tests(model, births), R["firth"])


@pytest.mark.parametrize("written", R["transforms"])
def test_transforms(births, written, tmp_path):
    terms = written.replace("splines::", "").replace("-Inf, ", "").replace(", Inf", "")
    logitkit.fit(births, f"low ~ {terms}").save(tmp_path / "model.json")
    model, expected = logitkit.load(tmp_path / "model.json"), R["transforms"][written]
    assert_columns(model.coefficients(), expected)
    beyond_training = model.predict_proba({"lwt": [60, 130, 300], "age": [10, 25, 50]})
    assert_allclose(np.diff(np.log(beyond_training))[:, 0], expected["link"], rtol=1e-6)


def test_multinomial_firth():
    model = logitkit.fit(public("datasets", "iris"), "Species ~ Petal.Length + Sepal.Width")
    assert_columns(model.coefficients(), R["firth_multinomial"])
    assert model.statistics()["separated"] == ["Intercept", "Petal.Length"]


def test_ordinal():
    housing, formula, expected = public("MASS", "housing"), "Sat ~ Infl + Type + Cont", R["ordinal"]
    model = logitkit.fit(housing, formula, ci="profile", **HOUSING)
    assert_columns(model.coefficients(), expected)
    assert_columns(model.coefficients()[2:], expected["profile"])
    assert_columns(logitkit.lr_tests(model, housing), expected["dropped"])
    assert_columns(logitkit.vif(model), expected, rtol=1e-4)  # polr's Hessian is numerical.
    robust = logitkit.fit(housing, formula, cov="HC0", **HOUSING)
    assert_columns(robust.coefficients(), {"std_error": expected["HC0"]}, rtol=1e-4)
