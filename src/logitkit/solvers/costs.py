"""What each kind of work on an objective costs, in rough nanoseconds on one core."""

from dataclasses import dataclass

from logitkit.solvers.objective import Objective

MILLISECOND = 1e6
MAX_MATRIX_SIZE = 4096
# A matrix that costs more passes than this is slower than conjugate gradients without it.
MAX_MATRIX_PASSES = 100

_CALL = 20_000.0  # The interpreter's overhead for one sum, however few the rows.
_LIKELIHOOD = 12.0  # For one score of one row.
_FACTOR = 0.03  # Times the cube of the size.


@dataclass(frozen=True, slots=True)
class Costs:
    gradient: float
    gram: float
    hessian: float
    shared_gram: float  # These two include factorising.
    newton: float

    @classmethod
    def of(cls, objective: Objective) -> "Costs":
        n, k, row = objective.n_rows, objective.family.n_scores, objective.source.row_costs
        gradient = _CALL + n * (k * _LIKELIHOOD + row.products * (k + 3) / 4)
        product = _CALL + n * row.gram
        gram, hessian = gradient + product, k * gradient + k * (k + 1) / 2 * product
        shared_gram = gram + _FACTOR * objective.n_columns**3
        return cls(gradient, gram, hessian, shared_gram, hessian + _FACTOR * objective.size**3)

    def allow_matrix(self, size: int, cost: float) -> bool:
        budget = max(MAX_MATRIX_PASSES * self.gradient, 50 * MILLISECOND)
        return size <= MAX_MATRIX_SIZE and cost <= budget
