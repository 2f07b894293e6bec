"""The files of statistical packages, workbooks, Parquet and svmlight."""

import bz2
import datetime
import json
import lzma
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import logitkit
from tests import samples

CITIES = ["Turin", "Bern", "Lyon", "Oslo", "Porto"]
VALUE_LABELS = {"city": dict(enumerate(CITIES, 1)), "late": {1: "Yes", 2: "No"}}
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}


def assert_same(model, expected):
    found, wanted = model.coefficients(), expected.coefficients()
    assert found["term"].to_list() == wanted["term"].to_list()
    assert_allclose(found["estimate"], wanted["estimate"], 1e-8)


@pytest.fixture
def ranked(loans):
    return loans.assign(city=pd.Categorical(loans["city"], CITIES))


@pytest.fixture
def coded(ranked):
    return ranked.assign(city=ranked["city"].cat.codes + 1.0, late=2.0 - ranked["late"])


@pytest.mark.parametrize("kind", WRITERS)
def test_value_and_variable_labels(ranked, coded, kind, tmp_path):
    labels = VALUE_LABELS | {"age": {18: "18 or under"}}
    path, described = tmp_path / "survey", {"income": "Monthly income"}
    WRITERS[kind](coded, path, variable_value_labels=labels, column_labels=described)
    model, expected = logitkit.fit(path, target="late"), logitkit.fit(ranked, target="late")
    assert list(model.classes) == ["No", "Yes"]
    assert_same(model, expected)
    assert "income: Monthly income" in str(model)
    assert_allclose(model.predict_proba(path), expected.predict_proba(ranked), 1e-8)
    by_code = logitkit.fit(path, "late ~ I(city * 1)", positive="No")
    assert_same(by_code, logitkit.fit(coded, "late ~ I(city * 1)", positive=2))


def test_declared_missing_codes(ranked, coded, tmp_path):
    ranked["age"] = ranked["age"].mask(ranked.index < 20)
    coded["age"] = ranked["age"].fillna(-9)
    pyreadstat.write_sav(
        coded, tmp_path / "a", variable_value_labels=VALUE_LABELS, missing_ranges={"age": [-9]}
    )
    coded["age"] = ranked["age"].astype(object).fillna("a")
    pyreadstat.write_dta(
        coded,
        tmp_path / "b",
        variable_value_labels=VALUE_LABELS,
        missing_user_values={"age": ["a"]},
    )
    for name in "ab":
        assert_same(*(logitkit.fit(own, target="late") for own in (tmp_path / name, ranked)))


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
@pytest.mark.parametrize("code", [5, "Porto"])
def test_a_labelled_value_is_named_as_missing_by_its_code_or_label(ranked, coded, code, tmp_path):
    pyreadstat.write_sav(coded, path := tmp_path / "a.sav", variable_value_labels=VALUE_LABELS)
    model = logitkit.fit(path, target="late", missing_values={"city": [code]})
    ranked["city"] = ranked["city"].mask(ranked["city"] == "Porto")
    assert_same(model, expected := logitkit.fit(ranked, target="late"))
    assert_allclose(model.predict_proba(path), expected.predict_proba(ranked), 1e-8)


def test_files_of_a_folder_may_lack_some_labelled_values(ranked, coded, tmp_path):
    for name, part in coded.groupby(coded["city"] > 2):
        pyreadstat.write_dta(part, tmp_path / f"{name}.dta", variable_value_labels=VALUE_LABELS)
    assert_same(*(logitkit.fit(own, target="late") for own in (tmp_path, ranked)))


def test_a_code_with_no_label_in_one_file_of_a_folder(coded, tmp_path):
    coded.loc[399, "city"] = 6
    for name, part in {"a": coded[:200], "b": coded[200:]}.items():
        pyreadstat.write_sav(part, tmp_path / name, variable_value_labels=VALUE_LABELS)
    expected = logitkit.fit(coded, target="late", positive=1)
    assert_same(logitkit.fit(tmp_path, target="late"), expected)


def test_the_event_of_other_labels_is_the_higher_code(coded, tmp_path):
    labels = {"late": {1: "control", 2: "case"}}
    pyreadstat.write_dta(coded, tmp_path / "a", variable_value_labels=labels)
    assert list(logitkit.fit(tmp_path / "a", target="late").classes) == ["control", "case"]


def test_labelled_and_scaled_columns_as_r_saves_them():
    """By saveRDS, from infert's case, scale(age), and education as a haven_labelled."""
    model = logitkit.fit(Path(__file__).with_name("infert.rds"), target="case")
    table = samples.public("datasets", "infert")
    expected = logitkit.fit(table, "case ~ scale(age) + education").coefficients().sort("estimate")
    assert_allclose(model.coefficients()["estimate"].sort(), expected["estimate"], 1e-7)


def test_a_sas_transport_file(loans, tmp_path):
    pyreadstat.write_xport(loans, tmp_path / "a.xpt")
    assert_same(*(logitkit.fit(own, target="late") for own in (tmp_path / "a.xpt", loans)))


def test_the_files_of_r(ranked, tmp_path):
    ranked, expected = ranked.astype({"owner": object}), logitkit.fit(ranked, target="late")
    rdata.write_rds(tmp_path / "a.rds", ranked)
    rdata.write_rda(tmp_path / "b.RData", {"all": ranked, "few": ranked[:9]}, compression="xz")
    assert_same(logitkit.fit(tmp_path / "a.rds", target="late"), expected)
    assert_same(logitkit.fit(tmp_path / "b.RData", target="late", sheet="all"), expected)
    with pytest.raises(logitkit.InputError, match="'all', 'few'"):
        logitkit.fit(tmp_path / "b.RData", target="late")


def test_arff(loans, tmp_path):
    head = """% Loans
    @RELATION loans
    @attribute income real
    @attribute age integer
    @attribute city {Turin, Bern, Lyon, Oslo, Porto}
    @attribute owner {yes, no}
    @attribute late {1, 0}
    @data
    """
    loans.loc[:20, "income"] = np.nan
    (tmp_path / "a").write_text(head + loans.to_csv(index=False, header=False, na_rep="?"))
    assert_same(*(logitkit.fit(own, target="late") for own in (tmp_path / "a", loans)))


def test_the_extra_is_named(loans, tmp_path, monkeypatch):
    pyreadstat.write_dta(loans, tmp_path / "a.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(logitkit.InputError, match=r"Stata.*logitkit\[formats\]"):
        logitkit.fit(tmp_path / "a.dta", target="late")


def test_a_damaged_file(loans, tmp_path):
    pyreadstat.write_dta(loans, path := tmp_path / "a.dta")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(logitkit.InputError, match="damaged Stata file"):
        logitkit.fit(path, target="late")


@pytest.mark.parametrize("module", [bz2, lzma])
def test_compressed_text(loans, module, tmp_path):
    (tmp_path / "a").write_bytes(module.compress(loans.to_csv(index=False).encode()))
    assert_same(*(logitkit.fit(own, target="late") for own in (tmp_path / "a", loans)))


def test_a_gap_as_python_writes_it_in_json_and_in_lists(loans, tmp_path):
    loans.loc[:20, ["income", "city"]] = np.nan
    (tmp_path / "a").write_text(json.dumps(records := loans.to_dict("records")))
    for data in tmp_path / "a", records, loans.to_dict("list"):
        assert_same(*(logitkit.fit(own, target="late") for own in (data, loans)))


def test_one_row_as_a_series(loans):
    model = logitkit.fit(loans, target="late")
    assert_allclose(model.predict_proba(loans.iloc[3]), model.predict_proba(loans[3:4]))


def workbook(path, table, *notes):
    book = openpyxl.Workbook()
    for line in notes:
        book.active.append([line])
    sheet = book.create_sheet("Data") if notes else book.active
    for row in [list(table), *table.astype(object).to_numpy().tolist()]:
        sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_keeps_text_codes_and_durations(loans, tmp_path):
    loans["city"] = loans["city"].map(
        dict(zip(CITIES, ["007", "7", "07", "1.10", "1.1"], strict=True))
    )
    loans["wait"] = pd.Series([datetime.timedelta(hours=7 * at) for at in range(400)], dtype=object)
    loans.loc[5, "wait"] = None
    path = workbook(tmp_path / "a.xlsx", loans.fillna("NA"), "About these data", "From 2024")
    expected = logitkit.fit(loans.astype({"wait": "timedelta64[us]"}), target="late")
    assert len(expected.coefficients()) == 10
    assert_same(logitkit.fit(path, target="late"), expected)


@pytest.mark.parametrize("column", ["income", "city", "late"])
@pytest.mark.parametrize("error", ["#REF!", "#NAME?"])
def test_a_broken_cell_is_no_gap(loans, column, error, tmp_path):
    loans = loans.astype(object)
    loans.loc[99, column] = error
    with pytest.raises(logitkit.InputError, match="row 100"):
        logitkit.fit(workbook(tmp_path / "a.xlsx", loans), target="late")


@pytest.mark.parametrize("options", [{}, {"memory_limit": "1MB"}])
def test_what_pandas_stores_beside_the_columns(ranked, options, tmp_path):
    indexed = ranked.set_axis(pd.Index(np.arange(400) % 50, name="batch"))
    indexed.to_parquet(path := tmp_path / "a.parquet", row_group_size=100)
    for given in {"target": "late"}, {"formula": "late ~ ."}:
        assert_same(logitkit.fit(path, **given, **options), logitkit.fit(ranked, **given))
    assert "batch" in logitkit.fit(path, "late ~ batch", **options).coefficients()["term"]


@pytest.mark.parametrize("given", ["", "*.parquet", "year=2024"])
def test_a_table_with_deleted_rows_is_refused(loans, given, tmp_path):
    for folder in "_delta_log", "year=2024":
        (tmp_path / folder).mkdir()
    loans.to_parquet(tmp_path / "a.parquet")
    loans.to_parquet(tmp_path / "year=2024" / "b.parquet")
    with pytest.raises(logitkit.InputError, match="Delta Lake"):
        logitkit.fit(tmp_path / given, target="late")


@pytest.mark.parametrize("trained_from_0", [True, False])
def test_svmlight_files_that_count_from_different_numbers(trained_from_0, tmp_path):
    X, y = samples.arrays()
    dump_svmlight_file(X, y, same := str(tmp_path / "a"), zero_based=trained_from_0)
    dump_svmlight_file(X, y, other := str(tmp_path / "b"), zero_based=not trained_from_0)
    model = logitkit.fit(same)
    with pytest.raises(logitkit.InputError, match="zero_based"):
        model.predict_proba(other)
    found = model.predict_proba(other, zero_based=not trained_from_0)
    assert_allclose(found, model.predict_proba(same))


def test_a_stored_index_beside_plain_columns(loans, tmp_path):
    loans.set_axis(pd.Index(np.arange(400) % 50, name="batch")).to_parquet(tmp_path / "a")
    assert_same(*(logitkit.fit(own, target="late") for own in (tmp_path / "a", loans)))
