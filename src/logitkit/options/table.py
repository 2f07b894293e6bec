"""The options for reading and fitting: their defaults, their help and which go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, TypedDict

from logitkit._utils.errors import InputError
from logitkit.options.declaring import (
    Options,
    by_term,
    codes_by_column,
    column,
    label,
    many,
    number,
    option,
    size,
    text,
)
from logitkit.options.solver import (
    GradientDescent,
    Solver,
    StochasticGradientDescent,
    checked_solver,
    descent_solver,
)

DIALECTS = ("duckdb", "sqlite", "postgres", "mysql", "spark", "bigquery", "snowflake")
CLUSTERED = ("cluster", "jackknife")  # The values of `cov` that allow for clusters.
LOCAL = "local"
MAX_CLASSES = 1000
SQL_TABLE = "data"
MULTICLASS = ("multinomial", "ordinal", "ovr", "cascade")

# The options that take a value for each term, and the default for a term that is not named.
PER_TERM_DEFAULTS = {"penalty_factors": 1.0, "lower_bounds": -inf, "upper_bounds": inf}

Label = bool | int | float | str
ByTerm = Mapping[str, float] | None

_FILES, _COLUMNS, _CLASSES = "Files", "Columns", "Classes"
_PENALTY, _ESTIMATION, _VALIDATION = "Penalty", "Estimation", "Validation"
_LARGE = "Large data"
_YES_NO = (True, False)
_LIST = list[str]


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    encoding: str | None = option(None, _FILES, "The encoding, if it is not recognised.", text)
    delimiter: str | None = option(
        None,
        _FILES,
        "The character between cells, or 'tab' or 'space', if it is not recognised.",
        text,
    )
    header: bool | None = option(
        None,
        _FILES,
        "Whether the first line names the columns, if that is not recognised.",
        _YES_NO,
        bool,
    )
    header_line: int | None = option(
        None,
        _FILES,
        "The line of the header, if it is not recognised.",
        number(whole=True, at_least=1, at_most=50),
        int,
    )
    sheet: str | None = option(None, _FILES, "The sheet of a workbook, if not the first.", text)
    decimal: str | None = option(
        None, _FILES, "The decimal mark, where a number like 1,234 is ambiguous.", (".", ",")
    )
    zero_based: bool | None = option(
        None,
        _FILES,
        "Whether an svmlight file numbers its features from 0, or from 1.",
        _YES_NO,
        bool,
    )
    memory_limit: float | None = option(
        None, _LARGE, "Stream files that would need more memory than this, as in 1GB.", size
    )
    scheduler: str | None = option(
        None,
        _LARGE,
        f"Work on the Dask cluster at this address, or start one with {LOCAL!r}.",
        text,
    )

    def __post_init__(self) -> None:
        if self.header is False and self.header_line is not None:
            raise InputError("header_line names a header, and header=False denies it. Give one.")


@dataclass(frozen=True, kw_only=True)
class FitOptions(ReadOptions):
    target: str | None = option(None, _COLUMNS, "The column to predict from all the others.")
    exclude: Sequence[str] = option((), _COLUMNS, "Columns to leave out.", many(column), _LIST)
    categorical: Sequence[str] = option(
        (), _COLUMNS, "Columns to treat as categories, whatever they hold.", many(column), _LIST
    )
    weights: str | None = option(None, _COLUMNS, "Row weights.")
    weight_type: Literal["frequency", "sampling"] | None = option(
        None,
        _COLUMNS,
        "Whether weights count identical rows, or scale a sample. Whole numbers need it.",
        ("frequency", "sampling"),
    )
    trials: str | None = option(None, _COLUMNS, "The trials that the target counts events out of.")
    cluster: str | None = option(None, _COLUMNS, "Groups of rows that are not independent.")
    offset: str | None = option(None, _COLUMNS, "A column to add to the log-odds as it is.")
    missing: str = option(
        "auto",
        _COLUMNS,
        "What to do with missing predictors. 'auto' uses the complete rows, or with a penalty "
        "fills the gaps.",
        ("auto", "impute", "drop", "error"),
    )
    missing_values: Mapping[str | None, Sequence[str]] | None = option(
        None,
        _COLUMNS,
        "Codes that mean missing, as in income=-9999. With no name, in every column.",
        codes_by_column,
        _LIST,
    )
    case: str | None = option(
        None, _COLUMNS, "What to do with labels that differ only in case.", ("merge", "keep")
    )
    rare: int | None = option(
        None,
        _COLUMNS,
        "Pool labels with fewer rows, in columns with over 100. If not set, it is 10, but a "
        "column that a formula names is not pooled.",
        number(whole=True, at_least=0),
        int,
    )

    positive: Label | None = option(None, _CLASSES, "The event, of two classes.", label)
    multiclass: str | None = option(
        None, _CLASSES, "The model for three or more classes, if not multinomial.", MULTICLASS
    )
    reference: Label | None = option(
        None, _CLASSES, "The class that the others are compared with.", label
    )
    order: Sequence[Label] = option(
        (), _CLASSES, "The classes from lowest to highest, or a cascade's.", many(label), _LIST
    )

    C: float | str | None = option(
        None, _PENALTY, "The inverse strength, or 'cv' to choose it.", number("cv", above=0)
    )
    l1_ratio: float = option(
        0.0, _PENALTY, "From 0 for ridge to 1 for lasso.", number(at_least=0, at_most=1), float
    )
    standardize: bool = option(
        True, _PENALTY, "Let the penalty and gradient descent see scaled columns.", _YES_NO, bool
    )
    scaling: str = option(
        "standard", _PENALTY, "To unit variance, or to a range of 1.", ("standard", "minmax")
    )
    penalty_factors: ByTerm = option(
        None, _PENALTY, "Multiply some terms' penalties, as in age=0.", by_term, _LIST
    )
    lower_bounds: ByTerm = option(
        None, _PENALTY, "The least that some estimates may be, as in age=0.", by_term, _LIST
    )
    upper_bounds: ByTerm = option(None, _PENALTY, "The most that they may be.", by_term, _LIST)
    folds: int = option(
        5, _PENALTY, "The folds of cross-validation.", number(whole=True, at_least=2), int
    )
    one_standard_error: bool = option(
        False,
        _PENALTY,
        "Take the strongest penalty that is about as good as the best.",
        _YES_NO,
        bool,
    )

    method: str = option(
        "auto",
        _ESTIMATION,
        "'auto' is maximum likelihood, or Firth's if classes are separated.",
        ("auto", "ml", "firth"),
    )
    cov: str | None = option(
        None,
        _ESTIMATION,
        "The standard errors, if not those that the data imply.",
        ("model", "HC0", "HC1", "HC3", *CLUSTERED),
    )
    ci: str = option("wald", _ESTIMATION, "The kind of intervals.", ("wald", "profile"))
    select: str | None = option(
        None, _ESTIMATION, "Choose terms stepwise.", ("backward", "forward", "both")
    )
    criterion: str = option("aic", _ESTIMATION, "What selection minimises.", ("aic", "bic"))
    level: float = option(
        0.95, _ESTIMATION, "The confidence level of intervals.", number(above=0, below=1), float
    )
    solver: Solver = option(
        "auto", _ESTIMATION, "'auto', or 'gd' or 'sgd' for gradient descent.", checked_solver
    )
    seed: int = option(
        0, _ESTIMATION, "Fixes folds and shuffling.", number(whole=True, at_least=0), int
    )

    validate: str | None = option(
        None,
        _VALIDATION,
        "Repeat the whole fit, to score it on new rows.",
        ("holdout", "cv", "bootstrap"),
    )
    resamples: int = option(
        200, _VALIDATION, "The refits of the bootstrap.", number(whole=True, at_least=1), int
    )
    threshold: float | str | None = option(
        None,
        _VALIDATION,
        "Predict the event above this, or above the best by 'youden' or 'f1'.",
        number("youden", "f1", at_least=0, at_most=1),
    )
    cost_ratio: float | None = option(
        None,
        _VALIDATION,
        "Choose the threshold by a missed event's cost over a false alarm's.",
        number(above=0, below=inf),
        float,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order:
            check_takes_order(self.multiclass)
        if self.reference is not None and self.multiclass not in (None, "multinomial"):
            raise InputError(f"With multiclass={self.multiclass!r} no class is the reference.")
        if self.cov is not None and (self.cov in CLUSTERED) != (self.cluster is not None):
            raise InputError(
                "cluster and cov='cluster' or 'jackknife' go together. Give both, or cluster alone."
            )
        if self.weight_type == "sampling" and self.cov == "model":
            raise InputError("cov='model' would take sampling weights for counts. Remove it.")
        has_strength = self.C not in (None, inf)
        has_folds = self.C == "cv" or self.validate in ("holdout", "cv")
        is_scaled = self.is_penalised or self.descent is not None
        requirements = (
            ("l1_ratio penalty_factors", "a penalty. Set C to a number or 'cv'", has_strength),
            ("one_standard_error", "C='cv'", self.C == "cv"),
            ("folds", "C='cv', or validate='cv' or 'holdout'", has_folds),
            ("resamples", "validate='bootstrap'", self.validate == "bootstrap"),
            ("cost_ratio", "threshold to be left out", self.threshold is None),
            ("weight_type", "weights", self.weights is not None),
            ("criterion", "select", self.select is not None),
            ("method cov ci select", "a fit with no penalty or bounds", not self.is_penalised),
            ("method select", "solver='auto'", self.descent is None),
            ("positive multiclass reference", "classes, but trials counts events", not self.trials),
            ("scaling", "a penalty or gradient descent", is_scaled),
            ("scaling", "standardize=True", self.standardize),
        )
        for names, requirement, is_met in requirements:
            if not is_met and (changed := self.changed(*names.split())):
                raise InputError(f"{changed[0]} needs {requirement}.")

    @property
    def descent(self) -> GradientDescent | None:
        return descent_solver(self.solver)

    @property
    def is_penalised(self) -> bool:
        """Whether there is a penalty or a bound. An estimate on a bound has no standard error."""
        return self.C not in (None, inf) or bool(self.lower_bounds or self.upper_bounds)

    @property
    def in_memory_only(self) -> str:
        """The first requested method that needs all the rows in memory, or an empty string."""
        is_stochastic = isinstance(self.descent, StochasticGradientDescent)
        if self.validate == "bootstrap":
            return "The bootstrap"
        return "Per-row descent" if is_stochastic else ""


def check_takes_order(multiclass: str | None) -> None:
    if multiclass not in ("ordinal", "cascade"):
        raise InputError("order needs multiclass='ordinal' or 'cascade'. Set that, or remove it.")


# The options as type checkers and editors see them. A test holds them to the classes above.
class ReadKeywords(TypedDict, total=False):
    encoding: str | None
    delimiter: str | None
    header: bool | None
    header_line: int | None
    sheet: str | None
    decimal: Literal[".", ","] | None
    zero_based: bool | None
    memory_limit: float | str | None
    scheduler: str | None


class FitKeywords(ReadKeywords, total=False):
    target: str | None
    exclude: str | Sequence[str]
    categorical: str | Sequence[str]
    weights: str | None
    weight_type: Literal["frequency", "sampling"] | None
    trials: str | None
    cluster: str | None
    offset: str | None
    missing: Literal["auto", "impute", "drop", "error"]
    missing_values: Mapping[str, Any] | Sequence[Label] | None
    case: Literal["merge", "keep"] | None
    rare: int | None
    positive: Label | None
    multiclass: Literal["multinomial", "ordinal", "ovr", "cascade"] | None
    reference: Label | None
    order: Sequence[Label]
    C: float | Literal["cv"] | None
    l1_ratio: float
    standardize: bool
    scaling: Literal["standard", "minmax"]
    penalty_factors: Mapping[str, float] | None
    lower_bounds: Mapping[str, float] | None
    upper_bounds: Mapping[str, float] | None
    folds: int
    one_standard_error: bool
    method: Literal["auto", "ml", "firth"]
    cov: Literal["model", "HC0", "HC1", "HC3", "cluster", "jackknife"] | None
    ci: Literal["wald", "profile"]
    select: Literal["backward", "forward", "both"] | None
    criterion: Literal["aic", "bic"]
    level: float
    solver: Solver
    seed: int
    validate: Literal["holdout", "cv", "bootstrap"] | None
    resamples: int
    threshold: float | Literal["youden", "f1"] | None
    cost_ratio: float | None
