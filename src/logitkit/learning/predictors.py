"""The rows and terms of a table that has no target, for a pipeline."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.data.cells import Table
from logitkit.errors import InputError
from logitkit.families.binomial import Binomial
from logitkit.features.dataset import Dataset
from logitkit.features.observations import Observations
from logitkit.learning import screening
from logitkit.learning.formula_text import encoded
from logitkit.learning.interpreting import predictors, read_cells
from logitkit.learning.recipes import Plan
from logitkit.learning.terms import choose_formula, with_named_markers_kept, with_names_split
from logitkit.options import FitOptions


def gather_predictors(
    table: Table, text: str | None, options: FitOptions, y: Any
) -> tuple[Plan, Dataset, dict[str, str]]:
    """Also return the columns left out, and why."""
    options = with_names_split(options, table.names)
    # A stand-in for the target lets the formula and the table be read as they are for a fit.
    target = "_" * (1 + max(map(len, table.names), default=0))
    if text is not None and "~" in encoded(text := text.strip().removeprefix("~")):
        raise InputError("Give only the right side of the formula, and X without the target.")
    whole = None if text is None else f"{target} ~ {text}"
    options = replace(options, target=target if text is None else None)
    formula = choose_formula([*table.names, target], whole, options, table.index_names)
    options = with_named_markers_kept(options, formula)
    n_rows, cells = read_cells(table, list(formula.pieces()), options)
    columns, categories, left_out = predictors(formula, cells, n_rows, options, text is None)
    if y is not None and len(np.ravel(y)) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(np.ravel(y))}."
        )
    rows = Dataset.of(Observations(columns, np.zeros(n_rows, np.int8), Binomial(), None, None))
    if text is None:
        rows, formula = screening.without_constants(rows, formula, left_out)
    return Plan.of(formula, categories, options), rows, left_out
