import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import logitkit
from tests import samples


def test_rare_labels_are_pooled_only_among_very_many():
    loans = samples.loans(n=6000)
    loans["shop"] = [f"s{row}" if row < 300 else f"s{row % 20}x" for row in range(6000)]
    model = logitkit.fit(loans, target="late")
    by_hand = loans.assign(shop=loans["shop"].mask(loans.index < 300, "zz"))
    assert_allclose(
        model.predict_proba(loans), logitkit.fit(by_hand, target="late").predict_proba(by_hand)
    )
    assert "300 rare labels pooled as (other)" in str(model)
    assert "pooled" not in str(logitkit.fit(loans[250:], target="late", C=1))
    assert "pooled" not in str(logitkit.fit(loans, target="late", C=1, rare=0))


@pytest.mark.parametrize("term", ["poly(age, 2)", "ns(age, 4)", "cut(age, 3)", "scale(age)"])
def test_transforms_learn_from_frequencies_as_from_repeated_rows(loans, term):
    loans["count"] = 1 + loans["age"] // 30
    weighted = logitkit.fit(
        loans, f"late ~ {term}", weights="count", weight_type="frequency"
    ).coefficients()
    repeated = logitkit.fit(loans.loc[loans.index.repeat(loans["count"])], f"late ~ {term}")
    assert_allclose(weighted["estimate"], repeated.coefficients()["estimate"], rtol=1e-7)


def test_dates_are_days_and_names_can_be_quoted(loans):
    dated = loans.assign(
        **{"opened on": (pd.Timestamp("1970") + pd.to_timedelta(loans["age"], "D")).astype(str)}
    )
    expected = logitkit.fit(loans, "late ~ age").coefficients()["estimate"]
    for term in "`opened on`", "days(`opened on`)":
        assert_allclose(logitkit.fit(dated, f"late ~ {term}").coefficients()["estimate"], expected)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (" * ".join(["age", "income"] * 20), "multiplies out"),
        ("(age + income + city) ** 30", "multiplies out"),
        ("(" * 40 + "age" + ")" * 40, "nest 30 levels"),
        ("I(" + " + ".join(["age"] * 500) + ")", "nest 30 levels"),
        (" + ".join(["age"] * 9000), "operators"),
        ("poly(age, 99)", "degree of poly"),
        ("ns(age, df=income)", "plain values"),
        ("log(ns(age, 3))", "several columns"),
        ("cut(age, 3):income", "needs income too"),
        ("ns(city, 3)", "where a number is expected"),
    ],
    ids=range(10),
)
def test_formulas_past_the_limits(loans, terms, message):
    with pytest.raises(ValueError, match=message):
        logitkit.fit(loans, f"late ~ {terms}")


WORDS = [
    *"+-*:/^~().,`'[]|=<{}0123",
    "**",
    "age",
    "city",
    "income",
    "C(",
    "I(",
    "log(",
    "ns(",
    "cut(",
    "poly(",
    "missing(",
    " ",
]
FEW_LOANS = samples.loans(n=60)


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(WORDS), max_size=9).map("".join))
def test_any_formula_gives_a_model_or_a_message(terms):
    try:
        model = logitkit.fit(FEW_LOANS, f"late ~ {terms}")
    except logitkit.InputError:
        return
    assert np.isfinite(model.predict_proba(FEW_LOANS)).all()


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize("terms", [None, "ns(age, 3) + city * log(income)"])
def test_the_encoder_gives_the_columns_of_fit(loans, terms, sparse_output):
    loans.loc[:20, "income"] = np.nan
    X, y = loans.drop(columns="late"), loans["late"]
    encoder = logitkit.TableEncoder(terms, sparse_output=sparse_output)
    pipeline = make_pipeline(encoder, logitkit.LogisticRegression(C=0.1)).fit(X, y)
    model = logitkit.fit(loans, f"late ~ {terms or '.'}", C=0.1)
    assert list(encoder.get_feature_names_out()) == model.coefficients()["term"][1:].to_list()
    new = X.assign(city=X["city"].replace("Oslo", "Quito"))
    assert_allclose(pipeline.predict_proba(new), model.predict_proba(new), atol=1e-7)
    assert cross_val_score(pipeline, X, y, scoring="roc_auc").mean() > 0.6
