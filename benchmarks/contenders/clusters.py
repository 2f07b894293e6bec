"""One fit of rows that are spread over workers, one for each core."""

import atexit
import logging
import os
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.contenders.arrays import MANY_STEPS, own_tolerance

_CHUNK_ROWS = 250_000
_loaded = {}


def _once(load, problem):
    """A search for the tolerance loads the rows only once."""
    if id(problem.X) not in _loaded:
        _loaded.clear()
        _loaded[id(problem.X)] = problem.X, load(problem)
    return _loaded[id(problem.X)][1]


@cache
def _folder():
    atexit.register((folder := TemporaryDirectory()).cleanup)
    return Path(folder.name)


@cache
def dask_client():
    from distributed import Client

    return Client(
        n_workers=os.cpu_count(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def on_dask(problem):
    import dask.array as da
    from distributed import wait

    def spread(values, name):
        np.save(path := _folder() / f"{name}{len(values)}.npy", values)
        starts = range(0, len(values), _CHUNK_ROWS)
        sizes = [len(values[start : start + _CHUNK_ROWS]) for start in starts]
        chunks = (tuple(sizes), *values.shape[1:])
        read = partial(_chunk, path)
        return da.map_blocks(read, chunks=chunks, dtype=values.dtype, meta=values[:0])

    arrays = dask_client().persist([spread(problem.X, "X"), spread(problem.y, "y")])
    wait(arrays)
    return arrays


def _chunk(path, block_id):
    start = block_id[0] * _CHUNK_ROWS
    return np.array(np.load(path, mmap_mode="r")[start : start + _CHUNK_ROWS])


def _fitting(model, problem):
    X, y = _once(on_dask, problem)

    def run():
        model.fit(X, y)
        return np.asarray(model.coef_), np.asarray(model.intercept_)

    return run


def logitkit(problem, tol):
    from logitkit import LogisticRegression

    model = LogisticRegression(C=problem.C, **own_tolerance(tol))
    if tol is None:
        return _fitting(model, problem)
    return lambda: (model.fit(problem.X, problem.y).coef_, model.intercept_)


def dask_ml(problem, tol, solver):
    from dask_ml.linear_model import LogisticRegression

    model = LogisticRegression(C=problem.C, tol=tol, solver=solver, max_iter=MANY_STEPS)
    return _fitting(model, problem)


@cache
def _spark():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[*]")
    for name, value in {
        "spark.driver.memory": "12g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }.items():
        builder = builder.config(name, value)
    return builder.getOrCreate()


def _on_spark(problem):
    import polars as pl
    from pyspark.ml.feature import VectorAssembler

    frame, path = pl.DataFrame(problem.X), _folder() / f"rows{len(problem.y)}.parquet"
    frame.with_columns(label=problem.y * 1.0).write_parquet(path)
    columns = _spark().read.parquet(str(path))
    assembler = VectorAssembler(inputCols=frame.columns, outputCol="features")
    rows = assembler.transform(columns).select("features", "label").cache()
    rows.count()
    return rows


def spark(problem, tol):
    from pyspark.ml.classification import LogisticRegression

    rows, strength = _once(_on_spark, problem), 1 / (problem.C * len(problem.y))
    model = LogisticRegression(
        regParam=strength, tol=tol, maxIter=MANY_STEPS, standardization=False
    )

    def run():
        fitted = model.fit(rows)
        return fitted.coefficients.toArray(), fitted.intercept

    return run


def spread(problem):
    return {
        "logitkit": logitkit,
        "dask-ml newton": partial(dask_ml, solver="newton"),
        "Spark MLlib": spark,
        "dask-ml lbfgs": partial(dask_ml, solver="lbfgs"),
    }
