"""Online learning for `partial_fit`: the state kept between batches, and its update."""

from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.core import Objective, Penalty, Point
from logitkit.options import GradientDescent
from logitkit.solvers import Solution, Status, online
from logitkit.solvers.gradient import descent
from logitkit.solvers.settings import diverged


@dataclass
class OnlineState:
    """The state of one subproblem: the whole model, or one binary fit of a composite model."""

    weight: float = 0.0  # The total weight of the rows seen so far.
    past: Point | None = None  # A quadratic approximation of their loss.
    random: np.random.Generator = field(default_factory=np.random.default_rng)

    def __getstate__(self) -> dict[str, Any]:
        """skops cannot save a class with slots, such as `Point`."""
        return vars(self) | {"past": self.past and astuple(self.past)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        past = state["past"]
        vars(self).update(state, past=Point(*past) if isinstance(past, tuple) else past)

    def update(
        self, batch: Objective, solver: GradientDescent | None, start: Floats | None
    ) -> Solution:
        weight = float(batch.class_totals.sum())
        if start is None:
            start = descent.first_parameters(batch, solver or GradientDescent())
        # A late subproblem of a cascade may get no rows.
        if weight == 0 or (solver and solver.max_steps == 0):
            return Solution(start, Status.NOT_CONVERGED, [0.0])
        if solver is not None:
            solution = self._descend(batch, solver, start, weight / (self.weight + weight))
        else:
            if self.past is None and self.weight:
                self.past = online.approximate_past_loss(batch, start, self.weight)
            solution, past = online.update(batch, self.past, start)
            if self.weight and solution.status is Status.CONVERGED:
                solution.status = (
                    Status.NOT_CONVERGED
                )  # It is the optimum only of the approximation.
            self.past = self.past if solution.status is Status.NOT_FINITE else past
        self.weight += weight * (solution.status is not Status.NOT_FINITE)
        return solution

    def _descend(
        self, batch: Objective, solver: GradientDescent, start: Floats, share: float
    ) -> Solution:
        """Make one pass of gradient descent, with this batch's share of the penalty."""
        l2, nonsmooth = batch.penalty.l2, batch.penalty.nonsmooth
        batch = batch.with_penalty(
            Penalty(share * l2, nonsmooth and nonsmooth._replace(l1=share * nonsmooth.l1))
        )
        before = batch.evaluate(start)
        if not np.isfinite(before.value + before.gradient.sum()):
            return Solution(start, Status.NOT_FINITE, [before.value])
        rate = descent.first_rate(batch, solver, rows_before=batch.n_rows * (1 / share - 1))
        advance = descent.epoch_runner(batch, solver, self.random.integers(2**32))
        parameters, _, _ = advance(before, rate, batch.n_rows)
        if not np.isfinite(after := batch.evaluate(parameters).value):
            raise diverged(rate)
        self.past = None
        return Solution(parameters, Status.NOT_CONVERGED, [before.value, after])
