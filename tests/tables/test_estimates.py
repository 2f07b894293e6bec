"""Estimates, errors and statistics of `fit`, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import logitkit
from tests import samples


def peer_fit(formula, frame, cov_type="nonrobust", **settings):
    y, X = model_matrix(formula, frame)
    model = sm.GLM(y.iloc[:, -1], X.astype(float), sm.families.Binomial(), **settings)
    return model.fit(tol=1e-13, cov_type=cov_type)


def assert_agree(model, peer):
    table = model.coefficients().to_pandas().set_index("term")
    assert sorted(table.index) == sorted(peer.params.index)
    table = table.loc[peer.params.index]
    assert_allclose(table["estimate"], peer.params, rtol=1e-7, atol=1e-10)
    assert_allclose(table["std_error"], peer.bse, rtol=1e-6)
    assert_allclose(table["p_value"], peer.pvalues, rtol=1e-4, atol=1e-12)
    assert_allclose(table[["ci_low", "ci_high"]], peer.conf_int(), rtol=1e-5, atol=1e-6)
    ratios = np.exp(peer.params).mask(peer.params.index == "Intercept")
    assert_allclose(table["odds_ratio"], ratios, rtol=1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "age + lwt + race + smoke",
        "log(lwt) + C(race) + smoke:age",
        "race * smoke + I(age ** 2)",
        "race:age",
        "race:C(smoke)",
        "0 + race + age",
        "age + lwt - 1",
        "(age + lwt + smoke) ** 2 - age:lwt",
        "race / age",
    ],
)
def test_formulas(births, terms):
    model, peer = logitkit.fit(births, f"low ~ {terms}"), peer_fit(f"low ~ {terms}", births)
    assert_agree(model, peer)
    assert_allclose(model.predict_proba(births)[:, 1], peer.fittedvalues, rtol=1e-7)
    statistics = model.statistics()
    assert_allclose(
        [statistics[name] for name in ("loglik", "aic", "bic", "deviance")],
        [peer.llf, peer.aic, peer.bic_llf, peer.deviance],
    )


@pytest.mark.parametrize("terms", ["income + age + city + owner", "city * age + city:owner"])
@pytest.mark.parametrize("n", [400, 120_000])
def test_wide_categories_and_many_rows(terms, n):
    frame = samples.loans(n=n)
    assert_agree(logitkit.fit(frame, f"late ~ {terms}"), peer_fit(f"late ~ {terms}", frame))


def test_a_target_is_predicted_from_all_other_columns(loans):
    model, peer = logitkit.fit(loans, target="late"), peer_fit("late ~ .", loans)
    assert_agree(model, peer)
    statistics = model.statistics()
    assert_allclose(statistics["null_deviance"], peer.null_deviance)
    assert_allclose(statistics["mcfadden_r2"], peer.pseudo_rsquared("mcf"))
    cox_snell_limit = 1 - np.exp(2 * peer.llnull / len(loans))
    assert_allclose(statistics["nagelkerke_r2"], peer.pseudo_rsquared("cs") / cox_snell_limit)


def test_units_and_origins_change_nothing_else(births):
    plain = logitkit.fit(births, "low ~ age + lwt").coefficients()
    moved = births.assign(age=births["age"] + 1.7e9, lwt=births["lwt"] * 1e-14)
    table = logitkit.fit(moved, "low ~ age + lwt").coefficients()
    assert_allclose(table["estimate"][1:] * np.array([1, 1e-14]), plain["estimate"][1:], rtol=1e-8)
    assert_allclose(table["z"][1:], plain["z"][1:], rtol=1e-7)


def test_whole_weights_are_repeated_rows(births):
    births["count"] = np.arange(len(births)) % 4
    repeated = births.loc[births.index.repeat(births["count"])].reset_index()
    model = logitkit.fit(births, "low ~ age + race", weights="count", weight_type="frequency")
    assert_agree(model, peer := peer_fit("low ~ age + race", repeated))
    assert_allclose(model.statistics()["bic"], peer.bic_llf)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_other_weights_get_robust_errors(births):
    births["w"] = np.random.default_rng(0).uniform(0.5, 30, len(births))
    model = logitkit.fit(births, "low ~ age + race", weights="w")
    assert_agree(model, peer_fit("low ~ age + race", births, "HC0", var_weights=births["w"]))
    assert model.statistics()["aic"] is None


def test_offset(births):
    births["known"] = -np.log(births["lwt"] / 100)
    model = logitkit.fit(births, "low ~ age + smoke", offset="known")
    assert_agree(model, peer := peer_fit("low ~ age + smoke", births, offset=births["known"]))
    assert_allclose(model.statistics()["null_deviance"], peer.null_deviance)
    assert_allclose(model.predict_proba(births)[:, 1], peer.fittedvalues)


def test_the_later_of_collinear_columns_is_aliased(births):
    births["sum"] = 2 * births["age"] - births["lwt"] / 3 + 7
    model = logitkit.fit(births, "low ~ age + lwt + sum + smoke")
    table, peer = model.coefficients(), peer_fit("low ~ age + lwt + smoke", births)
    assert model.statistics()["aliased"] == ["sum"]
    assert set(table.row(3)) == {"sum", None}
    assert_allclose(table["std_error"].drop_nulls(), peer.bse, rtol=1e-6)
    assert_allclose(model.statistics()["aic"], peer.aic)


@pytest.mark.parametrize("reference", ["black", "white"])
def test_multinomial(births, reference):
    order = [reference, *sorted(set(births["race"]) - {reference})]
    X = sm.add_constant(births[["age", "lwt"]])
    peer = sm.MNLogit(births["race"].map(order.index), X).fit(disp=False, tol=1e-12)
    model = logitkit.fit(births, "race ~ age + lwt", reference=reference)
    table = model.coefficients()
    assert table["class"].unique(maintain_order=True).to_list() == order[1:]
    assert_allclose(table["estimate"], peer.params.T.to_numpy().ravel(), rtol=1e-7)
    assert_allclose(table["std_error"], peer.bse.T.to_numpy().ravel(), rtol=1e-6)
    indices = [model.classes.index(label) for label in order]
    assert_allclose(model.predict_proba(births)[:, indices], peer.predict())


def test_ordinal(births):
    births["visits"] = births["ftv"].clip(upper=2).map({0: "none", 1: "one", 2: "more"})
    order = ["none", "one", "more"]
    X = births[["age", "smoke"]]
    peer = OrderedModel(births["ftv"].clip(upper=2), X, distr="logit").fit(method="newton", disp=0)
    model = logitkit.fit(births, "visits ~ age + smoke", multiclass="ordinal", order=order)
    table = model.coefficients()
    assert table["term"].to_list() == ["none|one", "one|more", "age", "smoke"]
    assert_allclose(table["estimate"][2:], peer.params[:2], rtol=1e-4)
    assert_allclose(table["std_error"][[2, 3, 0]], peer.bse[:3], rtol=1e-3)
    assert_allclose(model.predict_proba(births), peer.predict(), atol=1e-5)


@pytest.mark.parametrize(
    ("awkward", "plain"),
    [
        ("city * I(income ** 2 * 1e9)", "city * I(income ** 2 / 1e7)"),
        ("city : I(age * 1e-14)", "city : age"),
        ("city * I(age + 1.7e9)", "city * age"),
        ("0 + city + I(age + 1e8)", "city + age"),
        ("I(age * 1e160) + I(income * 1e-200)", "age + income"),
        (
            "year + I(year ** 2) + I(year ** 3)",
            "I(year - 2e3) + I((year - 2e3) ** 2) + I((year - 2e3) ** 3)",
        ),
    ],
)
def test_the_same_model_in_awkward_columns(loans, awkward, plain):
    loans["year"] = 1997 + loans["age"] % 6
    model, expected = (logitkit.fit(loans, f"late ~ {terms}") for terms in (awkward, plain))
    assert model.statistics()["converged"]
    assert not model.statistics()["aliased"]
    assert_allclose(model.predict_proba(loans), expected.predict_proba(loans), atol=1e-6)
    assert_allclose(model.coefficients()["z"][-1], expected.coefficients()["z"][-1], rtol=1e-4)


def test_a_sentinel_in_two_columns_does_not_alias_them(births):
    births.loc[0, ["age", "lwt"]] = 99_999_999  # Its prediction is certain, so it adds nothing.
    assert_agree(logitkit.fit(births, "low ~ age + lwt"), peer_fit("low ~ age + lwt", births[1:]))


@pytest.mark.parametrize("shift", [200, -800])
def test_a_constant_offset_moves_only_the_intercept(births, shift):
    model = logitkit.fit(births.assign(known=shift), "low ~ age", offset="known")
    peer = peer_fit("low ~ age", births)
    assert_allclose(model.coefficients()["estimate"], peer.params - [shift, 0], rtol=1e-7)
    assert_allclose(model.statistics()["null_deviance"], peer.null_deviance)
