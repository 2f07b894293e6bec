"""Names in backquotes, and the forms that people bring from R."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit
from tests import samples

NAMES = st.text(
    st.sampled_from([*" `'\"\\.~+-*:/|&!^%(){}[],#=\n01aI_é贷\ufb01"]), min_size=1, max_size=6
) | st.sampled_from(["class", "in", "None", "log", "C", "1", "_quoted_61_", "np.log"])
FORMULA = "{0} ~ {1} + log({1}):C({2}, 'Oslo') + I({2} == 'Bern' and {1} > 40) + ns({1}, 2)"


def estimates(table, formula):
    return logitkit.fit(table, formula).coefficients()["estimate"]


@given(st.lists(NAMES.map(str.strip).filter(bool), min_size=3, max_size=3, unique=True))
@example(["a.b", ".", "1"])
@example(["0", "a`b", "x ~ y"])
@example(["log(1)", "1", "0"])
def test_any_name_can_stand_anywhere(names):
    table = samples.loans()[["late", "age", "city"]]
    quoted = (f"`{name.replace('`', '``')}`" for name in names)
    found = estimates(table.set_axis(names, axis=1), FORMULA.format(*quoted))
    assert_allclose(found, estimates(table, FORMULA.format(*table)), 1e-9)


@pytest.mark.parametrize(
    ("written", "meaning"),
    [
        ("age > 50 & income < 3000", "(age > 50) & (income < 3000)"),
        ("age > 70 | age < 25 & income < 3000", "(age > 70) | ((age < 25) & (income < 3000))"),
        ("city == 'Oslo' & age > 40", "(city == 'Oslo') & (age > 40)"),
        ("!age > 50", "age <= 50"),
        ("age ^ 2 / 100", "age ** 2 / 100"),
        ("age in [30, 40, 50]", "(age == 30) | (age == 40) | (age == 50)"),
        ("age not in (30, 40, 50)", "(age != 30) & (age != 40) & (age != 50)"),
        ("city %in% c('Oslo', 'Bern')", "(city == 'Oslo') | (city == 'Bern')"),
    ],
)
def test_operators_mean_what_they_do_in_r(loans, written, meaning):
    by_hand = loans.assign(x=loans.eval(meaning, engine="python") * 1.0)
    assert_allclose(estimates(loans, f"late ~ I({written})"), estimates(by_hand, "late ~ x"), 1e-8)


def test_a_base_is_a_position(loans):
    found = estimates(loans, "late ~ C(city, contr.treatment(base=2))")
    assert_allclose(found, estimates(loans, "late ~ C(city, 'Lyon')"))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("C(rank, contr.treatment(base=2))", "compares with '1' in R, and with 2 in Python"),
        ("C(city, levels='Oslo')", "no keyword levels"),
        ("age %in% city", "write a:b"),
        ("I(age * rank %in% c(1, 2))", "read .* differently"),
        ("I(age %in% rank)", "read .* differently"),
        ("ordered(city)", r"cannot use ordered\(city\)"),
        ("I(age %% 10)", r"invalid syntax in I\(age %% 10\)"),
        ("(age - 1) + income", "outside any parentheses"),
        ("I(~age > 50)", "how far ~ reaches"),
    ],
)
def test_a_form_with_two_meanings_is_refused(loans, terms, message):
    with pytest.raises(logitkit.InputError, match=message):
        logitkit.fit(loans.assign(rank=np.arange(400) % 3), f"late ~ {terms}")


def test_names_that_python_reserves(loans):
    renamed = loans.rename(columns={"city": "class", "age": "lambda"})
    found = estimates(renamed, "late ~ as.factor(class) + I(lambda ^ 2) + as.numeric(income)")
    assert_allclose(found, estimates(loans, "late ~ city + I(age ** 2) + income"))
