"""The estimators under skl2onnx and pickle, and with Numba's compiler switched off."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from logitkit import LogisticRegression, LogisticRegressionCV
from tests.samples import arrays


def run(graph, **inputs):
    onnx.checker.check_model(graph)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)


def in_a_new_process(script, given, **variables):
    """The script's `given` goes in, and its `result` comes back."""
    script = (
        f"import pickle, sys; given = pickle.load(sys.stdin.buffer); {script}; "
        "pickle.dump(result, sys.stdout.buffer)"
    )
    words, variables = [sys.executable, "-c", script], os.environ | variables
    output = subprocess.check_output(words, input=pickle.dumps(given), env=variables)
    return pickle.loads(output)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (2, {}),
        (4, {}),
        (4, {"multiclass": "ovr", "fit_intercept": False}),
        (4, {"multiclass": "ordinal", "order": [2, 0, 3, 1]}),
        (4, {"multiclass": "ordinal", "class_weight": {1: 0}}),
        (4, {"multiclass": "cascade", "order": [2, 0, 3, 1]}),
    ],
    ids=str,
)
def test_a_pipeline_converts_to_onnx(n_classes, settings, estimator, dtype, error):
    X, y = arrays(0, n_classes=n_classes)
    pipeline = make_pipeline(StandardScaler(), estimator(**settings)).fit(X, y)
    X = np.vstack([X, 1e4 * X[:1]]).astype(dtype)
    labels, chances = run(skl2onnx.to_onnx(pipeline, X, options={"zipmap": False}), X=X)
    assert_array_equal(labels, pipeline.predict(X))
    assert_allclose(chances, pipeline.predict_proba(X), atol=error)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [["né", "b", "c"], [3, 7], [False, True], [1.0, 2.0]], ids=str)
def test_onnx_outputs_are_those_of_scikit_learns_estimator(classes, zipmap):
    X, y = arrays(1, n_classes=len(classes))
    frame = pd.DataFrame({"x": X[:, 0].astype(np.float32), "side": np.where(X[:, 1] > 0, "l", "r")})
    frame, results = frame.astype({"side": object}), []
    for model in LogisticRegression(), linear_model.LogisticRegression(tol=1e-10):
        columns = make_column_transformer((StandardScaler(), ["x"]), (OneHotEncoder(), ["side"]))
        pipeline = make_pipeline(columns, model).fit(frame, np.take(classes, y))
        graph = skl2onnx.to_onnx(pipeline, frame, options={id(model): {"zipmap": zipmap}})
        labels, chances = run(graph, **{name: frame[[name]].to_numpy() for name in frame})
        results.append((list(graph.graph.output), labels.tolist(), pd.DataFrame(chances)))
    found, expected = results
    assert found[:2] == expected[:2]
    pd.testing.assert_frame_equal(found[2], expected[2], atol=1e-5)


def test_the_first_conversion_needs_no_registration():
    X, y = arrays(2, n_classes=3)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    script = (
        "assert 'skl2onnx' not in sys.modules; import skl2onnx; "
        "result = [skl2onnx.to_onnx(*given, name='model') for _ in range(2)]"
    )
    for graph in in_a_new_process(script, (pipeline, X)):
        assert_allclose(pd.DataFrame(run(graph, X=X)[1]), pipeline.predict_proba(X), atol=1e-6)


def test_batches_go_on_after_pickling():
    X, y = arrays(4)
    model = LogisticRegression().partial_fit(X[:150], y[:150], [0, 1])
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(*(own.partial_fit(X[150:], y[150:]).coef_ for own in (model, copy)))


def test_every_solver_runs_with_the_compiler_switched_off():
    fits = []
    for n_classes, solver in [(2, "auto"), (3, "auto"), (2, "gd"), (2, "sgd"), (3, "sgd")]:
        X, y = arrays(3, 300, 250, n_classes)
        for rows in X[:, :4], sparse.csr_array(X * (X > 2)):
            limits = {"tol": 1e-12} if solver == "auto" else {"max_iter": 2}
            fits += [
                (LogisticRegression(solver=solver, l1_ratio=ratio, C=0.3, **limits), rows, y)
                for ratio in (0, 1)
            ]
    script = "result = [model.fit(X, y).predict_proba(X) for model, X, y in given]"
    quiet = {"PYTHONWARNINGS": "error::RuntimeWarning,ignore::UserWarning"}
    plain, compiled = (
        in_a_new_process(script, fits, NUMBA_DISABLE_JIT=flag, **quiet) for flag in "10"
    )
    for found, expected in zip(plain, compiled, strict=True):
        assert_allclose(found, expected, atol=1e-5)
