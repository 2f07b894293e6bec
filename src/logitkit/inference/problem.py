"""One likelihood over a design, and the way back from the solver's parameters to the terms."""

from functools import cached_property

import numpy as np

from logitkit.arrays import Floats, Integers, Mask
from logitkit.data.source import Source
from logitkit.families import Family
from logitkit.solvers import Objective, Penalty
from logitkit.solvers.conditioning import Conditioned, Standard


class Problem:
    """Column j of `source` is the recipe's column `order[j]`, after `standard` was applied.

    A multinomial class `reference` is reported as zero and left out. With None, every class has
    an equation.
    """

    def __init__(
        self,
        source: Source,
        family: Family,
        order: Integers,
        intercept: bool,
        reference: int | None,
        standard: Standard | None,
    ) -> None:
        self.source, self.family, self.order, self.intercept = source, family, order, intercept
        self.reference = reference if family.n_scores > 1 else None
        whole = Objective(source, family, Penalty.none(len(order)), intercept)
        self._conditioned = Conditioned(whole, standard)

    def objective(self, omitted: Mask | None = None, penalty: Penalty | None = None) -> Objective:
        """With these of the recipe's columns held at zero."""
        whole = self._conditioned.objective
        if omitted is None or not omitted.any():
            return whole.with_penalty(penalty or whole.penalty)
        free = np.ones(whole.size, dtype=bool)
        whole.split(free)[1][:] = ~omitted[self.order]
        return Objective(self.source, self.family, penalty or whole.penalty, self.intercept, free)

    @cached_property
    def places(self) -> Integers:
        """(equations, terms): where each reported coefficient lies among the parameters."""
        whole = self._conditioned.objective
        intercepts, coef = whole.split(np.arange(whole.size))
        places = coef[:, np.argsort(self.order)]
        if self.intercept:
            places = np.hstack([intercepts.reshape(len(coef), -1), places])
        return places if self.reference is None else np.delete(places, self.reference, axis=0)

    def reported(self, parameters: Floats) -> Floats:
        """Turn (..., parameters) into (..., equations, terms), in the columns' own units."""
        return self.contrasts(self._conditioned.to_outer(parameters))

    def parameters(self, intercepts: Floats, coef: Floats) -> Floats:
        """From a model's intercepts, and its coefficients (k, p) in the recipe's order."""
        return self._conditioned.to_inner(Objective.join(intercepts, coef[:, self.order]))

    def contrasts(self, parameters: Floats) -> Floats:
        """As `reported`, but in the units that the parameters have."""
        values = parameters.take(self.places, axis=-1)
        if self.reference is None:
            return values
        # A class's parameters lie a fixed stride from the next class's.
        strides = np.where(self.places[0] < self.family.n_intercepts, 1, len(self.order))
        own = self.places[0] + (self.reference - (self.reference == 0)) * strides
        return values - parameters[..., None, own]
