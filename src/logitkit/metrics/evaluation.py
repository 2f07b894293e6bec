"""`evaluate`: predict a table, compare with its outcomes, and lay out the resulting measures."""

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
from logitkit.design.spec.expressions import ImputedInputs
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
class Evaluation:
    """A model's predictions and scores on a table. Pass it as `data` to avoid recomputing them."""

    rows: Observations
    predictions: Predictions
    scores: dict[str, Any]
    notices: list[DataNotice]


class _Scored(NamedTuple):
    rows: Observations | None  # Only if they are in memory.
    predictions: Predictions
    tallies: Sums


def evaluate(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> dict[str, Any]:
    """Measure a model's discrimination, calibration and classification on a table.

    Rows are weighted if `data` has the column of weights that the model was fitted with.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        Rows with the model's predictors and its target.
    **read_options
        Options for reading `data`, as in `fit`, such as `delimiter`.

    Returns
    -------
    dict
        A measure that is undefined is None. The keys give:

        - the rows: `n`, and `basis`, which is "in-sample" or "other data";
        - discrimination: `auc`, DeLong's `auc_ci_low` and `auc_ci_high`, `gini`, `ks`,
          `average_precision`, and `auc_error`, which is 0 unless the ranks were approximated;
        - the probabilities: `log_loss`, `brier`, `observed_over_expected`;
        - classification: `accuracy`, `precision`, `recall`, `f1`, `threshold`, and
          `confusion_matrix`, which has a row for each observed class in `classes`;
        - with two classes: `specificity`, `calibration_in_the_large`, `calibration_intercept`,
          `calibration_slope`, `lift` (by decile) and `best_thresholds` (by Youden's index and F1);
        - with more classes: `by_class`, each against the rest. The AUC, precision and the like are
          then means over the classes.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> scores = logitkit.evaluate(model, "examples/credit.csv")
    >>> scores["basis"], round(scores["auc"], 3), round(scores["brier"], 3)
    ('in-sample', 0.672, 0.184)
    """
    scores, notices = scores_and_notices(model, data, **read_options)
    warn_of(notices, stacklevel=2)
    return scores


def scores_and_notices(
    model: Model, data: Any, **read_options: Unpack[ReadKeywords]
) -> tuple[dict[str, Any], list[DataNotice]]:
    check_model(model)
    with open_data(data, ReadOptions.checked(**read_options)) as table:
        return _score_table(model, table)[1:]


def evaluate_rows(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> Evaluation:
    if isinstance(data, Evaluation):
        return data
    check_model(model)
    with open_data(data, ReadOptions.checked(**read_options), "A report or a plot") as table:
        partitions, scores, notices = _score_table(model, table)
    rows, predicted, _ = partitions.whole
    assert rows is not None
    return Evaluation(rows, predicted, scores, notices)


def _score_table(
    model: Model, table: Table | PartitionedTable
) -> tuple[Partitions[_Scored], dict[str, Any], list[DataNotice]]:
    record = model.record
    inputs, categoricals = model.scorer.inputs(table.names, table.hint)
    outcomes, texts = outcome_columns(record, table)
    complete = {name: kind for name, kind in record.roles.complete.items() if name in table.names}
    as_text = [*categoricals, *texts, *filter(complete.get, complete)]
    tables = partitions_of(table, [*inputs, *outcomes, *complete], as_text)
    partitions = tables.map(partial(_score_partition, model)).persisted()
    begin("Scoring")
    omissions, notices, count, n_dropped, loss, weight = partitions.reduce(
        lambda p: deepcopy(p.tallies)
    )
    check_has_rows(omissions.n_rows)
    notes = [*omissions.notices(record.target.name), *map(DataNotice, table.notes), *notices]
    predicted, _ = partitions.map(lambda p: p.predictions).persisted_nonempty(lambda p: len(p.y))
    # A model keeps no rows, but only its training rows would reproduce its log loss this closely.
    is_in_sample = np.isclose(loss / weight, record.log_loss or np.nan, rtol=1e-7, atol=0)
    if is_in_sample and n_dropped:
        left_out = f"{counted(n_dropped, 'row')} that the fit left out for missing values"
        notes.append(DataNotice(f"These scores include {left_out}.", "filled", None, n_dropped))
    header = {
        "n": count,
        "basis": IN_SAMPLE if is_in_sample else OTHER_DATA,
        "threshold": record.threshold,
    }
    scores = measure(predicted, model.classes, record.statistics.level)
    if record.roles.cluster is not None:  # DeLong's interval takes the rows as independent.
        for each in scores, *scores.get("by_class", ()):
            each.update(auc_ci_low=None, auc_ci_high=None)
    return partitions, header | scores, notes


def _score_partition(model: Model, table: Table) -> _Scored:
    observed = observe(model, table)
    rows, transform = observed.rows, model.scorer.transform
    predicted = predictions(model, rows, prepared := transform.prepare(rows.columns))
    is_complete = complete_rows(model.record, observed)
    weights = is_complete * (1.0 if rows.weights is None else rows.weights)
    notices = transform.notices(rows.columns, prepared, table.is_whole)
    counts = rows.count(), rows.count(~is_complete)
    loss = -weights.dot(predicted.observed_logs)
    tallies = observed.omissions, notices, *counts, loss, weights.sum()
    if table.is_whole:
        return _Scored(rows, predicted, tallies)
    return _Scored(None, replace(predicted), tallies)  # A copy drops the cached arrays.


def all_predictions(model: Model, rows: Dataset) -> Partitions[Predictions]:
    return rows.partitions.map(partial(predictions, model)).persisted()


def predictions(
    model: Model, rows: Observations, prepared: ImputedInputs | None = None
) -> Predictions:
    scorer = model.scorer
    eta = scorer.linear_predictors.of(rows.columns, rows.offsets, prepared)
    logs = values = scorer.by_class(scorer.model_type.log_probabilities, eta, rows.columns)
    if model.record.threshold is not None:
        values = scorer.by_class(scorer.model_type.probabilities, eta, rows.columns)
    decisions = decide(values, model.record.threshold)
    return Predictions(logs, decisions, rows.y, rows.weights, rows.may_be_frequencies)


def score_sections(
    scores: dict[str, Any], is_clustered: bool, with_confusion: bool = False
) -> list[Section]:
    rows = [
        [label, f"{scores[name]:z.4f}"]
        for name, label in MEASURE_NAMES.items()
        if scores.get(name) is not None
    ]
    parts: list[str | Grid] = [Grid(["measure", scores["basis"]], rows)]
    if scores["auc_ci_low"] is not None:
        parts.append(
            f"The AUC's interval is {scores['auc_ci_low']:.4f} to {scores['auc_ci_high']:.4f}."
        )
    elif is_clustered:
        parts.append("The AUC has no interval, since the rows are in clusters.")
    if scores["auc_error"]:
        parts.append(f"Ranks are sketched, so the AUC may be off by {scores['auc_error']:.0e}.")
    if "by_class" in scores:
        parts.append(
            "AUC, precision and the like are means over the classes, each against the rest."
        )
    else:
        threshold = 0.5 if scores["threshold"] is None else scores["threshold"]
        parts.append(
            f"{scores['classes'][1]!r} is predicted above a probability of {threshold:.4g}."
        )
    sections = [Section(f"Scores on {counted(scores['n'], 'row')} ({scores['basis']})", parts)]
    if with_confusion and len(names := list(map(str, scores["classes"]))) <= 20:
        counts = zip(names, scores["confusion_matrix"], strict=True)
        cells = [[name, *(f"{count:,.0f}" for count in row)] for name, row in counts]
        sections.append(Section("Predicted classes", [Grid(["observed", *names], cells)]))
    return sections
