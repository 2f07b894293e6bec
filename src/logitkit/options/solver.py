"""The values of `solver`."""

from dataclasses import asdict, dataclass
from math import inf
from typing import Any, Self

from logitkit._utils.errors import InputError
from logitkit.options.declaring import check_choice, check_number

# The default solver's relative gap, and its most steps.
TOLERANCE, MAX_STEPS = 1e-6, 1000
# scikit-learn's names all stand for the default, which reaches the same optimum.
SOLVERS = ("auto", "gd", "sgd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


@dataclass
class GradientDescent:
    """Step against the gradient of the mean objective, on the columns as they are given.

    Parameters
    ----------
    learning_rate : float or None
        None finds a rate at which every step lowers the objective.
    max_steps : int or None
        None allows about as many as a minute would.
    tol : float
        Stop when the gradient's norm is below this.
    start : float
        The first value of every coefficient and the intercept.
    """

    learning_rate: float | None = None
    max_steps: int | None = None
    tol: float = 1e-6
    start: float = 0.0

    def check(self) -> None:
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, above=0, below=inf)
        if self.max_steps is not None:
            check_number("max_steps", self.max_steps, whole=True, at_least=0)
        check_number("tol", self.tol, at_least=0)
        check_number("start", self.start, above=-inf, below=inf)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `set_params`, this lets scikit-learn search `solver__learning_rate`."""
        return asdict(self)

    def set_params(self, **parameters: Any) -> Self:
        if unknown := parameters.keys() - vars(self).keys():
            raise InputError(f"{type(self).__name__} has no parameter {unknown.pop()!r}.")
        vars(self).update(parameters)
        return self


@dataclass
class StochasticGradientDescent(GradientDescent):
    """The step of `GradientDescent` on one row or a mini-batch, with its share of the penalty.

    Parameters
    ----------
    learning_rate : float or None
        None starts from a safe rate, and adapts it after each pass over the rows.
    max_steps : int or None
        Each row or mini-batch is a step.
    tol, start : float
    batch_size : int
    shuffle : bool
        Take the rows in a new random order in each pass. If false, take them in their own order.
    stop : "epoch" or "step"
        Compare `tol` with the gradient on all rows after each pass, or with each step's own
        gradient. The second is the classic rule, and can fire on one easy row.
    """

    tol: float = 1e-4
    batch_size: int = 1
    shuffle: bool = True
    stop: str = "epoch"

    def check(self) -> None:
        super().check()
        check_number("batch_size", self.batch_size, whole=True, at_least=1)
        check_choice("shuffle", self.shuffle, (True, False))
        check_choice("stop", self.stop, ("epoch", "step"))


Solver = str | GradientDescent


_DESCENTS = {"gd": GradientDescent, "sgd": StochasticGradientDescent}


def checked_solver(option: str, solver: Any) -> Solver:
    if isinstance(solver, GradientDescent):
        solver.check()
    else:
        check_choice(option, solver, SOLVERS)
    return solver


def textbook_solver(solver: Solver) -> GradientDescent | None:
    if isinstance(solver, GradientDescent):
        return solver
    return _DESCENTS[solver]() if solver in _DESCENTS else None
