"""What `fit` and `predict` do to columns when no option says."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit
from logitkit import DataNotice
from tests import samples


def estimates(model):
    return dict(model.coefficients().select("term", "estimate").rows())


def assert_same_estimates(first, second):
    assert_allclose(list(estimates(first).values()), list(estimates(second).values()), rtol=1e-9)


def test_many_missing_values_get_an_indicator_or_a_level(loans):
    loans.loc[:29, "income"], loans.loc[100:139, "city"] = np.nan, None
    by_hand = loans.fillna({"income": loans["income"].median(), "city": "zzz"})
    by_hand["lacks"] = loans["income"].isna()
    model = logitkit.fit(loans, target="late", missing="impute")
    assert_same_estimates(model, logitkit.fit(by_hand, target="late"))
    assert {"missing(income)", "city[T.(missing)]"} <= estimates(model).keys()
    assert "income: 30 missing" in str(model)


def test_few_missing_values_are_only_filled(loans):
    loans.loc[:2, ["income", "city"]] = None
    filled = loans.fillna({"income": loans["income"].median(), "city": loans["city"].mode()[0]})
    model = logitkit.fit(loans, target="late", missing="impute")
    assert_same_estimates(model, logitkit.fit(filled, target="late"))


def test_missing_values_can_be_dropped_or_refused(loans):
    loans.loc[4:20, "income"] = np.nan
    dropped = logitkit.fit(loans, target="late", missing="drop")
    assert_same_estimates(dropped, logitkit.fit(loans.dropna(), target="late"))
    with pytest.raises(ValueError, match="'income' has no value in rows 5, 6"):
        logitkit.fit(loans, target="late", missing="error")


def test_rows_with_no_target_are_left_out_and_counted(loans):
    loans["late"] = loans["late"].astype(str).mask(loans.index < 3, "N/A")
    model = logitkit.fit(loans, target="late")
    assert model.statistics()["n"] == len(loans) - 3
    assert "3 rows with no value for late" in str(model)


def test_markers_are_missing_among_numbers_but_few_are_among_names(loans):
    loans["city"] = loans["city"].replace({"Oslo": "N/A", "Lyon": "None"})
    loans["age"] = loans["age"].astype(str).mask(loans.index < 2, "?")
    loans["owner"] = loans["owner"].mask(loans.index < 2, "NA")
    model = logitkit.fit(loans, target="late", missing="drop")
    assert {"city[T.N/A]", "city[T.None]", "age", "owner[T.yes]"} <= estimates(model).keys()
    assert (len(estimates(model)), model.statistics()["n"]) == (8, len(loans) - 2)


def test_labels_that_differ_only_in_case(loans):
    clean = logitkit.fit(loans, target="late")
    loans.loc[:50, "owner"] = " " + loans["owner"].str.upper()
    loans.loc[:150, "city"] = loans["city"].replace("Oslo", "oslo")
    with pytest.raises(ValueError, match="differ only in case: 'Oslo', 'oslo'"):
        logitkit.fit(loans, target="late")
    assert estimates(logitkit.fit(loans, target="late", case="merge")) == estimates(clean)
    assert "city[T.oslo]" in estimates(logitkit.fit(loans, target="late", case="keep"))


def test_columns_that_cannot_predict_are_left_out_and_listed(loans):
    n = len(loans)
    useless = {
        "Unnamed: 0": np.arange(n),
        "customer_id": np.random.default_rng(0).permutation(n) + 5000,
        "reference": [f"L-{row:05}" for row in range(n)],
        "remark": [f"called about the loan on day {row}" for row in range(n)],
        "opened": pd.date_range("2020-01-01", periods=n).astype(str),
        "country": "CH",
    }
    model = logitkit.fit(loans.assign(**useless), target="late")
    assert estimates(model) == estimates(logitkit.fit(loans, target="late"))
    assert all(repr(name) in str(model) for name in useless)


@pytest.mark.parametrize(
    "classes", [[0, 1], [False, True], ["No", "Yes"], ["false", "TRUE"], ["bad", "good"], [-1, 1]]
)
def test_the_event(loans, classes):
    model = logitkit.fit(loans.assign(late=np.take(classes, loans["late"])), target="late")
    assert model.classes == classes
    assert estimates(model) == estimates(logitkit.fit(loans, target="late"))
    assert set(model.predict(loans).tolist()) == set(classes)


def test_the_event_can_be_chosen(loans):
    model, flipped = (logitkit.fit(loans, target="late", positive=label) for label in (1, 0))
    assert flipped.classes == [1, 0]
    assert_allclose(flipped.predict_proba(loans), model.predict_proba(loans)[:, ::-1])


def test_prediction_matches_columns_by_name(loans):
    model = logitkit.fit(loans, target="late")
    shuffled = loans[["owner", "city", "age", "income"]].assign(extra="x")[::-1]
    assert_allclose(model.predict_proba(shuffled), model.predict_proba(loans)[::-1])
    assert model.predict_proba(loans[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="no column 'age'"):
        model.predict(loans.drop(columns="age"))


@pytest.mark.parametrize("terms", ["city + income", "city * age + income"])
def test_an_unseen_label_gets_the_average_effect(loans, terms):
    model, row = logitkit.fit(loans, f"late ~ {terms}"), loans[:1]

    def log_odds(city):
        return np.diff(np.log(model.predict_proba(row.assign(city=city))))[0, 0]

    shares = loans["city"].value_counts(normalize=True)
    with pytest.warns(DataNotice, match="'Quito'"):
        found = log_odds("Quito")
    assert_allclose(found, sum(share * log_odds(city) for city, share in shares.items()))


def test_a_missing_value_is_filled_from_training(loans):
    model, row = logitkit.fit(loans, target="late", missing="error"), loans[:1]
    with pytest.warns(DataNotice, match=r"income \(1\)"):
        found = model.predict_proba(row.assign(income=None))
    assert_allclose(found, model.predict_proba(row.assign(income=loans["income"].median())))


@pytest.mark.parametrize("trained", [[False, True], ["no", "yes"], [0, 1]], ids=str)
@pytest.mark.parametrize(
    "given", [[False, True], ["No", "YES"], [0, 1], ["false", "true"]], ids=str
)
def test_ways_of_saying_yes_are_interchangeable(loans, trained, given):
    owns = (loans["owner"] == "yes").astype(int)
    model = logitkit.fit(loans.assign(owner=np.take(trained, owns)), target="late")
    expected = logitkit.fit(loans, target="late").predict_proba(loans)
    assert_allclose(model.predict_proba(loans.assign(owner=np.take(given, owns))), expected)


def test_a_boolean_column_is_a_category(loans):
    flags = loans.assign(owner=loans["owner"] == "yes")
    assert_same_estimates(*(logitkit.fit(t, "late ~ owner:age") for t in (flags, loans)))


def test_dates_and_numbers_are_not_confused_in_prediction(loans):
    dated = loans.assign(age=pd.Timestamp("2020") + pd.to_timedelta(loans["age"], "D"))
    for trained, later in (loans, dated), (dated, loans):
        with pytest.raises(ValueError, match="but the model was fitted on"):
            logitkit.fit(trained, "late ~ age").predict(later)


def test_unusual_types_of_column(loans):
    loans["month"] = pd.period_range("2020-01", periods=len(loans), freq="M")
    loans["wait"] = pd.to_timedelta(loans["age"] // 30, "D")
    loans["band"] = pd.cut(loans["income"], [0, 3000, 1e9]).astype("interval")
    loans["root"] = np.emath.sqrt(-loans["income"])
    assert "(dates): 'month'" in str(logitkit.fit(loans, target="late"))
    assert len(logitkit.fit(loans, "late ~ C(wait) + band").coefficients()) == 4


@pytest.mark.parametrize("limit", [None, "20KB"])
def test_a_missing_marker_in_a_target_expression_is_missing(tmp_path, limit):
    """R: glm(I(vote == "Y") ~ education + statusquo, binomial, carData::Chile) has 2,509 rows."""
    table = samples.public("carData", "Chile").dropna(subset=["education", "statusquo"])
    table.to_csv(path := tmp_path / "votes.csv", na_rep="NA", index=False)
    model = logitkit.fit(path, "I(vote == 'Y') ~ education + statusquo", memory_limit=limit)
    assert model.statistics()["n"] == 2509
    assert model.coefficients()["estimate"][-1] == pytest.approx(2.079, abs=1e-3)
    assert logitkit.fit(path, "I(vote == 'NA') ~ statusquo").statistics()["n"] == len(table)


@pytest.mark.parametrize(
    ("classes", "is_guess"),
    [
        (["Not Fraud", "Fraud"], False),
        (["non-smoker", "Smoker"], False),
        (["no_default", "default"], False),
        (["No", "Churned"], False),
        (["未违约", "违约"], False),
        (["case", "control"], True),
        (["F", "M"], True),
        ([1, 2], True),
    ],
)
@pytest.mark.parametrize("dtype", [None, "category"])
def test_words_choose_the_event_or_a_check_names_it(loans, classes, is_guess, dtype):
    loans["late"] = pd.Series(np.take(classes, loans["late"]), dtype=dtype)
    model = logitkit.fit(loans, target="late")
    assert (model.classes, "event" in model.checks()["check"]) == (classes, is_guess)
    assert "event" not in logitkit.fit(loans, target="late", positive=classes[1]).checks()["check"]


@pytest.mark.parametrize("classes", [["control", "case"], ["yes", "no"], ["Fraud", "Not Fraud"]])
def test_a_declared_order_chooses_the_event(loans, classes):
    ordered = loans.assign(late=pd.Categorical.from_codes(loans["late"], classes, ordered=True))
    tables = [
        ordered,
        pl.from_pandas(loans).with_columns(
            late=pl.Series(ordered["late"].tolist(), dtype=pl.Enum(classes))
        ),
    ]
    if classes != sorted(classes):
        tables.append(loans.assign(late=pd.Categorical.from_codes(loans["late"], classes)))
    for table in tables:
        assert logitkit.fit(table, target="late").classes == classes


def test_only_ratios_are_called_odds_ratios(loans):
    formula = "I(floor(age / 30)) ~ ns(income, 2) * owner + poly(late, 1) + scale(income) + city"
    table = logitkit.fit(loans, formula, multiclass="ordinal", C=1).coefficients()
    with_ratio = table.drop_nulls("odds_ratio")["term"]
    assert {term.partition("[")[0] for term in with_ratio} == {"owner", "scale(income)", "city"}


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (-5.5, 20)])
def test_the_effect_of_a_number_with_two_values_is_a_difference_in_risk(loans, values):
    numbered = loans.assign(owner=np.take(values, loans["owner"] == "yes"))
    effects = []
    for table in loans, numbered:
        model = logitkit.fit(table, "late ~ owner * income")
        effects.append(logitkit.marginal_effects(model, table[loans["owner"] == "no"]))
    assert_allclose(*(own["estimate", "std_error"] for own in effects), rtol=1e-6)


@given(
    seed=st.integers(0, 10**6),
    scale=st.sampled_from([1e-3, 1, 1e7]),
    centre=st.sampled_from([0, 1e9]),
)
def test_bins_are_labelled_with_the_edges_that_they_use(seed, scale, centre):
    x = centre + scale * np.sort(samples.arrays(seed, 200, 1)[0][:, 0])
    y = np.arange(200) % 5 <= np.arange(200) // 50
    model = logitkit.fit({"x": x, "y": y}, "y ~ cut(x, 4)", C=1)
    edges = [float(re.search(r"T\.\((.*?),", term)[1]) for term in model.coefficients()["term"][1:]]
    at, above = (
        model.predict_proba({"x": own})[:, 1] for own in (edges, np.nextafter(edges, np.inf))
    )
    assert (at[1:] == above[:-1]).all()
    assert (at != above).all()
    assert np.bincount(np.searchsorted(edges, x)).tolist() == [50] * 4


def test_reasons_have_directions_and_can_be_against_an_applicant(loans):
    model = logitkit.fit(loans, target="late")
    parts, reasons = model.contributions(loans).to_pandas(), model.reasons(loans, 1)
    ways = np.where(model.predict(loans), "raises", "lowers")
    has_one = reasons["reason_1"].is_not_null().to_numpy()
    assert reasons["direction_1"].drop_nulls().to_list() == ways[has_one].tolist()
    against = model.reasons(loans, 1, towards=1)
    worst = parts.idxmax(axis=1).astype(object).where(parts.max(axis=1) > 0, None)
    assert against["reason_1"].to_list() == worst.tolist()
    assert set(against["direction_1"].drop_nulls()) == {"raises"}


def test_a_rare_level_that_a_sample_misses_is_not_aliased():
    loans = samples.loans(n=60_000)
    loans.loc[[7, 8, 9], ["city", "late"]] = [["Quito", 0], ["Quito", 1], ["Quito", 1]]
    assert logitkit.fit(loans, "late ~ city + age").statistics()["aliased"] == []
    loans["region"] = np.where(loans["city"] == "Quito", "far", np.resize(list("abcdefg"), 60_000))
    assert logitkit.fit(loans, "late ~ city + region").statistics()["aliased"] == ["region[T.far]"]
    crossed = logitkit.fit(loans, "late ~ city * region").statistics()
    assert crossed["n_parameters"] == loans.groupby(["city", "region"]).ngroups


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
def test_a_gap_is_named_as_such_among_the_reasons(loans):
    loans.loc[loans.index[loans["late"] == 1][:40].union(loans.index[:3]), "age"] = np.nan
    model = logitkit.fit(loans, target="late")
    reasons = model.reasons(loans[loans["age"].isna()], 4, towards=1)
    assert all("missing(age)" in row and "age" not in row for row in reasons.rows())


def test_an_odds_ratio_that_overflows_is_null(loans):
    table = logitkit.fit(loans, "late ~ I(-income / 1e9)").coefficients()
    assert table["estimate"][1] > 710
    assert table["odds_ratio"][1] is None
