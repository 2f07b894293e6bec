"""Brant's test that an ordinal model's slopes are the same at every threshold."""

from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, Unpack

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats, Mask
from logitkit._utils.distributions import chi_square_p
from logitkit._utils.errors import InputError
from logitkit.core import Binomial, Block, Cholesky, Objective, Ordinal, Sums
from logitkit.diagnostics.training import check_trusts_likelihood, on_training_rows
from logitkit.inference.results import Subproblem
from logitkit.model import Model, check_model
from logitkit.options import ReadKeywords
from logitkit.solvers import FULL_PRECISION, Status, solve

_SCHEMA = {"term": pl.String, "df": pl.Int64, "statistic": pl.Float64, "p_value": pl.Float64}


def proportional_odds_test(
    model: Model, data: Any, **read_options: Unpack[ReadKeywords]
) -> pl.DataFrame:
    """Fit a binary model at each threshold and compare their slopes: all together, then by term.

    A small p-value is evidence against proportional odds. `data` is the training data.
    """
    check_model(model)
    if not isinstance(model.record.model_type, Ordinal):
        raise InputError(
            "Proportional odds is an assumption of ordinal models, and this is not one."
        )
    with on_training_rows(model, data, "the test of proportional odds", read_options) as restored:
        problem, spec = restored.problem, restored.problem.spec
        check_trusts_likelihood(restored, model.record, "The test of proportional odds")
        objectives, fits = [], []
        for cut, label in enumerate(model.classes[:-1]):
            source = problem.source.changed(partial(_above, cut))
            objective = Subproblem(source, Binomial(), problem.order, True, None, None).objective(
                restored.aliased
            )
            if (
                solution := solve(objective, tolerance=FULL_PRECISION)
            ).status is not Status.CONVERGED:
                raise InputError(
                    f"The classes above {label!r} are separated from the others, or nearly, so "
                    "the test is not defined. Merge rare classes or levels."
                )
            objectives.append(objective)
            fits.append(solution.parameters)
        covariance = _joint_covariance(objectives, np.array(fits))

    def test(name: str, columns: Mask) -> tuple[Any, ...]:
        chosen = np.eye(objective.size)[1:][(columns & ~restored.aliased)[problem.order]]
        contrasts = np.kron(np.diff(np.eye(len(fits)), axis=0), chosen)
        differences = contrasts @ np.ravel(fits)
        statistic = float(
            differences.dot(Cholesky(contrasts @ covariance @ contrasts.T).solve(differences))
        )
        return name, len(contrasts), statistic, chi_square_p(statistic, len(contrasts))

    parts = {"(all terms)": spec.columns_of(spec.terms)} | {
        t: spec.columns_of({t}) for t in spec.terms
    }
    return pl.DataFrame([test(*part) for part in parts.items()], _SCHEMA, orient="row")


def _above(cut: int, block: Block) -> Block:
    return replace(block, y=(block.y > cut).view(np.int8))


def _joint_covariance(objectives: list[Objective], fits: Floats) -> Floats:
    first = objectives[0]
    pairs = list(combinations_with_replacement(range(len(fits)), 2))

    def sums(block: Block) -> Sums:
        matrix = block.matrix.loaded()
        scores = (
            matrix.matmul(fits[:, 1:])
            + fits[:, :1]
            + (0 if block.offsets is None else block.offsets)
        )
        below, above = (1 / (1 + np.exp(sign * scores)) for sign in (1, -1))
        above *= 1 if block.weights is None else block.weights
        # Being above two thresholds is being above the higher, which gives this covariance.
        weights = ((below[low] * above[high])[None] for low, high in pairs)
        return [first.chained(matrix, w.sum(keepdims=True), [(w, w)]) for w in weights]

    grams = dict(zip(pairs, first.for_matrices.reduce(sums), strict=True))
    inverses = [Cholesky(grams[a, a], first.free).inverse() for a in range(len(fits))]
    cuts = range(len(fits))
    return np.block(
        [[inverses[a] @ grams[min(a, b), max(a, b)] @ inverses[b] for b in cuts] for a in cuts]
    )
