"""A model as a SQL query or an ONNX graph that scores raw rows."""

from collections.abc import Sequence
from typing import Any

from logitkit._utils.errors import needing
from logitkit.model import as_model
from logitkit.options import DIALECTS, SQL_TABLE, check_choice
from logitkit.options.declaring import many, text


def to_sql(
    model: Any,
    table: str | Sequence[str] = SQL_TABLE,
    dialect: str = DIALECTS[0],
    keep: str | Sequence[str] = (),
) -> str:
    """One query that gives each row of `table` its `prediction` and each `probability_<class>`.

    `model` comes from `fit` or `load`, or is a fitted estimator. Dots in `table` part a schema from
    a name, unless the parts are given as a list. The columns in `keep` are passed through.
    """
    check_choice("dialect", dialect := "postgres" if dialect == "postgresql" else dialect, DIALECTS)
    with needing("export"):
        from logitkit.export.sql import query

    parts = many(text)("table", table.split(".") if isinstance(table, str) else table)
    return query(as_model(model), parts, dialect, list(many(text)("keep", keep or ())))


def to_onnx(model: Any) -> Any:
    """An `onnx.ModelProto`: an input for each column, and `prediction` and `probabilities`."""
    with needing("export"):
        from logitkit.export.graph import graph

    return graph(as_model(model))
