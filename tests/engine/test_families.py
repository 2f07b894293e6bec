"""Each family against its definition, evaluated and differentiated by mpmath."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from logitkit.core import (
    Binomial,
    Block,
    DenseMatrix,
    MemorySource,
    Multinomial,
    Objective,
    Ordinal,
    Penalty,
)

FAMILIES = [Binomial(), Multinomial(3), Ordinal(4)]
INTERCEPTS = {Binomial: [0.3], Multinomial: [0.2, -0.5, 0.1], Ordinal: [-1.0, 0.2, 0.9]}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: type(family).__name__)


def exact_probabilities(family, eta, intercepts):
    def sigmoid(z):
        return 1 / (1 + mpmath.exp(-z))

    eta, intercepts = [mpmath.mpf(s) for s in eta], [mpmath.mpf(b) for b in intercepts]
    if isinstance(family, Binomial):
        return [sigmoid(-eta[0] - intercepts[0]), sigmoid(eta[0] + intercepts[0])]
    if isinstance(family, Ordinal):
        return np.diff([0, *(sigmoid(b - eta[0]) for b in intercepts), 1])
    exps = [mpmath.exp(s + b) for s, b in zip(eta, intercepts, strict=True)]
    return [value / sum(exps) for value in exps]


@each_family
@given(st.lists(st.floats(-900, 900) | st.floats(-40, 40), min_size=3, max_size=3))
def test_values_are_accurate_at_extreme_linear_predictors(family, drawn):
    eta, intercepts = np.array(drawn[: family.n_etas]), np.array(INTERCEPTS[type(family)])
    with mpmath.workdps(1000):
        exact = exact_probabilities(family, eta, intercepts)
        logs = [float(mpmath.log(p)) for p in exact]
    close = {"rtol": 1e-11, "atol": 1e-250}
    column = eta[:, None]
    assert_allclose(family.log_probabilities(column.copy(), intercepts)[:, 0], logs, **close)
    assert_allclose(family.probabilities(column.copy(), intercepts)[:, 0], np.exp(logs), **close)
    for label, log in enumerate(logs):
        loss = family.likelihood(column.copy(), intercepts, np.array([label]), None).loss
        assert_allclose(loss, -log, **close)


@each_family
def test_derivatives(family):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(8, 2)), np.arange(8) % family.n_classes
    weights, offsets = rng.uniform(0.5, 2, 8), rng.normal(size=8)
    source = MemorySource(Block(DenseMatrix(X), y, weights, offsets))
    objective = Objective(source, family, Penalty(np.array([0.5, 2.0])))
    at = np.concatenate([INTERCEPTS[type(family)], rng.normal(size=2 * family.n_etas)])

    def exact(*parameters):
        intercepts = parameters[: family.n_intercepts]
        coef = np.reshape(parameters[family.n_intercepts :], (-1, 2))
        losses = [
            -w * mpmath.log(exact_probabilities(family, coef @ x + offset, intercepts)[label])
            for x, label, w, offset in zip(X, y, weights, offsets, strict=True)
        ]
        return sum(losses) + (coef**2 * [0.5, 2.0]).sum() / 2

    units = np.eye(len(at), dtype=int)
    gradient = [float(mpmath.diff(exact, at.tolist(), u.tolist())) for u in units]
    hessian = np.array(
        [[float(mpmath.diff(exact, at.tolist(), (u + v).tolist())) for u in units] for v in units]
    )
    point = objective.evaluate(at, hessian=True)
    assert_allclose(point.value, float(exact(*at)), rtol=1e-13)
    assert_allclose(point.gradient, gradient, atol=1e-12)
    assert_allclose(point.hessian, hessian, atol=1e-12)
    direction = rng.normal(size=len(at))
    assert_allclose(objective.hessian_operator(at)(direction), hessian @ direction, atol=1e-12)


@each_family
def test_null_intercepts_give_the_class_proportions(family):
    totals = np.arange(1.0, family.n_classes + 1) ** 3
    proportions = family.probabilities(np.zeros((family.n_etas, 1)), family.null_intercepts(totals))
    assert_allclose(proportions[:, 0], totals / totals.sum())
