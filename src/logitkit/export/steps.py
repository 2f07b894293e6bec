"""Build a query as a chain of common table expressions (steps), with helpers for SQLGlot nodes."""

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

Sql = Any  # An expression. The name of their base class depends on SQLGlot's version.
_RAW = "raw"
# Unicode's letters, marks, numbers, connectors, dashes and spaces.
_NAME_CATEGORIES = ("L", "M", "N", "Pc", "Pd", "Zs")
# Engines limit the depth of an expression and the arguments of a function.
_MAX_OPERANDS = 50


def quoted(name: str) -> exp.Identifier:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} cannot be a name in SQL.")
    return exp.Identifier(this=name, quoted=True)


class Steps:
    """Each step adds columns to the last. Aliases are short and numbered, so none can clash."""

    def __init__(self, table: Sequence[str], dialect: str) -> None:
        if not 0 < len(table) <= 3:
            raise InputError("table must be a name, with a schema and a catalog at most.")
        self._table, self._dialect = table, dialect
        self._steps: list[list[Sql]] = [[]]
        self._step_of: dict[str, int] = {}
        self._raw_names: dict[str, str] = {}

    def raw_column(self, name: str) -> exp.Column:
        """Refer to an input column. Unqualified, an unknown name would be a string to SQLite."""
        return exp.Column(
            this=self._legal_name(name, self._raw_names), table=exp.to_identifier(_RAW)
        )

    def _legal_name(self, name: str, taken: dict[str, str]) -> exp.Identifier:
        """Quote a column's name, with an underscore for each character that the engine forbids."""
        if (symbols := ENGINES[self._dialect].name_symbols) is None:
            return quoted(name)
        legal = "".join(
            char if char in symbols or category(char).startswith(_NAME_CATEGORIES) else "_"
            for char in name
        )
        if (other := taken.setdefault(legal.lower(), name)) != name:
            raise InputError(
                f"On {self._dialect}, {other!r} and {name!r} would both be the column {legal!r}. "
                "Rename one in the data."
            )
        return quoted(legal)

    def add(self, name: str, value: Sql) -> exp.Column:
        """Add a column to the earliest step that has all its inputs, and return a reference."""
        used = (self._step_of[c.name] for c in value.find_all(exp.Column) if not c.table)
        index = max(used, default=-1) + 1
        slug = re.sub("[^a-z0-9]+", "_", name.lower())[:24].strip("_")
        alias = f"{slug if slug[:1].isalpha() else 'x' + slug}_{len(self._step_of) + 1}"
        self._step_of[alias] = index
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
            exp.Alias(this=value, alias=self._legal_name(name, taken))
            for name, value in outputs.items()
        ]
        final = exp.Select(expressions=aliases)
        for number, columns in enumerate(self._steps, start=1):
            step = exp.Select(expressions=[exp.Star()] * (number > 1) + columns)
            step = step.from_(source, copy=False)
            if (limit := ENGINES[self._dialect].fence_limit) is not None:
                step = step.limit(limit, copy=False).offset(0, copy=False)
            final = final.with_(name := f"{prefix}_{number}", as_=step, copy=False)
            source = exp.to_table(name)
        header = f"-- A logistic regression, written by logitkit {__version__}.\n"
        if ENGINES[self._dialect].fence_limit is not None:
            header += "-- LIMIT and OFFSET drop no row: they have each step worked out only once.\n"
        return header + final.from_(source, copy=False).sql(self._dialect, copy=False, pretty=True)

    def _check_limits(self, outputs: dict[str, Sql]) -> None:
        engine = ENGINES[self._dialect]
        if len(self._step_of) > engine.max_columns:
            raise InputError(
                f"The query needs {len(self._step_of):,} columns, and {self._dialect} allows "
                f"{engine.max_columns:,}. Use fewer columns or classes, a lasso, or ONNX."
            )
        for name in outputs:
            if len(name.encode()) > engine.max_name_bytes:
                raise InputError(
                    f"{self._dialect} would cut the name {name!r} to {engine.max_name_bytes} "
                    "bytes. Shorten it in the data."
                )


def double(value: float) -> Sql:
    """Write a literal with an exponent, so that engines read a double and not a decimal."""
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


def parenthesised(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def case(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    if not branches and otherwise is not None:
        return otherwise
    return exp.Case(
        ifs=[exp.If(this=test, true=then) for test, then in branches], default=otherwise
    )


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value.copy(), expression=exp.Null())


def is_in(value: Sql, options: list[Sql]) -> Sql:
    if len(options) == 1:
        return exp.EQ(this=value.copy(), expression=options[0])
    return exp.In(this=value.copy(), expressions=options)


def json_lookup(key: Sql, values: dict[Any, float], otherwise: Sql) -> Sql:
    """Look `key` up in a JSON object. PostgreSQL takes minutes to compile thousands of branches."""
    by_text = {k if isinstance(k, str) else str(int(k)): float(v) for k, v in values.items()}
    table = exp.cast(quoted_text(json.dumps(by_text, ensure_ascii=False)), "JSONB")
    arguments = [table, exp.cast(key, "TEXT")]
    found = exp.cast(exp.Anonymous(this="JSONB_OBJECT_FIELD_TEXT", expressions=arguments), "DOUBLE")
    return exp.Coalesce(this=found, expressions=[otherwise])


def in_groups(join: Callable[[list[Sql]], Sql], values: Sequence[Sql]) -> Sql:
    while len(values) > _MAX_OPERANDS:
        starts = range(0, len(values), _MAX_OPERANDS)
        values = [parenthesised(join([*values[i : i + _MAX_OPERANDS]])) for i in starts]
    return join([*values])
