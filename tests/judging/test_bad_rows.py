"""A row that cannot be scored gets a null and a reason, and the others are scored."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import logitkit
from tests import samples

FAULTS = [("income", 0), ("income", -5), ("age", "forty"), ("age", np.inf), ("day", "31/02/2020")]


def dated():
    return samples.loans().assign(day=pd.date_range("2020", periods=400).astype(str))


@pytest.fixture(scope="module")
def model():
    return logitkit.fit(dated(), "late ~ log(income) + age + city + day")


def with_notices(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*arguments), [own.message for own in caught]


@given(st.dictionaries(st.integers(0, 7), st.sampled_from(FAULTS), min_size=1, max_size=6))
def test_the_others_are_scored_as_if_alone(model, faults):
    rows = dated()[:8].astype(object)
    for row, (column, value) in faults.items():
        rows.loc[row, column] = value
    is_bad = rows.index.isin(faults)
    chances, notices = with_notices(model.predict_proba, rows)
    assert np.isnan(chances[is_bad]).all()
    assert_array_equal(chances[~is_bad], model.predict_proba(dated()[:8][~is_bad]))
    assert sum(own.count for own in notices if own.kind == "unscored") == len(faults)
    assert [label is None for label in with_notices(model.predict, rows)[0]] == list(is_bad)
    assert_array_equal(np.isnan(with_notices(model.predict_interval, rows)[0][0][:, 0]), is_bad)
    for method in model.contributions, model.reasons:
        table = with_notices(method, rows)[0]
        assert table.filter(~is_bad).equals(method(dated()[:8][~is_bad]))
        assert table.filter(is_bad).null_count().row(0) == (len(faults),) * table.width


def test_a_table_with_no_sound_row_is_an_error(model):
    with pytest.raises(logitkit.InputError, match="'forty' in row 1"):
        model.predict_proba(dated()[:1].assign(age="forty"))


def test_notices_have_fields(model):
    rows = dated()[:6].assign(age=[400, None, None, 30, 30, 95], city=["Quito", *["Oslo"] * 5])
    rows.loc[4, "income"] = 0
    notices = pickle.loads(pickle.dumps(with_notices(model.predict, rows)[1]))
    assert [(own.kind, own.column, own.count) for own in notices] == [
        ("unscored", "log(income)", 1),
        ("filled", "age", 2),
        ("unseen", "city", 1),
        ("out_of_range", "age", 1),
    ]
    assert str(notices[0]) == "No score for row 5: log(income) is undefined or infinite."


def test_a_negative_value_is_out_of_range_where_there_were_none(model):
    (notice,) = with_notices(model.predict, dated()[:2].assign(age=[-1, 5]))[1]
    assert (notice.kind, notice.column, notice.count) == ("out_of_range", "age", 1)
