"""The penalised negative log-likelihood, with its gradient and Hessian.

A family differentiates by the linear predictors. The chain rule to the parameters is applied here.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit.core.cholesky import Cholesky
from logitkit.core.families import Binomial, Family, Likelihood
from logitkit.core.families.binomial import BinomialLikelihood
from logitkit.core.matrix import Matrix
from logitkit.core.matrix.dense import CompactMatrix
from logitkit.core.penalty import NonSmooth, Penalty
from logitkit.core.source import Block, Source, Sums

# The relative curvature that rounding error can leave in an exactly redundant column.
_NULL_CURVATURE = 1e-27
_POINTS_PER_PASS = 64

Vector = TypeVar("Vector", Floats, Integers, Mask)


@dataclass(slots=True)
class Point:
    parameters: Floats
    value: float
    gradient: Floats
    hessian: Floats | None = None


class Objective:
    """The weighted negative log-likelihood plus the penalty.

    The parameter vector holds m intercepts, then p coefficients for each of k linear predictors.
    Solvers leave the parameters outside `free` at their starting values.
    """

    rounding = 1e-12  # The relative rounding error of the value.
    unit = 1.0  # The weight of one observation, which sets the scale of a prior.

    def __init__(
        self,
        source: Source,
        family: Family,
        penalty: Penalty,
        intercept: bool = True,
        free: Mask | None = None,
    ) -> None:
        self.source, self.family, self.penalty = source, family, penalty
        self.has_intercepts = intercept
        self.n_rows, self.n_columns = source.shape
        self.size = family.n_intercepts + family.n_etas * self.n_columns
        self.ridge = self._by_parameter(penalty.l2, 0.0)
        self.nonsmooth = penalty.nonsmooth and NonSmooth(
            *map(self._by_parameter, penalty.nonsmooth, (0.0, -np.inf, np.inf))
        )
        if not intercept:
            free = np.ones(self.size, dtype=bool) if free is None else free.copy()
            free[: family.n_intercepts] = False
        self.free = free
        self._compact = source.compact if type(family) is Binomial else None
        self._factorised: tuple[Floats, Cholesky] | None = None

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached factorisation, which may be large and which workers do not need."""
        return vars(self) | {"_factorised": None}

    def on(self, source: Source, penalty: Penalty | None = None) -> "Objective":
        return Objective(
            source, self.family, penalty or self.penalty, self.has_intercepts, self.free
        )

    def with_penalty(self, penalty: Penalty) -> "Objective":
        return self if penalty is self.penalty else self.on(self.source, penalty)

    def with_columns(self, columns: Integers, source: Source) -> "Objective":
        """Restrict the objective to `columns`, which are the only ones that `source` holds."""
        free = None if self.free is None else self.free[self.indices(columns)]
        return Objective(source, self.family, self.penalty.take(columns), self.has_intercepts, free)

    def indices(self, columns: Integers) -> Integers:
        """Return the parameter indices of the intercepts and of these columns' coefficients."""
        m, k = self.family.n_intercepts, self.family.n_etas
        return np.append(np.arange(m), m + self.n_columns * np.arange(k)[:, None] + columns)

    def _by_parameter(self, by_column: Floats, for_intercepts: float) -> Floats:
        values = np.empty(self.size)
        intercepts, coef = self.split(values)
        intercepts[:], coef[:] = for_intercepts, by_column
        return values

    @cached_property
    def is_unpenalised(self) -> Mask:
        return self.ridge + (0 if self.nonsmooth is None else self.nonsmooth.l1) == 0

    @cached_property
    def hessian_source(self) -> Source:
        """The source in few blocks, as each costs a p x p matrix, but two at least for threads."""
        worth_merging = int(20 * self.n_columns**2 / (self.source.row_costs.gram + 1))
        rows = min(max(2 * self.n_columns, worth_merging), max(self.n_rows // 2 + 1, 256))
        return self.source.with_blocks_of(rows)

    def feasible(self, parameters: Floats) -> Floats:
        return parameters if self.nonsmooth is None else self.nonsmooth.clip(parameters)

    def split(self, parameters: Vector) -> tuple[Vector, Vector]:
        """Return views of the intercepts (m,) and the coefficients (k, p)."""
        m = self.family.n_intercepts
        return parameters[:m], parameters[m:].reshape(self.family.n_etas, self.n_columns)

    @staticmethod
    def join(intercepts: Floats, coef: Floats) -> Floats:
        return np.concatenate((intercepts, coef.ravel()))

    def eta_shifts(self, directions: Floats) -> Floats:
        """Return the shifts (d, k) of eta that best match each direction's change of intercepts."""
        by_intercept = directions[:, : self.family.n_intercepts]
        return by_intercept @ np.linalg.pinv(self.family.intercept_map).T

    def identified(self) -> Mask | None:
        """Return the free parameters, less those of the first class that are redundant."""
        if self.family.n_etas == 1:
            return self.free
        identified = np.ones(self.size, dtype=bool) if self.free is None else self.free.copy()
        intercepts, coef = self.split(identified)
        intercepts[0] &= not intercepts.all()
        is_penalised = self.penalty.l2 > 0
        for block in self.penalty.blocks:
            is_penalised[block.columns] = True
        coef[0] &= ~coef.all(axis=0) | is_penalised
        return identified

    def sum_to_zero(self, parameters: Floats) -> Floats:
        """Return the equivalent multinomial parameters that sum to zero over the classes."""
        if self.family.n_etas == 1:
            return parameters
        intercepts, coef = self.split(parameters)
        means = coef.mean(axis=0)
        if nonsmooth := self.penalty.nonsmooth:
            means *= (nonsmooth.l1 == 0) & np.isinf(nonsmooth.lower) & np.isinf(nonsmooth.upper)
        return self.join(intercepts - intercepts.mean(), coef - means)

    @cached_property
    def class_totals(self) -> Floats:
        return self.source.class_totals(self.family.n_classes)

    @cached_property
    def column_sizes(self) -> Floats:
        """The weighted root mean square of each parameter's column, or 1 for an intercept."""

        def squares(block: Block) -> Sums:
            weights = np.ones(len(block.y)) if block.weights is None else block.weights
            return weights.sum(), block.matrix.squared().rmatmul(weights[None])

        total, sums = self.source.reduce(squares)
        sizes = np.ones(self.size)
        self.split(sizes)[1][:] = np.sqrt(np.nan_to_num(sums / total, nan=1.0))
        return sizes

    def null_parameters(self) -> Floats:
        parameters = np.zeros(self.size)
        if self.has_intercepts:
            self.split(parameters)[0][:] = self.family.null_intercepts(self.class_totals)
            if self.source.has_offsets:
                (total,) = self.source.reduce(lambda block: [np.asarray(block.offsets).sum()])
                self.split(parameters)[0][:] -= (
                    self.family.intercept_map[:, 0] * total / self.n_rows
                )
        return self.feasible(parameters)

    def block_likelihood(self, block: Block, parameters: Floats) -> tuple[Matrix, Likelihood]:
        intercepts, coef = self.split(parameters)
        matrix = block.matrix.loaded()
        eta = matrix.matmul(coef)
        if block.offsets is not None:
            eta += block.offsets.T
        return matrix, self.family.likelihood(eta, intercepts, block.y, block.weights)

    def evaluate(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        return self.penalised_point(self.loss(parameters, hessian, float32))

    def penalised_point(self, loss: Point) -> Point:
        """Add the penalty, to any Hessian in place. Its non-smooth part enters the value only."""
        parameters, gradient = loss.parameters, self._penalty_gradient(loss.parameters)
        value = loss.value + float(gradient.dot(parameters)) / 2
        if self.nonsmooth is not None:
            value += self.nonsmooth.value(parameters)
        if loss.hessian is not None:
            loss.hessian.ravel()[:: self.size + 1] += self.ridge
            for block in self.penalty.blocks:
                for indices in self.split(np.arange(self.size))[1][:, block.columns]:
                    loss.hessian[np.ix_(indices, indices)] += block.matrix
        return Point(parameters, value, loss.gradient + gradient, loss.hessian)

    def _penalty_gradient(self, parameters: Floats) -> Floats:
        """Return the gradient of the penalty's smooth part, which is quadratic."""
        gradient = self.ridge * parameters
        for block in self.penalty.blocks:
            self.split(gradient)[1][:] += block.gradient(self.split(parameters)[1])
        return gradient

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        """Find the value, the gradient and, on request, the Hessian in one pass over the rows."""
        if self._compact is not None:
            return _compact_loss(self._compact, parameters, hessian)
        source = self.hessian_source if hessian else self.source
        sums = source.reduce(lambda block: self.block_loss(block, parameters, hessian, float32))
        return Point(parameters, *sums)

    def block_loss(self, block: Block, at: Floats, hessian: bool, float32: bool = False) -> Sums:
        matrix, rows = self.block_likelihood(block, at)
        gradient = self.join(rows.intercept_gradient, matrix.rmatmul(rows.residuals))
        if hessian:
            return rows.loss, gradient, self._block_hessian(matrix, rows, float32)
        return rows.loss, gradient

    def losses(self, points: Sequence[Floats]) -> list[Point]:
        """Evaluate `loss` at several points, many of them in each pass over the rows."""
        batches = (
            points[at : at + _POINTS_PER_PASS] for at in range(0, len(points), _POINTS_PER_PASS)
        )
        return [loss for batch in batches for loss in self._losses(batch)]

    def _losses(self, points: Sequence[Floats]) -> list[Point]:
        intercepts, coefs = zip(*map(self.split, points), strict=True)
        coef = np.vstack(coefs)

        def sums(block: Block) -> Sums:
            matrix = block.matrix.loaded()
            eta = matrix.matmul(coef) + (0.0 if block.offsets is None else block.offsets.T)
            rows = [
                self.family.likelihood(one_eta, intercept, block.y, block.weights)
                for one_eta, intercept in zip(np.split(eta, len(points)), intercepts, strict=True)
            ]
            by_intercept = np.array([each.intercept_gradient for each in rows])
            by_coef = matrix.rmatmul(np.vstack([each.residuals for each in rows]))
            return np.array([each.loss for each in rows]), by_intercept, by_coef

        values, by_intercept, by_coef = self.source.with_blocks_of(256).reduce(sums)
        gradients = np.hstack([by_intercept, by_coef.reshape(len(points), -1)])
        return list(map(Point, points, values.tolist(), gradients))

    def subgradient_sizes(self, point: Point) -> Floats:
        """Return the size of each entry of the minimum-norm subgradient: zero at the optimum."""
        at, gradient, nonsmooth = point.parameters, point.gradient, self.nonsmooth
        sizes = np.abs(gradient) if nonsmooth is None else nonsmooth.violation(at, gradient)
        return sizes if self.free is None else sizes * self.free

    def hessian(self, parameters: Floats) -> Floats:
        hessian = self.evaluate(parameters, hessian=True).hessian
        assert hessian is not None
        return hessian

    def _block_hessian(self, matrix: Matrix, rows: Likelihood, float32: bool) -> Floats:
        by_eta = ((rows.mixed_curvature(a), rows.curvature(a)) for a in range(self.family.n_etas))
        return self.assemble_hessian(matrix, rows.intercept_hessian(), by_eta, float32)

    def assemble_hessian(
        self,
        matrix: Matrix,
        corner: Floats,
        by_eta: Iterable[tuple[Floats, Floats]],
        float32: bool = False,
    ) -> Floats:
        """Assemble a Hessian by the chain rule, given its intercept block `corner`.

        `by_eta` gives each eta's second derivatives with the intercepts (m, n) and etas (k, n).
        """
        m, p = self.family.n_intercepts, self.n_columns
        result = np.empty((self.size, self.size))
        result[:m, :m] = corner
        for a, (with_intercepts, with_eta) in enumerate(by_eta):
            span = slice(m + a * p, m + (a + 1) * p)
            result[:m, span] = mixed = matrix.rmatmul(with_intercepts)
            result[span, :m] = mixed.T
            result[span, span] = matrix.gram(with_eta[a], float32)
            for b in range(a):
                other = slice(m + b * p, m + (b + 1) * p)
                cross = _signed_gram(matrix, with_eta[b], float32)
                result[span, other] = result[other, span] = cross
        return result

    def factor(self, parameters: Floats, hessian: Floats) -> Cholesky:
        """Factorise the Hessian at `parameters`, however nearly collinear the columns are."""
        if self._factorised is None or self._factorised[0] is not hessian:
            factor = Cholesky(hessian, self.identified())
            if factor.is_ill_conditioned:
                times = self.hessian_operator(parameters)
                factor = Cholesky.checked(hessian, self.identified(), times, _NULL_CURVATURE)
            self._factorised = hessian, factor
        return self._factorised[1]

    def hessian_operator(self, parameters: Floats) -> Callable[[Floats], Floats]:
        """Return the Hessian-vector product v -> Hv, which never forms the Hessian."""
        cached = self.source.map(
            lambda block: (block.matrix, self.block_likelihood(block, parameters)[1])
        )

        def product(direction: Floats) -> Floats:
            intercepts, coef = self.split(direction)

            def sums(item: tuple[Matrix, Likelihood]) -> Sums:
                matrix, rows = item[0].loaded(), item[1]
                change, intercept_change = rows.gradient_change(matrix.matmul(coef), intercepts)
                return intercept_change, matrix.rmatmul(change)

            return self.join(*cached.reduce(sums)) + self._penalty_gradient(direction)

        return product


def _compact_loss(block: Block, parameters: Floats, hessian: bool) -> Point:
    """Treat the binomial intercept as a column of ones, which halves the number of NumPy calls."""
    columns = cast(CompactMatrix, block.matrix).with_ones
    eta = parameters[None].dot(columns)
    if block.offsets is not None:
        eta += block.offsets
    rows = BinomialLikelihood(eta, block.y, block.weights)
    point = Point(parameters, rows.loss, columns.dot(rows.residuals[0]))
    if hessian:
        point.hessian = (columns * rows.diagonal_curvature()).dot(columns.T)
    return point


def _signed_gram(matrix: Matrix, weights: Floats, float32: bool) -> Floats:
    gram = -matrix.gram(np.maximum(-weights, 0.0), float32)
    return gram + matrix.gram(np.maximum(weights, 0.0), float32) if (weights > 0).any() else gram
