"""Exports give the probabilities that Python does, on real engines."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import sqlglot
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit
from logitkit import InputError, LogisticRegression
from logitkit.design.spec.expressions import FUNCTIONS, Piecewise
from logitkit.options import DIALECTS
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")

CITIES = ["O'Hare", 'say "hi"', "北京", "a\\b", "x'); DROP TABLE data; --", "NA", "Zoë", "100%?"]
ODD_NAME = 'the "城市" \'s'


@cache
def training(n=900):
    rng = np.random.default_rng(0)
    a, b = rng.lognormal(2, 1, n).round(1), rng.integers(-20, 60, n)
    city = rng.integers(len(CITIES), size=n)
    latent = np.log(a) - 2 + b / 40 + city % 3 - 1 + rng.logistic(size=n)
    frame = pl.DataFrame(
        {
            "a": a,
            "b": b,
            "city": np.array(CITIES)[city],
            "year": rng.integers(2020, 2024, n),
            "owner": rng.choice(["Yes", "No"], n),
            "flag": rng.random(n) < 0.4,
            "shop": [f"s{number}" for number in rng.zipf(1.2, n) % 150],
            "word": rng.choice(["Paris", "paris", "ÉCOLE", "école", "Longer Label"], n),
            "day": [date(2020, 1, 1) + timedelta(int(d)) for d in rng.integers(0, 900, n)],
            "shift": rng.normal(0, 0.3, n),
            "y": np.where(latent > 0.5, "it's 是", "no"),
            "grade": np.digitize(latent, [-1, 0.5, 2]),
        }
    )
    gaps = (
        frame[name].set(pl.Series(rng.random(n) < 0.05), None)
        for name in ("a", "city", "year", "owner")
    )
    return frame.with_columns(gaps).with_columns(pl.col("city").alias(ODD_NAME))


def new_rows(model):
    """Training rows, then those with each awkward value, and with each break and its neighbours."""
    frame = training()[:60].cast({"b": pl.Float64})
    changes = {
        "a": [None, np.nan, 1e-9, 1e9, 1000.0, 8.0],
        "b": [None, -1e6, 1e6, 0.0],
        "city": [None, "", "  ", "Atlantis", " 北京 ", "o'hare", "Zoe\u0308"],
        "year": [None, 1999],
        "owner": [None, "YES", "nO ", "true", "0", "N/A", "maybe"],
        "flag": [None],
        "shop": ["new", None, "(other)"],
        "word": ["PARIS", "École", "LONGER label", "other"],
        "day": [None, date(1950, 1, 1)],
        "shift": [None],
    }
    for factor in model.record.spec.numerics.values():
        node = factor.columns[0]
        if isinstance(node, Piecewise) and hasattr(node.argument, "column"):
            edges = [np.nextafter(at, way) for at in node.breaks for way in (-np.inf, at, np.inf)]
            changes[node.argument.column] += [edge for edge in edges if abs(edge) > 1e-300]
    rows = [
        frame[:2].with_columns(pl.lit(value, frame[name].dtype).alias(name))
        for name, values in changes.items()
        for value in values
    ]
    return pl.concat([frame, *rows])


PLAIN = "a + b + city + owner"
FITS = {
    "plain": (f"y ~ {PLAIN} + flag + C(year) + `{ODD_NAME}`:b", {"C": 1}),
    "bases": (
        "y ~ ns(a, 4) + bs(b, 5) + cut(a, 7) + poly(shift, 3) + scale(log(a)):owner",
        {"C": 1},
    ),
    "functions": (
        "y ~ log(a) + floor(log10(a)) + log2(a) + log1p(a) + sqrt(a) + abs(b) + ceil(a / 3)"
        " + sin(b) + cos(b) + exp(-a) + maximum(a, b) + minimum(b, 9) + I(b ** 2) + I(b / year)"
        " + I(-b - a)"
        " + I((a < 8) | (b >= 30)) + I((a <= 8) & (b > 0)) + I(b == 0) + I(b != 5) + missing(city)"
        " + I(city in ['北京', 'NA']) + I(1 / 3 * b)",
        {"C": 1},
    ),
    "interactions": ("y ~ city * owner + owner:flag:a + C(year):b - 1", {"C": 1}),
    "labels": ("y ~ shop + word + days(day)", {"case": "merge", "C": 1, "rare": 3}),
    "offset": ("y ~ a + I(2 * a) + city", {"offset": "shift", "threshold": 0.3}),
    "lasso": (f"y ~ {PLAIN} + shop", {"C": 0.02, "l1_ratio": 1}),
    "codes": (
        "y ~ a + b + city + C(year) + days(day)",
        {"missing_values": {"b": [5, 6], "city": ["Zoë"], "year": [2021], "day": ["2020-01-04"]}},
    ),
    "booleans": ("flag ~ a", {}),
    **{
        rule: (f"grade ~ {PLAIN}", {"multiclass": rule})
        for rule in ("multinomial", "ordinal", "ovr", "cascade")
    },
    "text classes": ("city ~ a + owner", {"reference": "北京"}),
}


@cache
def fitted(name):
    return logitkit.fit(training(), FITS[name][0], **FITS[name][1])


def assert_agrees(score, model, rows):
    predictions, probabilities = score(model, rows)
    assert_allclose(probabilities, model.predict_proba(rows), rtol=1e-10, atol=1e-290)
    assert (predictions == model.predict(rows)).all()


@pytest.mark.parametrize("name", FITS)
def test_agreement(score, name):
    assert_agrees(score, fitted(name), new_rows(fitted(name)))


def test_every_function_is_covered():
    columns = (
        c for factor in fitted("functions").record.spec.numerics.values() for c in factor.columns
    )
    used = {getattr(node, "function", "+") for column in columns for node in column.nodes()}
    assert used == set(FUNCTIONS)


@pytest.mark.parametrize("name", ["offset", "multinomial", "ordinal", "ovr", "cascade"])
def test_extreme_values(score, name):
    sizes = [sign * 10.0**power for sign in (1, -1) for power in (-300, 2, 3, 4, 5, 18, 300)]
    rows = training()[: len(sizes)].with_columns(a=pl.Series(sizes), b=2**62)
    assert_agrees(score, fitted(name), rows)
    assert_agrees(score, fitted(name), rows.with_columns(b=pl.lit(1, pl.Int64)))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.floats(-1e6, 1e6).filter(lambda x: abs(x) > 1e-9), min_size=3, max_size=40, unique=True
    )
)
def test_values_on_the_edges_of_bins(score, edges):
    rows = pl.DataFrame({"x": [*edges, *np.nextafter(edges, np.inf)]})
    both = pl.concat([rows.with_columns(y=0), rows.with_columns(y=1), rows[::3].with_columns(y=1)])
    assert_agrees(score, logitkit.fit(both, f"y ~ cut(x, {edges})", C=10), rows)


def test_times_and_durations(score, request):
    moments = [datetime(2024, 1, 1) + timedelta(seconds=4567.25 * step) for step in range(200)]
    rows = training()[:200].with_columns(at=pl.Series(moments))
    assert_agrees(score, logitkit.fit(rows, "y ~ days(at)"), rows)
    rows = rows.with_columns(span=pl.col("at") - moments[0])
    if "sqlite" in request.node.name:
        with pytest.raises(InputError, match="'span' holds durations"):
            score(logitkit.fit(rows, "y ~ span"), rows)
    else:
        assert_agrees(score, logitkit.fit(rows, "y ~ span"), rows)


@pytest.mark.parametrize("formula", ["y ~ log(a)", "y ~ I(sqrt(a - 0.01) > 3)", "grade ~ I(1 / a)"])
def test_a_row_that_python_refuses_gets_no_score(score, formula):
    model, rows = logitkit.fit(training(), formula), pl.DataFrame({"a": [0.0, 2.0]})
    probabilities = score(model, rows)[1]
    assert np.isnan(probabilities[0]).all()
    assert_allclose(probabilities[1:], model.predict_proba(rows[1:]), rtol=1e-10)


def test_many_columns_and_classes(score):
    X, y = samples.arrays(n=2400, p=1010)
    rows = pl.DataFrame(X[:5], [f"x{index}" for index in range(1010)])
    assert_agrees(score, LogisticRegression().fit(X, y).to_model(), rows)
    assert_agrees(score, LogisticRegression().fit(X[:, :2], np.arange(2400) % 130).to_model(), rows)


def test_kept_columns_and_names(run_sql):
    rows, model = training()[:9].with_columns(score_2=7, step_1=8), fitted("offset")
    found = run_sql(model, rows, 'step_1"; --', keep=[ODD_NAME, "a", "score_2"])
    assert found.columns[3:] == ["prediction"] + [f"probability_{label}" for label in model.classes]
    assert found[:, :3].rows() == rows[ODD_NAME, "a", "score_2"].rows()
    assert (
        len(run_sql(model, rows, "step_1")) == len(run_sql(logitkit.fit(rows, "y ~ 1"), rows)) == 9
    )


def test_whitespace_around_labels(run_sql):
    rows = training()[:3].with_columns(city=pl.Series(["\t北京\u3000", "NA\r", "\u00a0"]))
    assert_allclose(run_sql(fitted("offset"), rows)[:, 1:], fitted("offset").predict_proba(rows))


def test_a_missing_column_or_a_word_is_an_error(run_sql):
    for rows in training()[:3].drop("a"), training()[:3].with_columns(a=pl.lit("$1,200")):
        with pytest.raises(Exception, match=r'raw\.a|"a"|\$1,200'):
            run_sql(fitted("offset"), rows)


@pytest.mark.parametrize("run_sql", ["duckdb", "sqlite"], indirect=True)
def test_numbers_loaded_as_text(run_sql):
    rows = training()[:4].with_columns(a=pl.Series(["1.5", "NA", "", "2e1"]))
    assert_allclose(run_sql(fitted("offset"), rows)[:, 1:], fitted("offset").predict_proba(rows))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", ["plain", "functions", "labels", "cascade"])
def test_every_dialect_parses_and_keeps_its_text(dialect, name):
    (tree,) = sqlglot.parse(logitkit.to_sql(fitted(name), "shop.rows", dialect), read=dialect)
    texts = {own.this for own in tree.find_all(sqlglot.exp.Literal) if own.is_string}
    assert name not in ("plain", "cascade") or set(CITIES) <= texts
    assert tree.named_selects[0] == "prediction"


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"multiclass": "ordinal", "order": [2, 0, 1]},
        {"multiclass": "ovr", "fit_intercept": False},
    ],
)
def test_an_estimator(score, tmp_path, parameters):
    X, y = samples.arrays(n_classes=3)
    estimator = LogisticRegression(**parameters).fit(X, y)
    estimator.save(tmp_path / "model.json")
    model, rows = logitkit.load(tmp_path / "model.json"), pl.DataFrame(X, ["x0", "x1", "x2", "x3"])
    expected = estimator.predict_proba(X)[:, model.classes]
    assert_allclose(model.predict_proba(X), expected, rtol=1e-12)
    assert_allclose(score(estimator, rows)[1], expected, rtol=1e-10)
    assert logitkit.evaluate(model, rows.with_columns(y=y))["accuracy"] == estimator.score(X, y)
    assert "x3" in str(model)
    with pytest.raises(InputError, match="nothing to fill"):
        model.predict(X * np.nan)


def test_a_large_sparse_model_stays_compact(run_sql, tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [
            sparse.random(600, 200_000, 1e-3, random_state=rng),
            sparse.random(600, 20, 0.5, random_state=rng),
        ],
        "csr",
    )
    y = samples.draw(rng, X[:, -20:] @ rng.normal(0, 2, (20, 3)))
    estimator = LogisticRegression(l1_ratio=1).fit(X, y)
    estimator.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 2000 + 150 * np.count_nonzero(estimator.coef_)
    model, expected = logitkit.load(tmp_path / "model.json"), estimator.predict_proba(X[:5])
    assert_allclose(model.predict_proba(X[:5]), expected, rtol=1e-12)
    session = onnxruntime.InferenceSession(logitkit.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"features": X[:5].toarray()})[1], expected, rtol=1e-10)
    used = model.record.spec.vector.indices
    rows = pl.DataFrame(X[:5][:, used].toarray(), [f"x{index}" for index in used])
    assert_allclose(run_sql(model, rows)[:, 1:], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: logitkit.to_sql(fitted("plain"), dialect="oracle"), "must be one of"),
        (lambda: logitkit.to_sql(fitted("plain"), keep="prediction"), "Cannot keep"),
        (lambda: logitkit.to_sql(fitted("plain"), "t", "postgres", "c" * 70), "63 bytes"),
        (lambda: logitkit.to_sql("model.json"), "Give a model"),
        (lambda: logitkit.to_onnx(logitkit.fit(training(), "y ~ 1")), "reads no column"),
        (lambda: logitkit.to_onnx(logitkit.fit(training(), "y ~ flag + I(flag * a)")), "'flag'"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(InputError, match=message):
        ask()


def test_the_command(tmp_path):
    def export(*words):
        command = sys.executable, "-m", "logitkit", "export", tmp_path / "model.json", *words
        return subprocess.run(command, capture_output=True, encoding="utf-8")

    (model := fitted("plain")).save(tmp_path / "model.json")
    found = export("--to", "sql", "--dialect", "mysql", "--table", "t", "--keep", "a,b").stdout
    assert found == logitkit.to_sql(model, "t", "mysql", ["a", "b"])
    assert export("--to", "onnx", "--out", tmp_path / "model.onnx").returncode == 0
    assert onnx.load(tmp_path / "model.onnx") == logitkit.to_onnx(model)
    assert "needs --out" in export("--to", "onnx").stderr


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (
            [
                "朝阳(A)",
                "朝阳\uff08A\uff09",
                "AB",
                "\uff21\uff22",
                "a\u2003",
                "b\t",
                "${x}",
                "c\nd",
            ],
            {},
        ),
        (["Straße", "STRASSE", "İzmir", "ΟΔΟΣ", "other"], {"case": "merge"}),
        (np.float32([0.1, 0.2, 0.3]), {}),
        ([0.1, 1e-7, 1e20, -0.0, 2.5], {}),
        ([2**60, 2**60 + 1, 5], {}),
        (
            [f"{word} {number}" for word in ("a", "Z", "é", "北") for number in range(40)],
            {"rare": 0},
        ),
        (range(-50, 150), {"rare": 0}),
    ],
)
def test_every_training_label_is_matched(score, labels, options):
    values = np.random.default_rng(0).choice(len(labels), 900)
    rows = training().with_columns(c=pl.Series(labels).gather(values))
    rows = pl.concat([rows, rows[:1].with_columns(c=pl.lit(None, rows["c"].dtype))])
    assert_agrees(score, logitkit.fit(rows, "grade ~ C(c) + C(c):flag", C=1, **options), rows)


def test_labels_that_a_database_has_given_a_type(run_sql):
    rows = training().with_columns(c=(pl.col("b") % 3).cast(pl.String).str.zfill(3))
    model = logitkit.fit(rows, "y ~ c + log1p(1e-12 * a):I(1e12) + I(flag * b)")
    rows = rows.cast({"c": pl.Int64})
    assert_allclose(run_sql(model, rows)[:, 1:], model.predict_proba(rows), rtol=1e-10)


def test_an_estimator_on_a_frame(run_sql, tmp_path):
    rows = training()["b", "flag", "y"]
    X = rows.drop("y").to_pandas()
    estimator = LogisticRegression().fit(X, rows["y"])
    assert_allclose(run_sql(estimator, rows)[:, 1:], estimator.predict_proba(X), rtol=1e-10)
    logitkit.report(estimator.to_model(), rows, tmp_path / "report.html")
    assert "flag" in (tmp_path / "report.html").read_text("utf-8")
    unnamed = LogisticRegression().fit(X := X.set_axis([0, 1], axis=1), rows["y"])
    for data in X, X.to_numpy(), X.to_numpy().tolist():
        assert_allclose(unnamed.to_model().predict_proba(data), unnamed.predict_proba(X))
