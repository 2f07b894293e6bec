"""Gaps in predictors: which rows give the estimates, and how the others are predicted."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")


def with_gaps(seed=0, n=1500, n_classes=2):
    X, y = samples.arrays(seed, n, 3, n_classes)
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(X, columns=list("abc")).assign(g=rng.choice(list("uvw"), n), y=y)
    return table.assign(
        a=table["a"].mask(rng.random(n) < 0.1 + 0.2 * (y == 1)),
        g=table["g"].mask(rng.random(n) < 0.1),
    )


def without_shifts(model):
    table = model.coefficients()
    return table.filter(~table["term"].str.starts_with("missing("))


@pytest.mark.parametrize("how", [{"target": "y"}, {"formula": "y ~ a + b + c + g"}])
def test_estimates_are_those_of_the_complete_rows(how):
    table = with_gaps()
    model, peer = logitkit.fit(table, **how), smf.logit("y ~ a + b + c + g", table).fit(disp=0)
    found = without_shifts(model).to_pandas().set_index("term").loc[peer.params.index]
    assert_allclose(found[["estimate", "std_error"]].T, [peer.params, peer.bse], rtol=1e-6)
    assert_allclose([model.statistics()[name] for name in ("n", "aic")], [peer.nobs, peer.aic])
    assert model.coefficients()[-2:].select("term", "std_error", "p_value").rows() == [
        ("missing(a)", None, None),
        ("missing(g)", None, None),
    ]
    assert f"{len(table) - peer.nobs:.0f} rows with a missing value in 'a', 'g'" in str(model)


@pytest.mark.parametrize("rule", ["multinomial", "ordinal", "ovr", "cascade"])
def test_shifts_serve_every_kind_of_model(rule):
    table = with_gaps(n_classes=3)
    model, dropped = (
        logitkit.fit(table, target="y", multiclass=rule, missing=own) for own in ("auto", "drop")
    )
    assert without_shifts(model).equals(dropped.coefficients())
    lacking = table[table.isna().any(axis=1)]
    losses = [logitkit.evaluate(own, lacking)["log_loss"] for own in (model, dropped)]
    assert losses[0] < losses[1] - 0.02 * (rule != "ordinal")


@given(seed=st.integers(0, 10**6), n_classes=st.sampled_from([2, 3]), scale=st.floats(0.01, 100))
def test_shifts_balance_their_rows_against_the_prior(seed, n_classes, scale):
    """At the optimum, the residuals of a column's gaps sum to half its shift."""
    table = with_gaps(seed, 400, n_classes).assign(w=scale)
    model = logitkit.fit(table, "y ~ a + b + g", weights="w", weight_type="sampling")
    residuals = np.eye(n_classes)[table["y"]] - model.predict_proba(table)
    for column in "ag":
        shifts = model.coefficients().filter(term=f"missing({column})")["estimate"]
        sums = residuals[table[column].isna()].sum(axis=0)
        assert_allclose(shifts / 2, sums[1:] - sums[0] * (n_classes > 2), atol=1e-5)


def test_diagnostics_use_the_complete_rows():
    table = with_gaps()
    model, peer = (logitkit.fit(own, target="y") for own in (table, table.dropna()))
    for question in logitkit.lr_tests, logitkit.marginal_effects:
        found, expected = question(model, table), question(peer, table.dropna())
        assert found["term"].to_list() == expected["term"].to_list()
        assert_allclose(found["p_value"], expected["p_value"], rtol=1e-6)
    assert_allclose(logitkit.vif(model)["gvif"], logitkit.vif(peer)["gvif"])
    is_complete = table.notna().all(axis=1)
    assert list(logitkit.influence(model, table)["leverage"].is_not_null()) == list(is_complete)
    low = model.predict_interval(table)[0]
    assert np.isnan(low[~is_complete]).all()
    assert_allclose(low[is_complete], peer.predict_interval(table.dropna())[0])
    assert logitkit.evaluate(model, table)["basis"] == "in-sample"


@pytest.mark.parametrize(
    "how", [{"target": "y", "missing": "impute"}, {"formula": "y ~ a + missing(a) + b"}]
)
def test_filled_gaps_give_no_errors(how):
    model = logitkit.fit(table := with_gaps(), **how)
    assert model.statistics()["n"] == len(table)
    assert (
        model.coefficients()["p_value", "ci_low"].null_count().row(0)
        == (len(model.coefficients()),) * 2
    )
    with pytest.raises(logitkit.InputError, match="no errors"):
        logitkit.lr_tests(model, table)


def test_impute_keeps_errors_if_nothing_is_missing(loans):
    plain, filled = (logitkit.fit(loans, target="late", missing=own) for own in ("auto", "impute"))
    assert filled.coefficients().equals(plain.coefficients())


@pytest.mark.parametrize("name", ["b", "g"])
def test_a_mostly_empty_column_enters_by_its_gaps_alone(name, tmp_path):
    table = with_gaps().dropna()
    table[name] = table[name].where(table.index % 4 == 0)
    model = logitkit.fit(table, target="y")
    by_hand = logitkit.fit(table.assign(**{name: table[name].isna() * 1}), target="y")
    assert_allclose(model.coefficients()["p_value"], by_hand.coefficients()["p_value"], rtol=1e-6)
    effects = (
        logitkit.marginal_effects(model, table),
        logitkit.marginal_effects(by_hand, table.assign(**{name: table[name].isna() * 1})),
    )
    assert_allclose(*(own["estimate"] for own in effects), rtol=1e-6)
    assert ("mostly_empty", name) in model.checks()["check", "column"].rows()
    logitkit.report(model, table, tmp_path / "report.html")
    assert logitkit.fit(table, f"y ~ {name}").statistics()["n"] == table[name].count()


def test_a_tick_box_costs_no_rows(loans):
    ticked = loans.assign(owner=np.where(loans.index % 5 > 0, "x", None))
    model = logitkit.fit(ticked, target="late")
    assert model.statistics()["n"] == len(loans)
    assert model.coefficients().filter(term="missing(owner)")["std_error"][0] > 0


def test_with_under_half_complete_a_target_fills_and_a_formula_does_not():
    table = with_gaps()
    table = table.assign(
        b=table["b"].mask(table.index % 3 == 0), c=table["c"].mask(table.index % 3 == 1)
    )
    model = logitkit.fit(table, target="y")
    assert model.statistics()["n"] == len(table)
    assert model.coefficients()["p_value"].is_null().all()
    assert "multiple imputation" in " ".join(str(model).split())
    assert logitkit.fit(table, "y ~ .").statistics()["n"] == len(table.dropna())


@pytest.mark.parametrize("options", [{}, {"C": 1}, {"missing": "impute"}], ids=str)
def test_gaps_in_one_class_are_marked(options):
    table = with_gaps().dropna()
    lacks = (table["y"] == 1) & (table.index % 4 == 0)
    table["b"] = table["b"].mask(lacks)
    model = logitkit.fit(table, target="y", **options)
    assert model.predict_proba(table[lacks])[:, 1].mean() > 0.95
    assert ("gaps_in_one_class", "b") in model.checks()["check", "column"].rows()


def test_validation_scores_the_rows_with_gaps_too():
    model = logitkit.fit(table := with_gaps(), target="y", validate="cv", select="backward")
    in_sample, validated = model.record.validation.scores["log_loss"]
    assert in_sample == pytest.approx(logitkit.evaluate(model, table)["log_loss"])
    assert in_sample < validated < in_sample + 0.02


@pytest.mark.parametrize("marker", ["NA", ".", " NA "])
@pytest.mark.parametrize("column", ["city", "owner", "age", "late"])
def test_na_and_a_dot_are_missing_everywhere(loans, column, marker):
    loans["late"] = loans["late"].map({0: "no", 1: "yes"})
    blank = loans.assign(**{column: loans[column].mask(loans.index % 9 == 0)})
    marked = loans.assign(**{column: loans[column].astype(str).mask(loans.index % 9 == 0, marker)})
    model, expected = (logitkit.fit(own, target="late") for own in (marked, blank))
    assert model.coefficients().equals(expected.coefficients())
    assert_allclose(expected.predict_proba(marked), expected.predict_proba(blank))


def test_na_is_a_label_among_codes_or_when_asked(loans):
    codes = {"Bern": "CH", "Lyon": "FR", "Oslo": "NO", "Porto": "NA", "Turin": "IT"}
    regions = loans.replace({"Porto": "NA"})
    for model in (
        logitkit.fit(loans.replace(codes), target="late"),
        logitkit.fit(regions, target="late", missing_values={"city": []}),
        logitkit.fit(regions, "late ~ city + age:I(city == 'NA')"),
    ):
        assert "city[T.NA]" in model.coefficients()["term"]


@pytest.mark.parametrize(
    ("column", "code", "written"),
    [
        ("age", -9999, -9999),
        ("age", -9999, "-9,999"),
        ("income", 999.9, 999.9),
        ("age", "refused", "refused"),
        ("city", "unknown", "unknown"),
        ("city", 99, "99.0"),
        ("late", 9, 9),
    ],
)
def test_named_codes_are_missing_and_are_kept(loans, tmp_path, column, code, written):
    lacks = loans.index % 9 == 0
    blank = loans.assign(**{column: loans[column].mask(lacks)})
    loans.assign(**{column: loans[column].astype(object).mask(lacks, written)}).to_csv(
        path := tmp_path / "coded.csv", index=False
    )
    expected = logitkit.fit(blank, target="late")
    for codes in {column: [code]}, f"{column}={code}", [code]:
        logitkit.fit(path, target="late", missing_values=codes).save(tmp_path / "model.json")
        model = logitkit.load(tmp_path / "model.json")
        assert_allclose(model.coefficients()["estimate"], expected.coefficients()["estimate"])
        assert_allclose(model.predict_proba(path), expected.predict_proba(blank))
        assert logitkit.evaluate(model, path)["n"] == blank["late"].count()
        assert len(logitkit.lr_tests(model, path)) == 4


def test_codes_for_an_unknown_column_are_refused(loans):
    with pytest.raises(logitkit.InputError, match="Did you mean 'income'"):
        logitkit.fit(loans, target="late", missing_values={"incom": [0]})
