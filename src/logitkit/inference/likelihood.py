"""How well a model fits, beside the model with no predictors."""

from collections.abc import Sequence
from math import expm1, log
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Block, Source, Sums
from logitkit.families.base import ModelType
from logitkit.features.dataset import Dataset
from logitkit.inference.estimates import FitResult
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


def _combined_loglik(link: ModelType, source: Source, found: Sequence[FitResult]) -> float:
    """One-vs-rest fits are rescaled to give probabilities, so their likelihoods do not add up."""
    parameters = np.array([each.solution.parameters for each in found])

    def sums(block: Block) -> Sums:
        scores = block.matrix.matmul(parameters[:, 1:])
        own = log_likelihoods(link, scores, parameters[None, :, 0], block.labels)[:, 0]
        return [own.sum() if block.weights is None else own.dot(block.weights)]

    return float(source.reduce(sums)[0])


def fit_measures(
    source: Source, found: Sequence[FitResult], rows: Dataset, is_maximum: bool
) -> dict[str, Any]:
    link, problems = rows.model_type, [each.problem for each in found]
    total = float(problems[0].objective().class_totals.sum())
    if not link.supports("likelihood"):
        loglik = _combined_loglik(link, source, found)
        null = _by_shares(rows.class_totals, problems[0].intercept)
    else:
        loglik = sum(each.loglik for each in found)
        null = sum(null_loglik(problem.objective()) for problem in problems)
    counts = (np.isfinite(e.values) if is_maximum else e.values != 0 for e in found)
    n_parameters = sum(int(np.count_nonzero(count)) for count in counts)
    # Weights that are not frequencies have no natural scale, so neither has their likelihood.
    comparable = is_maximum and rows.weight_type.are_frequencies and link.supports("likelihood")
    constant, saturated = rows.trial_constants
    return {
        "n": rows.count,
        "sum_weights": total,
        "n_clusters": rows.n_clusters,
        "n_parameters": n_parameters,
        "loglik": loglik + constant,
        "aic": 2 * (n_parameters - loglik - constant) if comparable else None,
        "bic": log(rows.n_observations) * n_parameters - 2 * (loglik + constant)
        if comparable
        else None,
        "deviance": 2 * (saturated - loglik),
        "null_deviance": 2 * (saturated - null),
        "mcfadden_r2": 1 - loglik / null if null else None,
        "nagelkerke_r2": expm1(2 * (null - loglik) / total) / expm1(2 * null / total)
        if null
        else None,
    }
