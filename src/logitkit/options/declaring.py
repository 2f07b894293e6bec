"""Declare options as dataclass fields, parse and check their values, and document them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from inspect import Parameter, cleandoc, signature
from math import inf, nan
from numbers import Integral, Real
from typing import Any, Self

from logitkit._utils.errors import InputError, listing, suggestion

# A parser takes an option's name and a value from Python or a shell, and returns it checked.
Parser = Callable[[str, Any], Any]

# A name=value pair ends at the first comma after its value that is not within brackets.
_PAIR = re.compile(r"(.+?(?:=[^=,]+(?=,(?![^(\[]*[)\]]))|$)),?")


def column(option: str, value: Any) -> str:
    if not isinstance(value, str | Integral):
        raise InputError(f"{option} takes the name of a column, not a {type(value).__name__}.")
    return str(value).strip()


def label(option: str, value: Any) -> Any:
    if hasattr(value, "__len__") and not isinstance(value, str):
        raise InputError(f"{option} takes one label, not a {type(value).__name__}.")
    return value


def text(option: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{option} must be text, not {value!r}.")
    return value


def many(parse_item: Parser) -> Parser:
    def parse(option: str, values: Any) -> tuple[Any, ...]:
        is_many = isinstance(values, Iterable) and not isinstance(values, str)
        return tuple(parse_item(option, value) for value in (values if is_many else [values]))

    return parse


def number(*words: str, whole: bool = False, **limits: float) -> Parser:
    """Return a parser of a number within `limits`, or of one of `words`."""

    def parse(option: str, value: Any) -> Any:
        if isinstance(value, str):
            if value in words:
                return value
            with suppress(ValueError):
                value = int(value) if whole else float(value)
        check_number(
            f"{option}, unless {listing(words)}," if words else option, value, whole, **limits
        )
        return int(value) if whole else float(value)

    return parse


def size(option: str, value: Any) -> float:
    """Parse a number of bytes, or text such as 1GB or 512 MiB."""
    if isinstance(value, str):
        if not (
            match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
        ):
            raise InputError(f"{option} must be a size such as '1GB' or '500MB', not {value!r}.")
        power = " kmgt".index(match[2] or " ")
        value = float(match[1]) * (1024 if match[3] else 1000) ** power
    check_number(f"{option}, in bytes or with a unit as in '1GB',", value, at_least=1000)
    return float(value)


def by_term(option: str, values: Any) -> dict[str, float]:
    """Parse a dict of numbers by term, or strings such as age=0 or age=0,income=0."""
    if isinstance(values, Real):
        raise InputError(
            f"{option} takes a number for each term that it names, as in {{'age': 0}}."
        )
    if not isinstance(values, Mapping):
        pairs = (pair for t in many(text)(option, values) for pair in _PAIR.findall(t) or [t])
        values = {name: value for name, _, value in (pair.rpartition("=") for pair in pairs)}
    try:
        return {str(name).strip(): float(value) for name, value in values.items()}
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{option} takes a number for each term that it names: {error}."
        ) from error


def codes_by_column(option: str, values: Any) -> dict[str | None, tuple[str, ...]]:
    """Parse a dict, or strings such as income=-9999,-1. Codes for all columns have the key None."""
    if isinstance(values, Mapping):
        as_tuple = many(label)
        return {
            None if name is None else column(option, name): tuple(map(str, as_tuple(option, codes)))
            for name, codes in values.items()
        }
    codes: dict[str | None, tuple[str, ...]] = {}
    for given in many(label)(option, values):
        name = None
        for item in str(given).split(","):
            before, sign, code = item.rpartition("=")
            name = before.strip() if sign else name
            codes[name] = (*codes.get(name, ()), *filter(None, [code.strip()]))
    return codes


def option(
    default: Any, group: str, help: str, read: Parser | Sequence[Any] = column, flag: Any = str
) -> Any:
    """Declare an option. `read` is its parser or its choices, and `flag` its command-line type."""
    return field(
        default=default, metadata={"group": group, "help": help, "read": read, "flag": flag}
    )


def describe(declared: "Field[Any]") -> str:
    help, read, flag = (declared.metadata[key] for key in ("help", "read", "flag"))
    return help if callable(read) or flag is bool else f"{help} One of {listing(read)}."


@dataclass(frozen=True, kw_only=True)
class Options:
    @classmethod
    def checked(cls, **given: Any) -> Self:
        """Parse and check the given options. None stands for the default."""
        readers = {each.name: each.metadata["read"] for each in fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in readers:
                raise InputError(f"There is no option {name!r}. {suggestion(name, [*readers])}")
            if value is None:
                continue
            if callable(read := readers[name]):
                value = read(name, value)
            else:
                check_choice(name, value, read)
            values[name] = value
        return cls(**values)

    def changed(self, *names: str) -> list[str]:
        """Return those of the named options that are not at their defaults."""
        return [name for name in names if getattr(self, name) != getattr(type(self), name)]


def document(function: Any, options: type[Options]) -> None:
    """Replace a function's **options with the individual options, in signature and docstring."""
    original, shared = signature(function), len(fields(options.__mro__[1]))
    declared = fields(options)[shared:] + fields(options)[:shared]  # Those for reading come last.
    keywords = [Parameter(o.name, Parameter.KEYWORD_ONLY, default=o.default) for o in declared]
    function.__signature__ = original.replace(
        parameters=[*original.parameters.values()][:-1] + keywords
    )
    entries = (f"{each.name} : default={each.default!r}\n    {describe(each)}" for each in declared)
    text = cleandoc(function.__doc__ or "")
    function.__doc__ = re.sub(r"\*\*options\n    .*", lambda _: "\n".join(entries), text)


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
