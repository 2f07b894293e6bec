"""Engines that run an export on a frame, and return predictions and probabilities."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg
import pytest

import logitkit

_POSTGRES_TYPES = {
    pl.Float64: "double precision",
    pl.Float32: "real",
    pl.Int64: "bigint",
    pl.Int32: "integer",
    pl.String: "text",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "timestamp",
    pl.Duration: "interval",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def on_duckdb(query, frame, table):
    with duckdb.connect() as connection:
        connection.register("given", frame.to_arrow())
        connection.execute(f"CREATE TABLE {quoted(table)} AS FROM given")
        return fetched(connection.execute(query))


def on_sqlite(query, frame, table):
    frame = frame.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String))
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(
            f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, frame.columns))})"
        )
        marks = ", ".join("?" * frame.width)
        connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", frame.rows())
        return fetched(connection.execute(query))


def fetched(cursor):
    names = [column[0] for column in cursor.description]
    return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


@pytest.fixture(scope="session")
def postgres():
    if not (address := os.environ.get("LOGITKIT_TEST_POSTGRES")):
        pytest.skip("LOGITKIT_TEST_POSTGRES names no server")
    return address


def on_postgres(address, query, frame, table):
    columns = (f"{quoted(own.name)} {_POSTGRES_TYPES[own.dtype.base_type()]}" for own in frame)
    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({', '.join(columns)})")
        with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)
        return fetched(cursor.execute(query))


def on_onnxruntime(model, frame):
    exported = logitkit.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feed = {}
    for each in session.get_inputs():
        column = frame[each.name]
        if each.type == "tensor(string)":
            feed[each.name] = column.cast(pl.String).fill_null("").to_numpy()
        elif column.dtype == pl.Duration:
            feed[each.name] = column.dt.total_microseconds().to_numpy() / 86_400e6
        elif column.dtype.is_temporal():
            feed[each.name] = column.dt.epoch("us").to_numpy() / 86_400e6
        else:
            feed[each.name] = column.cast(pl.Float64).to_numpy()
    return session.run(None, feed)


def sql_runner(request):
    dialect = request.param

    def run(model, frame, table="data", **options):
        query = logitkit.to_sql(model, [table], dialect, **options)
        if dialect == "postgres":
            return on_postgres(request.getfixturevalue("postgres"), query, frame, table)
        return {"duckdb": on_duckdb, "sqlite": on_sqlite}[dialect](query, frame, table)

    return run


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def run_sql(request):
    return sql_runner(request)


@pytest.fixture(params=["duckdb", "sqlite", "postgres", "onnx"])
def score(request):
    def by_sql(model, frame):
        found = sql_runner(request)(model, frame)
        return found[:, 0].to_numpy(), np.array(found[:, 1:].rows(), dtype=float)

    return on_onnxruntime if request.param == "onnx" else by_sql
