"""Why a row got its score: each column's share of the distance from a typical row's."""

from itertools import combinations
from math import comb

import numpy as np
import polars as pl

from logitkit.arrays import Floats, Integers
from logitkit.errors import InputError
from logitkit.features.effects import RowScores
from logitkit.features.expressions import Prepared
from logitkit.features.observations import Columns
from logitkit.features.replay import Replay
from logitkit.model.record import Record
from logitkit.model.scoring import Scorer

_MAX_SHARED = 10


def contributions(record: Record, scorer: Scorer, columns: Columns) -> dict[str, Floats]:
    """Shapley values (k, n). The typical row has medians, average effects and nothing missing."""
    recipe, rows = record.recipe, scorer.replay.prepare(columns)
    if recipe.vector is not None:
        raise InputError("Contributions need named columns, which an svmlight file lacks.")
    shape = scorer.link.n_scores, rows.n_rows
    shares: dict[str, Floats] = {name: np.zeros(shape) for name in recipe.input_order}
    for term in recipe.terms:
        part = recipe.with_terms({term})
        scores, names = (
            RowScores(Replay(part), scorer.coef[:, recipe.columns_of({term})]),
            part.input_order,
        )
        if len(names) > _MAX_SHARED:
            raise InputError(f"{term} has more than {_MAX_SHARED} columns to share its effect.")
        for size in range(len(names) + 1):
            for own in combinations(names, size):
                mixed = Prepared(
                    rows.n_rows,
                    {
                        k.column: rows.numbers[k.column]
                        if k.column in own
                        else np.full(rows.n_rows, k.typical)
                        for k in part.numbers
                    },
                    {
                        k.column: rows.levels[k.column]
                        if k.column in own
                        else np.full(rows.n_rows, k.unseen)
                        for k in part.labels
                    },
                    {name: mask for name, mask in rows.missing.items() if name in own},
                )
                value = scores.of(columns, None, mixed)(slice(None)) / max(len(names), 1)
                for name in names:
                    others = size - (name in own)
                    shares[name] += (
                        value * (1 if name in own else -1) / comb(len(names) - 1, others)
                    )
    if record.offset is not None:
        own = np.asarray(scorer.offsets(columns)) - record.offset.typical
        shares[record.offset.column] = shares.get(record.offset.column, np.zeros(shape)) + own
    return shares


def towards(record: Record, shares: dict[str, Floats], decisions: Integers) -> dict[str, Floats]:
    """One value for each row: on the model's one score, or else on its predicted class's lead."""
    if record.rule == "cascade":
        raise InputError("A cascade's stages do not add up, so it has no contributions.")
    if record.rule in ("binomial", "ordinal"):
        return {name: values[0] for name, values in shares.items()}
    own, k = (decisions, np.arange(len(decisions))), len(record.target.classes)
    return {
        name: (k * values[own] - values.sum(axis=0)) / (k - 1) for name, values in shares.items()
    }


def top_reasons(
    record: Record, by_column: dict[str, Floats], decisions: Integers, top: int
) -> pl.DataFrame:
    """The columns that push hardest towards the predicted class. Null when no more do."""
    pushes = np.array([*by_column.values(), *np.zeros((top, len(decisions)))])
    if record.rule in ("binomial", "ordinal"):
        # A middle class is reached from the typical row in whichever direction this row lies.
        is_highest = decisions == len(record.target.classes) - 1
        pushes *= np.where(is_highest | ((decisions > 0) & (pushes.sum(axis=0) >= 0)), 1, -1)
    names, order = pl.Series([*by_column, None], dtype=pl.String), np.argsort(-pushes, axis=0)[:top]
    order[np.take_along_axis(pushes, order, axis=0) <= 0] = len(by_column)
    return pl.DataFrame(
        {f"reason_{rank}": names.gather(own) for rank, own in enumerate(order, start=1)}
    )
