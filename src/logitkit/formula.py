"""Parse a model formula into terms and factors, with limits on its size.

Only formulaic's parser is used, because its evaluator would run arbitrary code.
"""

import ast
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from logitkit._utils.errors import InputError

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`(?P<quoted>(?:[^`]|``)*)`|\bas\.(?:factor|numeric)(?=\()"""
    r"""|(?P<word>[^\W\d]\w*)"""
    r"|[(){}]|&&?|\|\|?|!=?|\^|%in%"
)
_ENCODED = re.compile(r"_quoted_([0-9a-f]*)_")
# As in R and in pandas' query, these bind more loosely than comparisons.
_FROM_R = {
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
    "!": " not ",
    "%in%": " in ",
    "^": "**",
}
_R_FUNCTIONS = {"as.factor": "factor", "as.numeric": "I"}
_PYTHON_WORDS = "and", "or", "not", "in", "True", "False", "None"
MAX_LENGTH = 50_000
MAX_DEPTH = 30
MAX_WRITTEN_TERMS = 2_000
MAX_EXPANDED_TERMS = 50_000


@dataclass(frozen=True, slots=True)
class ParsedFactor:
    """One factor as written, such as `log(age)`. Each Name in the tree is a column's name."""

    name: str
    tree: ast.expr = field(compare=False)

    @classmethod
    def column(cls, name: str) -> "ParsedFactor":
        return cls(name, ast.Name(name))

    @classmethod
    def missing_indicator(cls, column: str) -> "ParsedFactor":
        return cls(f"missing({column})", ast.Call(ast.Name("missing"), [ast.Name(column)], []))

    @classmethod
    def expression(cls, text: str) -> "ParsedFactor":
        return cls(text, _parse_expression(text))


@dataclass(frozen=True, slots=True)
class Formula:
    response: ParsedFactor
    terms: list[tuple[ParsedFactor, ...]]  # Main effects, then interactions by degree, as in R.
    intercept: bool = True
    written: Sequence[ParsedFactor] = ()  # Every factor in the text, even if only subtracted.
    has_dot: bool = False

    def factors(self) -> Iterator[ParsedFactor]:
        return iter(dict.fromkeys(factor for term in self.terms for factor in term))


@lru_cache(16)  # A simulation fits one formula many times, and parsing is a third of a small fit.
def parse_formula(text: str, columns: tuple[str, ...]) -> Formula:
    """Parse a formula in which a dot stands for `columns`."""
    from formulaic.parser import DefaultFormulaParser

    _check_length(text)
    _check_complexity(plain := encoded(text, reads_r=True))
    try:
        parser = DefaultFormulaParser()
        context = {"__formulaic_variables_available__": [*map(identifier_of, columns)]}
        lexed = list(parser.get_tokens_from_formula(plain, context=context))
        for token in lexed:  # The parser tells factors apart by their text alone.
            is_name = token.kind.value == "name"
            old = token.token
            token.token = identifier_of(decoded_name(old)) if is_name else decoded(old)
        _check_expansion(tree := parser.get_ast_from_tokens(lexed, context=context), len(columns))
        parsed = parser.get_terms_from_ast(tree, context=context)
        tokens = [(token.token, token.kind.value) for token in lexed]
    except InputError:
        raise
    except RecursionError as error:
        raise _nesting_error() from error
    except Exception as error:  # The parser has no one kind of error for bad text.
        message = f"{error.msg} in {error.text}" if isinstance(error, SyntaxError) else str(error)
        reason = (decoded(message) or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot read the formula: {reason}. Write it like 'y ~ age + C(group)', with "
            "backquotes around names that hold spaces or signs, and comparisons inside I()."
        ) from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if left is None or right is None or text.rstrip().endswith("~"):
        raise InputError(
            f"A formula has the form 'target ~ terms', unlike {text!r}. "
            "To predict a column from all the others, give it as the target."
        )
    if isinstance(left, tuple) or isinstance(right, tuple):
        raise InputError("A formula cannot have parts divided by '|'. Join the terms with '+'.")
    for (name, kind), (sign, _) in pairwise(tokens):
        if kind in ("name", "python") and sign in ("^", "**"):
            base = decoded(name)
            raise InputError(f"{base}{sign}2 means only {base} in a formula. Write I({base} ** 2).")
    if ("in", "operator") in tokens:
        raise InputError("In place of a %in% b, write a:b, or b / a for a term of b as well.")
    _check_intercept(tokens)
    responses = [factor for term in left for factor in _factors_of(term)]
    if len(responses) != 1:
        raise InputError("The left side of a formula must be one column, or one I(...) expression.")
    terms = [_factors_of(term) for term in right]
    written = [
        ParsedFactor.column(decoded_name(name)) if kind == "name" else ParsedFactor.expression(name)
        for name, kind in tokens
        if kind in ("name", "python")
    ]
    has_dot = any(name.endswith(".") and kind == "operator" for name, kind in tokens)
    ordered = sorted(filter(None, terms), key=len)
    return Formula(responses[0], ordered, () in terms, written, has_dot)


def _check_intercept(tokens: list[tuple[str, str]]) -> None:
    """Refuse a -1 in parentheses, where R removes the intercept but the parser keeps it."""
    depth = 0
    for (sign, kind), following in pairwise(tokens):
        depth += (kind == "context") * (1 if sign in "([" else -1)
        if depth and kind == "operator" and sign.endswith("-") and following == ("1", "value"):
            raise InputError("Remove the intercept outside any parentheses, as in 'y ~ x + z - 1'.")


def _factors_of(term: Any) -> tuple[ParsedFactor, ...]:
    factors = []
    for factor in term.factors:
        if factor.eval_method.value == "lookup":
            factors.append(ParsedFactor.column(decoded_name(factor.expr)))
        elif factor.eval_method.value == "python":
            factors.append(ParsedFactor.expression(factor.expr))
        elif factor.expr != "1":
            raise InputError(
                f"Arithmetic in a formula goes inside I(), as in I({factor.expr} * x)."
            )
    return tuple(factors)


def _parse_expression(text: str) -> ast.expr:
    class Names(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Name(decoded_name(node.id))

        def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
            """A dot is part of a name, as in R's Sepal.Length or in np.log."""
            start = self.visit(node.value)
            return ast.Name(f"{start.id}.{node.attr}") if isinstance(start, ast.Name) else node

    try:
        tree: ast.expr = Names().visit(ast.parse(encoded(text), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {text} in the formula: {error}.") from error
    level = [tree]
    for _ in range(2 * MAX_DEPTH):
        children = (child for node in level for child in ast.iter_child_nodes(node))
        level = [child for child in children if isinstance(child, ast.expr)]
    if level:
        raise _nesting_error()
    return tree


def encoded(text: str, reads_r: bool = False) -> str:
    """Replace each name with a plain identifier. With `reads_r`, also translate R's operators."""
    are_calls: list[bool] = []

    def replaced(token: re.Match[str]) -> str:
        before = text[token.start() - 1 : token.start()]
        if token["quoted"] is not None:
            return identifier_of(token["quoted"].replace("``", "`").strip())
        if word := token["word"]:
            return word if word in _PYTHON_WORDS or before == "." else identifier_of(word)
        if token[0] in _R_FUNCTIONS:
            return _R_FUNCTIONS[token[0]]
        if token[0] in "({":
            are_calls.append(token[0] == "{" or before.isalnum())
        elif token[0] in ")}":
            del are_calls[-1:]
        return _FROM_R.get(token[0], token[0]) if reads_r and any(are_calls) else token[0]

    return _TOKEN.sub(replaced, text)


def decoded_name(identifier: str) -> str:
    match = _ENCODED.fullmatch(identifier)
    return bytes.fromhex(match[1]).decode(errors="surrogatepass") if match else identifier


def decoded(text: str) -> str:
    """Restore the names in `text`, with backquotes around those that need them."""
    return _ENCODED.sub(lambda match: f"`{decoded_name(match[0]).replace('`', '``')}`", text)


def identifier_of(name: str) -> str:
    """Hex-encode a name, unless both Python and the parser would leave it unchanged."""
    is_word = re.fullmatch(r"[^\W\d]\w*", name) and name.isidentifier()
    is_changed = normalize("NFKC", name) != name or keyword.iskeyword(name) or _ENCODED.search(name)
    if is_word and not is_changed:
        return name
    return f"_quoted_{name.encode(errors='surrogatepass').hex()}_"


def _check_length(text: str, n_operators: int = 0) -> None:
    if len(text) > MAX_LENGTH or n_operators > MAX_WRITTEN_TERMS:
        raise InputError(
            f"A formula may have {MAX_LENGTH:,} characters and {MAX_WRITTEN_TERMS:,} operators. "
            "Write '.' for all other columns."
        )


def _check_complexity(text: str) -> None:
    """Limit the operators and the nesting of `text`, whose names must already be encoded."""
    _check_length("", sum(map(text.count, "+-*:/")))
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_DEPTH:
            raise _nesting_error()


def _nesting_error() -> InputError:
    return InputError(
        f"A formula may nest {MAX_DEPTH} levels deep. Compute part of it as a column."
    )


def _check_expansion(tree: Any, n_columns: int) -> None:
    """Limit the number of products that formulaic would form. Long sums rule out recursion."""
    sizes: dict[int, int] = {}
    nodes = [tree]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        parts = [sizes[id(each)] for each in getattr(node, "args", ())]
        match node.operator.symbol if hasattr(node, "args") else "", parts:
            case ".", _:
                size = n_columns
            case ":", [left, right]:
                size = left * right
            case "*", [left, right]:
                size = left * right + left + right
            case "**" | "^", [left, _]:
                power = str(getattr(node.args[1], "token", ""))
                size = max(left, 2) ** min(int(power[:3]), 64) if power.isdecimal() else left
            case _:
                size = sum(parts) or 1
        if size > MAX_EXPANDED_TERMS:
            raise InputError(
                f"The formula multiplies out to more than {MAX_EXPANDED_TERMS:,} products. "
                "Use fewer interactions."
            )
        sizes[id(node)] = size
