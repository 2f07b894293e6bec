"""Check an option's value, and name the option if it is wrong."""

from collections.abc import Collection, Sequence
from math import inf, nan
from numbers import Integral, Real
from typing import Any

from logitkit.errors import InputError, listing


def split_commas(items: Sequence[Any], known: Collection[str]) -> list[str]:
    """Read "a,b" as two items, unless that is itself a known name."""
    texts = [str(item).strip() for item in items]
    return [part.strip() for t in texts for part in ([t] if t in known else t.split(","))]


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if (hasattr(value, "__len__") and not isinstance(value, str)) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 12)}, not {value!r}.")


def check_number(name: str, value: object, whole: bool = False, **limits: float) -> None:
    """Limits are named `above`, `at_least`, `below` and `at_most`."""
    if isinstance(value, float | int | Real) and (not whole or isinstance(value, Integral)):
        number = float(value)
        within = limits.get("at_least", -inf) <= number <= limits.get("at_most", inf)
        if within and number > limits.get("above", -inf) and not number >= limits.get("below", nan):
            return
    wanted = " and ".join(f"{word.replace('_', ' ')} {limit:g}" for word, limit in limits.items())
    raise InputError(f"{name} must be a {'whole ' * whole}number {wanted}, not {value!r}.")
