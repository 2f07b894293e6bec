"""Why a row got its score: each column's share of the distance from a typical row's."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import comb

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats, Integers, Mask
from logitkit._utils.errors import InputError
from logitkit._utils.threads import map_rows
from logitkit.design.dataset import Columns
from logitkit.design.spec.effects import LinearPredictors
from logitkit.design.spec.expressions import Prepared
from logitkit.design.spec.terms import DesignSpec
from logitkit.design.spec.transform import Transform
from logitkit.model.record import Record
from logitkit.model.scoring import Scorer

_MAX_SHARED = 10
_BLOCK_ROWS = 8192


def contributions(
    record: Record, scorer: Scorer, columns: Columns, rows: Prepared
) -> dict[str, Floats]:
    """Shapley values (k, n). The typical row has medians, average effects and nothing missing."""
    spec = record.spec
    if spec.vector is not None:
        raise InputError("Contributions need named columns, which an svmlight file lacks.")
    shape = scorer.model_type.n_etas, rows.n_rows
    shares: dict[str, Floats] = {name: np.zeros(shape) for name in spec.input_order}
    for term in spec.terms:
        part = spec.with_terms({term})
        scores = LinearPredictors(Transform(part), scorer.coef[:, spec.columns_of({term})])
        for own, weights in _coalitions(part.input_order):
            value = scores.of(columns, None, _typical_but_for(own, part, rows))(slice(None))
            for name, weight in weights.items():
                shares[name] += weight * value
    if record.offset is not None:
        own = np.asarray(scorer.offsets(columns)) - record.offset.typical
        shares[record.offset.column] = shares.get(record.offset.column, np.zeros(shape)) + own
    return shares


def _coalitions(names: list[str]) -> Iterator[tuple[Sequence[str], dict[str, float]]]:
    """Sets of a term's columns, and what its value with each counts for in each column's share.

    With too many columns for every set, each gets the mean of going first to last and back.
    """
    n = len(names)
    if n > _MAX_SHARED:
        for order in names, names[::-1]:
            for size in range(n + 1):
                joined, left_out = order[:size][-1:], order[size : size + 1]
                yield order[:size], dict.fromkeys(joined, 0.5) | dict.fromkeys(left_out, -0.5)
        return
    for size in range(n + 1):
        for own in combinations(names, size):
            signs = {name: 1 if name in own else -1 for name in names}
            yield own, {k: sign / n / comb(n - 1, size - (sign > 0)) for k, sign in signs.items()}


def _typical_but_for(own: Sequence[str], spec: DesignSpec, rows: Prepared) -> Prepared:
    n = rows.n_rows
    numbers = {known.column: np.broadcast_to(known.typical, n) for known in spec.numbers}
    levels = {known.column: np.broadcast_to(known.unseen, n) for known in spec.categoricals}
    for typical, given in (numbers, rows.numbers), (levels, rows.levels):
        typical.update({name: given[name] for name in own if name in typical})
    return Prepared(n, numbers, levels, {k: mask for k, mask in rows.missing.items() if k in own})


def towards(record: Record, shares: dict[str, Floats], decisions: Integers) -> dict[str, Floats]:
    """One value for each row: on the model's one score, or else on its predicted class's lead."""
    if not record.model_type.supports("contributions"):
        raise InputError(
            f"A {record.type_name}'s equations do not add up, so it has no contributions."
        )
    if record.model_type.n_etas == 1:
        return {name: values[0] for name, values in shares.items()}
    own = (decisions, np.arange(len(decisions)))
    k = len(record.target.classes)
    return {
        name: (k * values[own] - values.sum(axis=0)) / (k - 1) for name, values in shares.items()
    }


def top_reasons(
    record: Record,
    by_column: dict[str, Floats],
    decisions: Integers,
    top: int,
    missing: dict[str, Mask],
) -> pl.DataFrame:
    """The columns that push hardest towards these classes, and which way. Null when no more do."""
    names = pl.Series(
        [*by_column, None, *(f"missing({name})" for name in by_column)], dtype=pl.String
    )
    is_up = np.ones(len(decisions), dtype=bool)
    if record.model_type.n_etas == 1:
        is_up = decisions == len(record.target.classes) - 1
        # A middle class is reached in whichever direction the row lies.
        is_up |= (decisions > 0) & (sum(by_column.values(), np.zeros(len(decisions))) >= 0)

    def of_block(rows: slice) -> Floats:
        signs = np.where(is_up[rows], 1, -1)[:, None]
        own = [each[rows] for each in by_column.values()]
        pushes = np.column_stack([*own, np.zeros((len(signs), top))]) * signs
        order = np.argsort(-pushes, axis=1)[:, :top]
        return np.where(np.take_along_axis(pushes, order, axis=1) > 0, order, 1.0 * len(by_column))

    order = map_rows(of_block, len(decisions), _BLOCK_ROWS).T.astype(np.uint32)
    ways = np.where(order < len(by_column), is_up, 2).astype(np.uint32)
    for index, name in enumerate(by_column):
        if name in missing:
            order[(order == index) & missing[name]] += len(by_column) + 1
    directions = pl.Series(["lowers", "raises", None], dtype=pl.String)
    return pl.DataFrame(
        {f"reason_{rank}": names.gather(own) for rank, own in enumerate(order, start=1)}
        | {f"direction_{rank}": directions.gather(own) for rank, own in enumerate(ways, start=1)}
    )
