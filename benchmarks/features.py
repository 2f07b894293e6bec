"""Time every feature through every interface, at three sizes, beside a peer that has it."""

import argparse
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model
from sklearn.multiclass import OneVsRestClassifier
from statsmodels.miscmodels.ordinal_model import OrderedModel

import logitkit
from benchmarks.results import duration
from benchmarks.timing import compile_bytecode
from benchmarks.workloads import correlated

SIZES = 300, 50_000, 500_000
_COLUMNS = [f"x{place}" for place in range(12)]
_TERMS = " + ".join(_COLUMNS)
_ENOUGH_SECONDS = 0.3


@cache
def rows(n):
    rng = np.random.default_rng(n)
    X = correlated(rng, n, len(_COLUMNS))
    latent = X[:, ::2] @ np.linspace(-1, 1.3, 6) + rng.logistic(size=n)
    return pd.DataFrame(X, columns=_COLUMNS).assign(
        y=1 * (latent > 0.5),
        grade=np.digitize(latent, [-1.5, 0, 1.5]),
        w=rng.integers(1, 4, n),
        shop=rng.integers(0, n // 10, n),
    )


@cache
def arrays(n, target):
    return np.ascontiguousarray(rows(n)[_COLUMNS]), rows(n)[target].to_numpy()


def logit(n, weights=None, **settings):
    if weights is not None:
        family = sm.families.Binomial()
        return smf.glm(f"y ~ {_TERMS}", rows(n), family=family, freq_weights=weights).fit()
    result = smf.logit(f"y ~ {_TERMS}", rows(n), check_rank=False).fit(disp=0, **settings)
    result.bse  # noqa: B018
    return result


def firth(n):
    from firthmodels import FirthLogisticRegression

    return FirthLogisticRegression().fit(*arrays(n, "y"))


def scikit_learn(n, target="y", solver="newton-cholesky", **settings):
    return linear_model.LogisticRegression(solver=solver, **settings).fit(*arrays(n, target))


def scikit_learn_cv(n, solver="newton-cholesky", ratio=0.0, Cs=40):
    settings = {"l1_ratios": (ratio,), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    return linear_model.LogisticRegressionCV(Cs=Cs, solver=solver, **settings).fit(*arrays(n, "y"))


def validated(n):
    from sklearn.model_selection import cross_validate

    model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
    measures = ["roc_auc", "average_precision", "neg_log_loss", "neg_brier_score", "f1"]
    return cross_validate(model.fit(*arrays(n, "y")), *arrays(n, "y"), scoring=measures)


def glum(n, **settings):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="binomial", **settings).fit(*arrays(n, "y"))


@dataclass
class Fit:
    """`options` are those of `fit`; `parameters` the estimator's, if it has the feature."""

    options: dict
    parameters: dict | None = None
    peer: str = ""
    run_peer: Callable | None = None
    target: str = "y"
    terms: str = _TERMS
    estimator: str = "LogisticRegression"

    def interfaces(self, n, folder):
        formula = f"{self.target} ~ {self.terms}"
        found = {"fit": lambda: logitkit.fit(rows(n), formula, **self.options)}
        if self.parameters is not None:
            model = getattr(logitkit, self.estimator)(**self.parameters)
            found["estimator"] = lambda: model.fit(*arrays(n, self.target))
        flags = [
            f"--{name.replace('_', '-')}={_as_flag(own)}" for name, own in self.options.items()
        ]
        return found | {"command": command("fit", saved(n, folder), "--formula", formula, *flags)}


@dataclass
class Use:
    """Something done with a fitted model."""

    run: Callable
    words: list = field(default_factory=list)
    peer: str = ""
    run_peer: Callable | None = None

    def interfaces(self, n, folder):
        model(n).save(file := folder / f"{n}.json")
        given = {"MODEL": file, "DATA": saved(n, folder), "OUT": folder / "out"}
        found = {"fit": lambda: self.run(model(n), rows(n), folder / "out")}
        return found | (
            {"command": command(*(given.get(w, w) for w in self.words))} if self.words else {}
        )


def _as_flag(value):
    return "{}={}".format(*next(iter(value.items()))) if isinstance(value, dict) else value


@cache
def model(n):
    return logitkit.fit(rows(n), f"y ~ {_TERMS}")


peer_model = cache(logit)


def saved(n, folder):
    if not (path := folder / f"{n}.parquet").exists():
        rows(n).to_parquet(path)
    return path


def command(*words):
    words = [sys.executable, "-m", "logitkit", *map(str, words)]
    return lambda: subprocess.run(words, capture_output=True, check=True)


NONE = {"C": np.inf}
PREDICT = ["predict", "MODEL", "DATA", "--out", "OUT"]
FEATURES = {
    "Binomial": Fit({}, NONE, "statsmodels", logit),
    "Weights": Fit(
        {"weights": "w", "weight_type": "frequency"},
        None,
        "statsmodels",
        lambda n: logit(n, rows(n)["w"]).bse,
    ),
    "Multinomial": Fit(
        {}, NONE, "scikit-learn", lambda n: scikit_learn(n, "grade", **NONE), "grade"
    ),
    "Ordinal": Fit(
        {"multiclass": "ordinal"},
        NONE | {"multiclass": "ordinal"},
        "statsmodels",
        lambda n: OrderedModel(*arrays(n, "grade")[::-1], distr="logit").fit(
            method="lbfgs", disp=0
        ),
        "grade",
    ),
    "One-vs-rest": Fit(
        {"multiclass": "ovr"},
        NONE | {"multiclass": "ovr"},
        "scikit-learn",
        lambda n: OneVsRestClassifier(
            linear_model.LogisticRegression(solver="newton-cholesky", **NONE)
        ).fit(*arrays(n, "grade")),
        "grade",
    ),
    "Cascade": Fit({"multiclass": "cascade"}, NONE | {"multiclass": "cascade"}, target="grade"),
    "Ridge": Fit({"C": 0.1}, {"C": 0.1}, "scikit-learn", lambda n: scikit_learn(n, C=0.1)),
    "Lasso": Fit(
        {"C": 0.1, "l1_ratio": 1},
        {"C": 0.1, "l1_ratio": 1},
        "glum",
        lambda n: glum(n, alpha=10 / n, l1_ratio=1),
    ),
    "Elastic net": Fit(
        {"C": 0.1, "l1_ratio": 0.5},
        {"C": 0.1, "l1_ratio": 0.5},
        "glum",
        lambda n: glum(n, alpha=10 / n, l1_ratio=0.5),
    ),
    "Bounds": Fit(
        {"lower_bounds": {"x0": 0}},
        NONE | {"lower_bounds": {0: 0}},
        "glum",
        lambda n: glum(n, alpha=0, lower_bounds=[0] + [-np.inf] * 11),
    ),
    "Penalty by CV": Fit(
        {"C": "cv"}, {"Cs": 40}, "scikit-learn", scikit_learn_cv, estimator="LogisticRegressionCV"
    ),
    "HC0": Fit({"cov": "HC0"}, None, "statsmodels", lambda n: logit(n, cov_type="HC0")),
    "HC3": Fit({"cov": "HC3"}),
    "Clusters": Fit(
        {"cluster": "shop"},
        None,
        "statsmodels",
        lambda n: logit(n, cov_type="cluster", cov_kwds={"groups": rows(n)["shop"]}),
    ),
    "Firth": Fit({"method": "firth"}, None, "firthmodels", firth),
    "Profile intervals": Fit({"ci": "profile"}),
    "Selection": Fit({"select": "both"}),
    "Splines": Fit({}, terms="ns(x0, 5) + bs(x1, 5) + poly(x2, 3) + cut(x3, 5) + x4"),
    "Validation": Fit({"validate": "cv"}, None, "scikit-learn", validated),
    "Bootstrap, 10 refits": Fit({"validate": "bootstrap", "resamples": 10}),
    "Gradient descent": Fit({"solver": "gd"}, NONE | {"solver": "gd"}),
    "Predict": Use(lambda m, data, _: m.predict_proba(data), PREDICT),
    "Intervals": Use(
        lambda m, data, _: m.predict_interval(data),
        [*PREDICT, "--intervals"],
        "statsmodels",
        lambda n: peer_model(n).get_prediction(rows(n)).conf_int(),
    ),
    "Reasons": Use(lambda m, data, _: m.reasons(data), [*PREDICT, "--reasons=3"]),
    "Evaluate": Use(lambda m, data, _: logitkit.evaluate(m, data), ["evaluate", "MODEL", "DATA"]),
    "Likelihood-ratio tests": Use(
        lambda m, data, _: logitkit.lr_tests(m, data), ["diagnose", "lr-tests", "MODEL", "DATA"]
    ),
    "Marginal effects": Use(
        lambda m, data, _: logitkit.marginal_effects(m, data),
        ["diagnose", "marginal-effects", "MODEL", "DATA"],
        "statsmodels",
        lambda n: peer_model(n).get_margeff(),
    ),
    "Influence": Use(
        lambda m, data, _: logitkit.influence(m, data),
        ["diagnose", "influence", "MODEL", "DATA", "--out", "OUT"],
        "statsmodels",
        lambda n: peer_model(n).get_influence().cooks_distance,
    ),
    "Report": Use(logitkit.report, ["evaluate", "MODEL", "DATA", "--report", "OUT"]),
    "SQL": Use(lambda m, *_: logitkit.to_sql(m), ["export", "MODEL", "--to=sql"]),
    "ONNX": Use(
        lambda m, *_: logitkit.to_onnx(m), ["export", "MODEL", "--to=onnx", "--out", "OUT"]
    ),
    "Save and load": Use(lambda m, _, out: m.save(out) or logitkit.load(out), ["show", "MODEL"]),
}


def best(run):
    times = []
    while not times or (len(times) < 20 and sum(times) < _ENOUGH_SECONDS):
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return min(times)


def row(name, feature, folder):
    """The smallest size comes first, and warms each interface up."""
    small, middle, large = (feature.interfaces(n, folder) for n in SIZES)
    small["fit"]()
    own = [best(size["fit"]) for size in (small, middle, large)]
    others = [best(middle[way]) if way in middle else None for way in ("estimator", "command")]
    cells = [
        *map(duration, own),
        f"{own[2] / own[1]:.0f}",
        *(duration(t) if t else "" for t in others),
    ]
    if feature.run_peer is None:
        return f"| {name} | {' | '.join(cells)} | | | |"
    way = "estimator" if "estimator" in small and feature.peer != "statsmodels" else "fit"
    feature.run_peer(SIZES[0])
    ratios = (
        best(partial(feature.run_peer, n)) / best(size[way])
        for n, size in zip(SIZES, (small, middle), strict=False)
    )
    return f"| {name} | {' | '.join([*cells, feature.peer, *(f'{r:.1f}' for r in ratios)])} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("features", nargs="*", help="default: all")
    warnings.simplefilter("ignore")
    compile_bytecode()
    print(
        "| Feature | 300 rows | 50,000 | 500,000 | Growth | Estimator | Command | Peer "
        "| Ratio at 300 | At 50,000 |\n|---|--:|--:|--:|--:|--:|--:|---|--:|--:|"
    )
    with TemporaryDirectory() as folder:
        for name in parser.parse_args().features or FEATURES:
            print(row(name, FEATURES[name], Path(folder)), flush=True)


if __name__ == "__main__":
    main()
