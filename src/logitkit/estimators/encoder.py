"""`TableEncoder`: the design matrix that `fit` builds, as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from logitkit._utils.errors import DataNotice, InputError, warn_of
from logitkit.columns.raw import Table
from logitkit.design.dataset import Columns
from logitkit.design.learn.spec import learn_spec
from logitkit.design.learn.training_data import predictor_data
from logitkit.design.spec.effects import LinearPredictors
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.design.spec.matrix import assemble_design
from logitkit.design.spec.transform import Transform
from logitkit.io.formats import open_table
from logitkit.options import FitOptions, ReadOptions


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn a table into the design matrix that `fit` would build, with no intercept column.

    It learns column types, levels, imputed values and spline knots from the training table, and
    applies them to new rows.

    Parameters
    ----------
    formula : str, default=None
        The right side of a formula, such as ``"log(amount) + ns(age, 3) + city"``. None takes all
        the columns that `fit` would take with `target`.
    exclude : sequence of str, default=()
        Columns to leave out.
    categorical : sequence of str, default=()
        Columns to treat as categorical, whatever they hold.
    case : {"merge", "keep"}, default=None
        What to do with levels that differ only in case, as in `fit`.
    rare : int, default=None
        Pool levels with fewer rows than this, in columns with over 100 levels, as in `fit`.
    standardize : bool, default=True
        Whether to divide each column by its training standard deviation. Dense output is also
        centred.
    sparse_output : bool, default=False
        Whether to return a sparse matrix, which suits columns with many levels.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features_out,)
        What is subtracted from each output column, and what it is then divided by.
    left_out_ : dict
        The input columns that were not used, each with the reason.
    spec_ : DesignSpec
        The learnt terms.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names.

    Examples
    --------
    >>> encoder = logitkit.TableEncoder("log(Amount) + Records", standardize=False)
    >>> X = encoder.fit_transform("examples/credit.csv")
    >>> encoder.get_feature_names_out().tolist()
    ['log(Amount)', 'Records[T.yes]']
    >>> X[0].round(2).tolist()
    [6.68, 0.0]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        exclude: Sequence[str] = (),
        categorical: Sequence[str] = (),
        case: str | None = None,
        rare: int | None = None,
        standardize: bool = True,
        sparse_output: bool = False,
    ) -> None:
        self.formula = formula
        self.exclude = exclude
        self.categorical = categorical
        self.case = case
        self.rare = rare
        self.standardize = standardize
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the encoding from a table.

        Parameters
        ----------
        X : DataFrame, path or ndarray of shape (n_samples, n_features)
            The training table. An array's columns are named x0, x1, ...
        y : array-like of shape (n_samples,), default=None
            Only its length is checked.

        Returns
        -------
        self
            The fitted encoder.
        """
        options = FitOptions.checked(
            exclude=self.exclude, categorical=self.categorical, case=self.case, rare=self.rare
        )
        if self.formula is not None and not isinstance(self.formula, str):
            raise InputError(
                f"formula must be text like 'x + z', not {type(self.formula).__name__}."
            )
        table = _opened(X)
        plan, rows, self.left_out_ = predictor_data(table, self.formula, options, y)
        self.spec_ = learn_spec(plan, rows)
        self.feature_names_in_ = np.array(table.names, object)
        self.n_features_in_ = len(table.names)
        self.mean_ = np.zeros(self.spec_.n_columns)
        self.scale_ = np.ones(self.spec_.n_columns)
        if self.standardize:
            transform, columns = Transform(self.spec_), rows.template.columns
            values = self._encoded(transform, columns, transform.prepare(columns))
            self.mean_, self.scale_ = _moments(values)
            self.mean_ *= not self.sparse_output
        return self

    def transform(self, X: Any) -> Any:
        """Encode a table.

        An unseen level is encoded as the training proportions of the known levels, which gives it
        their average effect.

        Parameters
        ----------
        X : DataFrame, path or ndarray of shape (n_samples, n_features)
            A table with the columns that the encoder uses.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
            The design matrix.
        """
        check_is_fitted(self, "spec_")
        transform, table = Transform(self.spec_), _opened(X)
        columns = transform.read(table)
        rows = transform.prepare(columns)
        warn_of([*map(DataNotice, table.notes), *transform.notices(columns, rows)], stacklevel=3)
        values = self._encoded(transform, columns, rows)
        if self.sparse_output:
            return values @ sparse.diags_array(1 / self.scale_)
        return (values - self.mean_) / self.scale_

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Get the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored. Accepted for compatibility with scikit-learn.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names, as in a model's table of coefficients.
        """
        check_is_fitted(self, "spec_")
        return np.array(self.spec_.column_names, dtype=object)

    def _encoded(self, transform: Transform, columns: Columns, rows: ImputedInputs) -> Any:
        spec = self.spec_
        is_unseen = np.zeros(columns.n_rows, dtype=bool)
        for variable in spec.categoricals:
            unseen = rows.levels[variable.column] == variable.unseen
            rows.levels[variable.column] = rows.levels[variable.column] * ~unseen
            is_unseen = is_unseen | unseen
        design = assemble_design(spec, rows, transform.numeric_factors(rows, columns))
        matrix, indices = design.matrix, np.flatnonzero(is_unseen)
        values = matrix.to_sparse() if self.sparse_output else matrix.to_array()
        values = values[:, np.argsort(design.order)]
        if not len(indices):
            return values
        # With the identity as coefficients, the linear predictors are the design's columns.
        identity = LinearPredictors(transform, np.eye(spec.n_columns))
        averaged = identity.of(columns.take(indices), None)(slice(None)).T
        if not self.sparse_output:
            values[indices] = averaged
            return values
        scatter = sparse.eye_array(columns.n_rows, format="csc")[:, indices]
        return sparse.diags_array(1.0 * ~is_unseen) @ values + scatter @ sparse.csr_array(averaged)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _opened(X: Any) -> Table:
    if isinstance(X, np.ndarray) and X.ndim == 2:
        X = {f"x{j}": column for j, column in enumerate(X.T)}
    return open_table(X, ReadOptions())


def _moments(values: Any) -> tuple[Any, Any]:
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler(with_mean=False).fit(values)
    return scaler.mean_, scaler.scale_
