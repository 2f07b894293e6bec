"""Apply a recipe's inputs and expressions to rows, in training and in prediction alike."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.features.expressions import Expression, Prepared, Value
from logitkit.features.inputs import LevelFinder
from logitkit.features.observations import Columns
from logitkit.features.recipe import Numeric, Recipe


class Replay:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._finders = {known.column: LevelFinder(known) for known in recipe.labels}

    def prepare(self, columns: Columns) -> Prepared:
        rows = Prepared(columns.n_rows, {}, {}, {})
        for number in self.recipe.numbers:
            values = columns.numbers[number.column]
            rows.numbers[number.column] = number.filled(values)
            if values.missing is not None:
                rows.missing[number.column] = values.missing
        for known in self.recipe.labels:
            labels = columns.labels[known.column]
            levels = labels.recoded(self._finders[known.column].places(labels))
            if (missing := replace(labels, codes=levels).missing) is not None:
                rows.missing[known.column] = missing
                levels = np.where(missing, np.int32(known.fill), levels)
            rows.levels[known.column] = levels
        return rows

    def numeric_factors(self, rows: Prepared, columns: Columns) -> dict[str, list[Floats]]:
        factors = {f.name: f for f in self.recipe.factors() if isinstance(f, Numeric)}
        return {
            name: [evaluate(expression, name, rows, columns) for expression in factor.columns]
            for name, factor in factors.items()
        }


def evaluate(expression: Expression, name: str, rows: Prepared, columns: Columns) -> Floats:
    if isinstance(expression, Value):
        return rows.numbers[expression.column]
    with np.errstate(all="ignore"):
        values = np.broadcast_to(expression.evaluate(rows), rows.n_rows)
    if not (defined := np.isfinite(values)).all():
        raise InputError(
            f"{name} is undefined or infinite in {columns.name_rows(~defined)}. Correct or remove "
            "them, or use a transform that covers them, such as log1p for zeros."
        )
    return values
