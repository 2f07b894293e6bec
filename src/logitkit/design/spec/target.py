"""What a model stores about its target, and about its weight, trial, offset and cluster columns."""

from typing import Literal

from msgspec import Struct

from logitkit._utils.errors import InputError, suggestion
from logitkit.columns.categorical import find_label
from logitkit.columns.types import LabelKind
from logitkit.options import Label


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    is_expression: bool
    kind: LabelKind
    classes: list[Label]
    totals: list[float]  # The weight of each class, if known.

    def index_of(self, option: str, label: object) -> int:
        return find_class(option, label, list(map(str, self.classes)), self.kind)


class Roles(Struct, frozen=True, forbid_unknown_fields=True):
    """The columns that are neither target nor predictors, and how rows were chosen."""

    weights: str | None
    trials: str | None
    offset: str | None
    cluster: str | None
    case: str | None
    # The columns that a row needed in order to be fitted, and whether each is categorical.
    complete: dict[str, bool]
    weight_type: Literal["frequency", "sampling"] | None = None  # If None, the values decide.
    missing_values: dict[str, list[str]] = {}  # The codes that the user named, by column.
    is_cluster_inferred: bool = False  # Then a row that lacks it is a cluster of its own.

    def columns(self) -> list[str]:
        return [name for name in (self.weights, self.trials, self.offset, self.cluster) if name]


def find_class(option: str, wanted: object, labels: list[str], kind: LabelKind) -> int:
    index = find_label(wanted, labels, kind)
    if index is None:
        hint = suggestion(str(wanted), labels)
        raise InputError(f"{option} names {wanted!r}, which is not a class of the target. {hint}")
    return index
