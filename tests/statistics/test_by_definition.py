"""Quantities that R's packages here lack, against their definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import log_softmax

import logitkit
from logitkit.model.uncertainty import stored_root
from tests import samples

MODELS = {
    "binary": ("late ~ log(income) + city * age + I(age > 40) + I(owner == 'yes')", {}),
    "multinomial": ("grade ~ log(income) + city + owner * age", {"reference": 1}),
    "ordinal": ("grade ~ ns(sqrt(income), 3) + city + owner:age", {"multiclass": "ordinal"}),
}


@pytest.fixture
def graded(loans):
    return loans.assign(grade=loans["late"] + (loans.index % 3 == 0), shop=loans.index % 37)


def delta_method(model, quantity):
    """Standard errors from central differences along each root of the covariance."""

    def at(change):
        pairs = zip(model.record.equations, change, strict=True)
        equations = [replace(e, estimates=list(e.estimates + own)) for e, own in pairs]
        return quantity(logitkit.Model(replace(model.record, equations=equations)))

    root = stored_root(model.record, "")
    return np.hypot.reduce([(at(1e-3 * row) - at(-1e-3 * row)) / 2e-3 for row in root])


@pytest.mark.parametrize("kind", MODELS)
def test_marginal_effects(graded, kind):
    model = logitkit.fit(graded, MODELS[kind][0], **MODELS[kind][1])
    rows = graded.assign(age=graded["age"] + 0.5)
    changes = {
        "income": ({"income": rows["income"] + 0.1}, {"income": rows["income"] - 0.1}, 0.2),
        "age": ({"age": rows["age"] + 0.01}, {"age": rows["age"] - 0.01}, 0.02),
        "city[T.Oslo]": ({"city": "Oslo"}, {"city": "Bern"}, 1),
        "owner[T.yes]": ({"owner": "yes"}, {"owner": "no"}, 1),
    }
    table = logitkit.marginal_effects(model, rows)
    for term, (high, low, width) in changes.items():

        def effect(model, high=high, low=low, width=width):
            change = model.predict_proba(rows.assign(**high)) - model.predict_proba(
                rows.assign(**low)
            )
            return change.mean(axis=0)[kind == "binary" :] / width

        own = table.filter(term=term)
        assert_allclose(own["estimate"], effect(model), rtol=1e-6)
        assert_allclose(own["std_error"], delta_method(model, effect), rtol=1e-5)


@pytest.mark.parametrize("kind", MODELS)
def test_intervals_on_probabilities(graded, kind):
    model, rows = logitkit.fit(graded, MODELS[kind][0], **MODELS[kind][1]), graded[:5]

    def log_odds(model):
        return np.log(1 / (1 / model.predict_proba(rows) - 1))

    margin = 1.6448536269514722 * delta_method(model, log_odds)
    expected = 1 / (1 + np.exp([margin, -margin] - log_odds(model)))
    assert_allclose(model.predict_interval(rows, level=0.9), expected, rtol=1e-6)


@pytest.mark.parametrize("cov", ["HC0", "cluster"])
def test_multinomial_sandwiches(graded, cov):
    X = sm.add_constant(graded[["income", "age"]].assign(income=graded["income"] / 1000))
    peer = sm.MNLogit(graded["grade"], X)
    fitted = peer.fit(disp=False, tol=1e-12)
    scores, bread, factor = (
        peer.score_obs(fitted.params.T.values.ravel()),
        fitted.cov_params().values,
        1,
    )
    if cov == "cluster":
        scores, factor = np.eye(37)[graded["shop"]].T @ scores, 37 / 36
    options = {"cov": cov, "cluster": "shop" if cov == "cluster" else None}
    model = logitkit.fit(graded, "grade ~ I(income / 1000) + age", **options)
    expected = np.sqrt(factor * np.diag(bread @ scores.T @ scores @ bread))
    assert_allclose(model.coefficients()["std_error"], expected, rtol=1e-6)


def test_multinomial_hc3_and_cooks_distance_are_one_step_of_the_jackknife(graded):
    formula, graded = "grade ~ age + income", graded[:100]
    model, X = logitkit.fit(graded, formula), sm.add_constant(graded[["age", "income"]])
    whole = model.coefficients()["estimate"].to_numpy()
    peers = (sm.MNLogit(graded["grade"].drop(row), X.drop(row)) for row in graded.index)
    moves = np.array([np.linalg.solve(peer.hessian(whole), peer.score(whole)) for peer in peers])
    robust = logitkit.fit(graded, formula, cov="HC3").coefficients()
    assert_allclose(robust["std_error"], np.hypot.reduce(moves))
    root, influence = (
        stored_root(model.record, "").reshape(6, 6),
        logitkit.influence(model, graded),
    )
    assert_allclose(
        influence["cooks_distance"],
        np.square(np.linalg.solve(root.T, moves.T)).mean(axis=0),
        rtol=1e-6,
    )
    assert_allclose(influence["leverage"].sum(), 6)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_frequencies_are_repeated_rows_in_robust_errors(births, cov):
    births["count"] = 1 + np.arange(len(births)) % 3
    repeated = births.loc[births.index.repeat(births["count"])]
    weighted = logitkit.fit(
        births, "low ~ age + race", weights="count", weight_type="frequency", cov=cov
    ).coefficients()
    expected = logitkit.fit(repeated, "low ~ age + race", cov=cov).coefficients()
    assert_allclose(weighted["std_error"], expected["std_error"])


@pytest.mark.parametrize(("n", "method"), [(150, "ml"), (30_000, "ml"), (30_000, "firth")])
def test_multinomial_profile_limits(n, method):
    X, y = samples.arrays(3, n, 1, 3)
    design = np.column_stack([np.ones(n), X])

    def objective(theta):
        logs = log_softmax(design @ np.column_stack([[0, 0], theta.reshape(2, 2).T]), axis=1)
        chances = np.exp(logs[:, 1:])
        weights = chances[:, :, None] * (np.eye(2) - chances[:, None])
        information = np.einsum("nab,ni,nj->aibj", weights, design, design, optimize=True).reshape(
            4, 4
        )
        return (
            -logs[np.arange(n), y].sum()
            - (method == "firth") * np.linalg.slogdet(information)[1] / 2
        )

    table = logitkit.fit(
        {"x": X[:, 0], "y": y}, "y ~ x", ci="profile", method=method
    ).coefficients()
    best, errors = table["estimate"].to_numpy(), table["std_error"].to_numpy()
    for limit in table["ci_low"][3], table["ci_high"][3]:
        held = optimize.minimize(
            lambda u, b=limit: objective(np.append(best[:3] + u * errors[:3], b)),
            np.zeros(3),
            method="SLSQP",
            tol=1e-9,
        )
        assert_allclose(2 * (held.fun - objective(best)), 3.841458820694124, rtol=1e-6)


def test_brant(graded):
    X, y = sm.add_constant(graded[["age", "income"]]).to_numpy(), graded["grade"].to_numpy()
    low, high = (sm.Logit(y > cut, X).fit(disp=False, tol=1e-12) for cut in (0, 1))
    shared = low.cov_params() @ (X.T * high.predict() * (1 - low.predict()) @ X) @ high.cov_params()
    covariance = (low.cov_params() + high.cov_params() - shared - shared.T)[1:, 1:]
    gaps = (low.params - high.params)[1:]
    model = logitkit.fit(graded, "grade ~ age + income", multiclass="ordinal")
    table = logitkit.proportional_odds_test(model, graded)
    assert table["df"].to_list() == [2, 1, 1]
    assert_allclose(
        table["statistic"],
        [gaps @ np.linalg.solve(covariance, gaps), *gaps**2 / covariance.diagonal()],
        1e-6,
    )


def test_selection_keeps_the_same_rows_and_forgets_dropped_columns(loans):
    loans["noise"] = np.where(loans.index < 60, np.nan, loans.index % 5)
    loans["twin"] = 2 * loans["income"]
    model = logitkit.fit(loans, target="late", select="backward", criterion="bic", missing="drop")
    assert model.statistics()["n"] == 340
    assert model.selection()["term"][1] == "twin"
    assert model.predict(loans.drop(columns="noise")).shape == (400,)
    assert logitkit.influence(model, loans)["leverage"].null_count() == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 1, "cov": "HC0"}, "cov needs a fit with no penalty"),
        ({"C": 1, "select": "both"}, "select needs a fit with no penalty"),
        ({"criterion": "bic"}, "criterion needs select"),
        ({"cov": "cluster"}, "go together"),
        ({"cluster": "shop", "ci": "profile"}, "Profile intervals trust"),
        ({"weights": "income", "select": "both"}, "mislead with clusters or with sampling weights"),
        ({"multiclass": "ordinal", "method": "firth"}, "cannot serve the ordinal"),
        ({"multiclass": "ordinal", "cov": "HC3"}, "HC3 needs leverages"),
        ({"trials": "late"}, "must count events"),
    ],
)
def test_undefined_options_are_refused(graded, options, message):
    with pytest.raises(ValueError, match=message):
        logitkit.fit(graded, "grade ~ age", **options)


def test_undefined_questions_are_refused(loans):
    penalised, plain = (logitkit.fit(loans, target="late", C=C) for C in (1, None))
    for ask, message in [
        (lambda: logitkit.lr_tests(penalised, loans), "is a ridge fit"),
        (lambda: logitkit.vif(penalised), "no standard errors"),
        (lambda: penalised.predict_interval(loans), "no standard errors"),
        (
            lambda: logitkit.influence(plain, samples.loans(seed=1)),
            "the data that the model was fitted to",
        ),
        (lambda: logitkit.proportional_odds_test(plain, loans), "ordinal models"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()
    assert logitkit.marginal_effects(penalised, loans)["std_error"].is_null().all()


@pytest.mark.parametrize("kind", ["binomial", "multinomial", "ordinal"])
def test_what_aliasing_leaves_undetermined_is_null(graded, kind):
    graded["twin"] = 2 * graded["age"] + 5
    target, options = ("late", {}) if kind == "binomial" else ("grade", {"multiclass": kind})
    model, plain = (
        logitkit.fit(graded, f"{target} ~ income + age{t}", **options) for t in (" + twin", "")
    )
    effects = logitkit.marginal_effects(model, graded)
    assert set(effects.drop_nulls("estimate")["term"]) == {"income"}
    assert_allclose(model.predict_interval(graded), plain.predict_interval(graded))
    assert np.isnan(model.predict_interval(graded.assign(twin=0))).all()


def test_rounding_error_is_not_reported_as_a_result():
    table = {"dose": [0, 1], "events": [3, 6], "n": [10, 8]}
    robust, plain = (
        logitkit.fit(table, "events ~ dose", trials="n", cov=c) for c in ("HC0", "model")
    )
    assert robust.coefficients()["p_value"].is_null().all()
    assert logitkit.influence(plain, table)["cooks_distance"].is_null().all()
