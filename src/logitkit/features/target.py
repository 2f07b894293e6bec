"""What a model knows of the column that it predicts."""

from msgspec import Struct

from logitkit.data.columns import LabelKind
from logitkit.options import Label


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    is_expression: bool
    kind: LabelKind
    classes: list[Label]
    totals: list[float]  # The weight of each class.
