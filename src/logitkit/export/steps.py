"""A query as a chain of steps, each of which adds named columns to the one before."""

import json
import re
from collections.abc import Callable, Sequence
from math import isnan
from typing import Any
from unicodedata import category

from sqlglot import exp

from logitkit._utils.errors import InputError
from logitkit._utils.version import __version__
from logitkit.export.dialects import ENGINES
from logitkit.options import Label

Sql = Any  # An expression. Their common class has another name in each era of SQLGlot.
_RAW = "raw"
# Unicode's letters, marks, numbers, connectors, dashes and spaces.
_NAME_CATEGORIES = ("L", "M", "N", "Pc", "Pd", "Zs")
# Engines limit the depth of an expression and the arguments of a function.
_GROUP = 50


def quoted(name: str) -> exp.Identifier:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} cannot be a name in SQL.")
    return exp.Identifier(this=name, quoted=True)


class Steps:
    """Its own names are plain and numbered, so that no user's name can clash or be cut short."""

    def __init__(self, table: Sequence[str], dialect: str) -> None:
        if not 0 < len(table) <= 3:
            raise InputError("table must be a name, with a schema and a catalog at most.")
        self._table, self._dialect = table, dialect
        self._steps: list[list[Sql]] = [[]]
        self._indices: dict[str, int] = {}
        self._read: dict[str, str] = {}

    def raw_column(self, name: str) -> exp.Column:
        """SQLite would take an unknown name for text, were it not qualified."""
        return exp.Column(this=self._legal(name, self._read), table=exp.to_identifier(_RAW))

    def _legal(self, name: str, taken: dict[str, str]) -> exp.Identifier:
        """With an underscore for each character that the engine forbids in a column's name."""
        if (symbols := ENGINES[self._dialect].name_symbols) is None:
            return quoted(name)
        legal = "".join(
            own if own in symbols or category(own).startswith(_NAME_CATEGORIES) else "_"
            for own in name
        )
        if (other := taken.setdefault(legal.lower(), name)) != name:
            raise InputError(
                f"On {self._dialect}, {other!r} and {name!r} would both be the column {legal!r}. "
                "Rename one in the data."
            )
        return quoted(legal)

    def add(self, name: str, value: Sql) -> exp.Column:
        """It goes in the first step that has all the columns which it uses."""
        used = (self._indices[own.name] for own in value.find_all(exp.Column) if not own.table)
        index = max(used, default=-1) + 1
        slug = re.sub("[^a-z0-9]+", "_", name.lower())[:24].strip("_")
        alias = f"{slug if slug[:1].isalpha() else 'x' + slug}_{len(self._indices) + 1}"
        self._indices[alias] = index
        self._steps += [[]] * (index == len(self._steps))
        self._steps[index].append(exp.Alias(this=value, alias=exp.to_identifier(alias)))
        return exp.Column(this=exp.to_identifier(alias))

    def query(self, outputs: dict[str, Sql]) -> str:
        self._check_limits(outputs)
        parts = dict(zip(("this", "db", "catalog"), map(quoted, self._table[::-1]), strict=False))
        source = exp.Table(**parts, alias=exp.TableAlias(this=exp.to_identifier(_RAW)))
        prefix = "stage" if self._table[-1].lower().startswith("step") else "step"
        taken: dict[str, str] = {}
        aliases = [
            exp.Alias(this=value, alias=self._legal(name, taken)) for name, value in outputs.items()
        ]
        final = exp.Select(expressions=aliases)
        for number, columns in enumerate(self._steps, start=1):
            step = exp.Select(expressions=[exp.Star()] * (number > 1) + columns)
            step = step.from_(source, copy=False)
            if (limit := ENGINES[self._dialect].fence) is not None:
                step = step.limit(limit, copy=False).offset(0, copy=False)
            final = final.with_(name := f"{prefix}_{number}", as_=step, copy=False)
            source = exp.to_table(name)
        header = f"-- A logistic regression, written by logitkit {__version__}.\n"
        if ENGINES[self._dialect].fence is not None:
            header += "-- LIMIT and OFFSET drop no row: they have each step worked out only once.\n"
        return header + final.from_(source, copy=False).sql(self._dialect, copy=False, pretty=True)

    def _check_limits(self, outputs: dict[str, Sql]) -> None:
        engine = ENGINES[self._dialect]
        if len(self._indices) > engine.max_columns:
            raise InputError(
                f"The query needs {len(self._indices):,} columns, and {self._dialect} allows "
                f"{engine.max_columns:,}. Use fewer columns or classes, a lasso, or ONNX."
            )
        for name in outputs:
            if len(name.encode()) > engine.max_name_bytes:
                raise InputError(
                    f"{self._dialect} would cut the name {name!r} to {engine.max_name_bytes} "
                    "bytes. Shorten it in the data."
                )


def double(value: float) -> Sql:
    """With an exponent, engines read it as a double and not as a decimal."""
    if isnan(value):
        return exp.Null()
    text = repr(float(value))
    return exp.Literal(
        this=text if "e" in text else f"{text.removesuffix('.0')}e0", is_string=False
    )


def quoted_text(value: str) -> Sql:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the label {value!r}. Remove its NUL character.")
    if "${" in value:  # Spark would put a variable's value there.
        first, _, rest = value.partition("${")
        return exp.Paren(
            this=exp.DPipe(this=quoted_text(first + "$"), expression=quoted_text("{" + rest))
        )
    return exp.Literal.string(value)


def class_label(label: Label) -> Sql:
    return quoted_text(label) if isinstance(label, str) else exp.convert(label)


def grouped(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def case(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    if not branches and otherwise is not None:
        return otherwise
    return exp.Case(ifs=[exp.If(this=test, true=own) for test, own in branches], default=otherwise)


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value.copy(), expression=exp.Null())


def among(value: Sql, options: list[Sql]) -> Sql:
    if len(options) == 1:
        return exp.EQ(this=value.copy(), expression=options[0])
    return exp.In(this=value.copy(), expressions=options)


def from_json(key: Sql, values: dict[Any, float], otherwise: Sql) -> Sql:
    """PostgreSQL would spend minutes compiling thousands of branches."""
    by_text = {
        own if isinstance(own, str) else str(int(own)): float(v) for own, v in values.items()
    }
    table = exp.cast(quoted_text(json.dumps(by_text, ensure_ascii=False)), "JSONB")
    arguments = [table, exp.cast(key, "TEXT")]
    found = exp.cast(exp.Anonymous(this="JSONB_OBJECT_FIELD_TEXT", expressions=arguments), "DOUBLE")
    return exp.Coalesce(this=found, expressions=[otherwise])


def in_groups(join: Callable[[list[Sql]], Sql], values: Sequence[Sql]) -> Sql:
    while len(values) > _GROUP:
        values = [
            grouped(join([*values[at : at + _GROUP]])) for at in range(0, len(values), _GROUP)
        ]
    return join([*values])
