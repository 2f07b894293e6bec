"""What every kind of design matrix can do."""

from typing import NamedTuple, Protocol, Self

from logitkit.arrays import Floats, Rows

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

    def take(self, rows: Rows) -> Self:
        """Select rows. A slice shares memory."""

    def loaded(self) -> "Matrix":
        """Do now any conversion that each product would otherwise repeat."""

    def standardised(self, centre: Floats, scale: Floats) -> Self:
        """Return (X - centre) / scale, leaving the caller's data untouched."""

    def squared(self) -> "Matrix":
        """Return the matrix of squared entries."""

    def to_array(self) -> Floats: ...

    def matmul(self, coef: Floats) -> Floats:
        """Return a new array of scores (k, n) from coefficients (k, p)."""

    def rmatmul(self, values: Floats) -> Floats:
        """Return values (k, n) times X, as (k, p)."""

    def gram(self, weights: Floats, rough: bool = False) -> Floats:
        """Return X' diag(weights) X for weights >= 0. `rough` allows single precision."""


class Deferred:
    """The products of a matrix that has to be loaded before it can do any work."""

    def loaded(self) -> Matrix:
        raise NotImplementedError

    def squared(self) -> Matrix:
        return self.loaded().squared()

    def to_array(self) -> Floats:
        return self.loaded().to_array()

    def matmul(self, coef: Floats) -> Floats:
        return self.loaded().matmul(coef)

    def rmatmul(self, values: Floats) -> Floats:
        return self.loaded().rmatmul(values)

    def gram(self, weights: Floats, rough: bool = False) -> Floats:
        return self.loaded().gram(weights, rough)
