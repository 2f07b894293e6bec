"""Expression trees for numeric features, with derivatives. They are data, and cannot run code."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.polynomial import polynomial

from logitkit._utils.arrays import Floats, Integers, Mask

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

# Partial derivatives. The other functions are step functions, whose derivative is zero.
_DERIVATIVES: Mapping[str, Callable[..., tuple[Any, ...]]] = {
    "+": lambda a, b: (1.0, 1.0),
    "-": lambda a, b: (1.0, -1.0),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b**2),
    "**": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "abs": lambda a: (np.sign(a),),
    "cos": lambda a: (-np.sin(a),),
    "exp": lambda a: (np.exp(a),),
    "log": lambda a: (1 / a,),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "maximum": lambda a, b: (a >= b, a < b),
    "minimum": lambda a, b: (a <= b, a > b),
    "sin": lambda a: (np.cos(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
}


@dataclass(slots=True)
class ImputedInputs:
    """The inputs of some rows, with missing values imputed and categoricals coded as levels."""

    n_rows: int
    numbers: dict[str, Floats]
    levels: dict[str, Integers]  # One past the last level means unseen in training.
    missing: dict[str, Mask]  # Only for columns with missing values.
    vectors: Any = None  # A sparse matrix of the features in the design spec's `Vector`.


class Node(Struct, frozen=True, tag_field="is", forbid_unknown_fields=True):
    def evaluate(self, rows: ImputedInputs) -> Any:
        """Return a float for each row, or a scalar if it is the same for all."""
        raise NotImplementedError

    def slope(self, rows: ImputedInputs, column: str) -> Any:
        """Return the derivative with respect to a numeric column."""
        return 0.0

    def nodes(self) -> Iterator["Node"]:
        yield self


class Constant(Node, frozen=True, tag="constant"):
    value: float

    def evaluate(self, rows: ImputedInputs) -> Any:
        return np.float64(self.value)


class Value(Node, frozen=True, tag="value"):
    column: str

    def evaluate(self, rows: ImputedInputs) -> Any:
        return rows.numbers[self.column]

    def slope(self, rows: ImputedInputs, column: str) -> Any:
        return float(column == self.column)


class Missing(Node, frozen=True, tag="missing"):
    column: str

    def evaluate(self, rows: ImputedInputs) -> Any:
        return rows.missing.get(self.column, np.False_) * 1.0


class Lookup(Node, frozen=True, tag="lookup"):
    column: str
    values: list[float]  # One for each level, then one for unseen levels.

    def evaluate(self, rows: ImputedInputs) -> Any:
        return np.take(self.values, rows.levels[self.column])


class Call(Node, frozen=True, tag="call"):
    function: str
    arguments: "list[Expression]"

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS or FUNCTIONS[self.function].nin != len(self.arguments):
            raise ValueError(f"no function {self.function!r} of {len(self.arguments)} arguments")

    def evaluate(self, rows: ImputedInputs) -> Any:
        values = [argument.evaluate(rows) for argument in self.arguments]
        result = FUNCTIONS[self.function](*values)
        if result.dtype == bool:  # A comparison must not hide an undefined argument.
            return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
        return result

    def slope(self, rows: ImputedInputs, column: str) -> Any:
        inner = [argument.slope(rows, column) for argument in self.arguments]
        if self.function not in _DERIVATIVES or not any(map(np.any, inner)):
            return 0.0
        values = [argument.evaluate(rows) for argument in self.arguments]
        outer = _DERIVATIVES[self.function](*values)
        return sum(np.where(du == 0, 0.0, du * df) for du, df in zip(inner, outer, strict=True))

    def nodes(self) -> Iterator[Node]:
        yield self
        for argument in self.arguments:
            yield from argument.nodes()


class Piecewise(Node, frozen=True, tag="piecewise"):
    """Piece i, which includes its upper break, is a polynomial in `argument - origins[i]`."""

    argument: "Expression"
    breaks: list[float]
    origins: list[float]
    coefficients: list[list[float]]  # For each piece, from the constant up.

    def __post_init__(self) -> None:
        lengths = {len(each) for each in self.coefficients}
        is_sorted = self.breaks == sorted(self.breaks)
        fits = len(self.breaks) + 1 == len(self.origins) == len(self.coefficients)
        if not (fits and is_sorted and len(lengths) == 1 and min(lengths) > 0):
            raise ValueError("the pieces of a polynomial are inconsistent")

    def evaluate(self, rows: ImputedInputs) -> Any:
        return self._horner(rows, np.transpose(self.coefficients))

    def slope(self, rows: ImputedInputs, column: str) -> Any:
        inner = self.argument.slope(rows, column)
        if not np.any(inner):
            return 0.0
        return inner * self._horner(rows, polynomial.polyder(np.transpose(self.coefficients)))

    def _horner(self, rows: ImputedInputs, by_power: Floats) -> Any:
        values = self.argument.evaluate(rows)
        pieces = np.searchsorted(self.breaks, values) if self.breaks else 0
        distances = values - np.take(self.origins, pieces)
        result = 0.0 * distances
        for coefficients in by_power[::-1]:
            result = result * distances + coefficients[pieces]
        return result

    def nodes(self) -> Iterator[Node]:
        yield self
        yield from self.argument.nodes()


Expression = Constant | Value | Missing | Lookup | Call | Piecewise
