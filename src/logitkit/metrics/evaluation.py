"""Score a model on a table."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from logitkit._utils.errors import DataNotice, counted, warn_of
from logitkit._utils.progress import begin
from logitkit.backends.partitions import Partitions
from logitkit.columns.raw import Table, check_has_rows
from logitkit.core import Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.expressions import Prepared
from logitkit.io.opening import open_data
from logitkit.io.partitioned import PartitionedTable, partitions_of
from logitkit.metrics.measures import measure
from logitkit.metrics.outcomes import complete_rows, observe, outcome_columns
from logitkit.metrics.predictions import Predictions
from logitkit.model import Model, check_model
from logitkit.model.batch import decide
from logitkit.model.layout import Grid, Section
from logitkit.model.summary import MEASURE_NAMES
from logitkit.options import ReadKeywords, ReadOptions

IN_SAMPLE, OTHER_DATA = "in-sample", "other data"


@dataclass(frozen=True)
class Judged:
    """A model's predictions for a table. It can stand for that table, to spare the work."""

    rows: Observations
    predictions: Predictions
    scores: dict[str, Any]
    notices: list[DataNotice]


class _Part(NamedTuple):
    rows: Observations | None  # Only if they are in memory.
    predictions: Predictions
    tallies: Sums


def evaluate(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> dict[str, Any]:
    """Measures of ranking, calibration and classification, weighted if the data has the weights."""
    scores, notices = scores_and_notices(model, data, **read_options)
    warn_of(notices, stacklevel=2)
    return scores


def scores_and_notices(
    model: Model, data: Any, **read_options: Unpack[ReadKeywords]
) -> tuple[dict[str, Any], list[DataNotice]]:
    check_model(model)
    with open_data(data, ReadOptions.checked(**read_options)) as table:
        return _judged(model, table)[1:]


def judge(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> Judged:
    if isinstance(data, Judged):
        return data
    check_model(model)
    with open_data(data, ReadOptions.checked(**read_options), "A report or a plot") as table:
        partitions, scores, notices = _judged(model, table)
    rows, found, _ = partitions.whole
    assert rows is not None
    return Judged(rows, found, scores, notices)


def _judged(
    model: Model, table: Table | PartitionedTable
) -> tuple[Partitions[_Part], dict[str, Any], list[DataNotice]]:
    record = model.record
    inputs, labels = model.scorer.inputs(table.names, table.hint)
    outcomes, texts = outcome_columns(record, table)
    complete = {name: kind for name, kind in record.roles.complete.items() if name in table.names}
    tables = partitions_of(
        table, [*inputs, *outcomes, *complete], [*labels, *texts, *filter(complete.get, complete)]
    )
    partitions = tables.map(partial(_part, model)).kept()
    begin("Scoring")
    omissions, notices, count, n_dropped, loss, weight = partitions.reduce(
        lambda p: deepcopy(p.tallies)
    )
    check_has_rows(omissions.n_rows)
    notes = [*omissions.notices(record.target.name), *map(DataNotice, table.notes), *notices]
    found, _ = partitions.map(lambda own: own.predictions).kept_unless_empty(lambda own: len(own.y))
    # A model keeps no rows, but only its own would give it the same fit to so many digits.
    is_own = np.isclose(loss / weight, record.log_loss or np.nan, rtol=1e-7, atol=0)
    if is_own and n_dropped:
        left_out = f"{counted(n_dropped, 'row')} that the fit left out for missing values"
        notes.append(DataNotice(f"These scores include {left_out}.", "filled", None, n_dropped))
    header = {
        "n": count,
        "basis": IN_SAMPLE if is_own else OTHER_DATA,
        "threshold": record.threshold,
    }
    scores = measure(found, model.classes, record.statistics.level)
    if record.roles.cluster is not None:  # DeLong's interval takes the rows as independent.
        for own in scores, *scores.get("by_class", ()):
            own.update(auc_ci_low=None, auc_ci_high=None)
    return partitions, header | scores, notes


def _part(model: Model, table: Table) -> _Part:
    observed = observe(model, table)
    rows, transform = observed.rows, model.scorer.transform
    found = predictions(model, rows, prepared := transform.prepare(rows.columns))
    is_complete = complete_rows(model.record, observed)
    weights = is_complete * (1.0 if rows.weights is None else rows.weights)
    notices = transform.notices(rows.columns, prepared, table.is_whole)
    counts = rows.count(), rows.count(~is_complete)
    tallies = observed.omissions, notices, *counts, -weights.dot(found.observed_logs), weights.sum()
    # A copy has none of what `found` has cached.
    return _Part(rows, found, tallies) if table.is_whole else _Part(None, replace(found), tallies)


def all_predictions(model: Model, rows: Dataset) -> Partitions[Predictions]:
    return rows.partitions.map(partial(predictions, model)).kept()


def predictions(model: Model, rows: Observations, prepared: Prepared | None = None) -> Predictions:
    scorer = model.scorer
    scores = scorer.linear_predictors.of(rows.columns, rows.offsets, prepared)
    logs = ranks = scorer.by_class(scorer.model_type.log_probabilities, scores, rows.columns)
    if model.record.threshold is not None:
        ranks = scorer.by_class(scorer.model_type.probabilities, scores, rows.columns)
    decisions = decide(ranks, model.record.threshold)
    return Predictions(logs, decisions, rows.y, rows.weights, rows.may_be_frequencies)


def score_sections(
    scores: dict[str, Any], is_clustered: bool, with_confusion: bool = False
) -> list[Section]:
    rows = [
        [label, f"{scores[name]:z.4f}"]
        for name, label in MEASURE_NAMES.items()
        if scores.get(name) is not None
    ]
    partitions: list[str | Grid] = [Grid(["measure", scores["basis"]], rows)]
    if scores["auc_ci_low"] is not None:
        partitions.append(
            f"The AUC's interval is {scores['auc_ci_low']:.4f} to {scores['auc_ci_high']:.4f}."
        )
    elif is_clustered:
        partitions.append("The AUC has no interval, since the rows are in clusters.")
    if scores["auc_error"]:
        partitions.append(
            f"Ranks are sketched, so the AUC may be off by {scores['auc_error']:.0e}."
        )
    if "by_class" in scores:
        partitions.append(
            "AUC, precision and the like are means over the classes, each against the rest."
        )
    else:
        threshold = 0.5 if scores["threshold"] is None else scores["threshold"]
        partitions.append(
            f"{scores['classes'][1]!r} is predicted above a probability of {threshold:.4g}."
        )
    sections = [Section(f"Scores on {counted(scores['n'], 'row')} ({scores['basis']})", partitions)]
    if with_confusion and len(names := list(map(str, scores["classes"]))) <= 20:
        counts = zip(names, scores["confusion_matrix"], strict=True)
        cells = [[name, *(f"{count:,.0f}" for count in row)] for name, row in counts]
        sections.append(Section("Predicted classes", [Grid(["observed", *names], cells)]))
    return sections
