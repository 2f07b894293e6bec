"""Score a model on a table."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from logitkit.errors import warn_of
from logitkit.evaluation.observing import observe
from logitkit.evaluation.scores import Predictions, measure
from logitkit.features.observations import Observations
from logitkit.model import Model
from logitkit.threads import worker_threads


def evaluate(model: Model, data: Any, **read_options: Any) -> dict[str, Any]:
    """Measures of ranking, calibration and classification, weighted if the data has the weights."""
    observed = observe(model, data, **read_options)
    rows, scorer = observed.rows, model.scorer
    with np.errstate(all="ignore"), worker_threads() if observed.table.is_large else nullcontext():
        scores = measure(predictions(model, rows), model.classes, model.record.statistics.level)
    notices = observed.notes + list(
        scorer.replay.notices(observed.table, rows.columns, scorer.replay.prepare(rows.columns))
    )
    warn_of(notices, stacklevel=2)
    return {"n": rows.count()} | scores


def predictions(model: Model, rows: Observations) -> Predictions:
    logs = model.scorer.log_probabilities(rows.columns)
    return Predictions(
        logs, model.decide(np.exp(logs)), rows.labels, rows.weights, rows.are_frequencies
    )
