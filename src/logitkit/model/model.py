"""The object that `fit` returns."""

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
    """A fitted model. Print it for the summary. It holds no training rows."""

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    def classes(self) -> list[Label]:
        """In the order of `predict_proba`'s columns. Of two, the second is the event."""
        return list(self.record.target.classes)

    def coefficients(self) -> pl.DataFrame:
        """A row for each term, in the columns' own units. An undefined value is null."""
        return coefficient_table(self.record)

    def checks(self) -> pl.DataFrame:
        """List the flaws in the data that no fit can settle.

        Returns
        -------
        DataFrame
            A row for each flaw: its kind in `check`, its `column` if it has one, and a `message`
            that says what to do.

        Examples
        --------
        >>> import logitkit
        >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age")
        >>> model.checks().select("check", "column").rows()
        [('event', 'Status')]
        """
        rows = [msgspec.structs.astuple(check) for check in all_checks(self.record)]
        schema = dict.fromkeys(("check", "column", "message"), pl.String)
        return pl.DataFrame(rows, schema, orient="row")

    def cross_validation(self) -> pl.DataFrame:
        """Each `C` that was tried for C="cv", with its `log_loss` and that figure's `std_error`."""
        if (search := self.record.search) is None:
            raise InputError("This model's penalty was not chosen by cross-validation.")
        return pl.DataFrame(
            {"C": search.Cs, "log_loss": search.log_losses, "std_error": search.std_errors}
        )

    def selection(self) -> pl.DataFrame:
        """The steps of `select`: each `action`, its `term`, and the `aic` or `bic` after it."""
        if (selection := self.record.selection) is None:
            raise InputError("This model's terms were not selected.")
        steps = [msgspec.structs.astuple(step) for step in selection.steps]
        schema = {"action": pl.String, "term": pl.String, selection.criterion: pl.Float64}
        return pl.DataFrame(steps, schema, orient="row")

    def validation(self) -> pl.DataFrame:
        """The results of `validate`: each `measure`, `in_sample` and `validated`."""
        if (found := self.record.validation) is None:
            raise InputError("This model was not validated. Fit it with validate='cv'.")
        rows = [(name, *pair) for name, pair in found.scores.items()]
        return pl.DataFrame(rows, ["measure", "in_sample", "validated"], orient="row")

    def statistics(self) -> dict[str, Any]:
        """Measures of the fit, and how it was made."""
        return dict(msgspec.to_builtins(self.record.statistics))

    def predict_proba(self, data: Any, **read_options: Unpack[ReadKeywords]) -> Floats:
        """Probabilities (rows, classes) for files or a frame. Columns are matched by name.

        A row that cannot be scored gets NaN, and a `DataNotice` says why.
        """
        return _stacked(self._collected(data, read_options, attrgetter("probabilities")))

    def predict(self, data: Any, **read_options: Unpack[ReadKeywords]) -> NDArray[Any]:
        """The likeliest class of each row, or that which the threshold gives. None if unscored."""
        decisions = _stacked(self._collected(data, read_options, attrgetter("decisions")))
        is_scored = decisions.min(initial=0) >= 0
        return np.array(self.classes if is_scored else [*self.classes, None]).take(decisions)

    def predict_interval(
        self, data: Any, level: float | None = None, **read_options: Unpack[ReadKeywords]
    ) -> tuple[Floats, Floats]:
        """Lower and upper confidence limits of `predict_proba`. `level` defaults to the fit's."""
        parts = self._collected(data, read_options, lambda batch: batch.limits(level))
        return _stacked([low for low, _ in parts]), _stacked([high for _, high in parts])

    def with_threshold(self, threshold: float) -> "Model":
        """The same model, predicting the event above this probability."""
        check_number("threshold", threshold, at_least=0, at_most=1)
        if len(self.classes) > 2:
            raise InputError("A threshold chooses between two classes, and this model has more.")
        replace, found = msgspec.structs.replace, self.record.validation
        if found is not None:
            kept = {name: pair for name, pair in found.scores.items() if name not in CLASS_MEASURES}
            found = replace(found, scores=kept)
        return Model(replace(self.record, threshold=float(threshold), validation=found))

    def contributions(self, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
        """How far each column moves each row's log-odds from those of a typical row."""
        return pl.concat(self._collected(data, read_options, Batch.contributions))

    def reasons(
        self,
        data: Any,
        top: int = 3,
        towards: Label | None = None,
        **read_options: Unpack[ReadKeywords],
    ) -> pl.DataFrame:
        """Name the columns that push each row hardest towards a class.

        Parameters
        ----------
        data : path or frame
            The rows to explain.
        top : int
            The most reasons to give for a row.
        towards : label, optional
            The class, such as the one that refuses an applicant. By default it is the class that
            is predicted for each row.

        Returns
        -------
        DataFrame
            `reason_1`, `reason_2` and so on name columns, and are null when no more push that way.
            Each `direction_1`, `direction_2` says whether that column "raises" or "lowers" the
            risk of the event, compared with a typical row.

        Examples
        --------
        >>> import logitkit
        >>> data = "examples/credit.csv"
        >>> model = logitkit.fit(data, "Status ~ Seniority + Records", positive="bad")
        >>> model.reasons([{"Seniority": 20, "Records": "yes"}], top=1, towards="bad").row(0)
        ('Records', 'raises')
        """
        return pl.concat(self._collected(data, read_options, lambda own: own.reasons(top, towards)))

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. A file already there is replaced whole, or not at all."""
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
        """Apply `function` to each run of rows in turn, and add to `notices`."""

        def of_partition(part: Table) -> tuple[Result, Notices]:
            batch = Batch(self.record, self.scorer, part)
            return function(batch), batch.notices()

        names, labels = self.scorer.inputs(table.names, table.hint)
        for result, own in partitions_of(table, [*names, *passed_on], [*labels, *passed_on]).each(
            of_partition
        ):
            notices += own
            yield result

    def _collected(
        self,
        data: Any,
        read_options: ReadKeywords,
        function: Callable[[Batch], Result],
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


def _stacked(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def load(path: PathLike) -> Model:
    """Open a saved model. Doing so runs no code from the file."""
    return Model(read_record(path))


def as_model(model: Any) -> Model:
    """An estimator serves too."""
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
