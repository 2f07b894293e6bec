"""Many penalties at once: whole paths, and cross-validation."""

from functools import partial

import numpy as np

from benchmarks.contenders.arrays import MANY_STEPS, adelie_path, own_tolerance


def logitkit_path(problem, tol):
    import logitkit

    def run():
        path = logitkit.path(
            problem.X, problem.y, problem.Cs, problem.l1_ratio, **own_tolerance(tol)
        )
        return path.coefs, path.intercepts

    return run


def _warm_started(model, problem, set_strength):
    coefs, intercepts = [], []
    for C in problem.Cs:
        set_strength(model, C).fit(problem.X, problem.y)
        coefs.append(model.coef_.copy())
        intercepts.append(np.copy(model.intercept_))
    return coefs, intercepts


def skglm_path(problem, tol):
    from skglm import SparseLogisticRegression

    def set_strength(model, C):
        return model.set_params(alpha=1 / (C * len(problem.y)))

    make = partial(SparseLogisticRegression, tol=tol, max_iter=200, warm_start=True)
    return lambda: _warm_started(make(l1_ratio=problem.l1_ratio), problem, set_strength)


def paths(problem):
    return {
        "logitkit": logitkit_path,
        "adelie": lambda problem, tol: partial(adelie_path, problem, tol, problem.Cs),
        "skglm": skglm_path,
    }


def _searching(make, problem, **settings):
    settings |= {"l1_ratios": (0.0,), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    model = make(Cs=problem.Cs, cv=problem.folds, **settings)
    return lambda: model.fit(problem.X, problem.y).coefs_paths_[:, 0, :, 0]


def logitkit_search(problem, tol):
    from logitkit import LogisticRegressionCV

    return _searching(LogisticRegressionCV, problem, **own_tolerance(tol))


def scikit_learn_search(problem, tol, **settings):
    from sklearn.linear_model import LogisticRegressionCV

    return _searching(LogisticRegressionCV, problem, tol=tol, max_iter=MANY_STEPS, **settings)


def cross_validations(problem):
    return {"logitkit": logitkit_search} | {
        f"scikit-learn {solver}{note}": partial(scikit_learn_search, solver=solver, n_jobs=n_jobs)
        for solver in ("newton-cholesky", "lbfgs", "newton-cg")
        for note, n_jobs in (("", None), (", n_jobs", -1))
    }
