"""Refuse a formula that is too large, before its terms are multiplied out."""

from typing import Any

from logitkit.errors import InputError

MAX_LENGTH = 50_000
MAX_DEPTH = 30
MAX_WRITTEN_TERMS = 2_000
MAX_EXPANDED_TERMS = 50_000


def check_length(text: str, n_operators: int = 0) -> None:
    if len(text) > MAX_LENGTH or n_operators > MAX_WRITTEN_TERMS:
        raise InputError(
            f"A formula may have {MAX_LENGTH:,} characters and {MAX_WRITTEN_TERMS:,} operators. "
            "Write '.' for all other columns."
        )


def check_text(text: str) -> None:
    """Its names must hold no signs."""
    check_length("", sum(map(text.count, "+-*:/")))
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_DEPTH:
            raise too_deep()


def too_deep() -> InputError:
    return InputError(
        f"A formula may nest {MAX_DEPTH} levels deep. Compute part of it as a column."
    )


def check_expansion(tree: Any, n_columns: int) -> None:
    """Bound the products that formulaic would form. The walk is a loop, as sums can be long."""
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
