"""What is no class never becomes one, and what is no measurement never becomes a term."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit
from tests import samples


def saved(table):
    return io.StringIO(table.to_csv(index=False))


@pytest.mark.parametrize("row", [0, 200, 399])
@pytest.mark.parametrize(
    ("classes", "stray"),
    [
        (["0", "1"], "137"),
        (["0", "1"], "0.34"),
        (["1", "2"], "9"),
        (["no", "yes"], "Total"),
        (["no", "yes"], "(yes/no)"),
        (["good", "bad"], "Did the loan default?"),
        (["<=50K", ">50K"], ">50K."),
        (["good", "bad"], "#REF!"),
    ],
)
def test_one_odd_cell_does_not_make_a_third_class(loans, classes, stray, row):
    loans["late"] = np.array(classes, dtype=object)[loans["late"]]
    loans.loc[row, "late"] = stray
    with pytest.raises(logitkit.InputError, match="late") as raised:
        logitkit.fit(saved(loans), target="late")
    assert stray in str(raised.value)


@pytest.mark.parametrize("code", [".", ".a", ".Z", "#DIV/0!"])
@pytest.mark.parametrize("classes", [["0", "1"], ["good", "bad"]])
def test_a_code_for_a_gap_is_a_missing_target(loans, classes, code):
    loans["late"] = np.array(classes, dtype=object)[loans["late"]]
    loans.loc[:29, "late"] = code
    model = logitkit.fit(saved(loans), target="late")
    assert (len(model.classes), model.statistics()["n"]) == (2, 370)


def test_a_rare_class_is_accepted_when_it_is_named_as_one(loans):
    loans["late"] = np.array(["good", "bad"], dtype=object)[loans["late"]]
    loans.loc[7, "late"] = "fraud"
    assert len(logitkit.fit(loans, target="late", categorical="late", C=1).classes) == 3


@pytest.mark.parametrize(
    ("package", "name", "target"),
    [("carData", "Chile", "vote"), ("datasets", "mtcars", "gear"), ("AER", "Affairs", "rating")],
)
def test_real_classes_are_not_refused(package, name, target):
    table = samples.public(package, name)
    assert len(logitkit.fit(table, f"{target} ~ 1").classes) == table[target].nunique()


def beetles():
    """Bliss's (1935) beetles, by log dose."""
    return pd.DataFrame(
        {
            "dose": [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839],
            "n": [59, 60, 62, 56, 63, 59, 62, 60],
            "killed": [6, 13, 18, 28, 52, 53, 61, 60],
        }
    )


def test_counts_need_their_trials():
    with pytest.raises(logitkit.InputError, match="trials='n'"):
        logitkit.fit(beetles(), "killed ~ dose")


def test_a_rate_times_its_trials_is_a_count():
    table = beetles().assign(rate=lambda own: (own["killed"] / own["n"]).astype("float32"))
    model = logitkit.fit(table, "I(rate * n) ~ dose", trials="n")
    assert_allclose(model.coefficients()["estimate"], [-60.717, 34.270], atol=1e-3)


def test_a_total_of_events_and_trials():
    table = beetles()
    table.loc[8] = table.sum()
    with pytest.raises(logitkit.InputError, match="row 9 are the total"):
        logitkit.fit(table, "killed ~ dose", trials="n")


@pytest.mark.parametrize("name", ["CUSTID", "patid", "SEQN", "mrn", "LoanNumber", "pupilNR"])
def test_identifiers_by_other_names(loans, name):
    loans[name] = np.random.default_rng(0).permutation(400) + 10_000
    assert name not in logitkit.fit(loans, target="late").coefficients()["term"]


@pytest.mark.parametrize("name", ["paid", "lipid", "uric_acid", "casino", "visit_number"])
def test_measurements_with_names_like_theirs(loans, name):
    loans[name] = np.random.default_rng(0).integers(1, 60, 400)
    assert name in logitkit.fit(loans, target="late").coefficients()["term"]


@pytest.mark.parametrize(
    "layout", ["%b-%Y", "%b-%y", "%Y-%m", "%B %Y", "%m/%Y", "%d%b%Y", "%Y%m", "%Y%m%d"]
)
def test_months_are_dates(loans, layout):
    months = pd.date_range("2011-01-01", periods=20, freq="MS").repeat(20)
    model = logitkit.fit(loans.assign(issued=months.strftime(layout)), target="late")
    assert "Left out (dates): 'issued'" in str(model)


@pytest.mark.parametrize("layout", ["%b-%Y", "%Y-%m", "%d %B %Y", "%Y-%m-%d %H:%M:%S UTC"])
def test_a_formula_takes_them_as_days(loans, layout):
    months = pd.date_range("2011-01-01", periods=20, freq="MS").repeat(20)
    found = logitkit.fit(loans.assign(issued=months.strftime(layout)), "late ~ days(issued)")
    expected = logitkit.fit(loans.assign(issued=(months - pd.Timestamp(0)).days), "late ~ issued")
    assert_allclose(found.coefficients()["estimate"], expected.coefficients()["estimate"], 1e-8)


def test_a_total_among_few_rows():
    tally = {"y": ["yes", "yes", "no", "no", "Total"], "x": [0, 1, 0, 1, 2], "w": [2, 3, 4, 5, 14]}
    with pytest.raises(logitkit.InputError, match="'Total' in row 5"):
        logitkit.fit(tally, "y ~ x", weights="w", weight_type="frequency")


@pytest.mark.parametrize("step", [1, -1])
def test_a_control_arm_as_large_as_the_others_is_no_total(step):
    arms = pd.DataFrame({"dose": [0, 1, 2, 3], "y": [12, 2, 4, 6], "n": [60, 20, 20, 20]})
    assert logitkit.fit(arms[::step], "y ~ dose", trials="n").statistics()["converged"]


def test_trials_are_streamed(tmp_path):
    table = pd.concat([beetles()] * 1500)
    table.to_csv(tmp_path / "a.csv", index=False)
    model = logitkit.fit(tmp_path / "a.csv", "killed ~ dose", trials="n", memory_limit="1MB")
    assert_allclose(model.coefficients()["estimate"], [-60.717, 34.270], atol=1e-3)


def test_a_line_of_units(loans):
    units = pd.DataFrame([["EUR", "years", "", "", ""]], columns=loans.columns)
    with pytest.raises(logitkit.InputError, match="further header line"):
        logitkit.fit(saved(pd.concat([units, loans])), target="late")
