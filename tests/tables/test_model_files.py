import json
import os
import pickle
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import logitkit
from logitkit.model.record import FORMAT_VERSION, schema
from tests import samples


@pytest.fixture
def saved(loans, tmp_path):
    logitkit.fit(loans, "late ~ log(income) + city * age").save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "late ~ log(income) + city * age + I(owner == 'yes')"},
        {"target": "city", "reference": "Oslo"},
        {"formula": "I(floor(age / 30)) ~ income + city", "multiclass": "ordinal"},
    ],
)
def test_a_model_survives_saving_and_pickling(loans, tmp_path, options):
    model = logitkit.fit(loans, **options)
    model.save(tmp_path / "model.json")
    for copy in logitkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(loans), model.predict_proba(loans))
        assert copy.coefficients().equals(model.coefficients())
        assert (copy.statistics(), str(copy)) == (model.statistics(), str(model))


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    for n in 500, 50_000:
        logitkit.fit(samples.loans(n=n), target="late").save(tmp_path / str(n))
    assert (tmp_path / "50000").stat().st_size < 1.1 * (tmp_path / "500").stat().st_size


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "{}", "not a logitkit model"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 99}), "Upgrade logitkit"),
        (lambda text: text.replace('"log"', '"eval"'), "no function 'eval'"),
    ],
)
def test_other_files_are_refused(saved, change, message):
    saved.write_text(change(saved.read_text()))
    with pytest.raises(ValueError, match=message):
        logitkit.load(saved)


def indices(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from indices(node[key])


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=False), st.sampled_from([None, -1, 0, 99, "x", [], 0.5]))
def test_an_edited_file_works_or_is_refused(saved, loans, random, value):
    document = json.loads(saved.read_text())
    node, key = random.choice(list(indices(document)))
    node[key] = value
    edited = saved.with_name("edited.json")
    edited.write_text(json.dumps(document))
    try:
        model = logitkit.load(edited)
        probabilities = model.predict_proba(loans[:5])
    except logitkit.InputError:
        return
    assert str(model)
    assert probabilities.sum() == pytest.approx(5)


def test_a_failed_save_leaves_the_old_file(saved, loans, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ValueError, match="No space left"):
        logitkit.fit(loans, target="late").save(saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


ROOT = Path(__file__).parents[2]
STORED = [
    (version, json.loads(line))
    for version in range(1, FORMAT_VERSION + 1)
    for line in (ROOT / f"tests/model_files/{version}/recorded.jsonl").read_bytes().splitlines()
]


@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
@pytest.mark.parametrize(("version", "recorded"), STORED)
def test_a_stored_file_gives_its_recorded_predictions(version, recorded, tmp_path):
    folder = ROOT / f"tests/model_files/{version}"
    model, rows = logitkit.load(folder / recorded["model"]), folder / recorded["rows"]
    assert_allclose(model.predict_proba(rows), recorded["probabilities"], rtol=1e-12)
    assert model.predict(rows).tolist() == recorded["predictions"]
    model.save(tmp_path / "again.json")
    assert str(logitkit.load(tmp_path / "again.json")) == str(model)
    jsonschema.validate(json.loads((tmp_path / "again.json").read_bytes()), schema())


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/model.schema.json").read_bytes()) == schema()


def test_a_lasso_keeps_only_the_numbered_features_that_it_uses(tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.hstack([rng.normal(size=(500, 3)), sparse.random(500, 50_000, 1e-3, rng=rng)], "csr")
    y = samples.draw(rng, X[:, :3] @ np.ones(3))
    dump_svmlight_file(X, y, str(tmp_path / "rows.svm"))
    model = logitkit.fit(tmp_path / "rows.svm", C=0.5, l1_ratio=1, standardize=False)
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 4000
    expected = logitkit.LogisticRegression(C=0.5, l1_ratio=1, tol=1e-12).fit(X, y).predict_proba(X)
    found = logitkit.load(tmp_path / "model.json").predict_proba(tmp_path / "rows.svm")
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("rule", ["ordinal", "cascade", "multinomial", "other"])
def test_a_binary_model_under_another_rule_is_damaged(loans, rule, tmp_path):
    logitkit.fit(loans, target="late").save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace('"binomial"', f'"{rule}"'))
    with pytest.raises(logitkit.InputError, match="damaged"):
        logitkit.load(path)
