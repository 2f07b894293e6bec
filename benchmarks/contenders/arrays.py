"""One penalised fit of a matrix. Each peer is given scikit-learn's objective in its own terms."""

import os
from functools import partial

import numpy as np
from scipy import sparse

MANY_STEPS = 100_000


def _fitting(model, problem):
    def run():
        model.fit(problem.X, problem.y)
        return model.coef_, model.intercept_

    return run


def own_tolerance(tol):
    """logitkit is timed with its defaults. It gets a tolerance only to find the optimum."""
    return {} if tol is None else {"tol": tol}


def logitkit(problem, tol):
    from logitkit import LogisticRegression

    model = LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio, **own_tolerance(tol))
    return _fitting(model, problem)


def scikit_learn(problem, tol, **settings):
    from sklearn.linear_model import LogisticRegression

    settings |= {"C": problem.C, "l1_ratio": problem.l1_ratio, "max_iter": MANY_STEPS}
    return _fitting(LogisticRegression(tol=tol, **settings), problem)


def intelex(problem, tol, solver):
    from sklearnex.linear_model import LogisticRegression

    model = LogisticRegression(C=problem.C, tol=tol, solver=solver, max_iter=MANY_STEPS)
    return _fitting(model, problem)


def glum(problem, tol):
    from glum import GeneralizedLinearRegressor

    alpha = 1 / (problem.C * len(problem.y))
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=alpha, l1_ratio=problem.l1_ratio, gradient_tol=tol
    )
    return _fitting(model, problem)


def skglm(problem, tol):
    from skglm import SparseLogisticRegression

    alpha = 1 / (problem.C * len(problem.y))
    model = SparseLogisticRegression(alpha=alpha, l1_ratio=problem.l1_ratio, tol=tol, max_iter=200)
    return _fitting(model, problem)


def snapml(problem, tol):
    from snapml import LogisticRegression

    model = LogisticRegression(
        regularizer=1 / problem.C,
        penalty="l1" if problem.l1_ratio else "l2",
        dual=False,
        fit_intercept=True,
        intercept_scaling=100,
        tol=tol,
        max_iter=MANY_STEPS,
        n_jobs=os.cpu_count(),
    )
    return _fitting(model, problem)


def liblinear(problem, tol):
    from liblinear import liblinearutil

    # -R leaves the intercept unpenalised.
    flags = f"-s {6 if problem.l1_ratio else 0} -c {problem.C} -e {tol:.20f} -B 1 -R -q"

    def run():
        model = liblinearutil.train(problem.y, sparse.csr_matrix(problem.X), flags)
        return model.get_decfun(model.get_labels().index(1))

    return run


def adelie_path(problem, tol, Cs):
    import adelie

    X = problem.X
    threads = os.cpu_count()
    if sparse.issparse(X):
        X = adelie.matrix.sparse(X.tocsc(), n_threads=threads)
    else:
        X = adelie.matrix.dense(np.asfortranarray(X), n_threads=threads)
    state = adelie.grpnet(
        X,
        adelie.glm.binomial(problem.y.astype(float)),
        alpha=problem.l1_ratio,
        lmda_path=1 / (np.asarray(Cs) * len(problem.y)),
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    return state.betas.toarray(), state.intercepts


def adelie(problem, tol):
    return lambda: adelie_path(problem, tol, [problem.C])


def suited_to(problem):
    ridge, lasso, binary = problem.l1_ratio == 0, problem.l1_ratio == 1, problem.is_binary
    narrow, small = problem.X.shape[1] <= 5000, binary and problem.X.shape[1] <= 200
    dense, by_cholesky = (
        not sparse.issparse(problem.X),
        partial(scikit_learn, solver="newton-cholesky"),
    )
    # A peer that is listed twice runs once, at the first place that suits.
    entries = [
        ("logitkit", logitkit, True),
        ("scikit-learn newton-cholesky", by_cholesky, ridge and small),
        ("intelex lbfgs", partial(intelex, solver="lbfgs"), ridge and dense),
        ("adelie", adelie, binary and not ridge and not dense),
        ("glum", glum, binary and small),
        ("scikit-learn newton-cg", partial(scikit_learn, solver="newton-cg"), ridge),
        # LIBLINEAR penalises the intercept. Scaling it up hides that, at a cost in time.
        *(
            (
                f"scikit-learn liblinear x{scaling}",
                partial(scikit_learn, solver="liblinear", intercept_scaling=scaling),
                binary and (ridge or lasso),
            )
            for scaling in (1, 10, 100, 1000)
        ),
        ("liblinear", liblinear, binary and (ridge or lasso)),
        ("scikit-learn newton-cholesky", by_cholesky, ridge and narrow),
        ("scikit-learn lbfgs", partial(scikit_learn, solver="lbfgs"), ridge),
        ("intelex lbfgs", partial(intelex, solver="lbfgs"), ridge),
        ("intelex newton-cg", partial(intelex, solver="newton-cg"), ridge),
        ("adelie", adelie, binary),
        ("glum", glum, binary and narrow),
        ("skglm", skglm, binary and not ridge),
        ("snapml", snapml, binary and (ridge or lasso)),
        ("scikit-learn sag", partial(scikit_learn, solver="sag"), ridge),
        ("scikit-learn saga", partial(scikit_learn, solver="saga"), True),
    ]
    return {name: contender for name, contender, suits in entries if suits}


def logitkit_descent(problem, tol):
    from logitkit import LogisticRegression, StochasticGradientDescent

    solver = StochasticGradientDescent(problem.rate, problem.count * len(problem.y), tol=0)
    return _fitting(LogisticRegression(C=problem.C, solver=solver), problem)


def scikit_learn_descent(problem, tol):
    from sklearn.linear_model import SGDClassifier

    model = SGDClassifier(
        "log_loss",
        alpha=1 / (problem.C * len(problem.y)),
        learning_rate="constant",
        eta0=problem.rate,
        max_iter=problem.count,
        tol=None,
    )
    return _fitting(model, problem)


def descents(problem):
    return {"logitkit": logitkit_descent, "scikit-learn SGDClassifier": scikit_learn_descent}
