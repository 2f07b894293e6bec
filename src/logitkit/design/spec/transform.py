"""Transform rows by a design spec, in training and prediction, and report surprises in new data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from typing import Self

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.errors import BadRows, DataNotice, InputError, counted, named_rows
from logitkit._utils.threads import in_parallel
from logitkit.columns.categorical import factorize
from logitkit.columns.raw import Table, check_columns
from logitkit.columns.types import Column, read_numeric, without_codes
from logitkit.design.dataset import Columns
from logitkit.design.spec.expressions import Expression, ImputedInputs, Value
from logitkit.design.spec.inputs import LevelFinder, NumericInput
from logitkit.design.spec.terms import DesignSpec

_N_SHOWN = 5


@dataclass
class Notices:
    """Counts, by column, of problems in data to predict. Partitions are combined with +=."""

    percent_mismatch: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    out_of_range: Counter[str] = field(default_factory=Counter)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # Their training ranges.
    # By column and reason, the number of rows and the first few of them.
    unscored: dict[tuple[str | None, str], tuple[int, list[int]]] = field(default_factory=dict)
    # The decimal mark and the unit that each number was read with.
    conventions: dict[tuple[str, str], str] = field(default_factory=dict)

    def add_unseen(self, column: str, n_rows: int, labels: set[str]) -> None:
        self.unseen[column] += n_rows
        self.examples[column] = nsmallest(_N_SHOWN + 1, labels.union(self.examples.get(column, ())))

    def add_unscored(self, column: str | None, reason: str, n_rows: int, rows: list[int]) -> None:
        before, first = self.unscored.get((column, reason), (0, []))
        self.unscored[column, reason] = before + n_rows, sorted(first + rows)[:_N_SHOWN]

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
        self.percent_mismatch += other.percent_mismatch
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
        for column, n_rows in self.percent_mismatch.items():
            message = f"{column} has % signs in only one of training and this data."
            yield DataNotice(f"{message} 12% is read as 12, not 0.12.", "percent", column, n_rows)
        for column, n_rows in self.filled.items():
            message = f"Missing values were filled as in training: {column} ({n_rows:,})."
            yield DataNotice(message, "filled", column, n_rows)
        for column, n_rows in self.unseen.items():
            labels = self.examples[column]
            shown = ", ".join(map(repr, labels[:_N_SHOWN])) + " and more" * (len(labels) > _N_SHOWN)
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
        """Return the columns to read from a table with `names`, and those to leave as text."""
        categoricals = [*self.spec.categorical_inputs]
        needed = [*self.spec.numeric_inputs, *other_numbers, *categoricals]
        check_columns(needed, names, ", which the model needs", hint)
        return needed, categoricals + [k.column for k in self.spec.numbers if k.decimal == ","]

    def read(
        self, table: Table, other: NumericInput | None = None, faults: list[BadRows] | None = None
    ) -> Columns:
        """Read each column as the type that it had in training.

        If a list of `faults` is given, unreadable cells are recorded there and become missing.
        """
        names, as_text = self.inputs(table.names, [other.column] if other else [], table.hint)
        numbers = [*self.spec.numbers, *filter(None, [other])]
        if self.spec.vector is not None and table.vectors is None:
            raise InputError("This model has numbered features, so give it an svmlight file.")
        n_rows, raw_columns = table.read(names, as_text)

        def read(index: int) -> tuple[Column, list[BadRows]]:
            raw = raw_columns[index]
            if index >= len(numbers):
                return factorize(raw), []
            known = numbers[index]
            if known.decimal and not raw.is_decimal_given:
                raw = replace(raw, decimal=known.decimal)
            raw, found = without_codes(raw, known.missing_values or None), list[BadRows]()
            while True:
                try:
                    return read_numeric(raw, known.kind == "date"), found
                except BadRows as fault:
                    if faults is None:
                        raise
                    found.append(fault)
                    raw = replace(raw, series=raw.series.clone().scatter(fault.rows, None))

        results = list(in_parallel(read, range(len(raw_columns))))
        if faults is not None:
            faults += [fault for _, found in results for fault in found]
        columns = [column for column, _ in results]
        vectors = table.vectors
        if self.spec.vector is not None and (numbering := self.spec.vector.numbering):
            vectors = numbering.renumbered(vectors, table.zero_based)
        elif vectors is not None and table.zero_based is False:
            raise InputError("This model's file does not say how its features count. Fit it again.")
        return Columns.of(n_rows, columns, vectors, table.first_row)

    def prepare(self, columns: Columns) -> ImputedInputs:
        rows = ImputedInputs(columns.n_rows, {}, {}, {})
        for number in self.spec.numbers:
            values = columns.numbers[number.column]
            rows.numbers[number.column] = number.filled(values)
            if values.missing is not None:
                rows.missing[number.column] = values.missing
        for known in self.spec.categoricals:
            column = columns.categoricals[known.column]
            levels = column.recoded(self._finders[known.column].indices(column))
            if (missing := replace(column, codes=levels).missing) is not None:
                rows.missing[known.column] = missing
                levels = np.where(missing, np.int32(known.fill), levels)
            rows.levels[known.column] = levels
        if (vector := self.spec.vector) is not None:
            rows.vectors = vector.selected(columns.vectors)
        return rows

    def numeric_factors(self, rows: ImputedInputs, columns: Columns) -> dict[str, list[Floats]]:
        return {
            name: [evaluate(expression, name, rows, columns) for expression in factor.columns]
            for name, factor in self.spec.numerics.items()
        }

    def notices(self, columns: Columns, rows: ImputedInputs, is_whole: bool = True) -> Notices:
        """Collect notices. A partition also records its decimal marks and units, for comparison."""
        found = Notices()
        for number in self.spec.numbers:
            given = columns.numbers[number.column]
            if given.is_percent != number.is_percent and not np.isnan(given.values).all():
                found.percent_mismatch[number.column] = columns.n_rows
            limits = number.limits if number.column in self.spec.value_columns else None
            if limits is not None and (n_far := _count_far(rows.numbers[number.column], *limits)):
                found.out_of_range[number.column] = n_far
                found.limits[number.column] = limits
            if not is_whole:
                has_point = given.kind == "number" and bool((given.values[:1000] % 1 > 0).any())
                signs = {"decimal mark": given.decimal or "." * has_point, "unit": given.unit}
                found.conventions |= {(number.column, k): v for k, v in signs.items() if v}
        missing = {c.name: c.missing for c in columns.numbers.values() if c.missing is not None}
        found.filled.update({name: int(m.sum()) for name, m in (missing | rows.missing).items()})
        for known in self.spec.categoricals:
            if (unseen := rows.levels[known.column] == known.unseen).any():
                column = columns.categoricals[known.column]
                labels = {column.levels[code] for code in np.unique(column.codes[unseen])}
                found.add_unseen(known.column, int(unseen.sum()), labels)
        return found


def _count_far(values: Floats, low: float, high: float) -> int:
    """Count values beyond the training range by more than its width, or newly negative."""
    low, high = max(2 * low - high, 0 if low >= 0 else -np.inf), 2 * high - low
    extremes = values.tolist() if len(values) < 2 else (values.min(), values.max())
    if all(low <= value <= high for value in extremes):
        return 0
    return int(np.count_nonzero((values < low) | (values > high)))


def evaluate(expression: Expression, name: str, rows: ImputedInputs, columns: Columns) -> Floats:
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
