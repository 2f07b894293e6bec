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
