"""The object that `fit` returns."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers
from logitkit.data.tables import open_table
from logitkit.errors import InputError, warn_of
from logitkit.files import PathLike
from logitkit.model import layout, storage
from logitkit.model.coefficients import coefficient_table
from logitkit.model.contributions import contributions, top_reasons, towards
from logitkit.model.record import CLASS_MEASURES, Record
from logitkit.model.scoring import Scorer
from logitkit.model.summary import summarise
from logitkit.model.uncertainty import probability_limits
from logitkit.options import Label, ReadOptions, check_number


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

    def predict_proba(self, data: Any, **read_options: str | None) -> Floats:
        """Probabilities (rows, classes) for a file or a frame. Columns are matched by name."""
        return self._probabilities(data, read_options)

    def predict(self, data: Any, **read_options: str | None) -> NDArray[Any]:
        """The likeliest class of each row, or that which the threshold gives."""
        return np.array(self.classes).take(self.decide(self._probabilities(data, read_options)))

    def predict_interval(
        self, data: Any, level: float | None = None, **read_options: str | None
    ) -> tuple[Floats, Floats]:
        """Lower and upper confidence limits of `predict_proba`. `level` defaults to the fit's."""
        level = self.record.statistics.level if level is None else level
        check_number("level", level, above=0, below=1)
        columns = self.scorer.read(open_table(data, ReadOptions.checked(**read_options)))
        return probability_limits(self.record, self.scorer, columns, level)

    def decide(self, probabilities: Floats) -> Integers:
        """For each row of probabilities, the place in `classes` of the predicted class."""
        if self.record.threshold is not None:
            return (probabilities[:, 1] > self.record.threshold).astype(np.intp)
        return np.argmax(probabilities, axis=1)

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

    def contributions(self, data: Any, **read_options: str | None) -> pl.DataFrame:
        """How far each column moves each row's log-odds from those of a typical row."""
        return pl.DataFrame(self._explained(data, read_options)[0])

    def reasons(self, data: Any, top: int = 3, **read_options: str | None) -> pl.DataFrame:
        """For each row, the columns that push it hardest towards its predicted class."""
        check_number("The number of reasons", top, whole=True, at_least=1, at_most=100)
        return top_reasons(self.record, *self._explained(data, read_options), top)

    def _explained(
        self, data: Any, read_options: dict[str, str | None]
    ) -> tuple[dict[str, Floats], Integers]:
        scorer = self.scorer
        columns = scorer.read(open_table(data, ReadOptions.checked(**read_options)))
        decisions = self.decide(scorer.probabilities(columns))
        return towards(
            self.record, contributions(self.record, scorer, columns), decisions
        ), decisions

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. A file already there is replaced whole, or not at all."""
        storage.write_record(self.record, path)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.record)

    def _probabilities(self, data: Any, read_options: dict[str, str | None]) -> Floats:
        table = open_table(data, ReadOptions.checked(**read_options))
        probabilities, notices = self.scorer.score(table)
        warn_of(notices, stacklevel=3)
        return probabilities

    def __repr__(self) -> str:
        return layout.as_text(summarise(self.record, self.coefficients()))

    def _repr_html_(self) -> str:
        return layout.as_html(summarise(self.record, self.coefficients()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.record,)


def load(path: PathLike) -> Model:
    """Open a saved model. Doing so runs no code from the file."""
    return Model(storage.read_record(path))


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Give a model from logitkit.fit or load, not a {type(model).__name__}.")
