"""Where an engine's own rules would change a score, or stop the query."""

import math
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from numpy.testing import assert_allclose

import logitkit
from logitkit import InputError, LogisticRegression
from tests import samples
from tests.exports.conftest import fetched, on_duckdb

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")


def training(n=800):
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(0.5, 3, n) for name in "ab"}
    return pl.DataFrame(columns | {"y": rng.integers(2, size=n)})


def translated(model, dialect, into, **options):
    """For an engine that the tests cannot start, so that another can stand in."""
    query = logitkit.to_sql(model, "data", dialect, **options)
    return sqlglot.transpile(query, read=dialect, write=into)[0]


def assert_scores(found, model, rows):
    assert_allclose(np.array(found[:, 1:].rows(), float), model.predict_proba(rows), rtol=1e-10)


COLLATED = {
    "few": ["ab", "AB", "e", "é", "b"],
    "searched": [f"{letter}{digit}" for letter in "aBcDé" for digit in range(10)],
}


@pytest.mark.parametrize("labels", COLLATED)
@pytest.mark.parametrize(
    ("dialect", "setting", "collation"),
    [
        ("duckdb", "", "COLLATE NOCASE.NOACCENT"),
        ("duckdb", "SET default_collation = 'nocase'", ""),
        ("sqlite", "", "COLLATE NOCASE"),
    ],
)
def test_a_collation_is_ignored(dialect, setting, collation, labels):
    rows = training().with_columns(c=np.resize(COLLATED[labels], 800))
    model, rows = logitkit.fit(rows, "y ~ c", case="keep", rare=0, C=1), rows[:50].select("c")
    connect = duckdb.connect if dialect == "duckdb" else sqlite3.connect
    with closing(connect(":memory:")) as connection:
        connection.execute(setting)
        connection.execute(f"CREATE TABLE data (c TEXT {collation})")
        connection.executemany("INSERT INTO data VALUES (?)", rows.rows())
        found = fetched(connection.execute(logitkit.to_sql(model, "data", dialect)))
    assert_scores(found, model, rows)


# Each formula, with values of a and b that have a score, and with those that have none.
POWERS = {
    "I(a ** b)": (
        [(2, 0.5), (-2, 3), (-2, -2), (0, 0), (0, 2), (1e-200, 2), (1, 1e9), (1e150, 2)],
        [(-1, 0.5), (0, -1), (1e200, 2), (-1e200, 3), (1e-200, -2), (2, 2000)],
    ),
    "I(a ** 0.5) + I(2 ** b)": ([(0, -2000), (4, 3)], [(-1, 1), (1, 2000)]),
    "exp(a) + log2(b)": ([(-800, 8), (1, 1e-300), (699, 1e300)], [(710, 1), (1e300, 1)]),
}


def assert_only_bad_rows_lack_scores(run, terms):
    model = logitkit.fit(training(), f"y ~ {terms}")
    good, bad = (
        pl.DataFrame(np.array(own, float), ["a", "b"], orient="row") for own in POWERS[terms]
    )
    found = run(model, pl.concat([good, bad]))
    assert_allclose(found[: len(good), 1:], model.predict_proba(good), rtol=1e-10, atol=1e-290)
    assert not np.isfinite(np.array(found[len(good) :, 1:].rows(), float)).any()


@pytest.mark.parametrize("terms", POWERS)
@pytest.mark.parametrize("run_sql", ["postgres"], indirect=True)
def test_a_power_does_not_stop_postgres(run_sql, terms):
    assert_only_bad_rows_lack_scores(run_sql, terms)


@pytest.mark.parametrize("terms", POWERS)
@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake"])
def test_a_power_does_not_stop_other_engines_that_raise(dialect, terms):
    """SQLite stands in, with Python's functions, which raise as theirs do."""

    def strict(function):
        return lambda *values: None if None in values else function(*values)

    def run(model, rows):
        tree = sqlglot.parse_one(logitkit.to_sql(model, "data", dialect), read=dialect)
        for cast in [*tree.find_all(sqlglot.exp.Cast)]:
            if cast.this.is_string:  # SQLite has no NaN to cast to.
                cast.replace(sqlglot.exp.Null())
        with closing(sqlite3.connect(":memory:")) as connection:
            for name, own in ("POWER", math.pow), ("EXP", math.exp), ("LN", math.log):
                connection.create_function(name, -1, strict(own))
            connection.create_function("IS_NAN", 1, strict(math.isnan))
            connection.create_function("GREATEST", -1, strict(max))
            connection.execute("CREATE TABLE data (a, b)")
            connection.executemany("INSERT INTO data VALUES (?, ?)", rows.rows())
            return fetched(connection.execute(tree.sql("sqlite")))

    assert_only_bad_rows_lack_scores(run, terms)


def test_spark_rounds_numbers_that_no_integer_holds():
    """DuckDB stands in, with a FLOOR and a CEIL that return 64-bit integers as Spark's do."""
    model = logitkit.fit(training(), "y ~ I(log(1 + abs(floor(a) * ceil(b))))")
    rows = pl.DataFrame({"a": [-2.5, 1e10, 1e30, 2.0**52 - 0.5], "b": [2.5, 1e10, -1e19, 1.0]})
    with duckdb.connect() as connection:
        connection.register("data", rows.to_arrow())
        for name in "floor", "ceil":
            connection.execute(f"CREATE MACRO {name}(x) AS system.main.{name}(x)::BIGINT")
        found = fetched(connection.execute(translated(model, "spark", "duckdb")))
    assert_scores(found, model, rows)


def test_bigquery_gets_names_that_it_allows():
    rows = training().with_columns(pl.col("y").replace_strict({0: "<=50K", 1: ">50K."}))
    rows = rows.rename({"a": "Sepal.Length", "b": "é 北-% (kg)"})
    model = logitkit.fit(rows, target="y")
    query = translated(model, "bigquery", "duckdb", keep="Sepal.Length")
    stored = rows.rename({"Sepal.Length": "Sepal_Length", "é 北-% (kg)": "é 北-% _kg_"})
    found = on_duckdb(query, stored, "data")
    assert found.columns == ["Sepal_Length", "prediction", "probability_<=50K", "probability_>50K_"]
    assert found["prediction"].to_list() == list(model.predict(rows))
    assert_scores(found[:, 1:], model, rows)


@pytest.mark.parametrize("classes", [["a.", "a?"], ["ab", "AB"]])
def test_names_that_bigquery_would_confuse_are_refused(classes):
    by_class = LogisticRegression().fit(training()["a", "b"], np.resize(classes, 800))
    by_column = logitkit.fit(training().rename(dict(zip("ab", classes, strict=True))), target="y")
    for model in by_class, by_column:
        with pytest.raises(InputError, match="would both be the column"):
            logitkit.to_sql(model, dialect="bigquery")


def test_a_model_too_wide_for_a_row_of_mysql_is_refused():
    with pytest.raises(InputError, match="mysql allows 950"):
        logitkit.to_sql(LogisticRegression().fit(*samples.arrays(n=50, p=998)), dialect="mysql")
