"""Apply a recipe's inputs and expressions to rows, in training and in prediction alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data.cells import Table, check_columns
from logitkit.data.columns import Column, read_numbers
from logitkit.data.labels import as_spelled
from logitkit.data.missing_codes import without_codes
from logitkit.errors import BadRows, InputError
from logitkit.features.expressions import Expression, Prepared, Value
from logitkit.features.inputs import LevelFinder, NumberInput
from logitkit.features.notices import Notices
from logitkit.features.observations import Columns
from logitkit.features.recipe import Recipe
from logitkit.threads import in_parallel


class Replay:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._finders = {known.column: LevelFinder(known) for known in recipe.labels}

    def inputs(
        self, names: Sequence[str], other_numbers: Sequence[str] = (), hint: str = ""
    ) -> tuple[list[str], list[str]]:
        """The columns read from a table with these names, and those of them to leave as text."""
        numbers, labels = [*self.recipe.number_inputs, *other_numbers], [*self.recipe.label_inputs]
        check_columns(numbers + labels, names, ", which the model needs", hint)
        return numbers + labels, labels + [
            k.column for k in self.recipe.numbers if k.decimal == ","
        ]

    def read(
        self, table: Table, other: NumberInput | None = None, faults: list[BadRows] | None = None
    ) -> Columns:
        """Each column is read as the kind that it was in training.

        With a list of `faults`, cells that cannot be read are noted there, and become missing.
        """
        names, as_text = self.inputs(table.names, [other.column] if other else [], table.hint)
        numbers = [*self.recipe.numbers, *filter(None, [other])]
        if self.recipe.vector is not None and table.vectors is None:
            raise InputError("This model has numbered features, so give it an svmlight file.")
        n_rows, cells = table.read(names, as_text)

        def read(place: int) -> tuple[Column, list[BadRows]]:
            own = cells[place]
            if place >= len(numbers):
                return as_spelled(own), []
            known = numbers[place]
            if known.decimal and not own.is_decimal_given:
                own = replace(own, decimal=known.decimal)
            own, found = without_codes(own, known.missing_values or None), list[BadRows]()
            while True:
                try:
                    return read_numbers(own, known.kind == "date"), found
                except BadRows as fault:
                    if faults is None:
                        raise
                    found.append(fault)
                    own = replace(own, series=own.series.clone().scatter(fault.rows, None))

        results = list(in_parallel(read, range(len(cells))))
        if faults is not None:
            faults += [fault for _, found in results for fault in found]
        columns = [column for column, _ in results]
        vectors = table.vectors
        if self.recipe.vector is not None and (numbering := self.recipe.vector.numbering):
            vectors = numbering.renumbered(vectors, table.zero_based)
        elif vectors is not None and table.zero_based is False:
            raise InputError("This model's file does not say how its features count. Fit it again.")
        return Columns.of(n_rows, columns, vectors, table.first_row)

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
        if (vector := self.recipe.vector) is not None:
            rows.vectors = vector.selected(columns.vectors)
        return rows

    def numeric_factors(self, rows: Prepared, columns: Columns) -> dict[str, list[Floats]]:
        return {
            name: [evaluate(expression, name, rows, columns) for expression in factor.columns]
            for name, factor in self.recipe.numerics.items()
        }

    def notices(self, columns: Columns, rows: Prepared, is_whole: bool = True) -> Notices:
        """Parts of a table are read one by one, so they also say how they were read."""
        found = Notices()
        for number in self.recipe.numbers:
            given = columns.numbers[number.column]
            if given.is_percent != number.is_percent and not np.isnan(given.values).all():
                found.other_percent[number.column] = columns.n_rows
            limits = number.limits if number.column in self.recipe.value_columns else None
            if limits is not None and (n_far := _count_far(rows.numbers[number.column], *limits)):
                found.out_of_range[number.column] = n_far
                found.limits[number.column] = limits
            if not is_whole:
                has_point = given.kind == "number" and bool((given.values[:1000] % 1 > 0).any())
                signs = {"decimal mark": given.decimal or "." * has_point, "unit": given.unit}
                found.conventions |= {(number.column, k): own for k, own in signs.items() if own}
        missing = {c.name: c.missing for c in columns.numbers.values() if c.missing is not None}
        found.filled.update({name: int(m.sum()) for name, m in (missing | rows.missing).items()})
        for known in self.recipe.labels:
            if (unseen := rows.levels[known.column] == known.unseen).any():
                column = columns.labels[known.column]
                labels = {column.labels[code] for code in np.unique(column.codes[unseen])}
                found.add_unseen(known.column, int(unseen.sum()), labels)
        return found


def _count_far(values: Floats, low: float, high: float) -> int:
    """Beyond the training range by more than its width, or negative where none was."""
    low, high = max(2 * low - high, 0 if low >= 0 else -np.inf), 2 * high - low
    extremes = values.tolist() if len(values) < 2 else (values.min(), values.max())
    if all(low <= own <= high for own in extremes):
        return 0
    return int(np.count_nonzero((values < low) | (values > high)))


def evaluate(expression: Expression, name: str, rows: Prepared, columns: Columns) -> Floats:
    if isinstance(expression, Value):
        return rows.numbers[expression.column]
    with np.errstate(all="ignore"):
        values = np.broadcast_to(expression.evaluate(rows), rows.n_rows)
    check_defined(name, np.isfinite(values), columns)
    return values


def check_defined(name: str, defined: Mask, columns: Columns) -> None:
    if not defined.all():
        raise BadRows(
            f"{name} is undefined or infinite in {columns.name_rows(~defined)}. Correct or remove "
            "them, or use a transform that covers them, such as log1p for zeros.",
            np.flatnonzero(~defined),
            name,
            f"{name} is undefined or infinite",
        )
