"""A table gives the same model however it is held or saved."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import logitkit


def assert_same_model(data, clean):
    model, expected = logitkit.fit(data, target="late"), logitkit.fit(clean, target="late")
    assert model.coefficients()["term"].to_list() == expected.coefficients()["term"].to_list()
    assert_allclose(model.coefficients()["estimate"], expected.coefficients()["estimate"], 1e-9)
    assert_allclose(expected.predict_proba(data), expected.predict_proba(clean), 1e-12)


FRAMES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda t: pl.from_pandas(t).lazy(),
    "arrow": pa.Table.from_pandas,
    "categories": lambda t: t.astype({"city": "category", "owner": "category"}),
    "nullable": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object),
    "all text": lambda t: t.astype(str),
    "columns in a dict": lambda t: t.to_dict("list"),
    "records": lambda t: t.to_dict("records"),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(loans, kind):
    assert_same_model(FRAMES[kind](loans), loans)


def test_parquet(loans, tmp_path):
    loans.to_parquet(tmp_path / "loans.parquet")
    assert_same_model(tmp_path / "loans.parquet", loans)


def as_csv(table, **settings):
    return table.to_csv(index=False, lineterminator="\n", **settings)


TEXTS = {
    "plain": as_csv,
    "tabs": lambda t: as_csv(t, sep="\t"),
    "semicolons and decimal commas": lambda t: as_csv(t, sep=";", decimal=","),
    "all quoted": lambda t: as_csv(t, quoting=1),
    "windows line ends": lambda t: as_csv(t).replace("\n", "\r\n"),
    "old mac line ends": lambda t: as_csv(t).replace("\n", "\r"),
    "byte order mark": lambda t: "\ufeff" + as_csv(t),
    "spaces": lambda t: as_csv(t).replace(",", " , "),
    "title": lambda t: "Loans, by customer\n\n" + as_csv(t),
    "blank lines": lambda t: as_csv(t).replace("\n", "\n\n", 3) + "\n\n",
    "empty column": lambda t: as_csv(t).replace("\n", ",\n"),
    "row index": lambda t: t.to_csv(),
    "currency": lambda t: as_csv(t.assign(income=t["income"].map("${:,.2f}".format))),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_files(loans, tmp_path, form):
    (tmp_path / "loans.csv").write_bytes(TEXTS[form](loans).encode())
    assert_same_model(tmp_path / "loans.csv", loans)


@pytest.mark.filterwarnings("ignore:The file was read as")
@pytest.mark.parametrize(
    ("encoding", "names"),
    [("utf-16", "北京 深圳"), ("gbk", "上海 深圳"), ("cp1252", "Zürich Genève")],
)
def test_encodings(loans, tmp_path, encoding, names):
    loans["city"] = loans["city"].replace(["Oslo", "Lyon"], names.split())
    (tmp_path / "loans.csv").write_bytes(as_csv(loans).encode(encoding))
    assert_same_model(tmp_path / "loans.csv", loans)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: [], "is empty"),
        (lambda lines: [lines[0].replace("age", "city"), *lines[1:]], "named 'city'"),
        (lambda lines: [*lines[:200], "1,2", *lines[200:]], "Line 201 .* has 2 cells"),
        (lambda lines: [*lines, "1,2,a,no,0,7"], "Line 402 .* has 6 cells"),
        (lambda lines: [*lines, "lots,30,Bern,no,0"], "'income' holds 'lots' in row 401"),
        (lambda lines: [*lines[:9], '1,30,"Bern,no,0', *lines[9:]], "Line 10 .* quotation mark"),
    ],
)
def test_broken_files_are_explained(loans, tmp_path, change, message):
    (tmp_path / "loans.csv").write_text("\n".join(change(as_csv(loans).splitlines())))
    with pytest.raises(ValueError, match=message):
        logitkit.fit(tmp_path / "loans.csv", target="late")


def test_codes_keep_their_type_in_prediction(loans, tmp_path):
    loans["branch"] = np.resize(["007", "012", "100"], len(loans))
    model = logitkit.fit(loans, "late ~ branch")
    assert "branch[T.012]" in model.coefficients()["term"]
    loans[2:3].to_csv(tmp_path / "one.csv")
    expected = model.predict_proba(loans)
    assert_allclose(model.predict_proba(tmp_path / "one.csv"), expected[2:3])
    assert_allclose(model.predict_proba(loans.astype({"branch": float})), expected)
