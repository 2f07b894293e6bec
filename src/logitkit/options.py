"""Each option of `fit`, with its default and its help, once. Nothing numerical is imported here."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import Field, dataclass, field, fields
from math import inf, nan
from numbers import Integral, Real
from typing import Any, Self

from logitkit.errors import InputError, listing, suggestion

MAX_CLASSES = 1000
SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
MULTICLASS = ("multinomial", "ordinal", "ovr", "cascade")

Label = bool | int | float | str


def _name(option: str, value: Any) -> str:
    if not isinstance(value, str | Integral):
        raise InputError(f"{option} takes the name of a column, not a {type(value).__name__}.")
    return str(value).strip()


def _label(option: str, value: Any) -> Any:
    if hasattr(value, "__len__") and not isinstance(value, str):
        raise InputError(f"{option} takes one label, not a {type(value).__name__}.")
    return value


def _text(option: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{option} must be text, not {value!r}.")
    return value


@dataclass(frozen=True)
class _Many:
    each: Callable[[str, Any], Any]

    def __call__(self, option: str, values: Any) -> tuple[Any, ...]:
        is_many = isinstance(values, Iterable) and not isinstance(values, str)
        return tuple(self.each(option, value) for value in (values if is_many else [values]))


def _number(**limits: float) -> Callable[[str, Any], float]:
    def read(option: str, value: Any) -> float:
        check_number(option, value, **limits)
        return float(value)

    return read


def _option(
    default: Any,
    group: str,
    help: str,
    read: Callable[[str, Any], Any] | Sequence[Any] = _name,
    flag: Any = str,
) -> Any:
    """`read` checks and converts a value, or lists the choices. `flag` is its type in a shell."""
    flag = list[str] if isinstance(read, _Many) else flag
    return field(
        default=default, metadata={"group": group, "help": help, "read": read, "flag": flag}
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    encoding: str | None = _option(
        None, "Text files", "The encoding, if it is not recognised.", _text
    )
    delimiter: str | None = _option(
        None, "Text files", "The character between cells, or 'tab', if it is not recognised.", _text
    )
    decimal: str | None = _option(
        None, "Text files", "The decimal mark, where a number like 1,234 is ambiguous.", (".", ",")
    )

    @classmethod
    def checked(cls, **given: Any) -> Self:
        declared = {option.name: option for option in fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in declared:
                raise InputError(f"There is no option {name!r}. {suggestion(name, [*declared])}")
            if value is None:
                continue
            if callable(read := declared[name].metadata["read"]):
                value = read(name, value)
            else:
                check_choice(name, value, read)
            values[name] = value
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class FitOptions(ReadOptions):
    target: str | None = _option(None, "Columns", "The column to predict from all the others.")
    exclude: Sequence[str] = _option((), "Columns", "Columns to leave out.", _Many(_name))
    categorical: Sequence[str] = _option(
        (), "Columns", "Columns to treat as categories, whatever they look like.", _Many(_name)
    )
    weights: str | None = _option(
        None, "Columns", "Row weights. Whole numbers are frequencies; others get robust errors."
    )
    offset: str | None = _option(None, "Columns", "A column to add to the log-odds as it is.")
    missing: str = _option(
        "impute", "Columns", "What to do with missing predictors.", ("impute", "drop", "error")
    )
    case: str | None = _option(
        None, "Columns", "What to do with labels that differ only in case.", ("merge", "keep")
    )

    positive: Label | None = _option(None, "Classes", "The event, of two classes.", _label)
    multiclass: str = _option(
        "multinomial", "Classes", "The model for three or more classes.", ("multinomial", "ordinal")
    )
    reference: Label | None = _option(
        None, "Classes", "The class that the others are compared with.", _label
    )
    order: Sequence[Label] = _option(
        (), "Classes", "Ordinal classes, from lowest to highest.", _Many(_label)
    )

    level: float = _option(
        0.95, "Estimation", "The confidence level of intervals.", _number(above=0, below=1), float
    )
    solver: str = _option("auto", "Estimation", "How to find the optimum.", SOLVERS)

    def __post_init__(self) -> None:
        if self.order and self.multiclass != "ordinal":
            raise InputError("order ranks ordinal classes. Add multiclass='ordinal', or remove it.")
        if self.reference is not None and self.multiclass != "multinomial":
            raise InputError(f"With multiclass={self.multiclass!r} no class is the reference.")


def describe(option: "Field[Any]") -> str:
    read = option.metadata["read"]
    return str(option.metadata["help"]) + ("" if callable(read) else f" One of {listing(read)}.")


def split_commas(items: Sequence[Any], known: Collection[str]) -> list[str]:
    """Read "a,b" as two items, unless that is itself a known name."""
    texts = [str(item).strip() for item in items]
    return [part.strip() for t in texts for part in ([t] if t in known else t.split(","))]


def check_solver(solver: object) -> None:
    check_choice("solver", solver, SOLVERS)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if (hasattr(value, "__len__") and not isinstance(value, str)) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 12)}, not {value!r}.")


def check_number(name: str, value: object, **limits: float) -> None:
    """Limits are named `above`, `at_least`, `below` and `at_most`."""
    if isinstance(value, float | int | Real):
        number = float(value)
        within = limits.get("at_least", -inf) <= number <= limits.get("at_most", inf)
        if within and number > limits.get("above", -inf) and not number >= limits.get("below", nan):
            return
    wanted = " and ".join(f"{word.replace('_', ' ')} {limit:g}" for word, limit in limits.items())
    raise InputError(f"{name} must be a number {wanted}, not {value!r}.")
