"""The stand-ins that were used in scoring some rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Self

from logitkit.errors import InputError, counted

_SHOWN = 5


@dataclass
class Notices:
    """Each count is by column. Those of several parts add up."""

    other_percent: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    # The decimal mark and the unit that each number was read with.
    conventions: dict[tuple[str, str], str] = field(default_factory=dict)

    def add_unseen(self, column: str, n_rows: int, labels: set[str]) -> None:
        self.unseen[column] += n_rows
        self.examples[column] = nsmallest(_SHOWN + 1, labels.union(self.examples.get(column, ())))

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
        return self

    def __iter__(self) -> Iterator[str]:
        for column in self.other_percent:
            yield f"{column} has % signs in only one of training and this data."
        if self.other_percent:
            yield "12% is read as 12, not 0.12."
        if self.filled:
            counts = ", ".join(f"{name} ({count:,})" for name, count in self.filled.items())
            yield f"Missing values were filled as in training: {counts}."
        for column, n_rows in self.unseen.items():
            labels = self.examples[column]
            shown = ", ".join(map(repr, labels[:_SHOWN])) + " and more" * (len(labels) > _SHOWN)
            yield (
                f"{column} has a label not seen in training in {counted(n_rows, 'row')}: {shown}. "
                "Such rows get the column's average effect."
            )
