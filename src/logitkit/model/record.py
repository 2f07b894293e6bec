"""`Record`, the data that a model holds, and the JSON model file that stores it."""

from collections.abc import Iterable
from functools import lru_cache
from json import detect_encoding
from math import isfinite
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit._utils.files import PathLike, check_suffix, read_bytes, replacing
from logitkit._utils.version import __version__
from logitkit.core import ModelType
from logitkit.core.families import MODEL_TYPES
from logitkit.design.spec.inputs import NumericInput
from logitkit.design.spec.target import Roles, Target
from logitkit.design.spec.terms import DesignSpec
from logitkit.options import FitOptions
from logitkit.options.table import MULTICLASS

# Maximum likelihood, and the methods that replace it under separation.
UNPENALISED_METHODS = ("ml", "firth", "partial_ridge")
FORMAT = "logitkit-model"
# Version 2 only added fields, whose defaults give the behaviour of version 1.
FORMAT_VERSION = 2
_READABLE = 50_000  # A file of more bytes is not indented.


def penalty_name(l1_ratio: float) -> str:
    return {0.0: "ridge", 1.0: "lasso"}.get(l1_ratio, "elastic_net")


class Sparse(Struct, frozen=True, rename={"indices": "places"}, forbid_unknown_fields=True):
    """A list of `size` values, of which only the non-zero ones are stored."""

    size: Annotated[int, Meta(ge=0, lt=2**31)]
    indices: list[Annotated[int, Meta(ge=0)]]
    values: list[float]

    def __post_init__(self) -> None:
        if len(self.indices) != len(self.values) or max(self.indices, default=-1) >= self.size:
            raise ValueError("its sparse estimates are inconsistent")

    def __len__(self) -> int:
        return self.size


class Equation(Struct, frozen=True, forbid_unknown_fields=True):
    """One linear predictor: its intercept or thresholds, then the design matrix's columns."""

    outcome: int | None  # Its class, where there are several equations.
    estimates: list[float | None] | Sparse
    std_errors: list[float | None] | None = None
    limits: tuple[list[float | None], list[float | None]] | None = None  # If not Wald's.
    # Each term that separation leaves without Wald's test, and its likelihood-ratio p-value.
    separated: list[tuple[Annotated[int, Meta(ge=0)], float | None]] = []

    @classmethod
    def of(
        cls,
        outcome: int | None,
        estimates: Floats,
        errors: Floats | None = None,
        limits: Floats | None = None,
        separated: Iterable[tuple[int, float]] = (),
    ) -> "Equation":
        """Build an equation from arrays, in which NaN means undefined."""
        indices = np.flatnonzero(estimates)
        is_sparse = 4 * len(indices) < len(estimates) and np.isfinite(estimates).all()
        return cls(
            outcome,
            Sparse(len(estimates), indices.tolist(), estimates[indices].tolist())
            if is_sparse
            else _nan_to_none(estimates),
            None if errors is None or np.isnan(errors).all() else _nan_to_none(errors),
            None if limits is None else (_nan_to_none(limits[0]), _nan_to_none(limits[1])),
            [(term, p if isfinite(p) else None) for term, p in separated],
        )

    def values(self) -> Floats:
        if not isinstance(self.estimates, Sparse):
            return np.array(self.estimates, dtype=float)
        values = np.zeros(self.estimates.size)
        values[self.estimates.indices] = self.estimates.values
        return values

    def errors(self) -> Floats:
        return np.array(self.std_errors or [None] * len(self.estimates), dtype=float)


def _nan_to_none(values: Floats) -> list[float | None]:
    return [value if isfinite(value) else None for value in values.tolist()]


class Statistics(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A model that was made from an estimator has no measures of its training rows."""

    n: int | None = None
    sum_weights: float | None = None
    n_clusters: int | None = None
    n_parameters: int
    loglik: float | None = None
    aic: float | None = None
    bic: float | None = None
    deviance: float | None = None
    null_deviance: float | None = None
    mcfadden_r2: float | None = None
    nagelkerke_r2: float | None = None
    method: str
    cov: str | None = None
    df: Annotated[int, Meta(gt=0)] | None = None  # If tests and intervals use Student's t.
    ci: str | None = None
    level: Annotated[float, Meta(gt=0, lt=1)] = FitOptions.level
    C: float | None = None
    l1_ratio: float | None = None
    converged: bool
    separation: str | None = None
    separated: list[str] = []
    aliased: list[str] = []


class CrossValidation(Struct, frozen=True, forbid_unknown_fields=True):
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


class Check(Struct, frozen=True, forbid_unknown_fields=True):
    """A problem in the data that fitting cannot resolve."""

    check: str
    column: str | None
    message: str


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    target: Target
    type_name: str = field(name="rule")  # A key of `MODEL_TYPES`.
    roles: Roles
    spec: DesignSpec = field(name="recipe")
    offset: NumericInput | None = None
    equations: list[Equation]
    # The upper triangle of R, where R'R is the covariance of all the equations' estimates.
    # This and the next leave out the shifts.
    covariance_root: list[float] | None = None
    # With aliased terms, a change in those estimates that leaves every training row's eta as it is.
    undetermined: list[float] | None = None
    statistics: Statistics
    scaling: str | None = None  # How the columns were scaled for the penalty.
    search: CrossValidation | None = None
    selection: Selection | None = None
    loss_curve: list[tuple[int, float]] = []  # Some iterations, and the mean objective after each.
    descriptions: dict[str, str] = {}  # The variable labels that its columns had in the file.
    left_out: dict[str, str] = {}
    notes: list[str] = []  # On the data.
    remarks: list[str] = []  # On the fit.
    checks: list[Check] = []
    log_loss: float | None = None  # On the training rows.
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    validation: Validation | None = None

    def __post_init__(self) -> None:
        if self.type_name not in MODEL_TYPES:
            raise ValueError(f"its rule {self.type_name!r} is unknown")
        n_classes, model_type = len(self.target.classes), self.model_type
        totals = self.target.totals or [1.0] * n_classes
        fits = model_type.has_equations([equation.outcome for equation in self.equations])
        fits &= (self.type_name in MULTICLASS) == (n_classes > 2)
        if not (fits and 2 <= model_type.n_classes == n_classes == len(totals) and min(totals) > 0):
            raise ValueError("its equations do not match its classes")
        width = len(self.intercept_names()) + self.spec.n_columns
        lists = (
            each for e in self.equations for each in (e.estimates, e.std_errors, *(e.limits or ()))
        )
        if any(term >= width for e in self.equations for term, _ in e.separated):
            raise ValueError("its tests do not match its terms")
        size = (width - len(self.spec.shifted)) * len(self.equations)
        root = self.covariance_root
        if any(each is not None and len(each) != width for each in lists) or (
            root is not None and 2 * len(root) != size * (size + 1)
        ):
            raise ValueError("its coefficients do not match its terms")
        if self.undetermined is not None and len(self.undetermined) != size:
            raise ValueError("its aliasing does not match its terms")
        n_thresholds = len(self.intercept_names())
        if n_thresholds > 1 and not (np.diff(self.equations[0].values()[:n_thresholds]) > 0).all():
            raise ValueError("its thresholds do not ascend")

    @property
    def is_from_estimator(self) -> bool:
        return self.statistics.n is None

    @property
    def model_type(self) -> ModelType:
        return _model_type(self.type_name, max(len(self.target.classes), 2))

    def intercept_names(self) -> list[str]:
        return self.model_type.intercept_names(self.target.classes, self.spec.intercept)


@lru_cache(8)
def _model_type(name: str, n_classes: int) -> ModelType:
    return MODEL_TYPES[name](n_classes)


class _File(msgspec.Struct):
    format: str = ""
    format_version: int = 0
    written_by: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def schema() -> dict[str, Any]:
    """Return the JSON Schema of the current format."""
    fields: dict[str, Any] = {"format": Literal[FORMAT], "format_version": Literal[FORMAT_VERSION]}
    fields |= {"written_by": str, "model": Record}
    described = msgspec.json.schema(msgspec.defstruct("ModelFile", [*fields.items()]))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | described


def write_record(record: Record, path: PathLike) -> None:
    check_suffix(path, ".json")
    model = msgspec.Raw(msgspec.json.encode(record))
    content = msgspec.json.encode(_File(FORMAT, FORMAT_VERSION, __version__, model))
    with replacing(path) as file:
        file.write(msgspec.json.format(content, indent=1) if len(content) < _READABLE else content)
        file.write(b"\n")


def read_record(path: PathLike) -> Record:
    content = read_bytes(path)
    try:
        file = msgspec.json.decode(content.decode(detect_encoding(content)), type=_File)
        if file.format == FORMAT and 1 <= file.format_version <= FORMAT_VERSION:
            return msgspec.json.decode(file.model, type=Record)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise InputError(
            f"{path} is damaged or is not a logitkit model ({error}). "
            "Check that it is the file which a fit saved, or fit again."
        ) from error
    if file.format == FORMAT and file.format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in model format version {file.format_version}, which is newer than this "
            f"logitkit ({__version__}) reads. Upgrade logitkit to open it."
        )
    raise InputError(f"{path} is not a logitkit model. Give a file that a fit has saved.")
