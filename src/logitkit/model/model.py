"""`Model`, the object that `fit` returns, and `load`, which reads one from a file."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar, Unpack

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import DataNotice, InputError, warn_of
from logitkit._utils.files import PathLike
from logitkit.columns.raw import Table
from logitkit.design.spec.transform import Notices
from logitkit.io.matrices import matrix_as_table
from logitkit.io.opening import open_data
from logitkit.io.partitioned import PartitionedTable, partitions_of
from logitkit.model import layout
from logitkit.model.batch import Batch
from logitkit.model.cautions import all_checks
from logitkit.model.coefficients import coefficient_table
from logitkit.model.record import CLASS_MEASURES, Record, read_record, write_record
from logitkit.model.scoring import Scorer
from logitkit.model.summary import summarise
from logitkit.options import Label, ReadKeywords, ReadOptions, check_number

Result = TypeVar("Result")


class Model:
    """A fitted logistic regression, as `fit` and `load` return it.

    Print it for a summary. A model is immutable, and holds no training rows.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> model.classes
    ['good', 'bad']
    >>> model.predict_proba([{"Age": 30, "Records": "yes"}]).round(2).tolist()
    [[0.39, 0.61]]
    """

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    def classes(self) -> list[Label]:
        """The class labels, in `predict_proba`'s column order. Of two, the second is the event."""
        return list(self.record.target.classes)

    def coefficients(self) -> pl.DataFrame:
        """Return the estimates, with their standard errors, tests and odds ratios.

        Returns
        -------
        polars.DataFrame
            A row for each coefficient: `term`, `class` (if there are several equations),
            `estimate`, `std_error`, `z`, `p_value`, `ci_low`, `ci_high`, `odds_ratio`,
            `odds_ratio_low` and `odds_ratio_high`. Estimates are in the columns' original units.
            A value that is undefined, or cannot be trusted, is null.
        """
        return coefficient_table(self.record)

    def checks(self) -> pl.DataFrame:
        """List problems in the data that fitting cannot resolve, such as target leakage.

        Returns
        -------
        polars.DataFrame
            A row for each problem: its kind in `check`, its `column` if it has one, and a
            `message` that says what to do.

        Examples
        --------
        >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age")
        >>> model.checks().select("check", "column").rows()
        [('event', 'Status')]
        """
        rows = [msgspec.structs.astuple(check) for check in all_checks(self.record)]
        schema = dict.fromkeys(("check", "column", "message"), pl.String)
        return pl.DataFrame(rows, schema, orient="row")

    def cross_validation(self) -> pl.DataFrame:
        """Return the search that chose the penalty of a fit with ``C="cv"``.

        Returns
        -------
        polars.DataFrame
            A row for each `C` tried, with its mean held-out `log_loss` and that mean's `std_error`.
        """
        if (search := self.record.search) is None:
            raise InputError("This model's penalty was not chosen by cross-validation.")
        return pl.DataFrame(
            {"C": search.Cs, "log_loss": search.log_losses, "std_error": search.std_errors}
        )

    def selection(self) -> pl.DataFrame:
        """Return the steps of stepwise selection, for a fit with `select`.

        Returns
        -------
        polars.DataFrame
            A row for each step: its `action` ("start", "add" or "drop"), its `term`, and the `aic`
            or `bic` after it.
        """
        if (selection := self.record.selection) is None:
            raise InputError("This model's terms were not selected.")
        steps = [msgspec.structs.astuple(step) for step in selection.steps]
        schema = {"action": pl.String, "term": pl.String, selection.criterion: pl.Float64}
        return pl.DataFrame(steps, schema, orient="row")

    def validation(self) -> pl.DataFrame:
        """Return the results of internal validation, for a fit with `validate`.

        Returns
        -------
        polars.DataFrame
            A row for each `measure`, with its `in_sample` and `validated` values.
        """
        if (validation := self.record.validation) is None:
            raise InputError("This model was not validated. Fit it with validate='cv'.")
        rows = [(name, *pair) for name, pair in validation.scores.items()]
        return pl.DataFrame(rows, ["measure", "in_sample", "validated"], orient="row")

    def statistics(self) -> dict[str, Any]:
        """Return the goodness-of-fit statistics, and how the model was estimated.

        Returns
        -------
        dict
            A value that does not apply is None. The keys give:

            - the sizes: `n`, `sum_weights`, `n_clusters`, `n_parameters`;
            - the fit: `loglik`, `aic`, `bic`, `deviance`, `null_deviance`, `mcfadden_r2`,
              `nagelkerke_r2`;
            - the method: `method`, `C`, `l1_ratio`, `converged`;
            - the standard errors and intervals: `cov`, `df` (of Student's t), `ci`, `level`;
            - the kind of `separation`, and the lists of `separated` and `aliased` terms.
        """
        return dict(msgspec.to_builtins(self.record.statistics))

    def predict_proba(self, data: Any, **read_options: Unpack[ReadKeywords]) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        data : path or DataFrame
            The rows to predict. Columns are matched by name.
        **read_options
            Options for reading `data`, as in `fit`, such as `delimiter`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Probabilities, in the order of `classes`. A row that cannot be scored gets NaN, and a
            `DataNotice` says why.
        """
        return _stacked(self._map_batches(data, read_options, attrgetter("probabilities")))

    def predict(self, data: Any, **read_options: Unpack[ReadKeywords]) -> NDArray[Any]:
        """Predict the class of each row.

        Parameters
        ----------
        data : path or DataFrame
            The rows to predict. Columns are matched by name.
        **read_options
            Options for reading `data`, as in `fit`, such as `delimiter`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The most probable class or, if the model has a threshold, the event wherever its
            probability is above that. A row that cannot be scored gets None.
        """
        decisions = _stacked(self._map_batches(data, read_options, attrgetter("decisions")))
        is_scored = decisions.min(initial=0) >= 0
        return np.array(self.classes if is_scored else [*self.classes, None]).take(decisions)

    def predict_interval(
        self, data: Any, level: float | None = None, **read_options: Unpack[ReadKeywords]
    ) -> tuple[Floats, Floats]:
        """Compute confidence intervals for the predicted probabilities.

        They come from the delta method on the log-odds, so the model must have standard errors.

        Parameters
        ----------
        data : path or DataFrame
            The rows to predict. Columns are matched by name.
        level : float, optional
            The confidence level, between 0 and 1. By default it is that of the fit.
        **read_options
            Options for reading `data`, as in `fit`, such as `delimiter`.

        Returns
        -------
        low, high : ndarray of shape (n_rows, n_classes)
            The limits of `predict_proba`, or NaN where they are undefined.
        """
        results = self._map_batches(data, read_options, lambda batch: batch.limits(level))
        return _stacked([low for low, _ in results]), _stacked([high for _, high in results])

    def with_threshold(self, threshold: float) -> "Model":
        """Return a copy of a binary model with another decision threshold.

        Parameters
        ----------
        threshold : float
            The probability, from 0 to 1, above which the event is predicted.

        Returns
        -------
        Model
            The new model, without the validated measures that depended on the old threshold.
        """
        check_number("threshold", threshold, at_least=0, at_most=1)
        if len(self.classes) > 2:
            raise InputError("A threshold chooses between two classes, and this model has more.")
        replace, validation = msgspec.structs.replace, self.record.validation
        if validation is not None:
            kept = {
                name: pair for name, pair in validation.scores.items() if name not in CLASS_MEASURES
            }
            validation = replace(validation, scores=kept)
        return Model(replace(self.record, threshold=float(threshold), validation=validation))

    def contributions(self, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
        """Split each row's log-odds into the contributions of its columns.

        They are Shapley values, and add up to the row's log-odds minus those of a typical row,
        which has the median of each numeric column and the average effect of each categorical one.
        With several equations, they explain the predicted class's linear predictor minus the mean
        of the others.

        Parameters
        ----------
        data : path or DataFrame
            The rows to explain.
        **read_options
            Options for reading `data`, as in `fit`, such as `delimiter`.

        Returns
        -------
        polars.DataFrame
            A row for each row of `data`, and a column for each column that the model uses.
        """
        return pl.concat(self._map_batches(data, read_options, Batch.contributions))

    def reasons(
        self,
        data: Any,
        top: int = 3,
        towards: Label | None = None,
        **read_options: Unpack[ReadKeywords],
    ) -> pl.DataFrame:
        """Name the columns that contribute most towards a class, for each row.

        Parameters
        ----------
        data : path or DataFrame
            The rows to explain.
        top : int, default=3
            The most reasons to give for a row.
        towards : label, optional
            The class, such as the one that refuses an applicant. By default it is the class that
            is predicted for each row.
        **read_options
            Options for reading `data`, as in `fit`, such as `delimiter`.

        Returns
        -------
        polars.DataFrame
            `reason_1`, `reason_2` and so on name columns, and are null when no more favour the
            class. `direction_1`, `direction_2` and so on say whether that column "raises" or
            "lowers" the risk of the event, compared with a typical row.

        Examples
        --------
        >>> data = "examples/credit.csv"
        >>> model = logitkit.fit(data, "Status ~ Seniority + Records", positive="bad")
        >>> model.reasons([{"Seniority": 20, "Records": "yes"}], top=1, towards="bad").row(0)
        ('Records', 'raises')
        """
        return pl.concat(self._map_batches(data, read_options, lambda b: b.reasons(top, towards)))

    def save(self, path: PathLike) -> None:
        """Write the model to a JSON file, which `load` reads.

        Parameters
        ----------
        path : str or path-like
            The file, whose name must end in ``.json``. An existing file is replaced atomically.
        """
        write_record(self.record, path)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.record)

    def in_batches(
        self,
        table: Table | PartitionedTable,
        function: Callable[[Batch], Result],
        notices: Notices,
        passed_on: Sequence[str] = (),
    ) -> Iterator[Result]:
        """Apply a function to each batch of an open table. This is for logitkit's own use.

        Parameters
        ----------
        table : Table or PartitionedTable
            The rows to score.
        function : callable
            Takes a `Batch`.
        notices : Notices
            Collects what the batches have to report about the data.
        passed_on : sequence of str, default=()
            Other columns to read, as text.

        Yields
        ------
        object
            The result of `function` for each batch, in order.
        """

        def of_partition(partition: Table) -> tuple[Result, Notices]:
            batch = Batch(self.record, self.scorer, partition)
            return function(batch), batch.notices()

        names, as_text = self.scorer.inputs(table.names, table.hint)
        partitions = partitions_of(table, [*names, *passed_on], [*as_text, *passed_on])
        for result, batch_notices in partitions.each(of_partition):
            notices += batch_notices
            yield result

    def _map_batches(
        self, data: Any, read_options: ReadKeywords, function: Callable[[Batch], Result]
    ) -> list[Result]:
        if self.record.is_from_estimator:
            data = matrix_as_table(data, [*self.record.spec.numeric_inputs]) or data
        with open_data(data, ReadOptions.checked(**read_options)) as table:
            results = list(self.in_batches(table, function, notices := Notices()))
        warn_of([*map(DataNotice, table.notes), *notices], stacklevel=3)
        return results

    def __repr__(self) -> str:
        return layout.as_text(summarise(self.record, self.coefficients()))

    def _repr_html_(self) -> str:
        return layout.as_html(summarise(self.record, self.coefficients()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.record,)


def _stacked(results: list[NDArray[Any]]) -> NDArray[Any]:
    return results[0] if len(results) == 1 else np.concatenate(results)


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote.

    The file is plain JSON, so loading it runs no code.

    Parameters
    ----------
    path : str or path-like
        The model file, from this release of logitkit or an earlier one.

    Returns
    -------
    Model
        The saved model.

    Raises
    ------
    InputError
        If the file is damaged, is not a model, or is in a newer format.

    Examples
    --------
    >>> logitkit.fit("examples/credit.csv", "Status ~ Age", positive="bad").save("model.json")
    >>> logitkit.load("model.json").coefficients()["term"].to_list()
    ['Intercept', 'Age']
    """
    return Model(read_record(path))


def as_model(model: Any) -> Model:
    """Accept a `Model`, or a fitted estimator, which is converted to one."""
    if hasattr(model, "to_model"):
        return model.to_model()
    if hasattr(model, "steps"):
        raise InputError("A pipeline cannot be exported. Fit its table with logitkit.fit instead.")
    check_model(model)
    return model


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        hint = " Its to_model() gives one." if hasattr(model, "to_model") else ""
        raise InputError(
            f"Give a model from logitkit.fit or load, not a {type(model).__name__}.{hint}"
        )
