"""Options, their defaults and their checks. Nothing numerical is imported here."""

from logitkit.options.declaring import (
    Options,
    check_choice,
    check_number,
    describe,
    document,
    split_commas,
)
from logitkit.options.keywords import FitKeywords, ReadKeywords
from logitkit.options.solver import (
    MAX_STEPS,
    TOLERANCE,
    GradientDescent,
    Solver,
    StochasticGradientDescent,
    checked_solver,
    textbook_solver,
)
from logitkit.options.table import (
    BY_TERM,
    CLUSTERED,
    DIALECTS,
    LOCAL,
    MAX_CLASSES,
    MULTICLASS,
    SQL_TABLE,
    FitOptions,
    Label,
    ReadOptions,
    check_takes_order,
)

__all__ = [
    "BY_TERM",
    "CLUSTERED",
    "DIALECTS",
    "LOCAL",
    "MAX_CLASSES",
    "MAX_STEPS",
    "MULTICLASS",
    "SQL_TABLE",
    "TOLERANCE",
    "FitKeywords",
    "FitOptions",
    "GradientDescent",
    "Label",
    "Options",
    "ReadKeywords",
    "ReadOptions",
    "Solver",
    "StochasticGradientDescent",
    "check_choice",
    "check_number",
    "check_takes_order",
    "checked_solver",
    "describe",
    "document",
    "split_commas",
    "textbook_solver",
]
