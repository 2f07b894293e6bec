"""Firth's estimates, profile intervals and stepwise selection."""

from functools import partial

import numpy as np


def logitkit_firth(problem, tol):
    import logitkit

    def run():
        ci = "profile" if problem.with_profile else "wald"
        table = logitkit.fit(problem.frame, target="y", method="firth", ci=ci).coefficients()
        sizes = table["ci_high"] - table["ci_low"] if problem.with_profile else table["estimate"]
        return lambda: sizes.abs().sum()

    return run


def firthmodels(problem, tol, backend):
    from firthmodels import FirthLogisticRegression

    X, y = problem.frame.drop(columns="y"), problem.frame["y"]

    def run():
        model = FirthLogisticRegression(backend=backend, gtol=tol, xtol=tol).fit(X, y)
        settings = {"method": "pl", "tol": tol} if problem.with_profile else {"method": "wald"}
        limits = model.conf_int(**settings)
        sizes = np.diff(limits) if problem.with_profile else limits.mean(axis=1)
        return lambda: np.abs(sizes).sum()

    return run


def firth(problem):
    peers = {f"firthmodels {b}": partial(firthmodels, backend=b) for b in ("numba", "numpy")}
    return {"logitkit": logitkit_firth} | peers


def logitkit_selection(problem, tol):
    import logitkit

    def run():
        model = logitkit.fit(problem.frame, target="y", select="backward")
        return lambda: model.statistics()["aic"]

    return run


def statsmodels_loop(problem, tol):
    from statsmodels.api import Logit, add_constant

    X, y = add_constant(problem.frame.drop(columns="y")).to_numpy(), problem.frame["y"].to_numpy()

    def aic(columns):
        return Logit(y, X[:, columns], check_rank=False).fit(tol=min(tol, 0.03), disp=False).aic

    def run():
        kept = list(range(X.shape[1]))
        best = aic(kept)
        while len(kept) > 1:
            score, dropped = min((aic([k for k in kept if k != j]), j) for j in kept[1:])
            if score >= best:
                break
            best = score
            kept.remove(dropped)
        return lambda: best

    return run


def selection(problem):
    return {"logitkit": logitkit_selection, "statsmodels loop": statsmodels_loop}
