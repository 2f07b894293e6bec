"""The protocol that every kind of design matrix implements."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from logitkit._utils.arrays import Floats, Integers, Rows

# A block this size stays in cache between the two products of a pass.
BLOCK_BYTES = 2**21


class RowCosts(NamedTuple):
    """Approximate nanoseconds per row on one core, used only to choose between methods."""

    products: float  # `matmul` and `rmatmul` together
    gram: float


class Matrix(Protocol):
    """Rows of predictors, with no column of ones. Products are float64 whatever is stored."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def block_rows(self) -> int:
        """The number of rows that are best processed at once."""

    @property
    def row_costs(self) -> RowCosts: ...

    @property
    def n_centrable(self) -> int:
        """The number of leading columns that `standardised` can centre."""

    def take(self, rows: Rows) -> "Matrix":
        """Select rows. A slice shares memory."""

    def concatenated(self, others: Sequence[Any]) -> "Matrix":
        """Concatenate the rows of matrices that differ from this one only in their rows."""

    def columns(self, chosen: Integers) -> "Matrix":
        """Select columns, given in ascending order."""

    def loaded(self) -> "Matrix":
        """Apply now any conversion that each product would otherwise repeat."""

    def standardised(self, centre: Floats, scale: Floats) -> "Matrix":
        """Return (X - centre) / scale, leaving the caller's data untouched."""

    def squared(self) -> "Matrix":
        """Return the matrix of squared entries."""

    def to_array(self) -> Floats: ...

    def to_sparse(self) -> Any:
        """Return a SciPy CSR array, which may share memory."""

    def matmul(self, coef: Floats) -> Floats:
        """Return a new array of linear predictors (k, n) from coefficients (k, p)."""

    def rmatmul(self, values: Floats) -> Floats:
        """Return values (k, n) times X, as (k, p)."""

    def gram(self, weights: Floats, float32: bool = False) -> Floats:
        """Return X' diag(weights) X for weights >= 0. `float32` allows single precision."""

    def quadratic_forms(self, square: Floats) -> Floats:
        """Return the quadratic form x @ square @ x for each row x."""
