"""The few primitives that every numeric feature is made of. They are data, and cannot run code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from logitkit.arrays import Floats, Integers, Mask

FUNCTIONS: Mapping[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sin": np.sin,
    "sqrt": np.sqrt,
}


@dataclass(slots=True)
class Prepared:
    """The inputs of some rows, with missing values filled and labels turned into level numbers."""

    n_rows: int
    numbers: dict[str, Floats]
    levels: dict[str, Integers]  # One past the last level means a label not seen in training.
    missing: dict[str, Mask]  # Only for columns that lack values.


class Node(Struct, frozen=True, tag_field="is", tag=str.lower, forbid_unknown_fields=True):
    def evaluate(self, rows: Prepared) -> Any:
        """Return a float for each row, or one for them all."""
        raise NotImplementedError

    def nodes(self) -> Iterator["Node"]:
        yield self


class Constant(Node, frozen=True):
    value: float

    def evaluate(self, rows: Prepared) -> Any:
        return np.float64(self.value)


class Value(Node, frozen=True):
    column: str

    def evaluate(self, rows: Prepared) -> Any:
        return rows.numbers[self.column]


class Missing(Node, frozen=True):
    column: str

    def evaluate(self, rows: Prepared) -> Any:
        return rows.missing.get(self.column, np.False_) * 1.0


class Lookup(Node, frozen=True):
    column: str
    values: list[float]  # One for each level, then one for unseen labels.

    def evaluate(self, rows: Prepared) -> Any:
        return np.take(self.values, rows.levels[self.column])


class Call(Node, frozen=True):
    function: str
    arguments: "list[Expression]"

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS or FUNCTIONS[self.function].nin != len(self.arguments):
            raise ValueError(f"no function {self.function!r} of {len(self.arguments)} arguments")

    def evaluate(self, rows: Prepared) -> Any:
        values = [argument.evaluate(rows) for argument in self.arguments]
        result = FUNCTIONS[self.function](*values)
        if result.dtype == bool:  # A comparison must not hide an undefined argument.
            return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
        return result

    def nodes(self) -> Iterator[Node]:
        yield self
        for argument in self.arguments:
            yield from argument.nodes()


Expression = Constant | Value | Missing | Lookup | Call
