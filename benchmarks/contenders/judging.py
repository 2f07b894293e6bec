"""Scores of a fitted model, and their correction by the bootstrap."""

import subprocess

import numpy as np

from benchmarks.contenders.tables import saved


def logitkit_evaluation(problem, tol):
    import logitkit

    model = logitkit.fit(problem.frame, target="y")

    def run():
        scores = logitkit.evaluate(model, problem.frame)
        return lambda: scores["auc"] + scores["ks"] + scores["log_loss"]

    return run


def sklearn_evaluation(problem, tol):
    """It has no interval for the AUC and no lift table, so it does less."""
    from sklearn import metrics
    from sklearn.linear_model import LogisticRegression

    def unpenalised(X, y):
        return LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y)

    X, y = problem.frame.drop(columns="y"), problem.frame["y"].to_numpy()
    model = unpenalised(X, y)

    def run():
        chances = model.predict_proba(X)[:, 1]
        metrics.confusion_matrix(y, chances > 0.5)
        metrics.precision_recall_fscore_support(y, chances > 0.5, average="binary")
        metrics.average_precision_score(y, chances)
        metrics.brier_score_loss(y, chances)
        unpenalised(np.log(chances / (1 - chances))[:, None], y)
        alarms, hits, _ = metrics.roc_curve(y, chances)
        total = metrics.auc(alarms, hits) + (hits - alarms).max() + metrics.log_loss(y, chances)
        return lambda: total

    return run


def evaluation(problem):
    return {"logitkit": logitkit_evaluation, "scikit-learn metrics": sklearn_evaluation}


def logitkit_bootstrap(problem, tol):
    import logitkit

    def run():
        model = logitkit.fit(
            problem.frame, target="y", validate="bootstrap", resamples=problem.count
        )
        return lambda: model.record.validation.scores["auc"][1]

    return run


def rms_bootstrap(problem, tol):
    """One R process serves every run, so that starting it is not timed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    r = subprocess.Popen(["R", "--no-echo", "--no-save"], **pipes)
    print(f"library(rms); d <- read.csv('{saved(problem)}', stringsAsFactors=TRUE)", file=r.stdin)

    def run():
        validated = f"validate(lrm(y ~ ., d, x=TRUE, y=TRUE), B={problem.count})"
        print(f"capture.output(v <- {validated}) -> chatter", file=r.stdin)
        print("cat((1 + v['Dxy', 'index.corrected']) / 2, '\\n')", file=r.stdin)
        auc = float(r.stdout.readline())
        return lambda: auc

    return run


def bootstrap(problem):
    return {"logitkit": logitkit_bootstrap, "rms::validate": rms_bootstrap}
