"""Text files with no header, or with one that is out of the ordinary."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit
from tests import samples


def estimates(data, **options):
    return logitkit.fit(data, **options).coefficients()["estimate"]


def text(table, **settings):
    return io.StringIO(table.to_csv(**{"index": False, "lineterminator": "\n"} | settings))


@given(
    seed=st.integers(0, 100),
    columns=st.lists(st.sampled_from(["income", "age", "city", "owner"]), min_size=2, unique=True),
    delimiter=st.sampled_from([",", "\t", ";", " "]),
)
def test_no_row_is_lost_for_want_of_a_header(seed, columns, delimiter):
    table = samples.loans(seed, 120)[[*columns, "late"]]
    bare = text(table, header=False, sep=delimiter)
    model = logitkit.fit(bare, target=f"column_{len(columns) + 1}")
    assert model.statistics()["n"] == 120
    assert_allclose(model.coefficients()["estimate"], estimates(table, target="late"), 1e-9)


def test_a_space_after_each_comma_and_a_question_mark_for_a_gap(loans):
    loans.loc[0, "age"] = np.nan
    bare = text(loans, header=False, na_rep="?").getvalue().replace(",", ", ")
    assert_allclose(
        estimates(io.StringIO(bare), target="column_5"), estimates(loans, target="late"), 1e-9
    )


def test_sorted_rows_of_words_are_not_a_header():
    rows = "a,stroke\n" * 30 + "a,well\n" * 40 + "b,stroke\n" * 10 + "b,well\n" * 50
    assert logitkit.fit(io.StringIO(rows), target="column_2").statistics()["n"] == 130


def test_a_time_in_the_first_column_is_not_svmlight(loans):
    timed = loans.assign(income="2024-01-31 10:15:00")
    assert logitkit.fit(text(timed, header=False), target="column_5").statistics()["n"] == 400


def test_numbers_can_name_columns(loans):
    numbered = loans[["income", "age", "late"]].set_axis([0, 1, 2], axis=1)
    assert logitkit.fit(text(numbered), target="2").statistics()["n"] == 400
    measured = numbered.set_axis(["450.5", "600", "7"], axis=1)
    with pytest.raises(logitkit.InputError, match="header=True"):
        logitkit.fit(text(measured), target="7")
    assert logitkit.fit(text(measured), target="7", header=True).statistics()["n"] == 400


def test_a_header_cannot_be_both_named_and_denied(loans):
    with pytest.raises(logitkit.InputError, match="Give one"):
        logitkit.fit(text(loans), target="late", header=False, header_line=2)


def test_a_model_scores_a_file_with_no_header(loans):
    model = logitkit.fit(text(loans, header=False), target="column_5")
    expected = logitkit.fit(loans, target="late").predict_proba(loans[:3])
    found = model.predict_proba(text(loans[:3].drop(columns="late"), header=False))
    assert_allclose(found, expected, 1e-9)


@pytest.mark.parametrize("delimiter", [" ", "\t"])
def test_row_names_as_r_writes_them(loans, delimiter):
    written = text(loans, index=True, index_label=False, sep=delimiter, quoting=2)
    assert_allclose(estimates(written, target="late"), estimates(loans, target="late"), 1e-9)


def test_columns_aligned_with_spaces(loans):
    aligned = io.StringIO(loans.to_string(index=False))
    assert_allclose(estimates(aligned, target="late"), estimates(loans, target="late"), 1e-9)


def test_a_repeated_name_matters_only_if_it_is_read(loans):
    twice = loans.rename(columns={"city": "note", "owner": "note"})
    expected = estimates(loans, formula="late ~ age")
    assert_allclose(estimates(text(twice), formula="late ~ age"), expected, 1e-9)
    with pytest.raises(logitkit.InputError, match="More than one column is named 'note'"):
        logitkit.fit(text(twice), target="late")


def test_a_remark_in_a_column_with_no_name_is_no_term(loans):
    loans[""] = np.where(loans.index % 3 == 0, "checked", "ask again")
    for given_as in {"target": "late"}, {"formula": "late ~ ."}:
        assert len(estimates(text(loans), **given_as)) == 8


def test_leading_zeros_make_a_category_wherever_they_come(loans):
    loans["branch"] = np.where(loans.index < 300, np.resize(["12", "340"], 400), "007")
    for table in loans, loans[::-1]:
        model = logitkit.fit(text(table), "late ~ branch")
        assert model.coefficients()["term"][1:].to_list() == ["branch[T.12]", "branch[T.340]"]


def test_an_unnamed_last_column_does_not_shift_the_others(loans):
    rows = text(loans.assign(extra=1), header=False).getvalue()
    with pytest.raises(logitkit.InputError, match="Line 2"):
        logitkit.fit(io.StringIO(",".join(loans) + "\n" + rows), target="late")


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
@pytest.mark.parametrize("header", [None, False])
def test_a_first_row_with_many_gaps_is_no_title(loans, header):
    model = logitkit.fit(text(loans, header=False), target="column_5")
    rows = "1200,,,,\n" + text(loans[:20], header=False).getvalue()
    assert len(model.predict_proba(io.StringIO(rows), header=header)) == 21


def test_spaces_between_cells_with_decimal_commas(loans):
    rows = text(loans, sep=" ", decimal=",", header=False).getvalue()
    written = io.StringIO(" ".join(f'"{name}"' for name in loans) + "\n" + rows)
    assert_allclose(estimates(written, target="late"), estimates(loans, target="late"), 1e-9)


def test_a_title_above_two_columns(loans):
    titled = io.StringIO("Loans\n" + text(loans[["age", "late"]]).getvalue())
    assert_allclose(estimates(titled, target="late"), estimates(loans, formula="late ~ age"), 1e-9)
