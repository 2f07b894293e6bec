"""Rebuild a model's likelihood on its training data, for the diagnostics that need it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import InputError
from logitkit.core import Family, Objective
from logitkit.design.dataset import Dataset
from logitkit.estimation.problem import Problem
from logitkit.inference.covariance import COVARIANCES
from logitkit.inference.results import Subproblem
from logitkit.io.opening import open_whole
from logitkit.metrics.outcomes import Observed, observe
from logitkit.model import Model, check_model
from logitkit.model.record import UNPENALISED_METHODS, Record
from logitkit.options import FitOptions, ReadKeywords, ReadOptions


@dataclass(frozen=True)
class TrainingFit:
    observed: Observed
    problem: Problem
    aliased: Mask
    parameters: Floats

    @property
    def subproblem(self) -> Subproblem:
        return self.problem.subproblems[0]

    @property
    def objective(self) -> Objective:
        return self.subproblem.objective(self.aliased)


@contextmanager
def on_training_rows(
    model: Model, data: Any, purpose: str, read_options: ReadKeywords
) -> Iterator[TrainingFit]:
    check_model(model)
    with open_whole(data, ReadOptions.checked(**read_options), "A diagnostic") as table:
        observed = observe(model, table, as_in_training=True)
        _check_is_maximum(model.record, purpose)
        if (fitted := _training_fit(model, observed)) is None:
            raise InputError(f"For {purpose}, give the data that the model was fitted to.")
        yield fitted


def _check_is_maximum(record: Record, purpose: str) -> None:
    fit = record.statistics
    if fit.loglik is None:
        raise InputError(f"For {purpose}, fit the model with logitkit.fit, not with an estimator.")
    if fit.method not in UNPENALISED_METHODS or not fit.converged:
        reason = f"is a {fit.method.replace('_', ' ')} fit" if fit.converged else "did not converge"
        raise InputError(
            f"For {purpose}, a likelihood must be at its maximum, and this model {reason}."
        )
    if not isinstance(record.model_type, Family):
        raise InputError(f"For {purpose}, one likelihood is needed, and this model has several.")


def _training_fit(model: Model, observed: Observed) -> TrainingFit | None:
    """Return None if these rows do not reproduce the log-likelihood that the model records."""
    spec, fit = model.record.spec.without_shifts(), model.record.statistics
    if observed.rows.count() != fit.n or fit.loglik is None:
        return None
    problem = Problem(spec, Dataset.of(observed.rows), FitOptions())
    aliased = np.isin(spec.column_names, fit.aliased)
    coef = model.scorer.coef[:, : spec.n_columns]
    parameters = problem.subproblems[0].parameters(model.scorer.intercepts, coef)
    fitted = TrainingFit(observed, problem, aliased, parameters)
    loglik = problem.rows.trial_constants[0] - fitted.objective.loss(parameters).value
    return fitted if abs(loglik - fit.loglik) <= 1e-6 * abs(fit.loglik) else None


def check_likelihood_tests_valid(fitted: TrainingFit, record: Record, purpose: str) -> None:
    if record.statistics.cov is None:
        raise InputError(f"{purpose} would mislead: this model has no errors, as its summary says.")
    covariance = COVARIANCES[record.statistics.cov]
    if not (covariance.allows_likelihood_tests and fitted.problem.rows.weight_type.are_frequencies):
        raise InputError(
            f"{purpose} would trust the likelihood, which clusters, robust errors and sampling "
            "weights do not. Use the p-values of coefficients()."
        )
