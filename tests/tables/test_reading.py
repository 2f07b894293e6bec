"""A table gives the same model however it is held or saved."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import logitkit
from tests.samples import arrays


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


def write_workbook(table, path, **settings):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        table.to_excel(book, sheet_name="Loans", **settings)
        book.sheets["Loans"]["A1"] = book.sheets["Loans"]["A1"].value or "Loans, by customer"


FILES = {
    "gzip": lambda t, path: t.to_csv(path, index=False, compression="gzip"),
    "arrow": lambda t, path: t.to_feather(path),
    "arrow stream": lambda t, path: pl.from_pandas(t).write_ipc_stream(path),
    "json lines": lambda t, path: pl.from_pandas(t).write_ndjson(path),
    "json array": lambda t, path: pl.from_pandas(t).write_json(path),
    "excel": lambda t, path: write_workbook(t, path, index=False),
    "excel with a title": lambda t, path: write_workbook(
        t, path, startrow=2, startcol=1, na_rep="NA"
    ),
}


@pytest.mark.filterwarnings("ignore:Missing values")
@pytest.mark.parametrize("form", FILES)
def test_other_formats(loans, tmp_path, form):
    loans["income"] = (loans["income"] / 3e9).mask(loans.index == 5)
    FILES[form](loans, tmp_path / "loans.xlsx")  # The name is not what decides.
    assert_same_model(tmp_path / "loans.xlsx", loans)
    cut_short = (tmp_path / "loans.xlsx").read_bytes()[:1500]
    with pytest.raises(ValueError, match=r"damaged|not a workbook"):
        logitkit.fit(io.BytesIO(cut_short), target="late")


def test_sheets(loans, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        loans[:100].to_excel(book, sheet_name="2023")
        loans[100:].to_excel(book, sheet_name="2024")
    assert "Read sheet '2023'" in str(logitkit.fit(tmp_path / "book.xlsx", target="late"))
    assert (
        logitkit.fit(tmp_path / "book.xlsx", target="late", sheet="2024").statistics()["n"] == 300
    )


def test_numbers_as_people_write_them(loans):
    loans["share"] = loans["age"] % 7 * 10
    loans["count"] = [*(loans["age"][:-1] % 5), 2.5]
    wide = {ord(c): ord(c) + 0xFEE0 for c in "0123456789Bern"}
    written = loans.assign(
        income=loans["income"].map("{:,.2f} €".format).str.translate(str.maketrans(",.", ".,")),
        share=loans["share"].map("{} %".format),
        count=loans["count"].map("{:g}".format).str.replace(".", ","),
        age=loans["age"].astype(str).str.translate(wide),
        city=loans["city"].mask(
            (loans.index < 20) & (loans["city"] == "Bern"), "Bern".translate(wide)
        ),
    )
    model = logitkit.fit(io.StringIO(as_csv(written, sep=";")), target="late")
    assert model.coefficients().equals(logitkit.fit(loans, target="late").coefficients())


@pytest.mark.parametrize("options", [{}, {"C": 0.5, "l1_ratio": 1, "standardize": False}], ids=str)
def test_svmlight(tmp_path, options):
    X, y = arrays(0, 300, 6)
    X *= X > 0
    dump_svmlight_file(X, 2 * y - 1, str(tmp_path / "train"), zero_based=False, comment="A test")
    model = logitkit.fit(tmp_path / "train", **options)
    expected = logitkit.fit(pl.DataFrame(X).with_columns(y=y), target="y", **options)
    assert model.coefficients()["term"].to_list() == ["Intercept", *(f"x{j}" for j in range(1, 7))]
    assert_allclose(model.coefficients()["estimate"], expected.coefficients()["estimate"], 1e-8)
    model.save(tmp_path / "model")
    new = io.StringIO("1 2:0.5 99:7\n-1\n")
    rows = pl.DataFrame(np.array([[0, 0.5, 0, 0, 0, 0], [0] * 6]))
    assert_allclose(
        logitkit.load(tmp_path / "model").predict_proba(new), expected.predict_proba(rows)
    )


@settings(max_examples=300)
@given(st.text('01.,;\t"\n\r aé%$-e', max_size=60), st.sampled_from(["x,y\n", "x;y\n", ""]))
def test_any_text_gives_a_model_or_a_message(body, header):
    try:
        model = logitkit.fit(io.StringIO(header + body), target="y")
    except logitkit.InputError:
        return
    assert model.statistics()["n"] >= 2


def test_one_slip_does_not_change_a_columns_decimal_mark(loans):
    loans["income"] = (loans["income"] + 1000).map("{:,.0f}".format).mask(loans.index == 9, "1,25")
    for decimal in None, ".":
        with pytest.raises(ValueError, match="holds '1,25' in row 10"):
            logitkit.fit(loans, target="late", decimal=decimal)


def test_prediction_uses_the_decimal_mark_of_training(loans):
    loans["income"] = (loans["income"] / 1000).round(3)
    written = loans.assign(income=loans["income"].map("{:.3f}".format).str.replace(".", ","))
    model = logitkit.fit(written, target="late")
    assert_allclose(
        model.predict_proba(written[:1]),
        logitkit.fit(loans, target="late").predict_proba(loans[:1]),
    )


def test_codes_are_recognised_wherever_they_first_show(loans):
    loans["zip"], loans["version"] = ["100", "200"] * 150 + ["007"] * 100, ["1.1", "1.10"] * 200
    model = logitkit.fit(io.StringIO(as_csv(loans)), target="late", categorical="version", C=1)
    assert {"zip[T.100]", "version[T.1.10]"} <= set(model.coefficients()["term"])


def test_a_title_can_be_skipped_by_its_line(loans):
    text = "a,b,c,d,e\n" + as_csv(loans)
    with pytest.raises(ValueError, match="Line 1 was taken as the header"):
        logitkit.fit(io.StringIO(text), target="late")
    assert logitkit.fit(io.StringIO(text), target="late", header_line=2).statistics()["n"] == 400


def test_a_row_of_totals_is_not_a_class(loans):
    with pytest.raises(ValueError, match="'Total' in row 401"):
        logitkit.fit(io.StringIO(as_csv(loans) + "1e6,,,Total,\n"), target="owner")
