"""An unpenalised fit of a table with standard errors: from a frame, and as a whole process."""

import atexit
import re
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory


def logitkit(subproblem, tol):
    import logitkit

    def run():
        model = logitkit.fit(subproblem.frame, target="y")
        model.coefficients()
        return lambda: subproblem.loss(model.predict_proba(subproblem.frame)[:, 1])

    return run


def glum(subproblem, tol):
    from glum import GeneralizedLinearRegressor

    X, y = subproblem.frame.drop(columns="y"), subproblem.frame["y"]

    def run():
        model = GeneralizedLinearRegressor(
            family="binomial", alpha=0, drop_first=True, gradient_tol=tol
        )
        model.fit(X, y).std_errors(X, y, robust=False, dispersion=1)
        return lambda: subproblem.loss(model.predict(X))

    return run


def statsmodels(subproblem, tol):
    import pandas as pd
    from statsmodels.api import Logit, add_constant

    def run():
        X = add_constant(pd.get_dummies(subproblem.frame.drop(columns="y"), drop_first=True) * 1.0)
        result = Logit(subproblem.frame["y"], X, check_rank=False).fit(tol=tol, disp=False)
        result.bse  # noqa: B018
        return lambda: -result.llf

    return run


def in_memory(subproblem):
    return {"logitkit": logitkit, "glum": glum, "statsmodels": statsmodels}


_GLUM_SCRIPT = """
import pandas as pd
from glum import GeneralizedLinearRegressor
X = pd.read_csv({path!r}, dtype=dict.fromkeys({categories!r}, "category"))
y = X.pop("y")
model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, gradient_tol={tol})
model.fit(X, y)
print(model.coef_table(X, y, robust=False, dispersion=1).to_string())
print("Deviance", model.family_instance.deviance(y.to_numpy(float), model.predict(X)))
"""


@cache
def _folder():
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    return Path(folder.name)


def saved(subproblem):
    path = _folder() / f"{len(subproblem.frame)}.csv"
    if not path.exists():
        subproblem.frame.to_csv(path, index=False)
    return str(path)


def _process(*arguments):
    def run():
        printed = subprocess.check_output([sys.executable, *arguments], text=True)
        return lambda: float(re.search(r"Deviance ([\d,.]+\d)", printed)[1].replace(",", "")) / 2

    return run


def logitkit_command(subproblem, tol):
    flags = "--target", "y", "--categorical", ",".join(subproblem.categories)
    return _process("-m", "logitkit", "fit", saved(subproblem), *flags)


def glum_script(subproblem, tol):
    script = _GLUM_SCRIPT.format(path=saved(subproblem), categories=subproblem.categories, tol=tol)
    return _process("-c", script)


def as_commands(subproblem):
    return {"logitkit": logitkit_command, "pandas + glum": glum_script}


def _pipeline(subproblem):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    X = subproblem.frame.drop(columns="y")
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), list(X.select_dtypes("number"))),
        (OneHotEncoder(drop="first"), subproblem.categories),
    )
    model = LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-10)
    return make_pipeline(columns, model).fit(X, subproblem.frame["y"])


def _model(subproblem):
    import logitkit

    return logitkit.fit(subproblem.frame, target="y")


def _scoring(fit, subproblem, tol):
    model, rows = fit(subproblem), subproblem.rows

    def run():
        return model.predict_proba(rows)[:, 1].sum

    return run


def scoring(subproblem):
    return {
        "logitkit": partial(_scoring, _model),
        "scikit-learn pipeline": partial(_scoring, _pipeline),
    }


def logitkit_reading(subproblem, tol):
    from logitkit.io.formats import open_table
    from logitkit.options import ReadOptions

    def run():
        table = open_table(saved(subproblem), ReadOptions())
        n_rows, _ = table.read(table.names)
        return lambda: n_rows

    return run


def polars_reading(subproblem, tol):
    import polars

    return lambda: polars.read_csv(saved(subproblem)).__len__


def reading(subproblem):
    return {"logitkit": logitkit_reading, "polars.read_csv": polars_reading}
