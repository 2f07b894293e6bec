"""The `solver` option: its names, and the settings of batch and stochastic gradient descent."""

from dataclasses import asdict, dataclass
from math import inf
from typing import Any, Self

from logitkit._utils.errors import InputError
from logitkit.options.declaring import check_choice, check_number

# The default solver's tolerance on the relative optimality gap, and its iteration limit.
TOLERANCE, MAX_STEPS = 1e-6, 1000
# scikit-learn's names all stand for the default, which reaches the same optimum.
SOLVERS = ("auto", "gd", "sgd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


@dataclass
class GradientDescent:
    """Batch gradient descent, to pass as `solver`.

    Each step follows the negative gradient of the mean objective. An estimator takes the columns
    as given, so scale them first. `fit` scales them unless ``standardize=False``. An L1 penalty
    or bounds add a proximal step. The default solver is faster and more precise.

    Parameters
    ----------
    learning_rate : float, default=None
        The step size. None finds one at which every step lowers the objective.
    max_steps : int, default=None
        The maximum number of steps. None allows roughly a minute of work.
    tol : float, default=1e-6
        Stop when the norm of the gradient is below this.
    start : float, default=0.0
        The initial value of every coefficient and the intercept.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]
    >>> solver = logitkit.GradientDescent(learning_rate=0.5, max_steps=3)
    >>> model = logitkit.LogisticRegression(solver=solver).fit(X, y)
    >>> model.loss_curve_.round(2).tolist()
    [0.69, 0.47, 0.4, 0.37]
    """

    learning_rate: float | None = None
    max_steps: int | None = None
    tol: float = 1e-6
    start: float = 0.0

    def check(self) -> None:
        """Raise `InputError` if a setting is invalid."""
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, above=0, below=inf)
        if self.max_steps is not None:
            check_number("max_steps", self.max_steps, whole=True, at_least=0)
        check_number("tol", self.tol, at_least=0)
        check_number("start", self.start, above=-inf, below=inf)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the settings, so that scikit-learn can search ``solver__learning_rate``.

        Parameters
        ----------
        deep : bool, default=True
            Ignored, since no setting is an estimator.

        Returns
        -------
        dict
            The value of each setting, by name.
        """
        return asdict(self)

    def set_params(self, **parameters: Any) -> Self:
        """Change settings in place.

        Parameters
        ----------
        **parameters
            New values for any of the constructor's parameters.

        Returns
        -------
        self
            This solver.
        """
        if unknown := parameters.keys() - vars(self).keys():
            raise InputError(f"{type(self).__name__} has no parameter {unknown.pop()!r}.")
        vars(self).update(parameters)
        return self


@dataclass
class StochasticGradientDescent(GradientDescent):
    """Stochastic gradient descent, to pass as `solver`.

    Each step is that of `GradientDescent` on one row or a mini-batch, with its share of the
    penalty. All the rows must be in memory.

    Parameters
    ----------
    learning_rate : float, default=None
        The step size. None starts from a safe one, and adapts it after each epoch.
    max_steps : int, default=None
        The maximum number of steps, each on one mini-batch. None allows roughly a minute of work.
    tol : float, default=1e-4
        Stop when the norm of the gradient is below this.
    start : float, default=0.0
        The initial value of every coefficient and the intercept.
    batch_size : int, default=1
        The number of rows in a mini-batch.
    shuffle : bool, default=True
        Whether to take the rows in a new random order in each epoch.
    stop : {"epoch", "step"}, default="epoch"
        Compare `tol` with the gradient on all rows after each epoch, or with each step's own
        gradient. The second is the classic rule, and one well-fitted row can trigger it.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]
    >>> solver = logitkit.StochasticGradientDescent(0.1, max_steps=200, shuffle=False)
    >>> model = logitkit.LogisticRegression(solver=solver).fit(X, y)
    >>> model.coef_.round(1).tolist()
    [[1.0]]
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


def descent_solver(solver: Solver) -> GradientDescent | None:
    if isinstance(solver, GradientDescent):
        return solver
    return _DESCENTS[solver]() if solver in _DESCENTS else None
