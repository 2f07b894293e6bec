"""Options, their defaults and their checks. Nothing numerical is imported here."""

from logitkit.options.checks import check_choice, check_number, split_commas
from logitkit.options.declaring import Options, describe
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
    DIALECTS,
    LOCAL,
    MAX_CLASSES,
    MULTICLASS,
    FitOptions,
    Label,
    ReadOptions,
)

__all__ = [
    "DIALECTS",
    "LOCAL",
    "MAX_CLASSES",
    "MAX_STEPS",
    "MULTICLASS",
    "TOLERANCE",
    "FitOptions",
    "GradientDescent",
    "Label",
    "Options",
    "ReadOptions",
    "Solver",
    "StochasticGradientDescent",
    "check_choice",
    "check_number",
    "checked_solver",
    "describe",
    "split_commas",
    "textbook_solver",
]
