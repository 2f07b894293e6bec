"""Weights and clusters, stated or found, and the errors that follow from them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import logitkit
from benchmarks import coverage
from tests import samples


def sites(n_sites=9, n_classes=2):
    X, y = samples.arrays(3, 900, 2, n_classes)
    return pd.DataFrame(X, columns=["a", "b"]).assign(y=y, site=np.arange(900) ** 2 % 977 % n_sites)


def errors(model):
    return model.coefficients()["std_error"].to_numpy()


def test_whole_weights_must_say_what_they_are(births):
    with pytest.raises(logitkit.InputError, match="weight_type"):
        logitkit.fit(births, "low ~ age", weights="lwt")
    with pytest.raises(logitkit.InputError, match="whole numbers, and some"):
        logitkit.fit(births.eval("w = lwt / 7"), "low ~ age", weights="w", weight_type="frequency")
    with pytest.raises(logitkit.InputError, match="weight_type needs weights"):
        logitkit.fit(births, "low ~ age", weight_type="sampling")
    subset = logitkit.fit(births, "low ~ age", weights="smoke")
    assert_allclose(errors(subset), errors(logitkit.fit(births.query("smoke == 1"), "low ~ age")))


@pytest.mark.parametrize("terms", ["age + race", "ns(age, 3)", "cut(age, 3) + I(ptl == 3)"])
def test_the_scale_of_sampling_weights_changes_nothing(births, terms):
    found = []
    for table in births.eval("w = lwt"), births.eval("w = lwt / 7001"):
        model = logitkit.fit(table, f"low ~ {terms}", weights="w", weight_type="sampling")
        found.append([*errors(model), logitkit.evaluate(model, table)["auc_ci_low"]])
    assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_few_clusters_get_the_jackknife_and_t(n_classes):
    table = sites(9, n_classes)
    model = logitkit.fit(table, "y ~ a + b", cluster="site")
    found = model.coefficients()
    whole, X = found["estimate"].to_numpy(), sm.add_constant(table[["a", "b"]])
    others = [table["site"] != site for site in range(9)]
    peers = [sm.MNLogit(table["y"][rows], X[rows]) for rows in others]
    steps = [np.linalg.solve(peer.hessian(whole), peer.score(whole)) for peer in peers]
    refits = [peer.fit(disp=0).params.T.values.ravel() - whole for peer in peers]
    assert_allclose(errors(model), np.hypot.reduce(steps) * np.sqrt(8 / 9), rtol=1e-6)
    assert_allclose(errors(model), np.hypot.reduce(refits) * np.sqrt(8 / 9), rtol=0.03)
    assert (model.statistics()["cov"], model.statistics()["df"]) == ("jackknife", 8)
    for own in found, logitkit.marginal_effects(model, table):
        assert_allclose(own["p_value"], 2 * stats.t.sf(own["z"].abs(), 8))
        assert_allclose(own["ci_high"] - own["estimate"], stats.t.ppf(0.975, 8) * own["std_error"])
    assert logitkit.evaluate(model, table)["auc_ci_low"] is None


def test_the_sandwich_serves_from_fifty_clusters_or_when_asked():
    for n_sites, cov in (49, "cluster"), (50, None):
        table = sites(n_sites)
        peer = sm.Logit(table["y"], sm.add_constant(table[["a", "b"]])).fit(
            disp=0, cov_type="cluster", cov_kwds={"groups": table["site"], "use_correction": False}
        )
        model = logitkit.fit(table, "y ~ a + b", cluster="site", cov=cov)
        assert_allclose(errors(model), peer.bse * np.sqrt(n_sites / (n_sites - 1)), rtol=1e-6)
        assert model.statistics()["df"] is None


def test_a_term_that_one_cluster_decides_has_no_error():
    table = sites()
    found = errors(logitkit.fit(table, "y ~ a + I(site == 2)", cluster="site"))
    assert np.isnan(found).tolist() == [False, False, True]
    found = errors(logitkit.fit(table, "y ~ a + C(site)", cluster="site"))
    assert np.isfinite(found).tolist() == [False, True, *[False] * 8]


@pytest.mark.parametrize(
    ("name", "n_visits", "spelling"),
    [
        ("patient_id", 4, int),
        ("ID", 2, "P{:03}".format),
        ("Subject", 30, int),
        ("shop_id", 30, "S{}".format),
        ("chart", 3, "K-{}".format),
    ],
)
def test_an_identifier_that_repeats_is_the_cluster(name, n_visits, spelling):
    table = sites()[:120].drop(columns="site").assign(**{name: [*map(spelling, range(120))]})
    model = logitkit.fit(visits := pd.concat([table] * n_visits), target="y")
    assert model.coefficients().equals(
        logitkit.fit(visits, target="y", cluster=name).coefficients()
    )
    assert f"{name}: an identifier that repeats" in str(model)
    assert logitkit.fit(visits, target="y", exclude=name).statistics()["cov"] == "model"
    with pytest.raises(logitkit.InputError, match=f"'{name}' repeats"):
        logitkit.fit(visits, target="y", select="both")


def test_a_row_with_no_identifier_is_a_cluster_of_its_own():
    table = sites().drop(columns="site").assign(id=np.arange(900) // 3)
    lacks = table.index % 7 == 0
    model = logitkit.fit(blank := table.assign(id=table["id"].mask(lacks)), target="y")
    apart = table.assign(id=np.where(lacks, -1 - table.index, table["id"]))
    assert_allclose(errors(model), errors(logitkit.fit(apart, target="y", cluster="id")))
    assert logitkit.influence(model, blank)["leverage"].null_count() == 0


def test_folds_keep_an_identifier_whole():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(150, 40))).assign(
        y=rng.integers(0, 2, 150), id=range(150)
    )
    model = logitkit.fit(pd.concat([people] * 5), target="y", C=1, validate="cv")
    assert model.record.validation.scores["auc"][1] < 0.6


def test_a_common_identifier_is_a_category_and_a_formula_is_only_told():
    table = sites().rename(columns={"site": "shop_id"})
    assert len(logitkit.fit(table, target="y").coefficients()) == 11
    model = logitkit.fit(table, "y ~ a")
    assert model.statistics()["cov"] == "model"
    assert model.checks()["check", "column"].rows() == [("repeated_identifier", "shop_id")]


def test_matched_pairs_are_not_pooled_and_get_no_errors():
    table = sites().assign(pair=np.arange(900) // 2, y=np.arange(900) % 2)
    model = logitkit.fit(table, "y ~ a + C(pair)")
    assert len(model.coefficients()) == 451
    assert np.isnan(errors(model)).all()
    assert "strata" in model.checks().filter(column="pair")["message"][0]
    assert np.isfinite(errors(logitkit.fit(table, "y ~ a + C(pair)", cov="model"))).all()
    assert len(logitkit.fit(table, "y ~ a + C(pair)", rare=10).coefficients()) == 2


@pytest.mark.parametrize(
    "name",
    [
        "30% gaps in a confounder, at random",
        "A patient identifier with 4 rows each",
        "8 clusters, x by cluster",
        "Survey weights, 1,000 rows",
    ],
)
def test_intervals_cover_the_truth(name):
    bias, checked, _, covers = coverage.simulate(coverage.DESIGNS[name], 300)
    assert abs(bias) < 0.06
    assert checked < 0.03
    assert coverage.holds(covers)
