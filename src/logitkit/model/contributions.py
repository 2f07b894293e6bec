"""Explain predictions: each column's Shapley contribution to a row's linear predictor."""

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
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.design.spec.terms import DesignSpec
from logitkit.design.spec.transform import Transform
from logitkit.model.record import Record
from logitkit.model.scoring import Scorer

_MAX_EXACT_COLUMNS = 10
_BLOCK_ROWS = 8192


def contributions(
    record: Record, scorer: Scorer, columns: Columns, rows: ImputedInputs
) -> dict[str, Floats]:
    """Return Shapley values (k, n). The baseline is a complete row: medians and average effects."""
    spec = record.spec
    if spec.vector is not None:
        raise InputError("Contributions need named columns, which an svmlight file lacks.")
    shape = scorer.model_type.n_etas, rows.n_rows
    by_column: dict[str, Floats] = {name: np.zeros(shape) for name in spec.input_order}
    for term in spec.terms:
        term_spec = spec.with_terms({term})
        eta = LinearPredictors(Transform(term_spec), scorer.coef[:, spec.columns_of({term})])
        for subset, weights in _coalitions(term_spec.input_order):
            value = eta.of(columns, None, _typical_except(subset, term_spec, rows))(slice(None))
            for name, weight in weights.items():
                by_column[name] += weight * value
    if record.offset is not None:
        name = record.offset.column
        centred = np.asarray(scorer.offsets(columns)) - record.offset.typical
        by_column[name] = by_column.get(name, np.zeros(shape)) + centred
    return by_column


def _coalitions(names: list[str]) -> Iterator[tuple[Sequence[str], dict[str, float]]]:
    """Yield subsets of a term's columns, with each subset's weight in each column's Shapley value.

    With too many columns for every subset, average over two orders: forwards and backwards.
    """
    n = len(names)
    if n > _MAX_EXACT_COLUMNS:
        for order in names, names[::-1]:
            for size in range(n + 1):
                joined, left_out = order[:size][-1:], order[size : size + 1]
                yield order[:size], dict.fromkeys(joined, 0.5) | dict.fromkeys(left_out, -0.5)
        return
    for size in range(n + 1):
        for used in combinations(names, size):
            signs = {name: 1 if name in used else -1 for name in names}
            yield used, {k: sign / n / comb(n - 1, size - (sign > 0)) for k, sign in signs.items()}


def _typical_except(used: Sequence[str], spec: DesignSpec, rows: ImputedInputs) -> ImputedInputs:
    n = rows.n_rows
    numbers = {known.column: np.broadcast_to(known.typical, n) for known in spec.numbers}
    levels = {known.column: np.broadcast_to(known.unseen, n) for known in spec.categoricals}
    for typical, given in (numbers, rows.numbers), (levels, rows.levels):
        typical.update({name: given[name] for name in used if name in typical})
    return ImputedInputs(
        n, numbers, levels, {k: mask for k, mask in rows.missing.items() if k in used}
    )


def towards(record: Record, by_column: dict[str, Floats], decisions: Integers) -> dict[str, Floats]:
    """Reduce contributions to one per row: to the one eta, or to the class's lead on the others."""
    if not record.model_type.supports("contributions"):
        raise InputError(
            f"A {record.type_name}'s equations do not add up, so it has no contributions."
        )
    if record.model_type.n_etas == 1:
        return {name: values[0] for name, values in by_column.items()}
    k, chosen = len(record.target.classes), (decisions, np.arange(len(decisions)))
    return {name: (k * v[chosen] - v.sum(axis=0)) / (k - 1) for name, v in by_column.items()}


def top_reasons(
    record: Record,
    by_column: dict[str, Floats],
    decisions: Integers,
    top: int,
    missing: dict[str, Mask],
) -> pl.DataFrame:
    """Name the columns that most favour these classes, with directions; null when no more do."""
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
        columns = [each[rows] for each in by_column.values()]
        signed = np.column_stack([*columns, np.zeros((len(signs), top))]) * signs
        order = np.argsort(-signed, axis=1)[:, :top]
        return np.where(np.take_along_axis(signed, order, axis=1) > 0, order, 1.0 * len(by_column))

    order = map_rows(of_block, len(decisions), _BLOCK_ROWS).T.astype(np.uint32)
    codes = np.where(order < len(by_column), is_up, 2).astype(np.uint32)
    for index, name in enumerate(by_column):
        if name in missing:
            order[(order == index) & missing[name]] += len(by_column) + 1
    directions = pl.Series(["lowers", "raises", None], dtype=pl.String)
    return pl.DataFrame(
        {f"reason_{rank}": names.gather(each) for rank, each in enumerate(order, 1)}
        | {f"direction_{rank}": directions.gather(each) for rank, each in enumerate(codes, 1)}
    )
