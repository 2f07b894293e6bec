"""A recipe on its rows as an objective, and the way back from the solver's parameters to terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from logitkit.arrays import Floats, Integers, Mask
from logitkit.data.source import Block, MemorySource
from logitkit.families import make_family
from logitkit.features.design import Design, build_design
from logitkit.features.observations import Observations
from logitkit.features.recipe import Recipe
from logitkit.solvers import Objective, Penalty


@dataclass(frozen=True)
class Problem:
    recipe: Recipe
    rows: Observations
    design: Design
    reference: int  # The class whose multinomial equation is zero.

    @classmethod
    def of(cls, recipe: Recipe, rows: Observations, reference: int = 0) -> Self:
        return cls(recipe, rows, build_design(recipe, rows.columns), reference)

    @cached_property
    def source(self) -> MemorySource:
        rows = self.rows
        return MemorySource(Block(self.design.matrix, rows.labels, rows.weights, rows.offsets))

    def objective(self, omitted: Mask) -> Objective:
        """The likelihood with these of the recipe's columns held at zero."""
        family = make_family(self.rows.n_classes, self.rows.ordered)
        free = None
        if omitted.any():
            by_column = np.tile(~omitted[self.design.order], family.n_scores)
            free = np.concatenate([np.ones(family.n_intercepts, dtype=bool), by_column])
        penalty = Penalty(np.zeros(len(omitted)))
        return Objective(self.source, family, penalty, self.recipe.intercept, free)

    @cached_property
    def places(self) -> Integers:
        """(equations, terms): where each reported coefficient lies among the parameters."""
        family, p = make_family(self.rows.n_classes, self.rows.ordered), self.recipe.n_columns
        m, k = family.n_intercepts, family.n_scores
        places = m + p * np.arange(k)[:, None] + np.argsort(self.design.order)
        if self.recipe.intercept:
            places = np.hstack([np.arange(m).reshape(k, -1), places])
        return places if k == 1 else np.delete(places, self.reference, axis=0)

    def reported(self, parameters: Floats) -> Floats:
        """Turn (..., parameters) into (..., equations, terms), in the columns' own units."""
        family = make_family(self.rows.n_classes, self.rows.ordered)
        m, k, stacked = family.n_intercepts, family.n_scores, parameters.shape[:-1]
        intercepts = parameters[..., :m]
        coef = parameters[..., m:].reshape(*stacked, k, self.recipe.n_columns)
        if k > 1:
            intercepts = intercepts - intercepts[..., [self.reference]]
            coef = coef - coef[..., [self.reference], :]
        intercepts = intercepts - (coef @ self.design.centre) @ family.intercept_map.T
        flat = coef.reshape(*stacked, k * self.recipe.n_columns)
        return np.concatenate([intercepts, flat], axis=-1)[..., self.places]
