"""How well a model fits, beside the model with no predictors."""

from collections.abc import Sequence
from dataclasses import replace
from math import expm1, lgamma, log
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Block, Sums
from logitkit.families import Link, OneVsRest
from logitkit.features.observations import Observations
from logitkit.inference.estimates import Estimates
from logitkit.inference.problem import Problem
from logitkit.solvers import FULL_PRECISION, Objective, solve
from logitkit.solvers.tuning import log_likelihoods


def null_loglik(objective: Objective) -> float:
    """With the intercepts and the offset, if the model has them."""
    if objective.source.has_offsets:
        none = np.empty(0, dtype=np.intp)
        null = objective.with_columns(none, objective.source.columns(none))
        return -solve(null, tolerance=FULL_PRECISION).value
    return _by_shares(objective.class_totals, objective.has_intercepts)


def _by_shares(totals: Floats, has_intercepts: bool) -> float:
    shares = totals / totals.sum() if has_intercepts else 1 / len(totals)
    return float((totals * np.log(shares)).sum())


def _combined_loglik(
    link: Link, problems: Sequence[Problem], found: Sequence[Estimates], rows: Observations
) -> float:
    """One-vs-rest fits are rescaled to give probabilities, so their likelihoods do not add up."""
    parameters = np.array([each.solution.parameters for each in found])
    source = problems[0].source.changed(lambda block: replace(block, labels=rows.labels))

    def sums(block: Block) -> Sums:
        scores = block.matrix.matmul(parameters[:, 1:])
        own = log_likelihoods(link, scores, parameters[None, :, 0], block.labels)[:, 0]
        return [own.sum() if block.weights is None else own.dot(block.weights)]

    return float(source.reduce(sums)[0])


def fit_measures(
    link: Link,
    problems: Sequence[Problem],
    found: Sequence[Estimates],
    rows: Observations,
    is_maximum: bool,
) -> dict[str, Any]:
    total = float(problems[0].objective().class_totals.sum())
    if isinstance(link, OneVsRest):
        totals = np.bincount(rows.labels, rows.weights) * 1.0
        loglik, null = (
            _combined_loglik(link, problems, found, rows),
            _by_shares(totals, problems[0].intercept),
        )
    else:
        loglik = sum(each.loglik for each in found)
        null = sum(null_loglik(problem.objective()) for problem in problems)
    counts = (np.isfinite(e.values) if is_maximum else e.values != 0 for e in found)
    n_parameters = sum(int(np.count_nonzero(count)) for count in counts)
    # Weights that are not frequencies have no natural scale, so neither has their likelihood.
    comparable = is_maximum and rows.are_frequencies and not isinstance(link, OneVsRest)
    constant, saturated = trial_constants(rows)
    return {
        "n": rows.count(),
        "sum_weights": total,
        "n_clusters": None if rows.clusters is None else len(np.unique(rows.clusters)),
        "n_parameters": n_parameters,
        "loglik": loglik + constant,
        "aic": 2 * (n_parameters - loglik - constant) if comparable else None,
        "bic": log(n_observations(rows)) * n_parameters - 2 * (loglik + constant)
        if comparable
        else None,
        "deviance": 2 * (saturated - loglik),
        "null_deviance": 2 * (saturated - null),
        "mcfadden_r2": 1 - loglik / null if null else None,
        "nagelkerke_r2": expm1(2 * (null - loglik) / total) / expm1(2 * null / total)
        if null
        else None,
    }


def n_observations(rows: Observations) -> float:
    """For BIC: the user's rows, each as often as its weight says."""
    if rows.trials is not None:
        return float(rows.trials.copies_by_unit().sum())
    return len(rows.labels) if rows.weights is None else float(rows.weights.sum())


def trial_constants(rows: Observations) -> tuple[float, float]:
    """The log binomial coefficients of rows of trials, and the loglik that fits each exactly."""
    if rows.trials is None or rows.weights is None:
        return 0.0, 0.0
    counts = np.round(rows.weights / rows.trials.copies)
    trials = np.bincount(rows.trials.units, counts)[rows.trials.units]
    distinct, places = np.unique([trials, counts], return_inverse=True)
    factorials = np.array([lgamma(count + 1) for count in distinct])[places.reshape(2, -1)]
    constant = rows.trials.copies.dot(factorials[0] * counts / trials - factorials[1])
    return float(constant), float(rows.weights.dot(np.log(counts / trials)))
