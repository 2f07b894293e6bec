"""What a model knows of the column that it predicts, and of those that go with it."""

from msgspec import Struct

from logitkit.data.columns import LabelKind
from logitkit.options import Label


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    is_expression: bool
    kind: LabelKind
    classes: list[Label]
    totals: list[float]  # The weight of each class, if known.


class Roles(Struct, frozen=True, forbid_unknown_fields=True):
    """The columns that are neither target nor predictors, and how rows were chosen."""

    weights: str | None
    trials: str | None
    offset: str | None
    cluster: str | None
    case: str | None
    # With missing="drop", the columns that a row had to have, and whether each held labels.
    complete: dict[str, bool]

    def columns(self) -> list[str]:
        return [name for name in (self.weights, self.trials, self.offset, self.cluster) if name]
