"""Build a design spec's factors from a parsed formula. Any syntax not listed here is refused."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from inspect import signature
from typing import Any, Literal

from logitkit._utils.errors import InputError, listing, suggestion
from logitkit.columns.categorical import find_label
from logitkit.design.dataset import Dataset
from logitkit.design.learn.bases import BASES, Basis, Sample
from logitkit.design.spec.expressions import (
    FUNCTIONS,
    Call,
    Constant,
    Expression,
    Lookup,
    Missing,
    Value,
)
from logitkit.design.spec.terms import Categorical, DesignSpec, Factor, Numeric
from logitkit.formula import ParsedFactor

# The type that a factor needs a column to have. With "either", it is inferred from the content.
Use = Literal["number", "label", "either"]

_OPERATORS: Mapping[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.BitAnd: "and", ast.Or: "or", ast.BitOr: "or",
}  # fmt: skip
_CATEGORY = ("C", "factor")
_TREATMENT = ("Treatment", "contr.treatment")
_REFERENCE_KEYWORDS = ("reference", "ref", "base", "contr", "contrasts")
_NAMED_FUNCTIONS = [name for name in FUNCTIONS if name.isidentifier() and name not in ("and", "or")]
_CALLABLE = {*_NAMED_FUNCTIONS, *BASES, *_CATEGORY, "I", "c", "days", "missing"}


def uses(node: ast.AST, whole: bool = True) -> Iterator[tuple[str, Use]]:
    """Yield each column that a factor reads, and the type that it needs."""
    match node:
        case ast.Name(column):
            yield column, "either" if whole else "number"
        case ast.Call(ast.Name(function), [ast.Name(column), *_]) if function in _CATEGORY:
            yield column, "label"
        case ast.Call(ast.Name("missing"), [ast.Name(column)]):
            yield column, "either"
        case ast.Compare(ast.Name(column), _, [other]) if _text_labels(other):
            yield column, "label"
        case ast.Call(ast.Name(function), [first, *_]) if function in BASES:
            yield from uses(first, whole=False)
        case ast.Call(ast.Name(function)) if function.removeprefix("np.") not in _CALLABLE:
            raise _unsupported_error(node)
        case ast.Call(_, arguments):
            for argument in arguments:
                yield from uses(argument, whole=False)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from uses(child, whole=False)


def columns_of(factors: Iterable[ParsedFactor]) -> list[str]:
    return [name for factor in factors for name, _ in uses(factor.tree)]


def indicator_columns(factors: Iterable[ParsedFactor]) -> list[str]:
    """Return the column named in each missing()."""
    calls = (n for factor in factors for n in ast.walk(factor.tree) if isinstance(n, ast.Call))
    markers = (call for call in calls if getattr(call.func, "id", "") == "missing")
    return [name for call in markers for name, _ in uses(call)]


def value_columns(factors: Iterable[ParsedFactor]) -> list[str]:
    """Return the columns whose values are used, and not just whether they are missing."""
    factors = list(factors)
    return list(Counter(columns_of(factors)) - Counter(indicator_columns(factors)))


def _items(node: ast.expr) -> list[ast.expr]:
    match node:
        case (
            ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(ast.Name("c"), items, [])
        ):
            return items
    return [node]


def _text_labels(node: ast.expr) -> list[str]:
    items = _items(node)
    texts = [i.value for i in items if isinstance(i, ast.Constant) and isinstance(i.value, str)]
    return texts if len(texts) == len(items) else []


class FactorBuilder:
    """Builds factors. `categories` are the columns that are categorical without C().

    With no `rows`, as for a target, nothing can be learnt. If `lenient`, a level that the rows lack
    matches nothing and is not used as the reference.
    """

    def __init__(
        self, inputs: DesignSpec, categories: set[str], rows: Dataset | None, lenient: bool = False
    ) -> None:
        self._inputs, self._rows, self._categoricals = inputs, rows, inputs.categorical_inputs
        self._categories, self._lenient = categories, lenient

    def factor(self, parsed: ParsedFactor) -> Factor:
        match parsed.tree:
            case ast.Name(column) if column in self._categories:
                return Categorical(parsed.name, column, 0)
            case ast.Call(ast.Name(function), [ast.Name(column), *rest], keywords) if (
                function in _CATEGORY
            ):
                reference = self._reference(parsed.name, column, rest, keywords)
                return Categorical(parsed.name, column, max(reference, 0))
            case ast.Call(ast.Name(function), [_, *_]) as call if function in BASES:
                return Numeric(parsed.name, *self._basis(function, call))
        return Numeric(parsed.name, [self.expression(parsed.tree)])

    def _basis(self, function: str, call: ast.Call) -> Basis:
        name = ast.unparse(call)
        if self._rows is None:
            raise InputError(f"In a target, {name} would change with the rows. Use fixed numbers.")
        sample = Sample.of(self.expression(call.args[0]), name, self._inputs, self._rows)
        try:
            given = signature(BASES[function]).bind(
                sample,
                *map(_literal, call.args[1:]),
                **{k.arg or "": _literal(k.value) for k in call.keywords},
            )
        except (TypeError, ValueError) as error:
            settings = listing(list(signature(BASES[function]).parameters)[1:]) or "nothing more"
            raise InputError(
                f"Cannot use {name}. After its column it takes {settings}, as plain values."
            ) from error
        try:
            return BASES[function](*given.args, **given.kwargs)
        except InputError as error:
            raise InputError(f"Cannot use {name}. {error}") from error

    def _reference(
        self, name: str, column: str, arguments: list[ast.expr], keywords: list[ast.keyword]
    ) -> int:
        advice = f"Choose a reference as in C({column}, 'level')."
        if unknown := [k.arg for k in keywords if k.arg not in _REFERENCE_KEYWORDS]:
            raise InputError(f"Cannot use {name}: there is no keyword {unknown[0]}. {advice}")
        match [*arguments, *(k.value for k in keywords)]:
            case []:
                return 0
            case [ast.Constant(int(number))] if keywords and keywords[0].arg == "base":
                return self._numbered_level(name, column, number, number - 1)
            case [ast.Constant(label)]:
                return self._level(column, label)
            case [ast.UnaryOp(ast.USub(), ast.Constant(int(size) | float(size)))]:
                return self._level(column, -size)
            case [ast.Call(ast.Name("contr.treatment"), [ast.Constant(int(number))], [])]:
                is_count = number == len(self._categoricals[column].levels)
                return self._numbered_level(name, column, number, 0 if is_count else -1)
            case [ast.Call(ast.Name(function), inner, named)] if function in _TREATMENT:
                return self._reference(name, column, inner, named)
        raise InputError(f"Cannot use {name}. {advice}")

    def _numbered_level(self, name: str, column: str, number: int, index_in_r: int) -> int:
        """formulaic takes the number for a label, and R for a position or a count of levels."""
        known = self._categoricals[column]
        if self._lenient or not 0 <= index_in_r < len(known.levels):
            return self._level(column, number)
        if find_label(number, known.levels, known.kind) not in (None, index_in_r):
            in_r = known.levels[index_in_r]
            raise InputError(
                f"{name} compares with {in_r!r} in R, and with {number} in Python. Name the "
                f"reference itself, not its position or base, as in C({column}, {in_r!r})."
            )
        return index_in_r

    def _level(self, column: str, label: Any) -> int:
        known = self._categoricals[column]
        index = find_label(label, known.levels, known.kind)
        if index is not None:
            return index
        if self._lenient:
            return -1
        if find_label(label, known.pooled, known.kind) is not None:
            raise InputError(
                f"The label {label!r} of {column!r} is rare, and so pooled. Set rare to 0."
            )
        hint = suggestion(str(label), known.levels)
        raise InputError(f"Column {column!r} has no label {label!r}. {hint}")

    def expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name(column):
                return Value(column)
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e308:
                return Constant(float(value))
            case ast.UnaryOp(ast.UAdd(), operand) | ast.Call(ast.Name("I"), [operand], []):
                return self.expression(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return Call("*", [Constant(-1.0), self.expression(operand)])
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return Call("==", [self.expression(operand), Constant(0.0)])
            case ast.Compare(ast.UnaryOp(ast.Invert())):
                raise InputError(
                    f"In {ast.unparse(node)}, it is unclear how far ~ reaches. Write not, with "
                    "parentheses around what it denies."
                )
            case ast.Compare(ast.Name(column), [test], [other]) if _text_labels(other):
                return self._membership(node, column, test, _text_labels(other))
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [other]) if _items(other):
                if isinstance(left, ast.BinOp) or isinstance(other, ast.Name | ast.BinOp):
                    raise InputError(
                        f"R and Python read {ast.unparse(node)} differently. Put any arithmetic "
                        "inside its own I(), and list the values, as in I(I(a + b) in [3, 4])."
                    )
                tested = self.expression(left)
                matches = [Call("==", [tested, self.expression(item)]) for item in _items(other)]
                return Call(
                    ">" if isinstance(test, ast.In) else "==", [_sum(matches), Constant(0.0)]
                )
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _OPERATORS
            ):
                return Call(_OPERATORS[type(sign)], [self.expression(left), self.expression(right)])
            case ast.BoolOp(sign, operands):
                parts = map(self.expression, operands)
                return reduce(lambda a, b: Call(_OPERATORS[type(sign)], [a, b]), parts)
            case ast.Call(ast.Name("missing"), [ast.Name(column)], []):
                return Missing(column)
            case ast.Call(ast.Name("days"), [ast.Name(column)], []):
                if self._inputs.numeric_inputs[column].kind == "number":
                    raise InputError(f"days({column}) needs dates or durations, not numbers.")
                return Value(column)
            case ast.Call(ast.Name(function), [_, *_]) as call if function in BASES:
                if len(columns := self._basis(function, call)[0]) == 1:
                    return columns[0]
                raise InputError(
                    f"{ast.unparse(call)} has several columns, so it must be a term itself."
                )
            case ast.Call(ast.Name(function), arguments, []):
                name = function.removeprefix("np.")
                if name in _NAMED_FUNCTIONS and FUNCTIONS[name].nin == len(arguments):
                    return Call(name, [self.expression(argument) for argument in arguments])
        raise _unsupported_error(node)

    def _membership(
        self, node: ast.expr, column: str, test: ast.cmpop, labels: list[str]
    ) -> Lookup:
        if not isinstance(test, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            raise _unsupported_error(node)
        indices = {self._level(column, label) for label in labels}
        wanted = isinstance(test, ast.Eq | ast.In)
        size = self._categoricals[column].unseen + 1
        return Lookup(column, [float((index in indices) == wanted) for index in range(size)])


def _sum(terms: Sequence[Expression]) -> Expression:
    """Sum by halves, so that a long list does not nest deeply."""
    half = len(terms) // 2
    return Call("+", [_sum(terms[:half]), _sum(terms[half:])]) if half else terms[0]


def _literal(node: ast.expr) -> Any:
    """Evaluate a number or a list of numbers, as Python or R writes them."""
    match node:
        case ast.Name("TRUE" | "FALSE" as word):
            return word == "TRUE"
        case ast.Name("Inf"):
            return 1e300
        case ast.UnaryOp(ast.USub(), ast.Name("Inf")):
            return -1e300
        case ast.Call(ast.Name("c"), items, []) | ast.List(items):
            return list(map(_literal, items))
    return ast.literal_eval(node)


def _unsupported_error(node: ast.expr) -> InputError:
    if ast.unparse(node).startswith("relevel("):
        remedy = "Choose a reference as in C(group, 'level')."
    elif ast.unparse(node).startswith("offset("):
        remedy = "Name the column in the option offset."
    elif ast.unparse(node).startswith("cbind("):
        remedy = "Put the events on the left, and name the column of trials in the option trials."
    else:
        remedy = (
            "It allows arithmetic and comparisons inside I(), C() of a column, and the functions "
            f"{listing(sorted([*_NAMED_FUNCTIONS, *BASES, 'days', 'missing']), 30)}."
        )
    return InputError(f"A formula cannot use {ast.unparse(node)}. {remedy}")
