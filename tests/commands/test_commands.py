import json
from dataclasses import fields
from io import StringIO

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit
from logitkit.options import FitOptions
from tests import samples


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
def test_the_main_job(command, credit_file, tmp_path):
    fitted = command("fit", credit_file, "--target", "Status", "--out", "model.json")
    model = logitkit.fit(credit_file, target="Status")
    assert fitted.stdout == f"{model}\n" == command("show", "model.json").stdout

    scored = command("predict", "model.json", credit_file, "--out", "scores.csv", "--keep", "Age")
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores) == ["Age", "prediction", "probability_bad", "probability_good"]
    assert_allclose(scores.iloc[:, 2:], model.predict_proba(credit_file))
    assert scores["prediction"].tolist() == model.predict(credit_file).tolist()
    assert not scored.stdout
    assert "Income (381)" in scored.stderr


def test_flags_and_json(command, births, tmp_path):
    births.to_csv(tmp_path / "births.csv", index=False)
    flags = "--exclude", "ftv,ptl", "--exclude", "ui", "--positive", "0", "--level", "0.9"
    printed = json.loads(command("fit", "births.csv", "--target", "low", *flags, "--json").stdout)
    model = logitkit.fit(births, target="low", exclude=["ftv", "ptl", "ui"], positive=0, level=0.9)
    assert printed["statistics"] == model.statistics()
    assert printed["coefficients"] == model.coefficients().to_dicts()


def test_every_option_is_a_flag(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = command("fit", "--help").stdout
    assert all(f"--{option.name.replace('_', '-')} " in text for option in fields(FitOptions))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "--target", "late"], "Cannot read absent.csv"),
        (["fit", "loans.csv", "--target", "latte"], "Did you mean 'late'?"),
        (["fit", "loans.csv", "--target", "late", "--out", "loans.csv"], "would overwrite"),
        (["fit", "loans.csv", "--target", "late", "--out", "a/m.json"], "there is no folder"),
        (["predict", "loans.csv", "loans.csv", "--out", "scores.csv"], "not a logitkit model"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(command, loans, tmp_path, arguments, message):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    result = command(*arguments, status=1)
    assert message in result.stderr
    assert not result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["loans.csv"]


def test_scores_cannot_become_spreadsheet_formulas(command, loans, tmp_path):
    loans["late"] = loans["late"].map({0: "=1+1", 1: "@SUM(A1)"})
    loans.assign(note="+cmd|x", change="-1.5").to_csv(tmp_path / "loans.csv", index=False)
    logitkit.fit(loans, target="late").save(tmp_path / "model.json")
    printed = command("predict", "model.json", "loans.csv", "--keep", "note,change").stdout
    scores = pd.read_csv(StringIO(printed))
    assert set(scores["prediction"]) == {"'=1+1", "'@SUM(A1)"}
    assert (scores["note"][0], scores["change"][0]) == ("'+cmd|x", -1.5)


def test_commands_load_only_what_they_need(command, credit_file):
    def loaded(*arguments):
        lines = command(*arguments, python_flags=["-X", "importtime"]).stderr.splitlines()
        return {line.split("|")[-1].strip().split(".")[0] for line in lines}

    assert not loaded("--help") & {"numpy", "polars"}
    heavy = {"formulaic", "numba", "pandas", "scipy", "sklearn"}
    assert not loaded("fit", credit_file, "--target", "Status", "--out", "model.json") & heavy
    assert not loaded("predict", "model.json", credit_file) & heavy


def test_diagnostics_and_intervals(command, births, tmp_path):
    births.to_csv(tmp_path / "births.csv", index=False)
    flags = "--ci", "profile", "--select", "both", "--out", "model.json"
    assert "drop ftv" in command("fit", "births.csv", "--target", "low", *flags).stdout
    model = logitkit.load(tmp_path / "model.json")
    printed = command("diagnose", "lr-tests", "model.json", "births.csv", "--json").stdout
    assert json.loads(printed) == logitkit.lr_tests(model, births).to_dicts()
    assert (
        "race[T.white]"
        in command("diagnose", "marginal-effects", "model.json", "births.csv").stdout
    )
    scores = pd.read_csv(
        StringIO(command("predict", "model.json", "births.csv", "--intervals").stdout)
    )
    assert_allclose(scores[["high_0", "high_1"]], model.predict_interval(births)[1])


def test_standard_input(command, loans):
    printed = command("fit", "-", "--target", "late", stdin=loans.to_csv()).stdout
    assert "400 rows" in printed


def test_penalty_flags(command, births, tmp_path):
    births.to_csv(tmp_path / "births.csv", index=False)
    flags = "--C", "0.5", "--l1-ratio", "1", "--no-standardize", "--lower-bounds", "age=0"
    printed = json.loads(command("fit", "births.csv", "--target", "low", *flags, "--json").stdout)
    options = {"C": 0.5, "l1_ratio": 1, "standardize": False, "lower_bounds": {"age": 0}}
    assert (
        printed["coefficients"]
        == logitkit.fit(births, target="low", **options).coefficients().to_dicts()
    )


def test_evaluate_and_reasons(command, births, tmp_path):
    births.to_csv(tmp_path / "births.csv", index=False)
    model = logitkit.fit(births, target="low", threshold=0.3)
    model.save(tmp_path / "model.json")
    printed = command("evaluate", "model.json", "births.csv", "--json").stdout
    assert json.loads(printed) == logitkit.evaluate(model, births)
    flags = "--reasons", "2", "--contributions"
    scores = pd.read_csv(StringIO(command("predict", "model.json", "births.csv", *flags).stdout))
    assert (scores["prediction"] == (scores["probability_1"] > 0.3)).all()
    assert_allclose(scores["contribution_age"], model.contributions(births)["age"])
    assert scores["reason_2"].notna().any()


def test_a_name_of_another_format_is_refused(command, credit_file, tmp_path):
    command("fit", credit_file, "--formula", "Status ~ Age", "--out", "model.json")
    refusal = command("predict", "model.json", credit_file, "--out", "scores.xlsx", status=1)
    assert ".csv, .tsv or .parquet" in refusal.stderr
    assert not (tmp_path / "scores.xlsx").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x=0, z=-1e3", {"x": 0, "z": -1000}),
        ("ns(x, df=3)=1,C(g)[T.a,b]=2", {"ns(x, df=3)": 1, "C(g)[T.a,b]": 2}),
        ("poly(x, degree=2, raw=1)=0", {"poly(x, degree=2, raw=1)": 0}),
        ("a,b=1", {"a,b": 1}),
    ],
)
def test_values_by_term_may_be_listed_with_commas(text, expected):
    assert FitOptions.checked(lower_bounds=[text]).lower_bounds == expected


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "200KB"]])
def test_a_bad_row_gets_a_reason_and_the_others_are_scored(command, tmp_path, limit):
    rows = samples.loans(n=9000)
    logitkit.fit(rows, "late ~ log(income) + age").save(tmp_path / "model.json")
    rows = rows.astype({"age": object})
    rows.loc[8000, "age"], rows.loc[8500, "income"] = "forty", -1
    rows.to_csv(tmp_path / "new.csv", index=False)
    flags = "--reasons", "1", "--towards", "1", "--out", "scores.csv", *limit
    ended = command("predict", "model.json", "new.csv", *flags, status=3)
    scores = pl.read_csv(tmp_path / "scores.csv", infer_schema_length=None).with_row_index()
    assert scores.filter(pl.col("probability_1").is_null())[
        "index", "prediction", "error"
    ].rows() == [
        (8000, None, "age is not a number"),
        (8500, None, "log(income) is undefined or infinite"),
    ]
    assert (len(scores), scores["error"].count()) == (9000, 2)
    assert "No score for row 8001" in ended.stderr


def test_codes_weights_and_checks(command, tmp_path):
    samples.loans().to_csv(tmp_path / "loans.csv", index=False)
    flags = "fit", "loans.csv", "--target", "late", "--weights", "age"
    assert "weight_type" in command(*flags, status=1).stderr
    flags += "--weight-type", "sampling", "--missing-values", "city=Oslo,Bern"
    assert ".html" in command(*flags, "--report", "report.xlsx", status=1).stderr
    assert not (tmp_path / "report.xlsx").exists()
    printed = json.loads(command(*flags, "--json").stdout)
    assert printed["coefficients"][-1]["term"] == "missing(city)"
    assert isinstance(printed["checks"], list)
