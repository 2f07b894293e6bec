"""Bad input gets a message that names its cause."""

import numpy as np
import pytest

import logitkit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a target column or a formula"),
        ({"target": "Late"}, "no column 'Late'. Did you mean 'late'"),
        ({"target": "income"}, "looks continuous"),
        ({"target": "late", "wieghts": "age"}, "Did you mean 'weights'"),
        ({"target": "late", "missing": "fill"}, "missing must be one of"),
        ({"target": "late", "level": 95}, "level must be a number"),
        ({"target": "late", "positive": 2}, "not a class"),
        ({"target": "late", "weights": "city"}, "where a number is expected"),
        ({"target": "city", "positive": "Oslo"}, "picks one of two classes"),
        ({"target": "city", "multiclass": "ordinal"}, "Set order"),
        ({"formula": "late ~ agee"}, "Did you mean 'age'"),
        ({"formula": "late ~ (age"}, "Cannot read the formula"),
        ({"formula": "late ~ late + age"}, "cannot also be a term"),
        ({"formula": "late ~ . - Income"}, "Did you mean 'income'"),
        ({"formula": "late ~ age^2"}, r"Write I\(age \*\* 2\)"),
        ({"formula": "cbind(late, age) ~ city"}, "the option trials"),
        ({"target": "late", "validate": "bootstrap", "folds": 3}, "validate='cv' or 'holdout'"),
        ({"formula": "late"}, "give it as the target"),
        ({"formula": "late ~ city + offset(age)"}, "the option offset"),
        ({"target": "late", "weights": np.ones(400)}, "takes the name of a column"),
        ({"target": "late", "delimiter": 1}, "delimiter must be text"),
        ({"formula": "late ~ log(age - 18)"}, "undefined or infinite in rows"),
    ],
)
def test_options(loans, options, message):
    with pytest.raises(ValueError, match=message):
        logitkit.fit(loans, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[:0], "empty"),
        (lambda t: t.assign(late=1), "only one class"),
        (lambda t: t.assign(late=np.nan), "No rows are left"),
        (lambda t: t.assign(income=t["income"].mask(t.index == 6, np.inf)), "inf in row 7"),
        (lambda t: t.assign(age=-t["age"]), "Each weight must be"),
        (lambda t: t.assign(age=0), "No rows are left once those with a weight of zero"),
        (lambda t: t.assign(late=np.resize(["EU", "NA"], 400)), "'NA' counts as missing"),
        (lambda t: t.assign(late=np.resize([0, 0.25, 0.5, 1], 400)), "looks continuous"),
        (lambda t: t.assign(rate=np.resize(["12%", "0.2"], 400)), "in one unit"),
        (lambda t: t.assign(rate=np.resize(["$12", "€7"], 400)), "in one unit"),
        (lambda t: t.assign(x=t["income"].astype(str).mask(t.index > 150, "unk")), "holds 'unk'"),
        (lambda t: t.assign(Intercept=t["income"] ** 2), "named 'Intercept'"),
        (lambda t: t.to_numpy(), "use logitkit.LogisticRegression"),
        (lambda t: "nowhere.csv", "Cannot read nowhere.csv"),
    ],
)
def test_data(loans, change, message):
    with pytest.raises(ValueError, match=message):
        logitkit.fit(change(loans), target="late", weights="age", weight_type="frequency")


@pytest.mark.parametrize(
    "term", ["open('made', 'w')", "I(__import__('os').mkdir('made'))", "{age.to_csv('made')}"]
)
def test_a_formula_cannot_run_code(loans, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"cannot use|no column"):
        logitkit.fit(loans, f"late ~ {term}")
    assert not list(tmp_path.iterdir())


def test_a_header_line_past_the_end(loans, tmp_path):
    loans[:5].to_csv(tmp_path / "few.csv", index=False)
    with pytest.raises(ValueError, match="has no line 9"):
        logitkit.fit(tmp_path / "few.csv", target="late", header_line=9)


def test_a_multinomial_model_too_large_for_firth():
    rows = np.arange(4000)
    table = {"y": rows % 7, "shop": [f"shop {row % 101}" for row in rows]}
    with pytest.raises(ValueError, match="over 600 coefficients"):
        logitkit.fit(table, "y ~ shop", method="firth")
