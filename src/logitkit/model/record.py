"""Everything that a model holds. Its file is this record as JSON."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from logitkit.families import Rule
from logitkit.features.inputs import NumberInput
from logitkit.features.recipe import Recipe
from logitkit.features.target import Roles, Target


class Equation(Struct, frozen=True, forbid_unknown_fields=True):
    """One linear predictor: its intercept or thresholds, then the recipe's columns."""

    outcome: int | None  # Its class, where there are several equations.
    estimates: list[float | None]
    std_errors: list[float | None]


class Statistics(Struct, frozen=True, forbid_unknown_fields=True):
    n: int
    sum_weights: float
    n_parameters: int
    loglik: float
    aic: float | None
    bic: float | None
    deviance: float
    null_deviance: float
    mcfadden_r2: float | None
    nagelkerke_r2: float | None
    method: str
    cov: str | None
    level: Annotated[float, Meta(gt=0, lt=1)]
    C: float | None
    l1_ratio: float | None
    converged: bool
    separated: list[str]
    aliased: list[str]


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """The cross-validation that chose the penalty."""

    folds: int
    one_standard_error: bool
    Cs: list[float]
    log_losses: list[float]
    std_errors: list[float]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    target: Target
    rule: Rule
    roles: Roles
    recipe: Recipe
    offset: NumberInput | None
    equations: list[Equation]
    statistics: Statistics
    scaling: str | None  # How the columns were scaled for the penalty.
    search: Search | None
    loss_curve: list[tuple[int, float]]  # Some iterations, and the mean objective after each.
    left_out: dict[str, str]
    notes: list[str]

    def __post_init__(self) -> None:
        n_classes = len(self.target.classes)
        outcomes = [equation.outcome for equation in self.equations]
        if self.rule == "multinomial":
            fits = len(outcomes) == len(set(outcomes) & set(range(n_classes))) >= n_classes - 1
        elif self.rule in ("ovr", "cascade"):
            fits = outcomes == list(range(n_classes - (self.rule == "cascade")))
        else:
            fits = outcomes == [None] and (self.rule == "binomial") == (n_classes == 2)
        if not (fits and 2 <= n_classes == len(self.target.totals) and min(self.target.totals) > 0):
            raise ValueError("its equations do not match its classes")
        width = len(self.intercept_names()) + self.recipe.n_columns
        if any(not len(e.estimates) == len(e.std_errors) == width for e in self.equations):
            raise ValueError("its coefficients do not match its terms")

    def intercept_names(self) -> list[str]:
        return intercept_names(self.target, self.rule, self.recipe)


def intercept_names(target: Target, rule: Rule, recipe: Recipe) -> list[str]:
    if rule == "ordinal":
        return [f"{low}|{high}" for low, high in pairwise(target.classes)]
    return ["Intercept"] if recipe.intercept else []
