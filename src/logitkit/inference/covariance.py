"""Covariance estimators (model-based, sandwich, jackknife), for standard errors and intervals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf, sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.distributions import critical_value
from logitkit._utils.errors import InputError
from logitkit.core import Block, Cholesky, Objective, Point, Sums
from logitkit.design.dataset import Dataset
from logitkit.inference.firth import Firth
from logitkit.inference.profile import profile_limits
from logitkit.inference.results import FitResult
from logitkit.inference.sandwich import sandwich_root
from logitkit.inference.separated_terms import profile_separated
from logitkit.options.table import FitOptions

FEW_CLUSTERS = 50  # With fewer, the sandwich estimator is biased downwards.
_ROUNDING_ERROR = 1e-6
# One cluster determines a column if the others hold less than this fraction of its curvature.
_MIN_CURVATURE_LEFT = 1e-9
_CELLS_PER_PASS = 2**22


class Covariance(ABC):
    name: str  # The value of the option `cov`.
    allows_likelihood_tests = False

    @abstractmethod
    def compute(self, fit: FitResult, factor: Cholesky, rows: Dataset, options: FitOptions) -> None:
        """Set `fit.root` to R, where R'R is the covariance. `factor` is that of the Hessian."""

    def check(self, rows: Dataset) -> None:  # noqa: B027
        """Raise `InputError`, before fitting, if this estimator cannot be used on `rows`."""

    def df(self, rows: Dataset) -> int | None:
        """Return the degrees of freedom of Student's t, or None for the normal distribution."""
        return None

    def caveats(self, fit: FitResult, rows: Dataset) -> Iterator[str]:
        return iter(())


class ModelCovariance(Covariance):
    """The inverse Fisher information, with profile limits on request and for separated terms."""

    name, allows_likelihood_tests = "model", True

    def compute(self, fit: FitResult, factor: Cholesky, rows: Dataset, options: FitOptions) -> None:
        subproblem, objective, point = fit.subproblem, fit.objective, fit.last_point()
        # As in R, weights are not normalised, but a prior must be scaled to them.
        has_prior = isinstance(objective, Firth) or fit.separation is not None
        unit_weight = rows.unit_weight if has_prior else 1.0
        fit.root = subproblem.reported(factor.inverse_root() * sqrt(unit_weight))
        is_separated, profile_all = fit.is_separated, options.ci == "profile"
        is_profiled = np.isfinite(fit.values) & ~is_separated & profile_all
        if not (is_profiled | is_separated).any():
            return
        z, contrasts = critical_value(options.level), subproblem.reported(np.eye(objective.size))
        fit.limits = np.full((2, *fit.values.shape), np.nan)
        if fit.separation is not None:
            # The terms that the summary names come first, in case the budget runs out.
            equations, terms = np.nonzero(is_separated)
            order = np.argsort(~fit.separation.terms[terms], kind="stable")
            equations, terms = equations[order], terms[order]
            chosen = contrasts[:, equations, terms].T
            fit.limits[:, equations, terms], p_values = profile_separated(
                objective, point, factor, chosen, z, unit_weight, fit.restarts, profile_all
            )
            indices = zip(equations.tolist(), terms.tolist(), strict=True)
            fit.lr_tests = dict(zip(indices, p_values.tolist(), strict=True))
        if is_profiled.any():
            chosen, scaled_z = contrasts[:, is_profiled].T, z * sqrt(unit_weight)
            limits = profile_limits(objective, point, factor, chosen, scaled_z, fit.restarts)
            fit.limits[:, is_profiled] = limits


class RobustCovariance(Covariance):
    """A covariance estimated from residuals.

    Residuals carry no information along a direction that is separated, or that one cluster
    determines, so such terms get no standard error. The model-based variance is added along it, so
    that predictions and averages which depend on it slightly are not treated as certain.
    """

    why_null = "Some robust errors are null, as the model fits every group exactly."

    @abstractmethod
    def parameter_root(
        self, fit: FitResult, loss: Objective, factor: Cholesky, rows: Dataset
    ) -> tuple[Floats, Floats]:
        """Return the root for the solver's parameters, and the directions that it cannot cover."""

    def compute(self, fit: FitResult, factor: Cholesky, rows: Dataset, options: FitOptions) -> None:
        loss = fit.objective.unpenalised if isinstance(fit.objective, Firth) else fit.objective
        root, directions = self.parameter_root(fit, loss, factor, rows)
        reported, scale = fit.subproblem.reported, sqrt(rows.unit_weight)
        fit.root = reported(root)
        model_errors = np.hypot.reduce(reported(factor.inverse_root())) * scale
        # Where gradients cancel exactly within every group, a sandwich holds only rounding error.
        fit.has_error = np.hypot.reduce(fit.root) > _ROUNDING_ERROR * model_errors
        fit.root *= fit.has_error
        if fit.separation is not None:
            directions = np.vstack([directions, fit.separation.directions])
        if len(directions):
            information = directions @ np.asarray(fit.last_point().hessian) @ directions.T
            model_root = reported(Cholesky(information, None, 1e-10).inverse_root() @ directions)
            model_root = model_root * scale
            fit.has_error &= np.hypot.reduce(model_root) <= sqrt(_ROUNDING_ERROR) * model_errors
            fit.root = np.concatenate([fit.root, model_root])
        fit.has_error &= ~fit.is_separated

    def caveats(self, fit: FitResult, rows: Dataset) -> Iterator[str]:
        if fit.is_separated.any():
            yield (
                "Separated terms have no robust errors, since their rows have no residuals to "
                "speak of. To get them, merge their rare levels."
            )
        if np.isnan(fit.errors()[np.isfinite(fit.values) & ~fit.is_separated]).any():
            yield self.why_null


@dataclass
class Sandwich(RobustCovariance):
    name: str
    # The k of the small-sample factor n / (n - k), as a function of the number of parameters.
    df_lost: Callable[[int], int] = lambda _: 0
    uses_leverage: bool = False

    def check(self, rows: Dataset) -> None:
        if self.uses_leverage and not rows.model_type.supports("leverage"):
            raise InputError(
                f"HC3 needs leverages, which the {rows.model_type.name} model lacks. Use cov='HC1'."
            )

    def parameter_root(
        self, fit: FitResult, loss: Objective, factor: Cholesky, rows: Dataset
    ) -> tuple[Floats, Floats]:
        root, n_units, n_leverage_one = sandwich_root(
            loss, fit.solution.parameters, factor.inverse_root(), rows, self.uses_leverage
        )
        # Under separation, a row of leverage 1 determines a term that has no robust error anyway.
        if n_leverage_one and fit.separation is None:
            raise InputError(
                "HC3 is not defined here: some row has a leverage of 1, so it alone decides a "
                "term. Use cov='HC1', or merge rare levels."
            )
        if n_units <= (df_lost := self.df_lost(int(np.count_nonzero(~factor.dropped)))):
            needs = "at least two clusters" if rows.n_clusters else "more rows than terms"
            raise InputError(f"cov={self.name!r} needs {needs}.")
        return root * sqrt(n_units / (n_units - df_lost)), np.zeros((0, loss.size))

    def caveats(self, fit: FitResult, rows: Dataset) -> Iterator[str]:
        yield from super().caveats(fit, rows)
        if (rows.n_clusters or inf) <= np.isfinite(fit.values).sum():
            yield (
                "WARNING: with no more clusters than coefficients, the errors may be too small. "
                "Use cov='jackknife'."
            )


class Jackknife(RobustCovariance):
    name = "jackknife"
    why_null = (
        "Some errors are null, as one cluster alone decides those terms. Merge or remove the "
        "levels that lie in one cluster."
    )

    def parameter_root(
        self, fit: FitResult, loss: Objective, factor: Cholesky, rows: Dataset
    ) -> tuple[Floats, Floats]:
        return jackknife_root(loss, fit.last_point(), np.asarray(rows.cluster_codes))

    def df(self, rows: Dataset) -> int:
        return (rows.n_clusters or 0) - 1


COVARIANCES: dict[str, Covariance] = {
    covariance.name: covariance
    for covariance in (
        ModelCovariance(),
        Sandwich("HC0"),
        Sandwich("HC1", lambda n_parameters: n_parameters),
        Sandwich("HC3", uses_leverage=True),
        Sandwich("cluster", lambda _: 1),
        Jackknife(),
    )
}


def choose_covariance(rows: Dataset, options: FitOptions) -> Covariance:
    default = rows.weight_type.default_covariance
    if rows.n_clusters is not None:
        default = "jackknife" if rows.n_clusters < FEW_CLUSTERS else "cluster"
    (covariance := COVARIANCES[options.cov or default]).check(rows)
    if options.ci == "profile" and not covariance.allows_likelihood_tests:
        raise InputError(
            f"Profile intervals trust the likelihood, which the errors here ({covariance.name}) do "
            "not. Use ci='wald', or cov='model' with no cluster."
        )
    return covariance


def jackknife_root(objective: Objective, point: Point, clusters: Integers) -> tuple[Floats, Floats]:
    """Approximate each leave-one-cluster-out fit by one Newton step from the optimum `point`.

    Return the covariance's root, and the directions that one cluster alone determines.
    """
    if len(clusters) < 2:
        raise InputError("cov='jackknife' needs at least two clusters.")
    assert point.hessian is not None
    identified = objective.identified()
    free = np.ones(objective.size, dtype=bool) if identified is None else identified
    steps, directions = [], []
    for gradient, hessian in _by_cluster(objective, point.parameters, clusters):
        others = point.hessian - hessian
        has_curvature = others.diagonal() > _MIN_CURVATURE_LEFT * point.hessian.diagonal()
        factor = Cholesky(others, free & has_curvature, _MIN_CURVATURE_LEFT)
        steps.append(factor.solve(gradient))
        lost = np.flatnonzero(factor.dropped & free)
        directions.append((lost[:, None] == np.arange(objective.size)) - factor.solve(others[lost]))
    return np.array(steps) * sqrt(1 - 1 / len(clusters)), np.vstack(directions)


def _by_cluster(
    objective: Objective, at: Floats, clusters: Integers
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the gradient and the Hessian of each cluster's loss."""

    def sums(chosen: Integers, block: Block) -> Sums:
        totals: list[Floats | float] = []
        for cluster in chosen:
            rows = np.flatnonzero(block.groups == cluster)
            totals += objective.block_loss(block.take(rows), at, True)[1:] if len(rows) else (0, 0)
        return totals

    step = _CELLS_PER_PASS // objective.size**2 + 1
    source = objective.hessian_source.with_blocks_of(max(2**16, 2 * objective.size))
    for first in range(0, len(clusters), step):
        totals = source.reduce(partial(sums, clusters[first : first + step]))
        yield from zip(totals[::2], totals[1::2], strict=True)
