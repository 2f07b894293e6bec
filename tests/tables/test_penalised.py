import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import logitkit
from tests.samples import fold_numbers

SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler}


def pipeline(C, l1_ratio, scaling="standard"):
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["income", "age"]),
        (OneHotEncoder(drop="first", sparse_output=False), ["city", "owner"]),
    )
    model = linear_model.LogisticRegression(
        C=C, l1_ratio=l1_ratio, solver="saga", tol=1e-12, max_iter=10**5
    )
    return make_pipeline(columns, SCALERS[scaling](), model)


@pytest.mark.parametrize("scaling", SCALERS)
@pytest.mark.parametrize(("l1_ratio", "method"), [(0, "ridge"), (0.5, "elastic_net"), (1, "lasso")])
def test_the_penalty_sees_scaled_columns(loans, l1_ratio, method, scaling):
    model = logitkit.fit(loans, target="late", C=0.2, l1_ratio=l1_ratio, scaling=scaling)
    peer = pipeline(0.2, l1_ratio, scaling).fit(loans, loans["late"])
    assert_allclose(model.predict_proba(loans), peer.predict_proba(loans), atol=1e-8)
    table, statistics = model.coefficients(), model.statistics()
    assert (table["estimate"] == 0).sum() == (peer[-1].coef_ == 0).sum()
    assert table["std_error"].null_count() == len(table)
    assert (statistics["method"], statistics["C"], statistics["aic"]) == (method, 0.2, None)


def test_each_fold_learns_its_own_medians_and_scales(loans):
    loans["income"] = loans["income"].mask(loans.index < 8)
    y = loans["late"].to_numpy()
    model = logitkit.fit(loans, target="late", C="cv", l1_ratio=1, folds=3, seed=4)
    folds = fold_numbers(y, 3, 4)
    search = model.cross_validation()
    C, found, _ = search.row(search["log_loss"].arg_min())
    losses = []
    for held in (folds == fold for fold in range(3)):
        peer = pipeline(C, 1).fit(loans[~held], y[~held])
        losses.append(log_loss(y[held], peer.predict_proba(loans[held])))
    assert_allclose(found, np.mean(losses), rtol=1e-6)
    assert model.statistics()["C"] == C
    assert "Chosen by 3-fold cross-validation" in str(model)
    assert "Kept " in str(model)


@pytest.mark.parametrize("multiclass", ["multinomial", "ordinal", "ovr", "cascade"])
def test_folds_may_lack_a_level_a_value_or_a_class(loans, multiclass):
    loans.loc[0, "city"], loans["bonus"] = "Quito", pd.Series([5.0])
    loans["grade"] = (loans["late"] + (loans["age"] > 60)).mask(loans.index == 1, 3)
    formula = "grade ~ C(city, 'Quito') + bonus + age + I(city == 'Quito'):income"
    model = logitkit.fit(loans, formula, C="cv", l1_ratio=0.5, multiclass=multiclass)
    assert model.statistics()["converged"]
    assert model.cross_validation()["log_loss"].min() < model.cross_validation()["log_loss"][0]


def test_factors_and_bounds_by_term(loans):
    free = logitkit.fit(loans, target="late", C=1e-4, l1_ratio=1, penalty_factors={"city": 0})
    estimates = free.coefficients()["estimate"].to_numpy()
    assert_allclose(
        estimates[estimates != 0], logitkit.fit(loans, "late ~ city").coefficients()["estimate"]
    )
    signed = logitkit.fit(loans, target="late", lower_bounds=["income=0"])
    without = logitkit.fit(loans, target="late", exclude="income")
    assert_allclose(signed.predict_proba(loans), without.predict_proba(loans))


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("C", [None, 1])
def test_descent_sees_scaled_columns(loans, solver, C):
    model, exact = (logitkit.fit(loans, target="late", C=C, solver=s) for s in (solver, "auto"))
    assert model.statistics()["converged"]
    assert_allclose(model.predict_proba(loans), exact.predict_proba(loans), atol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1}, "l1_ratio needs a penalty"),
        ({"C": "best"}, "C, unless 'cv', must be"),
        ({"C": 1, "one_standard_error": True}, "needs C='cv'"),
        ({"C": 1, "penalty_factors": {"agee": 0}}, "Did you mean 'age'"),
        ({"lower_bounds": "age"}, "takes a number for each term"),
    ],
)
def test_bad_settings_are_named(loans, options, message):
    with pytest.raises(ValueError, match=message):
        logitkit.fit(loans, target="late", **options)


def test_the_copies_of_a_row_share_a_fold():
    """The columns are noise, so only a leak could do better than guessing."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 60))).assign(y=rng.integers(0, 2, 300), count=50)
    model = logitkit.fit(
        rows, target="y", weights="count", weight_type="frequency", C="cv", validate="cv"
    )
    assert model.cross_validation()["log_loss"].min() > 0.68
    assert model.record.validation.scores["auc"][1] < 0.57
