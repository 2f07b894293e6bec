"""Profile intervals and likelihood-ratio tests for separated terms, where Wald's are invalid."""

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
# Unless all are requested, profiling stops after this much work, which takes about ten seconds.
_MAX_WORK = 2e7
# A row's loss is taken as quadratic if one standard error moves its log-odds less than this.
_SMALL_MOVE = 0.01
_MAX_ROWS = 20_000
_ETAS_PER_PASS = 64
_CHUNK_ROWS = 8192
# Solver tolerances are relative, so an approximate objective is shifted to have this minimum.
_MINIMUM = 100.0


def profile_separated(
    objective: Objective,
    best: Point,
    factor: Cholesky,
    contrasts: Floats,
    z: float,
    unit_weight: float,
    restarts: Restarts,
    profile_all: bool,
) -> tuple[Floats, Floats]:
    """Return profile limits (2, r) and penalised likelihood-ratio p-values; NaN if not found."""
    limits, p_values = np.full((2, len(contrasts)), np.nan), np.full(len(contrasts), np.nan)
    inputs: Iterator[_ProfileInput]
    if work_of(objective) * len(contrasts) <= _SMALL_WORK:
        inputs = (_ProfileInput(objective, best, factor, contrast) for contrast in contrasts)
    else:
        inputs = _approximations(objective, best, factor, contrasts, unit_weight)
    budget, scaled_z = inf if profile_all else _MAX_WORK, z * sqrt(unit_weight)
    on_all_rows = {}
    for index, each in enumerate(inputs):
        if (budget := budget - work_of(each.objective)) < 0:
            break
        announce(f"Profiling separated term {index + 1} of {len(contrasts)}")
        profile = Profile(*each, restarts if each.objective is objective else Restarts())
        p_values[index] = two_sided_p(sqrt(2 * profile.half_lr_statistic() / unit_weight))
        limits[:, index] = profile.limit(-scaled_z), profile.limit(scaled_z)
        if each.objective is objective:
            on_all_rows[index] = profile
    for index, profile in on_all_rows.items():  # A later search may have widened a limit.
        limits[:, index] = profile.limit(-scaled_z), profile.limit(scaled_z)
    return limits, p_values


class _ProfileInput(NamedTuple):
    objective: Objective
    best: Point
    factor: Cholesky
    contrast: Floats


class _WithQuadratic(Objective):
    """The exact loss of some rows, plus a quadratic approximation to that of the others."""

    def __init__(self, rows: Objective, centre: Floats, curvature: Floats) -> None:
        super().__init__(rows.source, rows.family, rows.penalty, rows.has_intercepts, rows.free)
        self._centre, self._curvature = centre, curvature
        self.constant = 0.0
        self.slopes: Floats = np.zeros(len(centre))

    def loss(self, parameters: Floats, hessian: bool = False, float32: bool = False) -> Point:
        point, move = super().loss(parameters, hessian), parameters - self._centre
        gradient = self._curvature.dot(move)
        point.value += self.constant + move.dot(self.slopes + gradient / 2)
        point.gradient += self.slopes + gradient
        if point.hessian is not None:
            point.hessian += self._curvature
        return point

    def hessian_operator(self, parameters: Floats) -> Callable[[Floats], Floats]:
        return self.hessian(parameters).dot


@dataclass
class _MovedRows:
    """The rows whose eta one contrast changes. They are dropped once they exceed `max_rows`."""

    max_rows: int
    n_rows: int
    blocks: list[Block]

    def __iadd__(self, other: Self) -> Self:
        self.n_rows += other.n_rows
        self.blocks = self.blocks + other.blocks if self.n_rows <= self.max_rows else []
        return self


def _approximations(
    objective: Objective, best: Point, factor: Cholesky, contrasts: Floats, unit_weight: float
) -> Iterator[_ProfileInput]:
    """For each contrast, yield a small approximate objective, or the full one if many rows move.

    Moving a rare level's coefficient by a few standard errors changes the linear predictors of a
    few rows. The others barely move, so their loss is taken as quadratic, and is minimised once
    over the columns that are zero in those few rows.
    """
    step = _ETAS_PER_PASS // objective.family.n_etas + 1
    unpenalised = objective.unpenalised if isinstance(objective, Firth) else objective
    for first in range(0, len(contrasts), step):
        chosen = contrasts[first : first + step]
        rays = factor.solve(chosen)
        rays *= np.sqrt(unit_weight / np.vecdot(chosen, rays))[:, None]
        found = unpenalised.source.reduce(partial(_moved_rows, unpenalised, rays))
        for contrast, moved in zip(chosen, found, strict=True):
            full = _ProfileInput(objective, best, factor, contrast)
            block = Block.joined(moved.blocks) if moved.blocks else None
            yield full if block is None else _approximation(full, block, unit_weight)


def _moved_rows(objective: Objective, rays: Floats, block: Block) -> Sums:
    m, k = objective.family.n_intercepts, objective.family.n_etas
    shifts = objective.eta_shifts(rays).reshape(-1, 1)
    coef = rays[:, m:].reshape(len(rays) * k, objective.n_columns)
    max_rows = min(objective.n_rows // 4, _MAX_ROWS)

    def sums(chunk: Block) -> Sums:
        moves = np.abs(chunk.matrix.matmul(coef) + shifts) > _SMALL_MOVE
        chosen = (np.flatnonzero(rows.any(axis=0)) for rows in moves.reshape(len(rays), k, -1))
        return [
            _MovedRows(max_rows, len(rows), [chunk.take(rows)] if 0 < len(rows) <= max_rows else [])
            for rows in chosen
        ]

    return add_up(map(sums, block.pieces(_CHUNK_ROWS)))


def _approximation(full: _ProfileInput, block: Block, unit_weight: float) -> _ProfileInput:
    objective, best, factor, contrast = full
    entries = block.matrix.squared().rmatmul(np.ones((1, len(block.y))))
    columns = np.flatnonzero(entries.any(axis=0) | objective.split(contrast)[1].any(axis=0))
    source = MemorySource(replace(block, matrix=block.matrix.columns(columns)))
    rows, indices = objective.with_columns(columns, source), objective.indices(columns)
    centre = best.parameters[indices]
    covariance = factor.solve(1.0 * (indices[:, None] == np.arange(objective.size)))[:, indices]
    information = Cholesky(covariance, rows.identified()).inverse()
    unpenalised = _WithQuadratic(rows, centre, information - rows.hessian(centre))

    def local() -> Objective:
        return Firth(unpenalised, objective.unit) if isinstance(objective, Firth) else unpenalised

    point = local().evaluate(centre)
    unpenalised.constant, unpenalised.slopes = _MINIMUM * unit_weight - point.value, -point.gradient
    point = (small := local()).evaluate(centre, hessian=True)
    return _ProfileInput(small, point, small.factor(centre, information), contrast[indices])
