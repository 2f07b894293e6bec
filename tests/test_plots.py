import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit
from tests.samples import arrays


@pytest.fixture
def ax():
    return Figure().subplots()


def test_loss_curves(ax, loans):
    X, y = arrays(0)
    descent = logitkit.LogisticRegression(solver=logitkit.GradientDescent(0.1, 10)).fit(X, y)
    model = logitkit.fit(loans, target="late")
    first, second = logitkit.plot_loss({"gd": descent, "$x_$": model}, ax).lines
    assert_allclose(first.get_ydata()[0], np.log(2))
    assert_allclose(second.get_ydata()[-1], -model.statistics()["loglik"] / len(loans))
    ax.figure.draw_without_rendering()


def test_sigmoid(ax):
    z, chances = logitkit.plot_sigmoid(ax).lines[0].get_data()
    assert_allclose(chances, expit(z))


def boundary(ax):
    return next(c for c in ax.collections if getattr(c, "filled", None) is False).allsegs[0][0]


def test_an_estimators_boundary_is_where_the_odds_are_even(ax):
    X, y = arrays(1, p=2)
    model = logitkit.LogisticRegression().fit(X, y)
    points = boundary(logitkit.plot_boundary(model, X, y, ax=ax))
    assert_allclose(model.decision_function(points), 0, atol=1e-3)


def test_a_models_boundary_holds_other_columns_at_typical_values(ax, loans):
    model = logitkit.fit(loans, "late ~ log(income) + age + city")
    age, income = boundary(
        logitkit.plot_boundary(model, loans, features=["age", "income"], ax=ax)
    ).T
    rows = {"age": age, "income": income, "city": [loans["city"].mode()[0]] * len(age)}
    assert_allclose(model.predict_proba(rows), 0.5, atol=1e-3)
