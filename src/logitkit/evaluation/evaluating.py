"""Score a model on a table."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.data.columns import Numbers
from logitkit.errors import warn_of
from logitkit.evaluation.observing import Observed, complete_rows, observe
from logitkit.evaluation.scores import Predictions, measure
from logitkit.features.observations import Observations
from logitkit.model import Model
from logitkit.model.record import Record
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
        is_own = _is_training_data(record, observed, found)
    header = {"n": rows.count(), "basis": IN_SAMPLE if is_own else OTHER_DATA}
    notices = observed.notes + list(
        replay.notices(observed.table, rows.columns, replay.prepare(rows.columns))
    )
    return Judged(rows, found, header | {"threshold": record.threshold} | scores, notices)


def _is_training_data(record: Record, observed: Observed, found: Predictions) -> bool:
    """A model keeps no rows, but only its own would give it the same fit to so many digits."""
    weights = complete_rows(record, observed) * (1.0 if found.weights is None else found.weights)
    loss = -weights.dot(found.observed_logs) / weights.sum()
    return bool(np.isclose(loss, record.log_loss, rtol=1e-7, atol=0))


def predictions(model: Model, rows: Observations) -> Predictions:
    columns, scorer, offset = rows.columns, model.scorer, model.record.offset
    if offset is not None and rows.offsets is not None and offset.column not in columns.numbers:
        given = Numbers(offset.column, rows.offsets, None, offset.kind)
        columns = replace(columns, numbers=columns.numbers | {offset.column: given})
    logs = ranks = scorer.log_probabilities(columns)
    if model.record.threshold is not None:
        ranks = scorer.probabilities(columns)
    return Predictions(logs, model.decide(ranks), rows.labels, rows.weights, rows.are_frequencies)
