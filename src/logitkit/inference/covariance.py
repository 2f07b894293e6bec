"""The kinds of covariance, which give a fit its standard errors and intervals."""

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

FEW_CLUSTERS = 50  # With fewer, the sandwich is too small.
_ROUNDING = 1e-6
# A cluster that leaves less than this share of a column's curvature had all of it.
_NONE_LEFT = 1e-9
_CELLS_PER_PASS = 2**22


class Covariance(ABC):
    name: str  # The value of the option `cov`.
    allows_likelihood_tests = False

    @abstractmethod
    def compute(self, fit: FitResult, factor: Cholesky, rows: Dataset, options: FitOptions) -> None:
        """Set `fit.root` to R, where R'R is the covariance. `factor` is that of the Hessian."""

    def check(self, rows: Dataset) -> None:  # noqa: B027
        """Refuse rows that it cannot serve, before they are fitted."""

    def df(self, rows: Dataset) -> int | None:
        """The degrees of freedom of Student's t, or None for the normal distribution."""
        return None

    def caveats(self, fit: FitResult, rows: Dataset) -> Iterator[str]:
        return iter(())


class ModelCovariance(Covariance):
    """The inverse information, with profile limits where they are asked for or Wald's fail."""

    name, allows_likelihood_tests = "model", True

    def compute(self, fit: FitResult, factor: Cholesky, rows: Dataset, options: FitOptions) -> None:
        subproblem, objective, point = fit.subproblem, fit.objective, fit.last_point()
        # As in R, weights are taken at face value, but a prior must be measured against them.
        has_prior = isinstance(objective, Firth) or fit.separation is not None
        unit = rows.unit_weight if has_prior else 1.0
        fit.root = subproblem.reported(factor.inverse_root() * sqrt(unit))
        is_separated, wants_all = fit.is_separated, options.ci == "profile"
        is_profiled = np.isfinite(fit.values) & ~is_separated & wants_all
        if not (is_profiled | is_separated).any():
            return
        z, contrasts = critical_value(options.level), subproblem.reported(np.eye(objective.size))
        fit.limits = np.full((2, *fit.values.shape), np.nan)
        if fit.separation is not None:
            # The terms that are named come first, in case there is no time for all.
            equations, terms = np.nonzero(is_separated)
            order = np.argsort(~fit.separation.terms[terms], kind="stable")
            equations, terms = equations[order], terms[order]
            chosen = contrasts[:, equations, terms].T
            fit.limits[:, equations, terms], p_values = profile_separated(
                objective, point, factor, chosen, z, unit, fit.restarts, wants_all
            )
            indices = zip(equations.tolist(), terms.tolist(), strict=True)
            fit.lr_tests = dict(zip(indices, p_values.tolist(), strict=True))
        if is_profiled.any():
            chosen, reach = contrasts[:, is_profiled].T, z * sqrt(unit)
            limits = profile_limits(objective, point, factor, chosen, reach, fit.restarts)
            fit.limits[:, is_profiled] = limits


class RobustCovariance(Covariance):
    """Residuals say nothing of a direction that is separated, or that one cluster decides.

    Its terms get no error. The model's own variance is added along it, so that predictions and
    averages which depend on it a little are not taken as certain.
    """

    why_null = "Some robust errors are null, as the model fits every group exactly."

    @abstractmethod
    def parameter_root(
        self, fit: FitResult, plain: Objective, factor: Cholesky, rows: Dataset
    ) -> tuple[Floats, Floats]:
        """The root for the solver's parameters, and the directions that it says nothing of."""

    def compute(self, fit: FitResult, factor: Cholesky, rows: Dataset, options: FitOptions) -> None:
        plain = fit.objective.plain if isinstance(fit.objective, Firth) else fit.objective
        root, directions = self.parameter_root(fit, plain, factor, rows)
        reported, scale = fit.subproblem.reported, sqrt(rows.unit_weight)
        fit.root = reported(root)
        by_model = np.hypot.reduce(reported(factor.inverse_root())) * scale
        # Where gradients cancel exactly within every group, a sandwich holds only rounding error.
        fit.has_error = np.hypot.reduce(fit.root) > _ROUNDING * by_model
        fit.root *= fit.has_error
        if fit.separation is not None:
            directions = np.vstack([directions, fit.separation.directions])
        if len(directions):
            information = directions @ np.asarray(fit.last_point().hessian) @ directions.T
            along = reported(Cholesky(information, None, 1e-10).inverse_root() @ directions) * scale
            fit.has_error &= np.hypot.reduce(along) <= sqrt(_ROUNDING) * by_model
            fit.root = np.concatenate([fit.root, along])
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
    # From the number of parameters to the units that its small-sample factor subtracts.
    n_spent: Callable[[int], int] = lambda _: 0
    by_leverage: bool = False

    def check(self, rows: Dataset) -> None:
        if self.by_leverage and not rows.model_type.supports("leverage"):
            raise InputError(
                f"HC3 needs leverages, which the {rows.model_type.name} model lacks. Use cov='HC1'."
            )

    def parameter_root(
        self, fit: FitResult, plain: Objective, factor: Cholesky, rows: Dataset
    ) -> tuple[Floats, Floats]:
        root, n_units, n_deciding = sandwich_root(
            plain, fit.solution.parameters, factor.inverse_root(), rows, self.by_leverage
        )
        # Under separation, such a row decides a term that has no robust error in any case.
        if n_deciding and fit.separation is None:
            raise InputError(
                "HC3 is not defined here: some row has a leverage of 1, so it alone decides a "
                "term. Use cov='HC1', or merge rare levels."
            )
        if n_units <= (spent := self.n_spent(int(np.count_nonzero(~factor.dropped)))):
            needs = "at least two clusters" if rows.n_clusters else "more rows than terms"
            raise InputError(f"cov={self.name!r} needs {needs}.")
        return root * sqrt(n_units / (n_units - spent)), np.zeros((0, plain.size))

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
        self, fit: FitResult, plain: Objective, factor: Cholesky, rows: Dataset
    ) -> tuple[Floats, Floats]:
        return jackknife_root(plain, fit.last_point(), np.asarray(rows.cluster_codes))

    def df(self, rows: Dataset) -> int:
        return (rows.n_clusters or 0) - 1


COVARIANCES: dict[str, Covariance] = {
    own.name: own
    for own in (
        ModelCovariance(),
        Sandwich("HC0"),
        Sandwich("HC1", lambda n_parameters: n_parameters),
        Sandwich("HC3", by_leverage=True),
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
    """From one Newton step with each cluster left out. `point` has the Hessian of all rows.

    Also return the directions that one cluster alone determines, along which the root says nothing.
    """
    if len(clusters) < 2:
        raise InputError("cov='jackknife' needs at least two clusters.")
    assert point.hessian is not None
    identified = objective.identified()
    free = np.ones(objective.size, dtype=bool) if identified is None else identified
    steps, directions = [], []
    for gradient, own in _by_cluster(objective, point.parameters, clusters):
        others = point.hessian - own
        is_left = others.diagonal() > _NONE_LEFT * point.hessian.diagonal()
        factor = Cholesky(others, free & is_left, _NONE_LEFT)
        steps.append(factor.solve(gradient))
        lost = np.flatnonzero(factor.dropped & free)
        directions.append((lost[:, None] == np.arange(objective.size)) - factor.solve(others[lost]))
    return np.array(steps) * sqrt(1 - 1 / len(clusters)), np.vstack(directions)


def _by_cluster(
    objective: Objective, at: Floats, clusters: Integers
) -> Iterator[tuple[Floats, Floats]]:
    """The gradient and the Hessian of each one's loss."""

    def sums(chosen: Integers, block: Block) -> Sums:
        found: list[Floats | float] = []
        for cluster in chosen:
            rows = np.flatnonzero(block.groups == cluster)
            found += objective.block_loss(block.take(rows), at, True)[1:] if len(rows) else (0, 0)
        return found

    step = _CELLS_PER_PASS // objective.size**2 + 1
    source = objective.for_matrices.with_blocks_of(max(2**16, 2 * objective.size))
    for first in range(0, len(clusters), step):
        totals = source.reduce(partial(sums, clusters[first : first + step]))
        yield from zip(totals[::2], totals[1::2], strict=True)
