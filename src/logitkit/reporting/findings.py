"""A model's main results in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.evaluation.evaluating import IN_SAMPLE, Judged
from logitkit.features.observations import Columns
from logitkit.model import Model
from logitkit.model.contributions import contributions
from logitkit.plots.effects import dependence


def by_influence(model: Model, sample: Columns) -> list[str]:
    """The columns, by how far each moves the scores of these rows."""
    recipe = model.record.recipe
    if recipe.vector is not None:
        return []
    shares = contributions(model.record, model.scorer, sample, model.scorer.replay.prepare(sample))
    spreads = {name: shares[name].std(axis=1).max() for name in recipe.input_order}
    return sorted((name for name in spreads if spreads[name] > 0), key=lambda name: -spreads[name])


def findings(model: Model, judged: Judged, columns: list[str]) -> Iterator[str]:
    record, scores = model.record, judged.scores
    fit, validation = record.statistics, record.validation
    if not fit.converged:
        yield "The fit did not converge, so nothing below can be relied on."
    if fit.separation:
        yield "Some outcomes follow exactly from the predictors. Check that none gives them away."
    if (auc := scores["auc"]) is not None:
        one = repr(model.classes[1]) if len(model.classes) == 2 else "in some class"
        yield (
            f"Given one row that is {one} and one that is not, the model tells which is which "
            f"{auc:.0%} of the time. Guessing would give 50%."
        )
    commonest = judged.predictions.confusion.sum(axis=1)
    yield (
        f"It predicts the right class for {scores['accuracy']:.0%} of rows, against "
        f"{commonest.max() / commonest.sum():.0%} for always choosing the commonest."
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
    for name in columns[:4]:
        yield _effect(model, name, *dependence(model, judged.rows, name))
    if columns:
        yield "Those columns move the predictions most. They show association, not cause."


def _effect(model: Model, name: str, grid: Any, chances: Any) -> str:
    place = 1 if len(model.classes) == 2 else int(np.ptp(chances, axis=0).argmax())
    own = chances[:, place]
    ends = own.argmin(), own.argmax()
    if isinstance(grid, list):
        where = [f"for {grid[end]!r}" for end in ends]
    elif model.record.recipe.number_inputs[name].kind == "date":
        where = [f"on {np.datetime64(int(grid[end]), 'D')}" for end in ends]
    else:
        values = [float(grid[end]) for end in ends]
        where = [f"at {value:,.0f}" if abs(value) >= 100 else f"at {value:.3g}" for value in values]
    decimals = 0 if np.ptp(own) > 0.05 else 1 if np.ptp(own) > 0.005 else 2
    low, high = (f"{own[end]:.{decimals}%}" for end in ends)
    return (
        f"{name}: all else equal, the chance of {model.classes[place]!r} runs from "
        f"{low} {where[0]} to {high} {where[1]}."
    )
