"""The sentences that open the report: a model's main results in plain words."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from logitkit.design.dataset import Columns
from logitkit.metrics.evaluation import IN_SAMPLE, Evaluation
from logitkit.model import Model
from logitkit.model.cautions import near_duplicates
from logitkit.model.contributions import contributions
from logitkit.plots.effects import n_levels, partial_dependence


def columns_by_importance(model: Model, sample: Columns) -> list[str]:
    """Sort columns by the SD of their contribution to the log-odds, with near duplicates last."""
    spec = model.record.spec
    if spec.vector is not None:
        return []
    prepared = model.scorer.transform.prepare(sample)
    by_column = contributions(model.record, model.scorer, sample, prepared)
    deviations = {name: by_column[name].std(axis=1).max() for name in spec.input_order}
    duplicates = near_duplicates(model.record)
    varying = (name for name in deviations if deviations[name] > 0)
    return sorted(varying, key=lambda name: (name in duplicates, -deviations[name]))


def findings(model: Model, evaluation: Evaluation, columns: list[str]) -> Iterator[str]:
    record, scores = model.record, evaluation.scores
    fit, validation = record.statistics, record.validation
    if not fit.converged:
        yield "The fit did not converge, so nothing below can be relied on."
    if fit.separation:
        yield "Some outcomes follow exactly from the predictors. Check that none gives them away."
    if (auc := scores["auc"]) is not None:
        one = f"with {_outcome(model, 1)}" if len(model.classes) == 2 else "in some class"
        yield (
            f"Given one row {one} and one {'without' if len(model.classes) == 2 else 'not'}, the "
            f"model tells which is which {auc:.0%} of the time. Guessing would give 50%."
        )
    totals = evaluation.predictions.confusion.sum(axis=1)
    yield (
        f"It predicts the right class for {scores['accuracy']:.0%} of rows, against "
        f"{totals.max() / totals.sum():.0%} for always choosing the commonest."
        + _threshold_sentence(model, scores)
    )
    if scores["basis"] != IN_SAMPLE:
        yield (
            "These figures are not from the training table as it was fitted. "
            "They are a fair test only if its rows are new."
        )
    elif validation is not None and "auc" in validation.scores:
        expected = validation.scores["auc"][1]
        yield f"Those figures are in-sample. Validated, the first is {expected:.0%} on new rows."
    else:
        yield "Those figures are in-sample: the model learnt from these rows, which flatters it."
    duplicates = near_duplicates(record)
    for name in (shown := [name for name in columns[:4] if name not in duplicates]):
        grid, probabilities = partial_dependence(model, evaluation.rows, name)
        yield _effect_sentence(model, name, grid, probabilities) + _significance_caveat(model, name)
    if shown:
        aside = ", near duplicates aside" if duplicates else ""
        yield f"Those columns move the predictions most{aside}. They show association, not cause."


def _outcome(model: Model, index: int) -> str:
    target = model.record.target
    if model.record.roles.trials:
        return "an event"
    return f"{target.name} = {target.classes[index]!r}"


def _threshold_sentence(model: Model, scores: dict[str, Any]) -> str:
    if (threshold := model.record.threshold) is None or scores["recall"] is None:
        return ""
    return (
        f" Its threshold is {threshold:.3g}, at which it finds "
        f"{scores['recall']:.0%} of the rows with {_outcome(model, 1)}."
    )


def _significance_caveat(model: Model, name: str) -> str:
    spec = model.record.spec
    terms = {term for term in spec.terms if name in spec.with_terms({term}).input_order}
    names = list(compress(spec.column_names, spec.columns_of(terms)))
    p_values = model.coefficients().filter(pl.col("term").is_in(names))["p_value"].drop_nulls()
    is_weak = len(p_values) == 1 and p_values[0] > 0.05
    return " That could be chance." if is_weak else ""


def _effect_sentence(model: Model, name: str, grid: Any, probabilities: Any) -> str:
    index = 1 if len(model.classes) == 2 else int(np.ptp(probabilities, axis=0).argmax())
    curve = probabilities[:, index]
    ends = curve.argmin(), curve.argmax()
    among = ""
    if isinstance(grid, list):
        if len(grid) < n_levels(model, name):
            among = f", among its {len(grid)} commonest levels"
        where = [f"for {grid[end]!r}" for end in ends]
    elif model.record.spec.numeric_inputs[name].kind == "date":
        where = [f"on {np.datetime64(int(grid[end]), 'D')}" for end in ends]
    else:
        values = [float(grid[end]) for end in ends]
        where = [f"at {value:,.0f}" if abs(value) >= 100 else f"at {value:.3g}" for value in values]
    decimals = 0 if np.ptp(curve) > 0.05 else 1 if np.ptp(curve) > 0.005 else 2
    low, high = (f"{curve[end]:.{decimals}%}" for end in ends)
    return (
        f"{name}: all else equal, the chance of {_outcome(model, index)} runs from "
        f"{low} {where[0]} to {high} {where[1]}{among}."
    )
