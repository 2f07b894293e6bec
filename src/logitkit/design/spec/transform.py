"""Apply a recipe's inputs and expressions to rows, in training and in prediction alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from typing import Self

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import BadRows, DataNotice, InputError, counted, named_rows
from logitkit._utils.threads import in_parallel
from logitkit.columns.categorical import as_spelled
from logitkit.columns.raw import Table, check_columns
from logitkit.columns.types import Column, read_numeric, without_codes
from logitkit.design.dataset import Columns
from logitkit.design.spec.expressions import Expression, Prepared, Value
from logitkit.design.spec.inputs import LevelFinder, NumericInput
from logitkit.design.spec.terms import DesignSpec

_SHOWN = 5


@dataclass
class Notices:
    """Each count is by column. Those of several parts add up."""

    other_percent: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    out_of_range: Counter[str] = field(default_factory=Counter)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # Of those, in training.
    # By column and reason, the number of rows and the first few of them.
    unscored: dict[tuple[str | None, str], tuple[int, list[int]]] = field(default_factory=dict)
    # The decimal mark and the unit that each number was read with.
    conventions: dict[tuple[str, str], str] = field(default_factory=dict)

    def add_unseen(self, column: str, n_rows: int, labels: set[str]) -> None:
        self.unseen[column] += n_rows
        self.examples[column] = nsmallest(_SHOWN + 1, labels.union(self.examples.get(column, ())))

    def add_unscored(self, column: str | None, reason: str, n_rows: int, rows: list[int]) -> None:
        before, first = self.unscored.get((column, reason), (0, []))
        self.unscored[column, reason] = before + n_rows, sorted(first + rows)[:_SHOWN]

    @property
    def n_unscored(self) -> int:
        return sum(n_rows for n_rows, _ in self.unscored.values())

    def __iadd__(self, other: Self) -> Self:
        for (column, kind), sign in other.conventions.items():
            if (earlier := self.conventions.setdefault((column, kind), sign)) != sign:
                remedy = "Set decimal" if kind == "decimal mark" else "Write it in one unit"
                raise InputError(
                    f"Column {column!r} has the {kind} {earlier!r} in some rows, and {sign!r} in "
                    f"later ones. {remedy}."
                )
        self.other_percent += other.other_percent
        self.filled += other.filled
        for column, n_rows in other.unseen.items():
            self.add_unseen(column, n_rows, set(other.examples[column]))
        self.out_of_range += other.out_of_range
        self.limits |= other.limits
        for cause, rows in other.unscored.items():
            self.add_unscored(*cause, *rows)
        return self

    def __iter__(self) -> Iterator[DataNotice]:
        for (name, reason), (n_rows, first) in self.unscored.items():
            message = f"No score for {named_rows(first, n_rows)}: {reason}."
            yield DataNotice(message, "unscored", name, n_rows)
        for column, n_rows in self.other_percent.items():
            message = f"{column} has % signs in only one of training and this data."
            yield DataNotice(f"{message} 12% is read as 12, not 0.12.", "percent", column, n_rows)
        for column, n_rows in self.filled.items():
            message = f"Missing values were filled as in training: {column} ({n_rows:,})."
            yield DataNotice(message, "filled", column, n_rows)
        for column, n_rows in self.unseen.items():
            labels = self.examples[column]
            shown = ", ".join(map(repr, labels[:_SHOWN])) + " and more" * (len(labels) > _SHOWN)
            message = (
                f"{column} has a label not seen in training in {counted(n_rows, 'row')}: {shown}. "
                "Such rows get the column's average effect."
            )
            yield DataNotice(message, "unseen", column, n_rows)
        for column, n_rows in self.out_of_range.items():
            low, high = self.limits[column]
            message = (
                f"{column} is far outside its training range, {low:,.6g} to {high:,.6g}, in "
                f"{counted(n_rows, 'row')}. Those scores are extrapolations."
            )
            yield DataNotice(message, "out_of_range", column, n_rows)


class Transform:
    def __init__(self, spec: DesignSpec) -> None:
        self.spec = spec
        self._finders = {known.column: LevelFinder(known) for known in spec.categoricals}

    def inputs(
        self, names: Sequence[str], other_numbers: Sequence[str] = (), hint: str = ""
    ) -> tuple[list[str], list[str]]:
        """The columns read from a table with these names, and those of them to leave as text."""
        numbers, labels = (
            [*self.spec.numeric_inputs, *other_numbers],
            [*self.spec.categorical_inputs],
        )
        check_columns(numbers + labels, names, ", which the model needs", hint)
        return numbers + labels, labels + [k.column for k in self.spec.numbers if k.decimal == ","]

    def read(
        self, table: Table, other: NumericInput | None = None, faults: list[BadRows] | None = None
    ) -> Columns:
        """Each column is read as the kind that it was in training.

        With a list of `faults`, cells that cannot be read are noted there, and become missing.
        """
        names, as_text = self.inputs(table.names, [other.column] if other else [], table.hint)
        numbers = [*self.spec.numbers, *filter(None, [other])]
        if self.spec.vector is not None and table.vectors is None:
            raise InputError("This model has numbered features, so give it an svmlight file.")
        n_rows, cells = table.read(names, as_text)

        def read(index: int) -> tuple[Column, list[BadRows]]:
            own = cells[index]
            if index >= len(numbers):
                return as_spelled(own), []
            known = numbers[index]
            if known.decimal and not own.is_decimal_given:
                own = replace(own, decimal=known.decimal)
            own, found = without_codes(own, known.missing_values or None), list[BadRows]()
            while True:
                try:
                    return read_numeric(own, known.kind == "date"), found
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
        if self.spec.vector is not None and (numbering := self.spec.vector.numbering):
            vectors = numbering.renumbered(vectors, table.zero_based)
        elif vectors is not None and table.zero_based is False:
            raise InputError("This model's file does not say how its features count. Fit it again.")
        return Columns.of(n_rows, columns, vectors, table.first_row)

    def prepare(self, columns: Columns) -> Prepared:
        rows = Prepared(columns.n_rows, {}, {}, {})
        for number in self.spec.numbers:
            values = columns.numbers[number.column]
            rows.numbers[number.column] = number.filled(values)
            if values.missing is not None:
                rows.missing[number.column] = values.missing
        for known in self.spec.categoricals:
            labels = columns.categoricals[known.column]
            levels = labels.recoded(self._finders[known.column].indices(labels))
            if (missing := replace(labels, codes=levels).missing) is not None:
                rows.missing[known.column] = missing
                levels = np.where(missing, np.int32(known.fill), levels)
            rows.levels[known.column] = levels
        if (vector := self.spec.vector) is not None:
            rows.vectors = vector.selected(columns.vectors)
        return rows

    def numeric_factors(self, rows: Prepared, columns: Columns) -> dict[str, list[Floats]]:
        return {
            name: [evaluate(expression, name, rows, columns) for expression in factor.columns]
            for name, factor in self.spec.numerics.items()
        }

    def notices(self, columns: Columns, rows: Prepared, is_whole: bool = True) -> Notices:
        """Parts of a table are read one by one, so they also say how they were read."""
        found = Notices()
        for number in self.spec.numbers:
            given = columns.numbers[number.column]
            if given.is_percent != number.is_percent and not np.isnan(given.values).all():
                found.other_percent[number.column] = columns.n_rows
            limits = number.limits if number.column in self.spec.value_columns else None
            if limits is not None and (n_far := _count_far(rows.numbers[number.column], *limits)):
                found.out_of_range[number.column] = n_far
                found.limits[number.column] = limits
            if not is_whole:
                has_point = given.kind == "number" and bool((given.values[:1000] % 1 > 0).any())
                signs = {"decimal mark": given.decimal or "." * has_point, "unit": given.unit}
                found.conventions |= {(number.column, k): own for k, own in signs.items() if own}
        missing = {c.name: c.missing for c in columns.numbers.values() if c.missing is not None}
        found.filled.update({name: int(m.sum()) for name, m in (missing | rows.missing).items()})
        for known in self.spec.categoricals:
            if (unseen := rows.levels[known.column] == known.unseen).any():
                column = columns.categoricals[known.column]
                labels = {column.levels[code] for code in np.unique(column.codes[unseen])}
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
