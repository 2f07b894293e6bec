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
from logitkit.diagnostics.training import check_likelihood_tests_valid, on_training_rows
from logitkit.inference.results import Subproblem
from logitkit.model import Model, check_model
from logitkit.options import ReadKeywords
from logitkit.solvers import FULL_PRECISION, Status, solve

_SCHEMA = {"term": pl.String, "df": pl.Int64, "statistic": pl.Float64, "p_value": pl.Float64}


def proportional_odds_test(
    model: Model, data: Any, **read_options: Unpack[ReadKeywords]
) -> pl.DataFrame:
    """Test an ordinal model's assumption of proportional odds, by Brant's test.

    The test fits a binary model at each threshold, and compares their slopes by a Wald test. A
    small p-value is evidence against proportional odds.

    Parameters
    ----------
    model : Model
        An unpenalised model that was fitted with ``multiclass="ordinal"``.
    data : path or DataFrame
        The data that the model was fitted to.
    **read_options
        Options for reading `data`, as in `fit`, such as `delimiter`.

    Returns
    -------
    polars.DataFrame
        A row for all terms together and then one for each term, with the columns ``term``,
        ``df``, ``statistic`` (chi-squared) and ``p_value``.

    Examples
    --------
    >>> import polars as pl
    >>> data = pl.read_csv("examples/credit.csv")
    >>> data = data.with_columns(Years=pl.col("Time").clip(24, 48) // 12)
    >>> model = logitkit.fit(data, "Years ~ Age + Records", multiclass="ordinal")
    >>> table = logitkit.proportional_odds_test(model, data)
    >>> table["term"].to_list(), table["p_value"].round(2).to_list()
    (['(all terms)', 'Age', 'Records'], [0.09, 0.16, 0.08])
    """
    check_model(model)
    if not isinstance(model.record.model_type, Ordinal):
        raise InputError(
            "Proportional odds is an assumption of ordinal models, and this is not one."
        )
    with on_training_rows(model, data, "the test of proportional odds", read_options) as fitted:
        problem, spec = fitted.problem, fitted.problem.spec
        check_likelihood_tests_valid(fitted, model.record, "The test of proportional odds")
        objectives, fits = [], []
        for cut, label in enumerate(model.classes[:-1]):
            source = problem.source.changed(partial(_above, cut))
            binary = Subproblem(source, Binomial(), problem.order, True, None, None)
            objective = binary.objective(fitted.aliased)
            solution = solve(objective, tolerance=FULL_PRECISION)
            if solution.status is not Status.CONVERGED:
                raise InputError(
                    f"The classes above {label!r} are separated from the others, or nearly, so "
                    "the test is not defined. Merge rare classes or levels."
                )
            objectives.append(objective)
            fits.append(solution.parameters)
        covariance = _joint_covariance(objectives, np.array(fits))

    def test(name: str, columns: Mask) -> tuple[Any, ...]:
        chosen = np.eye(objective.size)[1:][(columns & ~fitted.aliased)[problem.order]]
        contrasts = np.kron(np.diff(np.eye(len(fits)), axis=0), chosen)
        differences = contrasts @ np.ravel(fits)
        statistic = float(
            differences.dot(Cholesky(contrasts @ covariance @ contrasts.T).solve(differences))
        )
        return name, len(contrasts), statistic, chi_square_p(statistic, len(contrasts))

    tests = [test("(all terms)", spec.columns_of(spec.terms))]
    tests += [test(term, spec.columns_of({term})) for term in spec.terms]
    return pl.DataFrame(tests, _SCHEMA, orient="row")


def _above(cut: int, block: Block) -> Block:
    return replace(block, y=(block.y > cut).view(np.int8))


def _joint_covariance(objectives: list[Objective], fits: Floats) -> Floats:
    first = objectives[0]
    pairs = list(combinations_with_replacement(range(len(fits)), 2))

    def sums(block: Block) -> Sums:
        matrix = block.matrix.loaded()
        offsets = 0 if block.offsets is None else block.offsets
        eta = matrix.matmul(fits[:, 1:]) + fits[:, :1] + offsets
        below, above = (1 / (1 + np.exp(sign * eta)) for sign in (1, -1))
        above *= 1 if block.weights is None else block.weights
        # Being above two thresholds is being above the higher, which gives this covariance.
        weights = ((below[low] * above[high])[None] for low, high in pairs)
        return [first.assemble_hessian(matrix, w.sum(keepdims=True), [(w, w)]) for w in weights]

    grams = dict(zip(pairs, first.hessian_source.reduce(sums), strict=True))
    inverses = [Cholesky(grams[a, a], first.free).inverse() for a in range(len(fits))]
    cuts = range(len(fits))
    return np.block(
        [[inverses[a] @ grams[min(a, b), max(a, b)] @ inverses[b] for b in cuts] for a in cuts]
    )
