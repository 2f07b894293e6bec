import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.samples import draw

# So little that a few thousand rows are many parts.
TINY = "200KB"


def customers(n=6000, seed=0):
    """Sorted by outcome, with gaps, and with a city that only the last rows have."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(n),
            "income": rng.lognormal(8, 0.6, n).round(2),
            "age": rng.integers(18, 80, n),
            "year": rng.integers(2015, 2025, n),
            "city": rng.choice(["Bern", "Lyon", "Oslo", "Porto", "Turin", "北京"], n),
            "owner": rng.choice(["no", "yes"], n),
            "shop": rng.integers(0, 300, n),
            "count": rng.integers(0, 4, n),
            "share": rng.uniform(0.2, 3, n),
            "shift": rng.normal(0, 0.3, n),
            "tries": rng.integers(1, 6, n),
        }
    )
    scores = (1 - frame["income"] / 3000 + (frame["city"] == "Oslo") + frame["age"] / 90).to_numpy()
    frame["late"] = np.array(["no", "yes"])[draw(rng, scores)]
    frame["grade"] = np.digitize(scores + rng.logistic(size=n), [-0.5, 1.5])
    frame["wins"] = rng.binomial(frame["tries"], 1 / (1 + np.exp(-scores)))
    frame = frame.sort_values(["late", "income"], ignore_index=True)
    frame.loc[[*range(5, 25), *range(n - 40, n)], "city"] = ["Quito"] * 20 + ["Zug"] * 40
    frame.loc[n - 30 :: 3, "late"] = "no"
    frame.loc[5:24:3, "late"] = "yes"
    frame.loc[rng.random(n) < 0.05, "income"] = np.nan
    frame.loc[rng.random(n) < 0.02, "city"] = None
    frame.loc[rng.random(n) < 0.01, "late"] = None
    frame["customer_id"] = pd.Series(frame["id"] // 3).where(frame["id"] % 97 > 0)
    return frame.assign(flag=np.where((frame["late"] == "yes") & (frame["age"] > 78), np.nan, 1))


TERMS = "income + age + year + city + owner"
OTHERS = ["shop", "count", "share", "shift", "tries", "grade", "wins", "flag"]
COUNTED = {"weights": "count", "weight_type": "frequency"}
FITS = {
    "defaults": (None, {"target": "late", "exclude": [*OTHERS, "customer_id"]}),
    "filled": (f"late ~ {TERMS}", {"missing": "impute"}),
    "codes": (f"late ~ {TERMS}", {"missing_values": {"age": [18, 19], "city": ["Lyon"]}}),
    "survey": ("late ~ ns(age, 3) + income", {"weights": "tries", "weight_type": "sampling"}),
    "jackknife": ("late ~ income + age + city", {"cluster": "year"}),
    "identifier": (None, {"target": "late", "exclude": [*OTHERS, "id"]}),
    "separation in clusters": ("late ~ age + missing(flag)", {"cluster": "shop"}),
    "ordinal separation": ("I(grade) ~ age + I(grade > 1 and age > 78)", {"multiclass": "ordinal"}),
    "drop": (f"late ~ {TERMS}", {"missing": "drop"}),
    "bases": ("late ~ ns(income, 4) + poly(age, 2) + cut(shift, 5) + scale(year) * owner", {}),
    "expression": ("I(city == 'Oslo') ~ log(income) + C(year):age", {}),
    "frequencies": ("late ~ bs(income, 5) + age + city", COUNTED | {"cov": "HC1"}),
    "weights": ("late ~ ns(income, 3) + city", {"weights": "share", "offset": "shift"}),
    "HC3": (f"late ~ {TERMS}", {"cov": "HC3"}),
    "cluster": (f"late ~ {TERMS}", {"cluster": "shop"}),
    "trials": (f"wins ~ {TERMS}", COUNTED | {"trials": "tries", "cov": "HC3"}),
    "multinomial": ("grade ~ income + age + owner", {"cov": "HC0"}),
    "ordinal": ("grade ~ income + age + owner", {"multiclass": "ordinal", "cluster": "shop"}),
    "ovr": ("grade ~ income + age", {"multiclass": "ovr"}),
    "cascade": ("grade ~ income + age", {"multiclass": "cascade"}),
    "ridge": ("late ~ income + city + C(shop)", {"C": 0.1, "rare": 18, "scaling": "minmax"}),
    "lasso": (f"grade ~ {TERMS}", {"C": 0.01, "l1_ratio": 1}),
    "bounds": (f"late ~ {TERMS}", {"upper_bounds": {"age": 0.001}}),
    "separation": ("late ~ age + missing(flag)", {}),
    "aliased": ("late ~ age + I(2 * age) + income", {}),
    "profile": ("late ~ age + owner", {"ci": "profile", "method": "firth"}),
    "selection": (f"late ~ {TERMS} + shift", {"select": "both"}),
}


@pytest.fixture(scope="session")
def frame():
    return customers()


@pytest.fixture(scope="session")
def folder(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("large")
    frame.to_csv(path / "all.csv", index=False, na_rep="")
    frame.to_parquet(path / "all.parquet", row_group_size=2500)
    return path


def assert_same_model(found, expected):
    table, other = found.coefficients(), expected.coefficients()
    assert table["term"].to_list() == other["term"].to_list()
    assert found.checks().equals(expected.checks())
    for name in "estimate", "std_error", "ci_low":
        assert_allclose(table[name].to_numpy(), other[name].to_numpy(), rtol=1e-7, atol=1e-10)
    assert_same_figures(found.statistics(), expected.statistics(), 1e-9)
    assert found.record.spec.numbers == expected.record.spec.numbers
    assert found.record.notes == expected.record.notes
    assert found.record.left_out == expected.record.left_out


def assert_same_figures(found, expected, tolerance):
    for name, value in expected.items():
        close = pytest.approx(value, tolerance, tolerance) if isinstance(value, float) else value
        assert found[name] == close, name
