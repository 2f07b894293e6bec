"""Intervals and tests for coefficients that separation leaves unbounded, where Wald's fail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf, sqrt
from typing import NamedTuple, Self

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.distributions import two_sided_p
from logitkit._utils.progress import announce
from logitkit.core import Block, Cholesky, MemorySource, Objective, Point, Sums, add_up
from logitkit.inference.firth import Firth, Restarts, work_of
from logitkit.inference.profile import Profile

# Up to this work over all the contrasts, each is profiled on every row.
_SMALL_WORK = 1.5e6
# Unless all are asked for, they are profiled until this is spent, which takes about ten seconds.
_MAX_WORK = 2e7
# A row whose log-odds move less than this for one standard error is in the quadratic.
_STILL = 0.01
_MAX_ROWS = 20_000
_ETAS_PER_PASS = 64
_PIECE_ROWS = 8192
# Solvers measure gaps as shares of the value.
_VALUE = 100.0


def profile_separated(
    objective: Objective,
    best: Point,
    factor: Cholesky,
    contrasts: Floats,
    z: float,
    unit_weight: float,
    restarts: Restarts,
    wants_all: bool,
) -> tuple[Floats, Floats]:
    """Profile limits (2, r) and penalised likelihood-ratio p-values; NaN where not found."""
    limits, p_values = np.full((2, len(contrasts)), np.nan), np.full(len(contrasts), np.nan)
    if work_of(objective) * len(contrasts) <= _SMALL_WORK:
        subproblems = (Profiled(objective, best, factor, contrast) for contrast in contrasts)
    else:
        subproblems = (own for own in localised(objective, best, factor, contrasts, unit_weight))
    budget, reach = inf if wants_all else _MAX_WORK, z * sqrt(unit_weight)
    on_all_rows = {}
    for at, own in enumerate(subproblems):
        if (budget := budget - work_of(own.objective)) < 0:
            break
        announce(f"Profiling separated term {at + 1} of {len(contrasts)}")
        profile = Profile(*own, restarts if own.objective is objective else Restarts())
        p_values[at] = two_sided_p(sqrt(2 * profile.rise_at_zero() / unit_weight))
        limits[:, at] = profile.limit(-reach), profile.limit(reach)
        if own.objective is objective:
            on_all_rows[at] = profile
    for at, profile in on_all_rows.items():  # A later search may show that a limit was short.
        limits[:, at] = profile.limit(-reach), profile.limit(reach)
    return limits, p_values


class Profiled(NamedTuple):
    objective: Objective
    best: Point
    factor: Cholesky
    contrast: Floats


class _WithQuadratic(Objective):
    def __init__(self, rows: Objective, centre: Floats, curvature: Floats) -> None:
        super().__init__(rows.source, rows.family, rows.penalty, rows.has_intercepts, rows.free)
        self._centre, self._curvature = centre, curvature
        self.constant = 0.0
        self.slopes: Floats = np.zeros(len(centre))

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        point, move = super().loss(parameters, hessian), parameters - self._centre
        pull = self._curvature.dot(move)
        point.value += self.constant + move.dot(self.slopes + pull / 2)
        point.gradient += self.slopes + pull
        if point.hessian is not None:
            point.hessian += self._curvature
        return point

    def hessian_operator(self, parameters: Floats) -> Callable[[Floats], Floats]:
        return self.hessian(parameters).dot


@dataclass
class _Moved:
    """The rows that one contrast moves. They are forgotten once they are too many."""

    most: int
    n_rows: int
    blocks: list[Block]

    def __iadd__(self, other: Self) -> Self:
        self.n_rows += other.n_rows
        self.blocks = self.blocks + other.blocks if self.n_rows <= self.most else []
        return self


def localised(
    objective: Objective, best: Point, factor: Cholesky, contrasts: Floats, unit_weight: float
) -> Iterator[Profiled]:
    """For each contrast a small objective to profile, or the whole one if it moves many rows.

    Moving a sparse level's coefficient by a few standard errors changes the linear predictors of a
    few rows. The others barely move, so their loss is a quadratic, which is minimised once over the
    columns that the few rows lack.
    """
    step = _ETAS_PER_PASS // objective.family.n_etas + 1
    plain = objective.plain if isinstance(objective, Firth) else objective
    for first in range(0, len(contrasts), step):
        chosen = contrasts[first : first + step]
        rays = factor.solve(chosen)
        rays *= np.sqrt(unit_weight / np.vecdot(chosen, rays))[:, None]
        found = plain.source.reduce(partial(_moved_rows, plain, rays))
        for contrast, moved in zip(chosen, found, strict=True):
            whole = Profiled(objective, best, factor, contrast)
            yield (
                _on_rows(whole, Block.joined(moved.blocks), unit_weight) if moved.blocks else whole
            )


def _moved_rows(objective: Objective, rays: Floats, block: Block) -> Sums:
    m, k = objective.family.n_intercepts, objective.family.n_etas
    shifts = objective.eta_shifts(rays).reshape(-1, 1)
    coef = rays[:, m:].reshape(len(rays) * k, objective.n_columns)
    most = min(objective.n_rows // 4, _MAX_ROWS)

    def sums(piece: Block) -> Sums:
        moves = np.abs(piece.matrix.matmul(coef) + shifts) > _STILL
        chosen = (np.flatnonzero(own.any(axis=0)) for own in moves.reshape(len(rays), k, -1))
        return [
            _Moved(most, len(own), [piece.take(own)] if 0 < len(own) <= most else [])
            for own in chosen
        ]

    return add_up(map(sums, block.pieces(_PIECE_ROWS)))


def _on_rows(whole: Profiled, block: Block, unit_weight: float) -> Profiled:
    objective, best, factor, contrast = whole
    entries = block.matrix.squared().rmatmul(np.ones((1, len(block.y))))
    columns = np.flatnonzero(entries.any(axis=0) | objective.split(contrast)[1].any(axis=0))
    source = MemorySource(replace(block, matrix=block.matrix.columns(columns)))
    rows, indices = objective.with_columns(columns, source), objective.indices(columns)
    centre = best.parameters[indices]
    covariance = factor.solve(1.0 * (indices[:, None] == np.arange(objective.size)))[:, indices]
    information = Cholesky(covariance, rows.identified()).inverse()
    plain = _WithQuadratic(rows, centre, information - rows.hessian(centre))

    def local() -> Objective:
        return Firth(plain, objective.unit) if isinstance(objective, Firth) else plain

    point = local().evaluate(centre)
    plain.constant, plain.slopes = _VALUE * unit_weight - point.value, -point.gradient
    point = (own := local()).evaluate(centre, hessian=True)
    return Profiled(own, point, own.factor(centre, information), contrast[indices])
