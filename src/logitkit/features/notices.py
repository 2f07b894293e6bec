"""What was assumed in scoring some rows, and which of them could not be scored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Self

from logitkit.errors import DataNotice, InputError, counted, named_rows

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
