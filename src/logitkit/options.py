"""Each option of `fit`, with its default and its help, once. Nothing numerical is imported here."""

from collections.abc import Sequence
from math import inf
from numbers import Real

from logitkit.errors import InputError, listing

MAX_CLASSES = 1000
SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if hasattr(value, "__len__") and not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 12)}, not {value!r}.")


def check_number(
    name: str, value: object, above: float = -inf, at_least: float = -inf, at_most: float = inf
) -> None:
    if (
        isinstance(value, float | int | Real)
        and above < float(value)
        and at_least <= float(value) <= at_most
    ):
        return
    limits = {"above": above, "at least": at_least, "at most": at_most}
    wanted = " and ".join(
        f"{words} {limit:g}" for words, limit in limits.items() if abs(limit) < inf
    )
    raise InputError(f"{name} must be a number {wanted}, not {value!r}.")
