"""The options as TypedDicts, for type checkers. A test keeps them in step with `table.py`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from logitkit.options.solver import Solver
from logitkit.options.table import Label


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
