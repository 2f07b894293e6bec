"""Draw tables with a known truth, fit them by default, and print the bias and the coverage.

Each design has a term x, whose true coefficient is `truth`. It exits with an error if intervals
that are printed with no check beside them miss 93% to 97% by more than chance explains.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.special import expit, logit
from scipy.stats import norm

import logitkit

LOWEST, HIGHEST = 0.93, 0.97
_FEWEST_FITS = 100


class Design(NamedTuple):
    draw: Callable
    truth: float
    options: dict = {}  # noqa: RUF012


def confounded(rng, n=600, effect=0.5, intercept=-0.5):
    z = rng.normal(size=n)
    x = rng.binomial(1, expit(1.2 * z))
    return {"x": x, "z": z, "y": rng.binomial(1, expit(intercept + effect * x + z))}


def with_gaps(chance, effect=0.0):
    def draw(rng):
        table = confounded(rng, 1500, effect)
        lacks = rng.random(1500) < chance(**table)
        return table | {"z": np.where(lacks, np.nan, table["z"])}

    return draw


def with_written_gaps(rng):
    group = rng.integers(3, size=1000)
    x = rng.binomial(1, expit(group - 1))
    labels = np.where(rng.random(1000) < 0.25, "NA", np.array(["low", "middle", "high"])[group])
    return {"x": x, "group": labels, "y": rng.binomial(1, expit(group - 1))}


def averaged_effect(effect, spread):
    """The log odds ratio of the population, over normal effects of the clusters."""
    risks = (
        quad(lambda u, s=s: expit(s + spread * u) * norm.pdf(u), -9, 9)[0] for s in (0, effect)
    )
    return float(np.diff(logit(list(risks)))[0])


def clustered(name, sizes, spread, is_within=False, every=2):
    def draw(rng):
        n_rows = sizes(rng)
        cluster = np.repeat(np.arange(len(n_rows)), n_rows)
        x = rng.integers(2, size=len(cluster)) if is_within else 1 * (cluster % every == 1)
        shifts = rng.normal(0, spread, len(n_rows))[cluster]
        return {name: cluster, "x": x, "y": rng.binomial(1, expit(0.5 * x + shifts))}

    options = {} if name.endswith("_id") else {"cluster": name}
    return Design(draw, averaged_effect(0.5, spread), options)


def surveyed(n, spread):
    """Rows are drawn with chances that depend on the outcome, and weighted by their inverse."""

    def draw(rng):
        people = confounded(rng, 12 * n)
        chances = np.exp(0.8 * people["y"] * people["x"] + spread * rng.normal(size=12 * n))
        chances = np.minimum(chances * n / chances.sum(), 1)
        drawn = rng.random(12 * n) < chances
        return {k: v[drawn] for k, v in people.items()} | {"w": np.round(1000 / chances[drawn])}

    return Design(draw, 0.5, {"weights": "w", "weight_type": "sampling"})


def tallied(rng):
    table = confounded(rng, 2000)
    table["z"] = table["z"].round()
    table["y"] = rng.binomial(1, expit(0.5 * table["x"] + table["z"]))
    rows, counts = np.unique(np.column_stack([*table.values()]), axis=0, return_counts=True)
    return dict(zip(table, rows.T, strict=True)) | {"w": counts}


def rare_exposure(n_exposed, effect):
    def draw(rng):
        x, z = np.arange(300) < n_exposed, rng.normal(size=300)
        return {"x": x * 1, "z": z, "y": rng.binomial(1, expit(effect * x + 0.5 * z - 0.5))}

    return Design(draw, effect)


def with_empty_level(n_classes=2, **options):
    """One of six levels has rows of the lowest class alone."""

    def draw(rng):
        table, level = confounded(rng, 800), np.minimum(np.arange(800) // 158, 5)
        latent = 0.5 * table["x"] + table["z"] - 30 * (level == 5) + rng.logistic(size=800)
        table["y"] = np.digitize(latent, np.linspace(-0.5, 1, n_classes - 1))
        table["level"] = np.array(list("abcdef"))[level]
        return table | ({"site": np.arange(800) % 80} if options.get("cluster") else {})

    return Design(draw, 0.5, options)


def grouped(spread):
    def draw(rng):
        x, trials = np.arange(40) % 2, rng.integers(10, 40, 40)
        risks = expit(0.5 * x + rng.normal(0, spread, 40))
        return {"x": x, "n": trials, "y": rng.binomial(trials, risks)}

    return Design(draw, averaged_effect(0.5, spread), {"trials": "n"})


def with_many_terms(rng):
    return confounded(rng, 300) | {f"noise_{j}": rng.normal(size=300) for j in range(40)}


def equal(n_clusters, n_rows):
    return lambda rng: np.full(n_clusters, n_rows)


def unequal(n_clusters):
    return lambda rng: 2 + rng.lognormal(2.5, 1, n_clusters).astype(int)


DESIGNS = {
    "Clean, 600 rows": Design(confounded, 0.5),
    "Clean, 100 rows": Design(lambda rng: confounded(rng, 100), 0.5),
    "30% gaps in a confounder, at random": Design(with_gaps(lambda **_: 0.3), 0),
    "Gaps that depend on x": Design(with_gaps(lambda x, **_: 0.1 + 0.4 * x, 0.5), 0.5),
    "Gaps that depend on their own value": Design(with_gaps(lambda z, **_: expit(z - 1)), 0),
    "Gaps that depend on x and the outcome": Design(with_gaps(lambda x, y, z: 0.1 + x * y / 2), 0),
    "A confounder that is 70% empty": Design(with_gaps(lambda **_: 0.7), 0),
    "NA in a text confounder": Design(with_written_gaps, 0),
    "A patient identifier with 4 rows each": clustered("patient_id", equal(200, 4), 1.5),
    "A site identifier, 12 sites, x by site": clustered("site_id", equal(12, 50), 0.6),
    "8 clusters, x by cluster": clustered("site", equal(8, 60), 0.6),
    "8 clusters, x by row": clustered("site", equal(8, 60), 0.6, is_within=True),
    "30 unequal clusters": clustered("site", unequal(30), 0.6),
    "50 clusters": clustered("site", equal(50, 15), 0.6),
    "60 clusters, 5 with x": clustered("site", equal(60, 20), 0.6, every=12),
    "60 clusters, 15 with x": clustered("site", equal(60, 20), 0.6, every=4),
    "28 clusters, 4 with x": clustered("site", equal(28, 20), 0.6, every=7),
    "28 clusters, 7 with x": clustered("site", equal(28, 20), 0.6, every=4),
    "100 unequal clusters": clustered("site", unequal(100), 0.6),
    "Survey weights, 1,000 rows": surveyed(1000, 0.5),
    "Very unequal survey weights, 300 rows": surveyed(300, 1.2),
    "Frequency weights": Design(tallied, 0.5, {"weights": "w", "weight_type": "frequency"}),
    "About 60 events in 5,000 rows": Design(lambda rng: confounded(rng, 5000, 0.5, -5.3), 0.5),
    "About 15 events in 2,000 rows": Design(lambda rng: confounded(rng, 2000, 0.5, -5.8), 0.5),
    "3 events per term": Design(with_many_terms, 0.5),
    "40 exposed rows": rare_exposure(40, -0.5),
    "12 exposed rows, often separated": rare_exposure(12, -2.0),
    "Another level is separated": with_empty_level(),
    "The same, in 80 clusters": with_empty_level(cluster="site"),
    "The same, with 3 ordered classes": with_empty_level(3, multiclass="ordinal"),
    "Binomial counts": grouped(0.0),
    "Overdispersed counts": grouped(0.6),
}


def outcome(design, seed):
    """The error of the estimate, whether its interval covers, and whether a check concerns it."""
    model = logitkit.fit(design.draw(np.random.default_rng(seed)), target="y", **design.options)
    row = model.coefficients().filter(term="x").row(0, named=True)
    checks = model.checks()
    is_checked = len(checks) > len(checks.filter(column="level"))
    covers = np.nan if row["ci_low"] is None else row["ci_low"] <= design.truth <= row["ci_high"]
    return row["estimate"] - design.truth, covers, is_checked


def holds(covers):
    """Within the band, but for two standard errors of the simulation itself."""
    margin = 2 * np.sqrt(0.95 * 0.05 / len(covers))
    return LOWEST - margin <= covers.mean() <= HIGHEST + margin


def simulate(design, n_tables, seed=0):
    """The bias, the share with a check, and the hits of all intervals and of those without one."""
    seeds = np.random.SeedSequence(seed).spawn(n_tables)
    errors, covers, checked = np.array([outcome(design, own) for own in seeds], dtype=float).T
    printed = ~np.isnan(covers)
    return errors.mean(), checked.mean(), covers[printed], covers[printed & (checked == 0)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="only designs with these in a name")
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    settings, failed = parser.parse_args(), []
    print("| Design | Bias | Coverage | Fits with a check | Coverage with none |")
    print("|---|--:|--:|--:|--:|")
    for name, design in DESIGNS.items():
        if any(word in name for word in settings.words):
            bias, checked, *hits = simulate(design, settings.tables, settings.seed)
            overall, alone = (f"{h.mean():.1%}" if len(h) >= _FEWEST_FITS else "" for h in hits)
            print(f"| {name} | {bias:z.2f} | {overall} | {checked:.0%} | {alone} |", flush=True)
            failed += [name] * bool(alone and not holds(hits[1]))
    sys.exit(f"Outside the band: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
