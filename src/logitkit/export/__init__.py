"""Export a model as a SQL query or an ONNX graph that scores raw rows."""

from collections.abc import Sequence
from typing import Any

from logitkit._utils.errors import needing
from logitkit.model import as_model
from logitkit.options import DIALECTS, SQL_TABLE, check_choice
from logitkit.options.declaring import many, text

__all__ = ["to_onnx", "to_sql"]


def to_sql(
    model: Any,
    table: str | Sequence[str] = SQL_TABLE,
    dialect: str = DIALECTS[0],
    keep: str | Sequence[str] = (),
) -> str:
    """Export a model as one SQL query that scores raw rows.

    The query includes imputation, levels, transforms and interactions. It needs the ``export``
    extra.

    Parameters
    ----------
    model : Model or estimator
        A model from `fit` or `load`, or a fitted logitkit estimator.
    table : str or sequence of str, default="data"
        The table to score. Dots separate catalog, schema and name, unless these come as a list.
    dialect : str, default="duckdb"
        One of "duckdb", "sqlite", "postgres", "mysql", "spark", "bigquery" and "snowflake".
    keep : str or sequence of str, default=()
        Columns to pass through, such as a key. SQL does not promise to keep the rows' order.

    Returns
    -------
    str
        A query that returns the `keep` columns, ``prediction`` and each ``probability_<class>``.
        The last two are NULL where a term is undefined.

    Examples
    --------
    >>> import sqlite3
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> query = logitkit.to_sql(model, table="loans", dialect="sqlite")
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE loans AS SELECT 30 AS Age, 'yes' AS Records")
    >>> prediction, p_good, p_bad = database.execute(query).fetchone()
    >>> prediction, round(p_bad, 2)
    ('bad', 0.61)
    >>> database.close()
    """
    check_choice("dialect", dialect := "postgres" if dialect == "postgresql" else dialect, DIALECTS)
    with needing("export"):
        from logitkit.export.sql import query

    parts = many(text)("table", table.split(".") if isinstance(table, str) else table)
    return query(as_model(model), parts, dialect, list(many(text)("keep", keep or ())))


def to_onnx(model: Any) -> Any:
    """Export a model as an ONNX graph that scores raw rows.

    The graph includes imputation, levels, transforms and interactions. It needs the ``export``
    extra.

    Parameters
    ----------
    model : Model or estimator
        A model from `fit` or `load`, or a fitted logitkit estimator.

    Returns
    -------
    onnx.ModelProto
        A graph with an input of shape (n_samples,) for each column, as doubles or strings. A
        model of a sparse matrix has the one input ``features``. The outputs are ``prediction``,
        of shape (n_samples,), and ``probabilities``, of shape (n_samples, n_classes).

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> graph = logitkit.to_onnx(model).graph
    >>> [tensor.name for tensor in graph.input]
    ['Age', 'Records']
    >>> [tensor.name for tensor in graph.output]
    ['prediction', 'probabilities']
    """
    with needing("export"):
        from logitkit.export.graph import graph

    return graph(as_model(model))
