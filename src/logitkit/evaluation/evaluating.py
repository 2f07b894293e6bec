"""Score a model on a table."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.errors import warn_of
from logitkit.evaluation.observing import observe
from logitkit.evaluation.scores import Predictions, measure
from logitkit.features.observations import Observations
from logitkit.model import Model
from logitkit.threads import worker_threads

IN_SAMPLE, OTHER_DATA = "in-sample", "other data"


@dataclass(frozen=True)
class Judged:
    """A model's predictions for a table. It can stand for that table, to spare the work."""

    rows: Observations
    predictions: Predictions
    scores: dict[str, Any]
    notices: list[str]


def evaluate(model: Model, data: Any, **read_options: Any) -> dict[str, Any]:
    """Measures of ranking, calibration and classification, weighted if the data has the weights."""
    judged = judge(model, data, **read_options)
    warn_of(judged.notices, stacklevel=2)
    return judged.scores


def judge(model: Model, data: Any, **read_options: Any) -> Judged:
    if isinstance(data, Judged):
        return data
    observed = observe(model, data, **read_options)
    rows, replay, record = observed.rows, model.scorer.replay, model.record
    with np.errstate(all="ignore"), worker_threads() if observed.table.is_large else nullcontext():
        found = predictions(model, rows)
        scores = measure(found, model.classes, record.statistics.level)
    # A model keeps no rows, but only its own would give it the same fit to so many digits.
    is_own = np.isclose(scores["log_loss"], record.log_loss, rtol=1e-7, atol=0)
    header = {"n": rows.count(), "basis": IN_SAMPLE if is_own else OTHER_DATA}
    notices = observed.notes + list(
        replay.notices(observed.table, rows.columns, replay.prepare(rows.columns))
    )
    return Judged(rows, found, header | {"threshold": record.threshold} | scores, notices)


def predictions(model: Model, rows: Observations) -> Predictions:
    logs = model.scorer.log_probabilities(rows.columns)
    chances = (
        model.scorer.probabilities(rows.columns, model.scorer.replay.prepare(rows.columns))
        if model.record.threshold
        else logs
    )
    return Predictions(logs, model.decide(chances), rows.labels, rows.weights, rows.are_frequencies)
