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
    descent_solver,
)
from logitkit.options.table import (
    CLUSTERED,
    DIALECTS,
    LOCAL,
    MAX_CLASSES,
    MULTICLASS,
    PER_TERM_DEFAULTS,
    SQL_TABLE,
    FitOptions,
    Label,
    ReadOptions,
    check_takes_order,
)

__all__ = [
    "CLUSTERED",
    "DIALECTS",
    "LOCAL",
    "MAX_CLASSES",
    "MAX_STEPS",
    "MULTICLASS",
    "PER_TERM_DEFAULTS",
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
    "descent_solver",
    "describe",
    "document",
    "split_commas",
]
