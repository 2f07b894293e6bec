"""What `fit` and `predict` do to columns when no option says."""

import numpy as np
import pandas as pd
import pytest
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
    model = logitkit.fit(loans, target="late")
    assert_same_estimates(model, logitkit.fit(by_hand, target="late"))
    assert {"missing(income)", "city[T.(missing)]"} <= estimates(model).keys()
    assert "income: 30 missing" in str(model)


def test_few_missing_values_are_only_filled(loans):
    loans.loc[:2, ["income", "city"]] = None
    filled = loans.fillna({"income": loans["income"].median(), "city": loans["city"].mode()[0]})
    assert_same_estimates(logitkit.fit(loans, target="late"), logitkit.fit(filled, target="late"))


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


def test_markers_are_missing_among_numbers_but_not_among_names(loans):
    loans["city"] = loans["city"].replace({"Oslo": "NA", "Lyon": "None"})
    loans["age"] = loans["age"].astype(str).mask(loans.index < 2, "?")
    loans["owner"] = loans["owner"].mask(loans.index < 2, "NA")
    terms = estimates(logitkit.fit(loans, target="late"))
    assert {"city[T.NA]", "city[T.None]", "age", "owner[T.yes]"} <= terms.keys()
    assert len(terms) == 8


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
    for trained, given in (loans, dated), (dated, loans):
        with pytest.raises(ValueError, match="but the model was fitted on"):
            logitkit.fit(trained, "late ~ age").predict(given)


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
