"""What every kind of design matrix can do."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from logitkit._utils.arrays import Floats, Integers, Rows

# A block this size stays in cache between the two products of a pass.
BLOCK_BYTES = 2**21


class RowCosts(NamedTuple):
    """Rough nanoseconds per row on one core. They choose between methods, and nothing else."""

    products: float  # `matmul` and `rmatmul` together
    gram: float


class Matrix(Protocol):
    """Rows of predictors, with no column of ones. Products are float64 whatever is stored."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def block_rows(self) -> int:
        """How many rows are best worked on at once."""

    @property
    def row_costs(self) -> RowCosts: ...

    @property
    def n_centrable(self) -> int:
        """How many of the first columns `standardised` can give a centre."""

    def take(self, rows: Rows) -> "Matrix":
        """Select rows. A slice shares memory."""

    def followed_by(self, others: Sequence[Any]) -> "Matrix":
        """These rows, then those of other matrices that differ from this one in nothing else."""

    def columns(self, chosen: Integers) -> "Matrix":
        """Select columns, given in ascending order."""

    def loaded(self) -> "Matrix":
        """Do now any conversion that each product would otherwise repeat."""

    def standardised(self, centre: Floats, scale: Floats) -> "Matrix":
        """Return (X - centre) / scale, leaving the caller's data untouched."""

    def squared(self) -> "Matrix":
        """Return the matrix of squared entries."""

    def to_array(self) -> Floats: ...

    def to_sparse(self) -> Any:
        """Return SciPy's compressed rows, which may share memory."""

    def matmul(self, coef: Floats) -> Floats:
        """Return a new array of scores (k, n) from coefficients (k, p)."""

    def rmatmul(self, values: Floats) -> Floats:
        """Return values (k, n) times X, as (k, p)."""

    def gram(self, weights: Floats, float32: bool = False) -> Floats:
        """Return X' diag(weights) X for weights >= 0. `float32` allows single precision."""

    def row_forms(self, square: Floats) -> Floats:
        """Return x @ square @ x for each row x."""
