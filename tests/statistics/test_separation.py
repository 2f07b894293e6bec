import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import logitkit
from logitkit.inference.firth import Firth
from tests import samples


def is_separated(X, y, rule):
    """The textbook linear programme on every row."""
    X, k = np.column_stack([np.ones(len(y)), X]), y.max() + 1
    classes = np.eye(k)
    if rule == "ordinal":
        cuts = np.eye(k - 1)
        rows = [
            np.append(cuts[c], -x[1:]) * (1 if label <= c else -1)
            for x, label in zip(X, y, strict=True)
            for c in range(k - 1)
        ]
    else:
        rows = [
            np.kron(classes[label] - other, x)
            for x, label in zip(X, y, strict=True)
            for other in classes
        ]
    return (
        -linprog(-np.sum(rows, axis=0), -np.array(rows), np.zeros(len(rows)), bounds=(-1, 1)).fun
        > 1e-7
    )


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([10, 16, 30]),
    n_classes=st.sampled_from([2, 3]),
    rule=st.sampled_from(["multinomial", "ordinal"]),
    digits=st.sampled_from([0, 3]),
)
def test_the_decision_is_that_of_a_linear_programme(seed, n, n_classes, rule, digits):
    X, y = samples.arrays(seed, n, 3, n_classes)
    X, y[:n_classes] = X.round(digits), range(n_classes)
    table = pd.DataFrame(X * [1, 1e4, 1e-3] + [0, 0, 5], columns=list("abc")).assign(y=y)
    statistics = logitkit.fit(table, "y ~ a + b + c", multiclass=rule).statistics()
    assert statistics["converged"]
    assert bool(statistics["separated"]) == is_separated(X, y, rule)
    if statistics["separated"]:
        assert is_separated(X[:, [name in statistics["separated"] for name in "abc"]], y, rule)


def test_the_column_that_gives_away_the_outcome_is_named():
    model = logitkit.fit(samples.public("MASS", "birthwt"), target="low")
    statistics = model.statistics()
    assert (statistics["separated"], statistics["separation"]) == (["Intercept", "bwt"], "complete")
    assert "follows exactly from 'bwt'" in str(model)


@pytest.mark.parametrize("n", [400, 100_000])
def test_a_rare_level_is_named(n):
    loans = samples.loans(n=n)
    loans.loc[loans.index[loans["late"] == 1][:3], "city"] = "Quito"
    statistics = logitkit.fit(loans, target="late").statistics()
    assert (statistics["separated"], statistics["method"]) == (["city[T.Quito]"], "firth")
    assert statistics["converged"]
    with pytest.raises(ValueError, match=r"separated by 'city\[T.Quito\]'"):
        logitkit.fit(loans, target="late", method="ml")


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = {"dose": [0, 1], "events": [3, 8], "n": [10, 8]}
    model = logitkit.fit(table, "events ~ dose", trials="n")
    assert_allclose(model.coefficients()["estimate"].exp(), [3.5 / 7.5, (8.5 / 0.5) / (3.5 / 7.5)])


@pytest.mark.parametrize("overlap", [1e-3, 1e-6, 1e-9])
def test_a_narrow_overlap_is_not_separation(overlap):
    x = np.append(np.linspace(-1, 1, 50), [overlap, -overlap])
    statistics = logitkit.fit(
        {"x": x, "y": np.append(x[:50] > 0, [False, True])}, "y ~ x"
    ).statistics()
    assert (statistics["method"], statistics["converged"]) == ("ml", True)


@pytest.mark.parametrize("size", [1e4, 1e8, 1e12])
@pytest.mark.parametrize("label", range(3))
def test_an_outlier_is_not_separation(label, size):
    X, y = samples.arrays(9, 400, 3, 3)
    X[np.argmax(y == label), 0] = size
    statistics = logitkit.fit(pd.DataFrame(X).assign(y=y), target="y").statistics()
    assert (statistics["method"], statistics["converged"]) == ("ml", True)


def test_ridge_serves_where_firth_cannot():
    X, y = samples.arrays(0, 30, 50)
    wide = logitkit.fit(pd.DataFrame(X).assign(y=y), target="y")
    ranked = logitkit.fit(
        {"x": X[:, 0], "y": np.digitize(X[:, 0], [-0.5, 0.5])}, "y ~ x", multiclass="ordinal"
    )
    for model, obstacle in (wide, "more terms than rows"), (ranked, "the ordinal model"):
        assert model.statistics()["method"] == "ridge"
        assert model.statistics()["separated"]
        assert f"cannot serve {obstacle}" in str(model)


def test_an_outlier_does_not_trap_firth_at_a_lesser_maximum():
    """brglm2 gives the same."""
    x = np.append(np.arange(1, 21), 1000)
    model = logitkit.fit({"x": x, "y": x > 10}, "y ~ x")
    assert_allclose(model.coefficients()["estimate"], [-8.950, 0.852], atol=1e-3)


def test_a_start_among_saturated_rows_is_soon_given_up(monkeypatch):
    evaluations, loss = [], Firth.loss
    monkeypatch.setattr(Firth, "loss", lambda *a, **k: evaluations.append(1) or loss(*a, **k))
    logitkit.fit(samples.public("datasets", "iris"), target="Species")
    assert len(evaluations) < 15_000
