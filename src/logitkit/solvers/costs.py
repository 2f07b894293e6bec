"""What each kind of work on an objective costs, in rough nanoseconds on one core."""

from dataclasses import dataclass

from logitkit.solvers.objective import Objective

_CALL = 20_000.0  # The interpreter's overhead for one sum, however few the rows.
_LIKELIHOOD = 12.0  # For one score of one row.
_FACTOR = 0.03  # Times the cube of the size.


@dataclass(frozen=True, slots=True)
class Costs:
    gradient: float
    shared_gram: float
    newton: float

    @classmethod
    def of(cls, objective: Objective) -> "Costs":
        n, k, row = objective.n_rows, objective.family.n_scores, objective.source.row_costs
        gradient = _CALL + n * (k * _LIKELIHOOD + row.products * (k + 3) / 4)
        gram = _CALL + n * row.gram
        return cls(
            gradient,
            shared_gram=gradient + gram + _FACTOR * objective.n_columns**3,
            newton=k * gradient + k * (k + 1) / 2 * gram + _FACTOR * objective.size**3,
        )
