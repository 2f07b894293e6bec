import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit
from tests.optimality import relative_gap
from tests.samples import arrays


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
@pytest.mark.parametrize(
    "shape", [(200, 6, 2), (200, 6, 3), (80, 600, 2), (30_000, 20, 2)], ids=str
)
def test_every_point_is_optimal(shape, l1_ratio):
    X, y = arrays(0, *shape)
    path = logitkit.path(X, y, Cs=15, l1_ratio=l1_ratio)
    assert path.converged.all()
    for C, coef, intercept in zip(path.Cs, path.coefs, path.intercepts, strict=True):
        assert relative_gap(X, y, coef, intercept, l2=(1 - l1_ratio) / C, l1=l1_ratio / C) < 1e-6


@pytest.mark.parametrize(
    "shape", [(200, 6, 2), (200, 6, 3), (80, 600, 2), (60_000, 20, 2)], ids=str
)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"l1_ratio": 0.5},
        {"fit_intercept": False},
        {"penalty_factors": {0: 0, 1: 3}},
        {"lower_bounds": 0},
    ],
    ids=str,
)
def test_the_grid_starts_where_the_first_coefficient_is_about_to_enter(shape, settings):
    X, y = arrays(1, *shape)
    path = logitkit.path(X + 2, y, Cs=2, **settings)
    first = int("penalty_factors" in settings)
    assert not path.coefs[0, :, first:].any()
    just_after = logitkit.LogisticRegression(C=1.02 * path.Cs[0], **{"l1_ratio": 1} | settings)
    assert just_after.set_params(tol=1e-12).fit(X + 2, y).coef_[:, first:].any()


def test_given_values_keep_their_order():
    X, y = arrays(2)
    weights, Cs = np.arange(len(y)) % 3, [1.0, 0.01, np.inf, 0.1]
    path = logitkit.path(X, y, Cs, sample_weight=weights)
    assert path.Cs.tolist() == Cs
    for C, coef in zip(Cs, path.coefs, strict=True):
        model = logitkit.LogisticRegression(C=C, l1_ratio=1).fit(X, y, weights)
        assert_allclose(coef, model.coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"Cs": 0}, "Cs must be"), ({"Cs": [1, -1]}, "Each of Cs"), ({"C": 1}, "does not take C")],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(ValueError, match=named):
        logitkit.path(*arrays(3), **settings)
