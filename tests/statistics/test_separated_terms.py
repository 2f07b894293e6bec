"""Intervals and tests under separation, against Firth's objective written out in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.datasets import load_breast_cancer

import logitkit
from tests import samples

RISE = stats.chi2.ppf(0.95, 1) / 2


def firth_objective(X, y):
    def value_and_gradient(coef):
        log_odds = X @ coef
        chances, weights = expit(log_odds), expit(log_odds) * expit(-log_odds)
        if np.linalg.cond(information := (X.T * weights) @ X) > 1e14:
            return 1e6 + coef @ coef, 2 * coef
        hats = weights * np.vecdot(X @ np.linalg.inv(information), X)
        loss = (np.logaddexp(0, log_odds) - y * log_odds).sum()
        gradient = X.T @ (chances - y + hats * (chances - 0.5))
        return loss - np.linalg.slogdet(information)[1] / 2, gradient

    return value_and_gradient


def least_with(objective, term, value, starts):
    def held(others):
        found, gradient = objective(np.insert(others, term, value))
        return found, np.delete(gradient, term)

    return min(minimize(held, np.delete(start, term), jac=True).fun for start in starts)


def with_empty_levels(n, n_classes=2):
    """The levels y and z have rows of the lowest class alone, and z has just one."""
    X, y = samples.arrays(1, n, 2, n_classes)
    levels = np.array(list("abcdef"))[np.arange(n) % 6]
    levels[np.flatnonzero(y == 0)[:9]] = list("yyyyyyyyz")
    table = pd.DataFrame(X, columns=["u", "v"]).assign(g=levels, y=y)
    return table.assign(site=np.arange(n) // 5, few=np.arange(n) % 11, w=1 + np.arange(n) % 7 / 3)


@pytest.mark.parametrize(("n", "tolerance"), [(300, 1e-5), (90_000, 2e-3)])
def test_separated_terms_are_profiled_and_the_others_are_not(n, tolerance):
    """The large table is profiled on the few rows that matter."""
    table = with_empty_levels(n)
    found = logitkit.fit(table, "y ~ u + v + g").coefficients()
    X = pd.get_dummies(table[["u", "v", "g"]], drop_first=True).to_numpy(float)
    objective = firth_objective(np.column_stack([np.ones(n), X]), table["y"].to_numpy())
    best = found["estimate"].to_numpy()
    row, lowest = found.row(8, named=True), objective(best)[0]
    low, high, zero = (
        least_with(objective, 8, v, [best]) for v in (row["ci_low"], row["ci_high"], 0)
    )
    assert_allclose([low - lowest, high - lowest], RISE, rtol=tolerance)
    assert_allclose(stats.chi2.isf(row["p_value"], 1), 2 * (zero - lowest), rtol=tolerance)
    assert found["z"].is_null().to_list() == [False] * 8 + [True] * 2
    assert_allclose(found["p_value"][:8], 2 * stats.norm.sf(found["z"][:8].abs()))


def test_a_real_effect_is_not_missed():
    """Fisher's exact test gives 0.010, and Wald's 0.066."""
    table = {"exposed": [1] * 12 + [0] * 40, "y": [0] * 12 + [1] * 16 + [0] * 24}
    model = logitkit.fit(table, "y ~ exposed")
    row = model.coefficients().row(1, named=True)
    assert row["p_value"] == pytest.approx(logitkit.lr_tests(model, table)["p_value"][0])
    assert (row["p_value"] < 0.01, row["odds_ratio_high"] < 1) == (True, True)
    assert logitkit.marginal_effects(model, table)["std_error"][0] is None


def test_the_highest_maximum_of_the_wisconsin_table():
    """Of 300 runs of BFGS from random starts, 6 reach this value and none a better."""
    table = load_breast_cancer(as_frame=True).frame
    model = logitkit.fit(table, target="target", cov="HC0")
    X, y = np.column_stack([np.ones(569), table.iloc[:, :-1]]), table["target"].to_numpy()
    orthonormal, triangle = np.linalg.qr(X)
    coef = triangle @ model.coefficients()["estimate"].to_numpy() / np.sqrt(569)
    assert firth_objective(orthonormal * np.sqrt(569), y)(coef)[0] == pytest.approx(
        -10.402, abs=1e-3
    )


@pytest.mark.parametrize("seed", [6, 23, 47, 56, 95])
def test_no_limit_stops_short(seed):
    """With heavy tails and a coefficient held, these have optima far from the nearest."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([12, 20, 40]), rng.choice([1, 2, 3, 5])
    X = rng.standard_t(rng.choice([1.5, 3, 30]), size=(n, p))
    X[:, 0] = X[:, 0] > 0.5 if seed % 3 == 0 else X[:, 0]
    y = samples.draw(rng, X @ rng.normal(size=p) * 4)
    found = logitkit.fit(pd.DataFrame(X).assign(y=y), target="y").coefficients()
    objective, best = (
        firth_objective(np.column_stack([np.ones(n), X]), y),
        found["estimate"].to_numpy(),
    )
    spreads = found["std_error"].to_numpy()
    for term in range(1, p + 1):
        for limit in found["ci_low", "ci_high"].row(term):
            starts = best * rng.uniform(0, 4, (10, 1)) + spreads * rng.normal(size=(10, p + 1))
            assert least_with(objective, term, limit, starts) - objective(best)[0] > RISE - 0.01


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "site"}, {"cluster": "few"}, {"cov": "HC1"}, {"cov": "HC3"}, {"weights": "w"}],
    ids=str,
)
@pytest.mark.parametrize("rule", ["binomial", "multinomial", "ordinal"])
def test_other_terms_keep_their_errors(rule, options):
    """They are nearly those of the fit without the separated rows."""
    if rule == "ordinal" and options.get("cov") == "HC3":
        pytest.skip("An ordinal model has no leverages.")
    table = with_empty_levels(3000, 2 if rule == "binomial" else 3)
    options = options | ({} if rule == "binomial" else {"multiclass": rule})
    model = logitkit.fit(table, "y ~ u + v + g", **options)
    expected = logitkit.fit(table.query("g < 'y'"), "y ~ u + v + g", **options).coefficients()
    found = model.coefficients()
    is_separated = found["term"].is_in(["g[T.y]", "g[T.z]"])
    assert_allclose(
        found.filter(~is_separated)["estimate"], expected["estimate"], rtol=0.01, atol=0.01
    )
    assert_allclose(found.filter(~is_separated)["std_error"], expected["std_error"], rtol=0.02)
    is_robust = model.statistics()["cov"] != "model"
    assert (found.filter(is_separated)["p_value"].is_null() == is_robust).all()
    low, high = model.predict_interval(table.query("g >= 'y'"))
    assert (logit(high) - logit(low))[:, 0].min() > 3


def test_a_large_multinomial_model_penalises_only_what_is_separated():
    table = with_empty_levels(9000, 3)
    table["h"] = np.random.default_rng(0).permutation(9000) % 300
    model = logitkit.fit(table, "y ~ u + g + C(h)")
    assert model.statistics()["method"] == "partial_ridge"
    assert model.coefficients()["p_value", "ci_low"].null_count().row(0) == (0, 0)
    expected = logitkit.fit(table.query("g < 'y'"), "y ~ u + g + C(h)").coefficients()
    assert_allclose(
        *(t.filter(term="u")["estimate"] for t in (model.coefficients(), expected)), atol=1e-3
    )
