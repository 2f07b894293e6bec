"""Files that are streamed give what the same rows give in memory."""

import errno
import gzip
import itertools
import json
import mmap
import subprocess
import sys
import tempfile
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import logitkit
from logitkit import InputError
from logitkit._utils.progress import announcing_to
from logitkit.backends import quantiles
from logitkit.backends.disk import DiskBackend
from logitkit.backends.partitions import Partitions
from tests.large.conftest import (
    FITS,
    OTHERS,
    TERMS,
    TINY,
    assert_same_figures,
    assert_same_model,
    customers,
)

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
FORMULA = f"late ~ {TERMS}"


def both_ways(path, formula=None, **options):
    streamed = logitkit.fit(path, formula, memory_limit=TINY, **options)
    assert_same_model(streamed, logitkit.fit(path, formula, **options))
    return streamed


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "logitkit", *map(str, words)], capture_output=True, text=True
    )


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("file", ["all.csv", "all.parquet"])
def test_every_kind_of_fit(folder, file, name):
    formula, options = FITS[name]
    both_ways(folder / file, formula, **options)


def test_against_statsmodels(tmp_path):
    """With enough rows for the solver to start from a sample."""
    import statsmodels.formula.api as smf

    frame = customers(120_000).dropna()
    frame.assign(late=frame["late"] == "yes").to_parquet(tmp_path / "many.parquet")
    found = logitkit.fit(tmp_path / "many.parquet", FORMULA, memory_limit="20MB").coefficients()
    peer = smf.logit(FORMULA, frame.assign(late=1 * (frame["late"] == "yes"))).fit(disp=0)
    assert_allclose(found["estimate"], peer.params[found["term"].to_list()], rtol=1e-7)
    assert_allclose(found["std_error"], peer.bse[found["term"].to_list()], rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"cluster": "shop"}, {"weights": "share"}])
def test_validation_and_threshold(folder, options):
    options |= {"validate": "cv", "folds": 3, "threshold": "youden"}
    streamed = both_ways(folder / "all.parquet", "late ~ income + age", **options)
    expected = logitkit.fit(folder / "all.parquet", "late ~ income + age", **options)
    assert streamed.record.threshold == pytest.approx(expected.record.threshold)
    assert_allclose(streamed.validation()[:, 1:], expected.validation()[:, 1:], atol=1e-6)


def test_cross_validated_penalty(tmp_path):
    customers(1500).to_parquet(tmp_path / "few.parquet")
    both_ways(tmp_path / "few.parquet", "late ~ age + shift + owner", C="cv", folds=2)


def test_folders_and_patterns(frame, tmp_path):
    cuts = [0, 700, 700, 3000, 3001, *range(3200, 6001, 400)]
    for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
        part = frame[start:stop].iloc[:, :: 1 - 2 * (number == 3)]
        part.to_csv(tmp_path / f"part-{number}.csv", index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-0.csv.crc").write_text("x")
    expected = logitkit.fit(frame, FORMULA)
    for data in tmp_path, str(tmp_path / "part-*.csv"):
        assert_same_model(both_ways(data, FORMULA), expected)
        for limit in None, TINY:
            found = expected.predict_proba(data, memory_limit=limit)
            assert_allclose(found, expected.predict_proba(frame), rtol=1e-12)


def test_columns_written_as_folders(frame, tmp_path):
    frame.to_parquet(tmp_path / "lake", partition_cols=["owner", "year"])
    found, expected = both_ways(tmp_path / "lake", FORMULA), logitkit.fit(frame, FORMULA)
    assert_allclose(found.coefficients()["estimate"], expected.coefficients()["estimate"])


@pytest.mark.parametrize(
    "write",
    [
        lambda f, path: path.write_bytes(gzip.compress(f.to_csv(index=False).encode())),
        lambda f, path: f.to_csv(path, index=False, encoding="utf-16", sep="\t"),
        lambda f, path: f.to_csv(path, index=False, encoding="gb18030"),
        lambda f, path: f.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
        lambda f, path: f.to_csv(path, index=False, lineterminator="\r"),
        lambda f, path: f.to_csv(path, index=False, sep=";", decimal=","),
        lambda f, path: f.to_csv(path, index=False, quoting=1),
        lambda f, path: f.assign(note='a "b"\nc,\n').to_csv(path, index=False),
        lambda f, path: path.write_text(
            f.assign(note="@").to_csv(index=False).replace("@", '5" a')
        ),
        lambda f, path: path.write_text(f"Customers\n\n{f.to_csv(index=False)}\n\n"),
    ],
)
def test_text_as_it_is_saved(frame, tmp_path, write):
    write(frame, tmp_path / "saved.csv")
    found = logitkit.fit(tmp_path / "saved.csv", FORMULA, memory_limit=TINY).coefficients()
    assert_allclose(found["estimate"], logitkit.fit(frame, FORMULA).coefficients()["estimate"])


def test_columns_are_judged_by_all_their_rows(frame, tmp_path):
    n, rng = len(frame), np.random.default_rng(1)
    frame.drop(columns=OTHERS).assign(
        rooms=np.where(np.arange(n) < 4000, rng.choice(["1", "2"], n), rng.choice(["2", "5+"], n)),
        late_gap=np.where(np.arange(n) < 3000, rng.normal(size=n).round(3).astype(str), "NA"),
        serial=rng.permutation(n) + 7000,
        wide=rng.integers(0, 2**40, n),
        name=[f"person {i}" for i in range(n)],
        store_id=rng.integers(0, 8, n),
        day="2024-01-31",
        same=3,
        blank=None,
        price=[f"${value:,.2f}" for value in rng.lognormal(7, 1, n)],
        answer=np.where(
            np.arange(n) < 2000, rng.choice(["Yes", "No"], n), rng.choice(["yes", "no"], n)
        ),
    ).to_csv(tmp_path / "mixed.csv", index=False)
    model = both_ways(tmp_path / "mixed.csv", target="late")
    assert set(model.record.left_out) == {"id", "serial", "name", "day", "same", "blank"}
    assert model.record.spec.categorical_inputs["rooms"].levels == ["1", "2", "5+"]


def test_types_that_differ_between_files(frame, tmp_path):
    ranked = pl.Enum(["low", "mid", "high"])
    whole = pl.from_pandas(frame).with_columns(
        rank=pl.Series(["low", "mid", "high"], dtype=ranked).gather(frame["grade"].to_numpy())
    )
    whole[:3000].write_parquet(tmp_path / "a.parquet")
    whole[3000:].cast({"age": pl.Float64, "year": pl.Int16}).write_parquet(tmp_path / "b.parquet")
    arguments = "rank ~ age + C(year)", {"multiclass": "ordinal"}
    expected = logitkit.fit(whole, arguments[0], **arguments[1])
    assert_same_model(both_ways(tmp_path, arguments[0], **arguments[1]), expected)


def test_more_clusters_than_a_census_or_a_pass_holds(tmp_path, monkeypatch):
    monkeypatch.setattr("logitkit.inference.sandwich._MIN_MEMORY", 1e6)
    frame = customers(20_000)
    frame.assign(shop=frame["id"] // 3).to_csv(tmp_path / "shops.csv", index=False)
    assert (
        both_ways(tmp_path / "shops.csv", FORMULA, cluster="shop").statistics()["n_clusters"] > 6e3
    )


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 7, 300, 10**9]),
    st.sampled_from(["none", "counts", "heavy"]),
    st.booleans(),
)
def test_medians_are_exact(seed, n_values, kind, is_sorted):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, n_values, n := 30_000 + seed % 2) * 1.0
    values = np.sort(values) if is_sorted else values
    counts = {"none": np.ones(n), "counts": rng.integers(1, 4, n), "heavy": rng.zipf(2, n)}[kind]
    counts = np.minimum(counts, 10**5) * 1.0
    pieces = zip(np.array_split(values, 7), np.array_split(counts, 7), strict=True)
    parts = Partitions(DiskBackend(1e4), [[(v, None if kind == "none" else w)] for v, w in pieces])
    expected = np.median(values.repeat(counts.astype(int)))
    assert quantiles.medians(parts, n, [counts.sum()]) == [expected]


def test_scores(folder, frame, monkeypatch):
    for formula, options in (FITS[name] for name in ("drop", "weights", "trials", "ordinal")):
        model = logitkit.fit(frame, formula, **options)
        found = logitkit.evaluate(model, folder / "all.csv", memory_limit=TINY)
        expected = logitkit.evaluate(model, frame)
        assert_allclose(found["confusion_matrix"], expected["confusion_matrix"])
        figures = {name: own for name, own in expected.items() if not isinstance(own, list | dict)}
        assert_same_figures(found, figures, 1e-6)

    monkeypatch.setattr("logitkit.metrics.predictions._SKETCH_EDGES", 300)
    model, known = logitkit.fit(frame, FORMULA), frame.dropna(subset="late")
    found = logitkit.evaluate(model, folder / "all.csv", memory_limit=TINY)
    exact = roc_auc_score(known["late"], model.predict_proba(known)[:, 1])
    assert 0 < abs(found["auc"] - exact) <= found["auc_error"] < 0.01


@pytest.mark.parametrize("out", ["scores.csv", "scores.parquet"])
def test_commands(folder, tmp_path, out):
    data, model, limit = folder / "all.csv", tmp_path / "model.json", f"--memory-limit={TINY}"
    assert command("fit", data, "--formula", FORMULA, "--out", model, limit).returncode == 0
    assert (
        json.loads(command("evaluate", model, data, "--json", limit).stdout)["basis"] == "in-sample"
    )
    asked, results = ["--keep", "id,age", "--intervals", "--reasons", 2], []
    for extra in [limit], []:
        finished = command("predict", model, data, "--out", tmp_path / out, *asked, *extra)
        read = pd.read_csv if out.endswith("csv") else pd.read_parquet
        results.append((finished.stderr.splitlines()[-2:], read(tmp_path / out)))
    assert results[0][0] == results[1][0]
    pd.testing.assert_frame_equal(results[0][1], results[1][1])


def test_progress_counts_few_passes(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400_000, 4))
    y = X @ [1, -0.5, 0.3, 0.1] + rng.logistic(size=len(X)) > 1
    pl.DataFrame(X).with_columns(y=y).write_parquet(tmp_path / "plain.parquet")
    with announcing_to((lines := []).append):
        logitkit.fit(tmp_path / "plain.parquet", target="y", memory_limit="60MB")
    ends = [
        line
        for line in lines[lines.index("Fitting") : lines.index("Checking")]
        if "100%, 0 s left" in line
    ]
    assert 3 <= len(ends) <= 6
    assert sum("100%, 0 s left" in line for line in lines[lines.index("Checking") :]) <= 3
    assert all("pass" in line for line in ends)


def test_streaming_starts_by_itself(tmp_path, monkeypatch):
    customers(20_000).to_csv(tmp_path / "big.csv", index=False)
    monkeypatch.setattr("logitkit.io.opening._available", lambda: 4e6)
    with announcing_to((lines := []).append):
        logitkit.fit(tmp_path / "big.csv", FORMULA)
    assert any("pass 1," in line for line in lines)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
def test_nothing_is_left_on_disk(folder, tmp_path, monkeypatch, failure):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: made.append(make(**k)) or made[-1])

    def interrupt(line):
        if line.startswith("Fitting") and "pass" in line:
            raise failure

    with announcing_to(interrupt), pytest.raises(failure):
        logitkit.fit(folder / "all.csv", FORMULA, memory_limit=TINY)
    assert made
    assert all(file.closed for file in made)
    assert not list(tmp_path.iterdir())


def test_a_full_disk(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: PTH123, SIM115
    with pytest.raises(InputError, match=r"No space left.*TMPDIR") as raised:
        logitkit.fit(folder / "all.csv", FORMULA, memory_limit=TINY)
    assert raised.value.__cause__.errno == errno.ENOSPC


@pytest.mark.parametrize("moment", ["Reading", "Fitting"])
def test_a_file_that_changes(frame, tmp_path, moment):
    frame.to_csv(path := tmp_path / "live.csv", index=False)

    def append(line):
        if line.startswith(moment) and "%" in line and not appended:
            appended.append(frame[:1].to_csv(path, mode="a", header=False, index=False))

    appended = []
    with announcing_to(append), pytest.raises(InputError, match=r"live\.csv changed"):
        logitkit.fit(path, FORMULA, memory_limit=TINY)


@pytest.mark.parametrize("limit", [None, TINY])
def test_a_file_with_other_columns(frame, tmp_path, limit):
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.rename(columns={"age": "Age"}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(
        InputError, match=r"b\.parquet has other columns.*lacks 'age' and has 'Age'"
    ):
        logitkit.fit(tmp_path, FORMULA, memory_limit=limit)


@pytest.mark.parametrize(
    ("cell", "formula", "message"),
    [
        ("ten", FORMULA, "'ten' in row 5,001"),
        ("-1", "late ~ log(age)", "row 5001"),
        ("1,2", FORMULA, "Line 5,002"),
        ("40", "I(city == 'Olso') ~ age", "Did you mean 'Oslo'"),
        ("40", "income ~ age", "looks continuous"),
    ],
)
def test_faults_are_placed_in_the_whole_file(frame, tmp_path, cell, formula, message):
    broken = frame.astype({"age": str})
    broken.loc[5000, "age"] = "@"
    (tmp_path / "broken.csv").write_text(broken.to_csv(index=False).replace("@", cell))
    with pytest.raises(InputError, match=message):
        logitkit.fit(tmp_path / "broken.csv", formula, memory_limit=TINY)


def test_what_needs_memory(folder, frame, tmp_path):
    data, model = folder / "all.csv", logitkit.fit(frame, FORMULA)
    for ask in (
        lambda **o: logitkit.fit(data, FORMULA, validate="bootstrap", **o),
        lambda **o: logitkit.fit(data, FORMULA, solver="sgd", **o),
        lambda **o: logitkit.report(model, data, tmp_path / "report.html", **o),
        lambda **o: logitkit.lr_tests(model, data, **o),
        lambda **o: logitkit.marginal_effects(model, data, **o),
    ):
        with pytest.raises(InputError, match="needs all the rows in memory"):
            ask(memory_limit=TINY)
    assert len(logitkit.lr_tests(model, data, memory_limit="1 GiB"))
    frame.to_json(tmp_path / "rows.json", orient="records")
    with pytest.raises(InputError, match="only CSV and Parquet"):
        logitkit.fit(tmp_path / "rows.json", FORMULA, memory_limit=TINY)
    with pytest.raises(InputError, match="such as '1GB'"):
        logitkit.fit(data, FORMULA, memory_limit="lots")


def test_numbers_are_read_alike_in_every_part(frame, tmp_path):
    def saved(name, early, late):
        frame.assign(c=[*early * 1500, *late * 1500]).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    data = saved("commas.csv", ["82.317", "1.204"], ["0,25", "7,5"])
    model = both_ways(data, "late ~ c")
    assert_allclose(model.predict_proba(data, memory_limit=TINY), model.predict_proba(data))
    model = logitkit.fit(frame.assign(c=frame["age"]), "late ~ c")
    for early, late in (["1,126", "2,000"], ["0,25", "7,5"]), (["$1", "$2"], ["€1", "€2"]):
        for ask in model.predict, lambda data, **o: logitkit.evaluate(model, data, **o):
            with pytest.raises(InputError, match=r"in later ones|one unit"):
                ask(saved("mixed.csv", early, late), memory_limit=TINY)


def test_files_that_hold_one_column_in_different_types(frame, tmp_path):
    (data := tmp_path / "data").mkdir()
    is_owner = frame["owner"] == "yes"
    frame.assign(c=is_owner, k=None, code=frame["year"] * 1.0)[::2].to_parquet(data / "0.parquet")
    frame.assign(c=1 * is_owner, k="x", code=frame["year"].astype(str))[1::2].to_parquet(
        data / "1.parquet"
    )
    model = both_ways(data, "late ~ c + C(code)")
    assert len(model.coefficients()) == 2 + 9
    model.save(tmp_path / "model.json")
    words = "--keep", "k,c", "--out", tmp_path / "out.parquet", "--memory-limit", TINY
    assert command("predict", tmp_path / "model.json", data, *words).returncode == 0
    assert pl.read_parquet(tmp_path / "out.parquet")["k"].to_list() == [None] * 3000 + ["x"] * 3000


def test_repeated_long_text_counts_at_its_full_size(frame, tmp_path):
    frame.assign(note="word " * 2000).to_parquet(tmp_path / "notes.parquet")
    with announcing_to((lines := []).append):
        logitkit.fit(tmp_path / "notes.parquet", "late ~ age", memory_limit="100MB")
    assert any("pass 1," in line for line in lines)


def test_terms_far_wider_than_their_columns(folder):
    both_ways(
        folder / "all.csv",
        "wins ~ bs(income, 12):owner + city * ns(age, 5)",
        trials="tries",
        cov="HC0",
    )


def test_a_sample_holds_on_to_no_part(tmp_path, monkeypatch):
    customers(40_000).to_parquet(tmp_path / "rows.parquet")
    maps, calls, make = weakref.WeakSet(), [], mmap.mmap

    def tracked(*arguments, **keywords):
        maps.add(made := make(*arguments, **keywords))
        calls.append(None)
        return made

    monkeypatch.setattr(mmap, "mmap", tracked)
    counts = []
    with announcing_to(lambda _: counts.append(len(maps))):
        logitkit.fit(tmp_path / "rows.parquet", "late ~ bs(age, 4)", memory_limit="8MB")
    assert max(counts) < 40 < len(calls)
