"""Each option of `fit`, with its default and its help, once. Nothing numerical is imported here."""

from collections.abc import Collection, Sequence
from dataclasses import Field, dataclass, field, fields
from math import inf, nan
from numbers import Real
from typing import Any, Self

from logitkit.errors import InputError, listing, suggestion

MAX_CLASSES = 1000
SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")

Label = bool | int | float | str


def _option(default: Any, group: str, help: str, choices: Sequence[str] = ()) -> Any:
    return field(default=default, metadata={"group": group, "help": help, "choices": choices})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    encoding: str | None = _option(None, "Text files", "The encoding, if it is not recognised.")
    delimiter: str | None = _option(
        None, "Text files", "The character between cells, or 'tab', if it is not recognised."
    )
    decimal: str | None = _option(
        None, "Text files", "The decimal mark, where a number like 1,234 is ambiguous.", (".", ",")
    )

    @classmethod
    def checked(cls, **given: Any) -> Self:
        declared = {option.name: option for option in fields(cls)}
        for name, value in given.items():
            if name not in declared:
                raise InputError(f"There is no option {name!r}. {suggestion(name, [*declared])}")
            choices = declared[name].metadata["choices"]
            if choices and value is not declared[name].default:
                check_choice(name, value, choices)
        return cls(**given)


@dataclass(frozen=True, kw_only=True)
class FitOptions(ReadOptions):
    target: str | None = _option(None, "Columns", "The column to predict from all the others.")
    exclude: Sequence[str] = _option((), "Columns", "Columns to leave out.")
    categorical: Sequence[str] = _option(
        (), "Columns", "Columns to treat as categories, whatever they look like."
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

    positive: Label | None = _option(None, "Classes", "The event, of two classes.")
    multiclass: str = _option(
        "multinomial", "Classes", "The model for three or more classes.", ("multinomial", "ordinal")
    )
    reference: Label | None = _option(
        None, "Classes", "The class that the others are compared with."
    )
    order: Sequence[Label] = _option((), "Classes", "Ordinal classes, from lowest to highest.")

    level: float = _option(0.95, "Estimation", "The confidence level of intervals.")
    solver: str = _option("auto", "Estimation", "How to find the optimum.")

    def __post_init__(self) -> None:
        for name in "exclude", "categorical", "order":
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))
        check_number("level", self.level, above=0, below=1)
        check_choice("solver", self.solver, SOLVERS)
        if self.order and self.multiclass != "ordinal":
            raise InputError("order ranks ordinal classes. Add multiclass='ordinal', or remove it.")
        if self.reference is not None and self.multiclass != "multinomial":
            raise InputError(f"With multiclass={self.multiclass!r} no class is the reference.")


def describe(option: "Field[Any]") -> str:
    choices = option.metadata["choices"]
    return str(option.metadata["help"]) + (f" One of {listing(choices)}." if choices else "")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, Label) else tuple(value)


def split_commas(items: Sequence[Any], known: Collection[str]) -> list[str]:
    """Read "a,b" as two items, unless that is itself a known name."""
    texts = [str(item).strip() for item in items]
    return [part.strip() for t in texts for part in ([t] if t in known else t.split(","))]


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
