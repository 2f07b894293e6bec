"""Everything that a model holds. Its file is this record as JSON."""

from itertools import pairwise
from typing import Annotated, Literal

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
    limits: tuple[list[float | None], list[float | None]] | None  # If not Wald's.


class Statistics(Struct, frozen=True, forbid_unknown_fields=True):
    n: int
    sum_weights: float
    n_clusters: int | None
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
    ci: str | None
    level: Annotated[float, Meta(gt=0, lt=1)]
    C: float | None
    l1_ratio: float | None
    converged: bool
    separation: str | None
    separated: list[str]
    aliased: list[str]


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """The cross-validation that chose the penalty."""

    folds: int
    one_standard_error: bool
    Cs: list[float]
    log_losses: list[float]
    std_errors: list[float]
    paths: list[tuple[str, list[float]]]  # The largest coefficients at each C, as penalised.


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    action: Literal["start", "add", "drop"]
    term: str | None
    score: float


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    direction: str
    criterion: str
    steps: list[Step]


# The measures that depend on the threshold.
CLASS_MEASURES = ("accuracy", "precision", "recall", "f1")


class Validation(Struct, frozen=True, forbid_unknown_fields=True):
    method: str
    refits: int
    folds: int
    scores: dict[str, tuple[float, float]]  # In-sample, and validated.


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    target: Target
    rule: Rule
    roles: Roles
    recipe: Recipe
    offset: NumberInput | None
    equations: list[Equation]
    # The upper triangle of R, where R'R is the covariance of all the equations' estimates.
    covariance_root: list[float] | None
    # With aliased terms, a change in those estimates that no training row would show.
    undetermined: list[float] | None
    statistics: Statistics
    scaling: str | None  # How the columns were scaled for the penalty.
    search: Search | None
    selection: Selection | None
    loss_curve: list[tuple[int, float]]  # Some iterations, and the mean objective after each.
    left_out: dict[str, str]
    notes: list[str]  # On the data.
    remarks: list[str]  # On the fit.
    log_loss: float  # On the training rows.
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    validation: Validation | None = None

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
        lists = (
            each for e in self.equations for each in (e.estimates, e.std_errors, *(e.limits or ()))
        )
        size, root = width * len(self.equations), self.covariance_root
        if any(len(each) != width for each in lists) or (
            root is not None and 2 * len(root) != size * (size + 1)
        ):
            raise ValueError("its coefficients do not match its terms")
        if self.undetermined is not None and len(self.undetermined) != size:
            raise ValueError("its aliasing does not match its terms")

    def intercept_names(self) -> list[str]:
        return intercept_names(self.target, self.rule, self.recipe)


def intercept_names(target: Target, rule: Rule, recipe: Recipe) -> list[str]:
    if rule == "ordinal":
        return [f"{low}|{high}" for low, high in pairwise(target.classes)]
    return ["Intercept"] if recipe.intercept else []
