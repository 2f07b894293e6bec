"""An unpenalised fit of a table with standard errors: from a frame, and as a whole process."""

import atexit
import re
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory


def logitkit(problem, tol):
    import logitkit

    def run():
        model = logitkit.fit(problem.frame, target="y")
        model.coefficients()
        return lambda: problem.loss(model.predict_proba(problem.frame)[:, 1])

    return run


def glum(problem, tol):
    from glum import GeneralizedLinearRegressor

    X, y = problem.frame.drop(columns="y"), problem.frame["y"]

    def run():
        model = GeneralizedLinearRegressor(
            family="binomial", alpha=0, drop_first=True, gradient_tol=tol
        )
        model.fit(X, y).std_errors(X, y, robust=False, dispersion=1)
        return lambda: problem.loss(model.predict(X))

    return run


def statsmodels(problem, tol):
    import pandas as pd
    from statsmodels.api import Logit, add_constant

    def run():
        X = add_constant(pd.get_dummies(problem.frame.drop(columns="y"), drop_first=True) * 1.0)
        result = Logit(problem.frame["y"], X, check_rank=False).fit(tol=tol, disp=False)
        result.bse  # noqa: B018
        return lambda: -result.llf

    return run


def in_memory(problem):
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


def saved(problem):
    path = _folder() / f"{len(problem.frame)}.csv"
    if not path.exists():
        problem.frame.to_csv(path, index=False)
    return str(path)


def _process(*arguments):
    def run():
        printed = subprocess.check_output([sys.executable, *arguments], text=True)
        return lambda: float(re.search(r"Deviance ([\d,.]+\d)", printed)[1].replace(",", "")) / 2

    return run


def logitkit_command(problem, tol):
    flags = "--target", "y", "--categorical", ",".join(problem.categories)
    return _process("-m", "logitkit", "fit", saved(problem), *flags)


def glum_script(problem, tol):
    script = _GLUM_SCRIPT.format(path=saved(problem), categories=problem.categories, tol=tol)
    return _process("-c", script)


def as_commands(problem):
    return {"logitkit": logitkit_command, "pandas + glum": glum_script}


def _pipeline(problem):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    X = problem.frame.drop(columns="y")
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), list(X.select_dtypes("number"))),
        (OneHotEncoder(drop="first"), problem.categories),
    )
    model = LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-10)
    return make_pipeline(columns, model).fit(X, problem.frame["y"])


def _model(problem):
    import logitkit

    return logitkit.fit(problem.frame, target="y")


def _scoring(fit, problem, tol):
    model, rows = fit(problem), problem.rows

    def run():
        return model.predict_proba(rows)[:, 1].sum

    return run


def scoring(problem):
    return {
        "logitkit": partial(_scoring, _model),
        "scikit-learn pipeline": partial(_scoring, _pipeline),
    }


def logitkit_reading(problem, tol):
    from logitkit.io.formats import open_table
    from logitkit.options import ReadOptions

    def run():
        table = open_table(saved(problem), ReadOptions())
        n_rows, _ = table.read(table.names)
        return lambda: n_rows

    return run


def polars_reading(problem, tol):
    import polars

    return lambda: polars.read_csv(saved(problem)).__len__


def reading(problem):
    return {"logitkit": logitkit_reading, "polars.read_csv": polars_reading}
