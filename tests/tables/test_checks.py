"""Each flaw is named, and tables without it raise no check."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.genmod.families import Binomial

import logitkit
from tests import samples

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
N = 2000


def found(table, **options):
    options = options if "formula" in options else {"target": "late"} | options
    return logitkit.fit(table, **options).checks()["check", "column"].rows()


def among(rng, common, stray, share=0.02):
    return np.where(rng.random(N) < share, stray, common)


FLAWS = {
    "near copy": ("leak", lambda y, rng: y ^ (rng.random(N) < 0.04)),
    "noisy copy": ("leak", lambda y, rng: y + rng.normal(0, 0.25, N)),
    "amount recovered": ("leak", lambda y, rng: among(rng, y * rng.lognormal(5, 2, N), 0.0)),
    "status": ("leak", lambda y, rng: among(rng, np.where(y, "written off", "paid"), "open")),
    "gaps of events": ("gaps_in_one_class", lambda y, rng: np.where(y, np.nan, rng.random(N))),
    "999": ("code", lambda y, rng: among(rng, rng.integers(20, 80, N), 999)),
    "97 to 99": (
        "code",
        lambda y, rng: among(rng, rng.integers(0, 40, N), rng.integers(97, 100, N)),
    ),
    "9 on a scale": ("code", lambda y, rng: among(rng, rng.integers(1, 6, N), 9)),
    "-1": ("code", lambda y, rng: among(rng, rng.integers(0, 400, N), -1)),
    "0": ("code", lambda y, rng: among(rng, rng.normal(32, 4, N), 0)),
    "-9999": ("code", lambda y, rng: among(rng, rng.lognormal(10, 1, N), -9999)),
    "-99.9": ("code", lambda y, rng: among(rng, rng.normal(10, 8, N), -99.9)),
    "slip": ("outlier", lambda y, rng: np.append(412, rng.integers(20, 80, N - 1))),
    "lost letter": (
        "spelling",
        lambda y, rng: among(rng, rng.choice(["Male", "Female"], N), "Femle"),
    ),
    "swap": ("spelling", lambda y, rng: among(rng, rng.choice(["rent", "own"], N), "rnet")),
    "initial": ("spelling", lambda y, rng: among(rng, rng.choice(["Male", "Female"], N), "F")),
    "hyphen": ("spelling", lambda y, rng: rng.choice(["part time", "part-time", "none"], N)),
}


@pytest.mark.parametrize("options", [{}, {"C": 1}], ids=str)
@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flawed_column_is_named(flaw, options):
    (check, make), table = FLAWS[flaw], samples.loans(n=N)
    table["odd"] = make(table["late"].to_numpy(), np.random.default_rng(1))
    assert (check, "odd") in found(table, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.integers(18, 100, N),
        lambda rng: rng.integers(0, 10, N),
        lambda rng: rng.integers(-1, 2, N),
        lambda rng: rng.poisson(2, N),
        lambda rng: rng.normal(0, 3, N).round(),
        lambda rng: rng.lognormal(0, 1, N),
        lambda rng: among(rng, rng.random(N), np.nan, 0.2),
        lambda rng: rng.choice(["east", "west", "type a", "type b"], N, p=[0.45, 0.03, 0.49, 0.03]),
        lambda rng: rng.choice(["A", "A-", "B", "1-2", "12", "1.2"], N),
    ],
)
def test_sound_columns_raise_none(make):
    for seed in range(5):
        assert (
            found(samples.loans(seed, N).assign(fine=make(np.random.default_rng(seed + 9)))) == []
        )


def test_few_events_and_sparse_levels(loans):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(400, 50)))
    assert ("few_events", None) in found(loans.join(noise))
    assert found(loans.join(noise), C=1) == []
    loans.loc[:6, "city"] = "Quito"
    assert found(loans) == [("sparse_level", "city")]


def test_overdispersion():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "n": 30})
    for spread, expected in (0, []), (0.8, [("overdispersion", "s")]):
        table["s"] = rng.binomial(30, 1 / (1 + np.exp(table["x"] + rng.normal(0, spread, 60))))
        assert found(table, formula="s ~ x", trials="n") == expected
    peer = smf.glm("s + I(n - s) ~ x", table, family=Binomial()).fit()
    assert f"vary {peer.pearson_chi2 / 58:.1f} times" in str(
        logitkit.fit(table, "s ~ x", trials="n")
    )
    assert found(table, formula="s ~ x", trials="n", cov="HC3") == []


@pytest.mark.parametrize(("n", "limit"), [(300, None), (20_000, None), (20_000, "300KB")])
def test_a_row_of_great_influence_is_named_by_its_place_in_the_table(n, limit, tmp_path):
    table = samples.loans(n=n)
    table.loc[::10, "age"] = np.nan
    table.loc[n - 45, ["income", "late"]] = 3000 * n**0.5, 1
    table.to_csv(path := tmp_path / "loans.csv", index=False)
    checks = (
        logitkit.fit(path, target="late", memory_limit=limit).checks().filter(check="influence")
    )
    assert checks["column"].to_list() == ["income"]
    assert f"Row {n - 44:,} alone" in checks["message"][0]


def test_a_level_with_no_complete_row(loans):
    loans["age"] = loans["age"].mask(loans["city"] == "Lyon")
    assert ("no_complete_row", "city") in found(loans)


def test_checks_are_saved_printed_and_reported(loans, tmp_path):
    loans.loc[:9, "age"] = 999
    logitkit.fit(loans, target="late").save(tmp_path / "model.json")
    model = logitkit.load(tmp_path / "model.json")
    logitkit.report(model, loans, tmp_path / "report.html")
    for text in str(model), (tmp_path / "report.html").read_text("utf-8"):
        assert "age is 999 in 10 rows" in text


def sites(n_sites, n_treated, n_rows=20):
    rng, site = np.random.default_rng(0), np.arange(n_sites).repeat(n_rows)
    late = rng.logistic(size=len(site)) < rng.normal(size=n_sites)[site]
    return pd.DataFrame({"site": site, "treated": 1 * (site < n_treated), "late": late})


@pytest.mark.parametrize(
    ("n_sites", "n_treated", "is_named"),
    [(60, 1, True), (60, 5, True), (60, 30, False), (30, 2, True), (30, 8, False)],
)
def test_a_term_that_rests_on_few_clusters(n_sites, n_treated, is_named):
    checks = found(sites(n_sites, n_treated), cluster="site")
    assert (("few_clusters", "treated") in checks) == is_named


def test_gaps_in_an_identifier_that_is_the_cluster():
    table = sites(40, 20).rename(columns={"site": "patient_id"})
    table["patient_id"] = table["patient_id"].where(table.index % 3 > 0)
    assert ("missing_cluster", "patient_id") in found(table)


def test_the_cluster_is_the_identifier_that_fixes_the_treatment():
    table = sites(6, 3, 200).rename(columns={"site": "hospital_id"})
    model = logitkit.fit(table.assign(patient_id=table.index // 2), target="late")
    expected = logitkit.fit(table, "late ~ treated", cluster="hospital_id")
    assert model.coefficients().equals(expected.coefficients())


def test_matched_sets():
    rng, rows = np.random.default_rng(0), np.arange(300)
    table = {"set_id": rows // 3, "x": rng.normal(size=300), "late": rows % 3 == 0}
    assert ("matched_sets", "set_id") in found(table)


def test_values_that_only_incomplete_rows_have():
    table, rng = samples.loans(n=N), np.random.default_rng(1)
    lacks = rng.random(N) < 0.2
    table["gaps"] = np.where(lacks, np.nan, rng.normal(size=N))
    table["years"] = np.where(lacks & (rng.random(N) < 0.5), 999, rng.integers(20, 80, N))
    table["flag"] = 1 * lacks
    assert {("code", "years"), ("no_complete_row", "flag")} <= set(found(table))


def test_counts_among_the_predictors():
    cells = {"sex": [*"mmff"], "late": [0, 1, 0, 1], "Freq": [30, 5, 12, 40]}
    assert ("counts", "Freq") in found(cells)
    doses = pd.DataFrame(
        {"dose": [1, 2, 3, 4, 5], "late": [0, 3, 6, 7, 12], "n": [9, 12, 11, 10, 12]}
    )
    assert ("leak", "well") in found(doses.assign(well=doses.n - doses.late), trials="n")
    assert ("leak", "dose") not in found(doses, trials="n")
    weighted = doses.assign(w=[0.8, 1.1, 0.9, 1.3, 1.0])
    assert ("few_clusters", "w") in found(weighted, trials="n", weights="w")


def test_an_unordered_category_that_ends_in_no():
    table = samples.loans(n=N)
    table["late"] = pd.Categorical(np.where(table["late"], "yes", "no"), ["yes", "no"])
    assert ("event", "late") in found(table)
