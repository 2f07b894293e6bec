"""Small pieces of SQL. Every text of a user's becomes a literal here."""

import json
from collections.abc import Callable, Sequence
from math import isnan
from typing import Any

from sqlglot import exp

from logitkit.errors import InputError
from logitkit.export.steps import Sql
from logitkit.options import Label

# Engines limit the depth of an expression and the arguments of a function.
_GROUP = 50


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
