"""The left side of a formula, which may be an expression such as I(delay > 15)."""

import ast
from dataclasses import replace

import numpy as np
import polars as pl

from logitkit.data.cells import Cells
from logitkit.data.number_text import MISSING_LABELS
from logitkit.features.expressions import Expression
from logitkit.features.observations import Columns
from logitkit.features.recipe import Recipe
from logitkit.features.replay import Replay, check_defined
from logitkit.learning.formula import Piece
from logitkit.learning.inputs import Gap, label_input, number_input
from logitkit.learning.lowering import Lowering, uses
from logitkit.learning.reading import read_columns


def target_cells(
    piece: Piece, cells: dict[str, Cells], n_rows: int, case: str | None, lenient: bool = True
) -> Cells:
    """Work out a left side such as I(delay > 15), which is missing wherever an input is.

    Unless `lenient`, each label that it names must be among these cells.
    """
    if isinstance(piece.tree, ast.Name):
        return cells[piece.name]
    expression, inputs, columns = lowered_target(piece, cells, n_rows, case, lenient)
    rows = Replay(inputs).prepare(columns)
    with np.errstate(all="ignore"):
        values = np.array(np.broadcast_to(expression.evaluate(rows), n_rows), dtype=float)
    is_missing = np.any([np.zeros(n_rows, bool), *rows.missing.values()], axis=0)
    check_defined(piece.name, np.isfinite(values) | is_missing, columns)
    values[is_missing] = np.nan
    return Cells(piece.name, pl.Series(values), first_row=columns.first_row)


def lowered_target(
    piece: Piece, cells: dict[str, Cells], n_rows: int, case: str | None, lenient: bool
) -> tuple[Expression, Recipe, Columns]:
    # As in any target, NA is missing, unless the expression takes it for a label.
    texts = (str(node.value) for node in ast.walk(piece.tree) if isinstance(node, ast.Constant))
    if not (is_target := not any(text.lower() in {*MISSING_LABELS, "."} for text in texts)):
        cells = {n: replace(c, missing_values=c.missing_values or ()) for n, c in cells.items()}
    columns, categories = read_columns(uses(piece.tree), cells, n_rows, case, (), is_target)
    numbers = [number_input(column, 0.0) for column in columns.numbers.values()]
    labels = [label_input(c, c.totals(), case == "merge", Gap()) for c in columns.labels.values()]
    inputs = Recipe(numbers, labels, [], False)
    return Lowering(inputs, categories, None, lenient).expression(piece.tree), inputs, columns
