"""Dask collections and clusters of worker processes give what the same rows give in memory."""

import itertools
import logging
import os
import signal
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import get_scorer

import logitkit
from logitkit import InputError, LogisticRegression
from logitkit._utils.progress import announcing_to
from logitkit.backends.distributed import connected
from tests import samples
from tests.large.conftest import FITS, TERMS, assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
FORMULA = f"late ~ {TERMS}"


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connection:
        yield connection


def parted(frame, n_partitions=4):
    """One partition is empty."""
    cuts = np.linspace(0, len(frame), n_partitions).astype(int).tolist()
    bounds = [(0, 0), *itertools.pairwise(cuts)]
    return dd.from_map(lambda pair: frame[slice(*pair)], bounds, meta=frame[:0])


@pytest.mark.parametrize("name", FITS)
def test_every_kind_of_fit(client, frame, name):
    formula, options = FITS[name]
    found = logitkit.fit(parted(frame), formula, **options)
    assert_same_model(found, logitkit.fit(frame, formula, **options))


def test_with_no_cluster(frame):
    model = logitkit.fit(parted(frame), FORMULA)
    assert_same_model(model, logitkit.fit(frame, FORMULA))
    assert_allclose(model.predict_proba(parted(frame)), model.predict_proba(frame))


def test_categories_that_differ_between_partitions(client, frame):
    data = parted(frame).astype({"city": "category"})
    assert_same_model(logitkit.fit(data, FORMULA), logitkit.fit(frame, FORMULA))


@pytest.mark.parametrize("file", ["all.csv", "all.parquet"])
def test_files(cluster, folder, file, monkeypatch):
    monkeypatch.setattr("logitkit.backends.distributed._PARTITION_BYTES", (2e5, 2e5))
    data, address = folder / file, cluster.scheduler_address
    model = logitkit.fit(data, FORMULA, scheduler=address)
    assert_same_model(model, logitkit.fit(data, FORMULA))
    assert_allclose(model.predict_proba(data, scheduler=address), model.predict_proba(data))
    found, expected = (logitkit.evaluate(model, data, scheduler=own) for own in (address, None))
    assert found["auc"] == pytest.approx(expected["auc"], abs=1e-6)


def test_a_killed_worker_changes_nothing(client, frame):
    data, killed = parted(frame, 13), []
    expected = logitkit.fit(data, FORMULA)

    def kill(line):
        if line.startswith("Fitting") and "pass 3" in line and not killed:
            killed.append(next(iter(client.run(os.getpid).values())))
            os.kill(killed[0], signal.SIGKILL)

    with announcing_to(kill):
        found = logitkit.fit(data, FORMULA)
    assert killed
    assert found.record == expected.record
    client.wait_for_workers(2)


def test_a_fault_on_a_worker(client, frame):
    with pytest.raises(InputError, match="infinite values"):
        logitkit.fit(parted(frame.assign(age=np.r_[np.ones(5999), np.inf])), FORMULA)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"C": 0.01, "l1_ratio": 1, "class_weight": "balanced"}),
        (3, {"C": np.inf}),
        (3, {"multiclass": "ordinal", "order": ["b", "a", "c"]}),
        (3, {"multiclass": "ovr"}),
    ],
)
def test_estimator(client, n_classes, parameters):
    X, y = samples.arrays(n=3000, n_classes=n_classes)
    order, weights = np.argsort(y), np.random.default_rng(0).integers(0, 3, len(y))
    X, y = X[order], np.array(["a", "b", "c"])[y[order]]
    chunked = da.from_array(X, ((1000, 0, 1500, 500), (2, 2)))
    found = LogisticRegression(**parameters).fit(chunked, da.from_array(y, 700), weights)
    expected = LogisticRegression(**parameters).fit(X, y, weights)
    assert_allclose(found.coef_, expected.coef_, rtol=1e-7, atol=1e-10)
    assert_allclose(found.predict_proba(chunked).compute(), expected.predict_proba(X), rtol=1e-6)
    assert (found.predict(chunked).compute() == expected.predict(X)).all()
    assert found.score(chunked, y) == expected.score(X, y)


def test_estimator_on_frames_and_sparse_chunks_with_no_cluster():
    X, y = samples.arrays(n=3000)
    expected, frame = LogisticRegression().fit(X, y), pd.DataFrame(X, columns=list("abcd"))
    data = dd.from_pandas(frame.assign(y=y), 3)
    found = LogisticRegression().fit(data[list("abcd")], data["y"])
    assert_allclose(found.coef_, expected.coef_, rtol=1e-7)
    assert list(found.feature_names_in_) == list("abcd")
    assert (found.predict(data[list("abcd")]).compute() == expected.predict(X)).all()
    chunks = da.from_array(X, (1000, 4)).map_blocks(sparse.csr_matrix)
    assert_allclose(LogisticRegression().fit(chunks, y).coef_, expected.coef_, rtol=1e-7)
    assert_allclose(logitkit.path(chunks, y, 3).coefs, logitkit.path(X, y, 3).coefs, atol=1e-7)


def test_refusals(frame):
    X, y = samples.arrays()
    for ask in (
        lambda: logitkit.LogisticRegressionCV().fit(da.from_array(X), y),
        lambda: LogisticRegression().partial_fit(da.from_array(X), y, [0, 1]),
        lambda: LogisticRegression(solver="sgd").fit(da.from_array(X), y),
        lambda: logitkit.fit(parted(frame), FORMULA, validate="bootstrap"),
    ):
        with pytest.raises(InputError, match="needs all the rows in memory"):
            ask()
    with pytest.raises(InputError, match="NaN"):
        LogisticRegression().fit(da.from_array(np.where(X > 2, np.nan, X), (100, 4)), y)
    with pytest.raises(InputError, match="inconsistent numbers"):
        LogisticRegression().fit(da.from_array(X, (100, 4)), y[1:])
    with pytest.raises(InputError, match="files or a Dask frame"):
        logitkit.fit(frame, FORMULA, scheduler="local")


def test_a_local_cluster_listens_on_loopback_only():
    with connected("local", None):
        processes = psutil.Process(), *psutil.Process().children(recursive=True)
        sockets = [c for process in processes for c in process.net_connections("tcp")]
    assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}


def test_command(folder):
    words = sys.executable, "-m", "logitkit", "fit", folder / "all.csv", "--formula", FORMULA
    found, expected = (
        subprocess.run([*words, *extra], capture_output=True, text=True, check=True)
        for extra in (["--scheduler", "local"], [])
    )
    assert found.stdout == expected.stdout
    assert "Traceback" not in found.stderr


@pytest.mark.parametrize("method", [None, "disk"])
@pytest.mark.parametrize("step", ["set_index", "shuffle", "sort_values"])
def test_a_shuffle_keeps_features_with_their_labels(step, method):
    X, y = samples.arrays(n=4000, p=2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, key=np.arange(4000) % 25)
    with dask.config.set(scheduler="threads", num_workers=2):
        frame = getattr(dd.from_pandas(table, 8), step)("key", shuffle_method=method)
        found = logitkit.LogisticRegression(tol=1e-12).fit(frame[["a", "b"]], frame["y"])
    assert_allclose(found.coef_, logitkit.LogisticRegression(tol=1e-12).fit(X, y).coef_, rtol=1e-5)


@pytest.mark.parametrize("method", [None, "disk"])
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_score_keeps_rows_paired_after_a_shuffle(scoring, method):
    X, y = samples.arrays(n=4000, p=2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, key=np.arange(4000) % 25)
    table["w"] = np.where(X[:, 0] > 0, 5.0, 0.5)
    model = (
        logitkit.LogisticRegressionCV(Cs=1, scoring=scoring) if scoring else LogisticRegression()
    )
    model.fit(table[["a", "b"]], y)
    scorer = get_scorer(scoring or "accuracy")
    with dask.config.set(scheduler="threads", num_workers=2):
        frame = dd.from_pandas(table, 8).shuffle("key", shuffle_method=method)
        for lazy, weights in (None, None), (frame["w"], table["w"]):
            expected = scorer(model, table[["a", "b"]], y, sample_weight=weights)
            assert model.score(frame[["a", "b"]], frame["y"], lazy) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_score_on_a_cluster(client, scoring):
    X, y = samples.arrays(n=3000, n_classes=3)
    y, weights = np.array(["a", "b", "c"])[y], np.arange(3000) // 1000
    model = logitkit.LogisticRegressionCV(Cs=1, scoring=scoring).fit(X, y)
    expected = get_scorer(scoring or "accuracy")(model, X, y, sample_weight=weights)
    chunked = da.from_array(X, ((1000, 0, 1500, 500), (2, 2)))
    for rows in chunked, da.from_array(X, (1000, 4)).map_blocks(sparse.csr_matrix):
        assert model.score(rows, da.from_array(y, 700), weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.score(chunked, y[1:])
