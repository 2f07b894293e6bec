"""Choose the strength of a penalty by cross-validation."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Sums, add_up
from logitkit.features.dataset import Dataset
from logitkit.features.effects import RowScores, split_terms
from logitkit.features.observations import Observations
from logitkit.features.replay import Replay
from logitkit.fitting.folds import split
from logitkit.fitting.penalised import shrinkage_of, solve_paths
from logitkit.fitting.study import Study
from logitkit.learning.recipes import Plan, learn_recipe
from logitkit.model.record import Search
from logitkit.options import TOLERANCE
from logitkit.progress import announce
from logitkit.solvers.shrinkage import default_grid
from logitkit.solvers.tuning import best_place, log_likelihoods, standard_errors
from logitkit.threads import in_parallel

_GRID_SIZE = 40
_KEPT_PATHS = 20
_SCORED_CELLS = 2**19


def choose_penalty(
    study: Study, plan: Plan, l1_ratio: float, with_paths: bool
) -> tuple[float, Search]:
    """Each fold learns its own recipe and scales, so its held-out rows are truly unseen."""
    rows = study.rows
    options = study.options
    shrinkage = shrinkage_of(study)
    pulls = [shrinkage.largest_pull(problem.objective()) for problem in study.problems]
    Cs = default_grid(pulls, study.source.shape, l1_ratio, _GRID_SIZE)
    scores = []
    for fold, (training, held_out) in enumerate(split(rows, options.folds, options.seed), start=1):
        announce(f"Choosing the penalty: fold {fold} of {options.folds}")
        part = Study(learn_recipe(replace(plan, lenient=True), training), training, options, None)
        values = _path_values(part, Cs, l1_ratio)
        scores.append(_held_out_scores(part, values, held_out))
    table = np.array(scores)
    _, place = best_place(table[:, None], Cs, options.one_standard_error)
    losses, errors = -table.mean(axis=0), standard_errors(table)
    search = Search(
        len(table),
        options.one_standard_error,
        Cs.tolist(),
        losses.tolist(),
        errors.tolist(),
        _largest_paths(study, Cs, l1_ratio) if with_paths else [],
    )
    return float(Cs[place]), search


def _path_values(study: Study, Cs: Floats, l1_ratio: float) -> Floats:
    """(Cs, k, terms)."""
    paths = zip(study.problems, solve_paths(study, Cs.tolist(), l1_ratio, TOLERANCE), strict=True)
    by_stage = [stage.reported(np.array([s.parameters for s in path])) for stage, path in paths]
    return np.concatenate(by_stage, axis=1)


def _largest_paths(study: Study, Cs: Floats, l1_ratio: float) -> list[tuple[str, list[float]]]:
    names = study.recipe.column_names
    values = _path_values(study, Cs, l1_ratio)
    scales = study.spreads[np.argsort(study.order)] if study.options.standardize else 1.0
    values = (values[..., -len(names) :] * scales).reshape(len(Cs), -1)
    largest = np.argsort(-np.abs(values).sum(axis=0))[:_KEPT_PATHS]
    return [(names[j % len(names)], values[:, j].tolist()) for j in largest]


def _held_out_scores(part: Study, values: Floats, held_out: Dataset) -> Floats:
    """The mean log-likelihood of each of `values` (fits, k, terms)."""
    p, link = part.recipe.n_columns, part.link
    intercepts, coef = split_terms(values, p, link.n_intercepts)
    coef = coef.reshape(len(values) * link.n_scores, p)
    row_scores = RowScores(Replay(part.recipe), coef)
    step = _SCORED_CELLS // len(coef) + 1

    def sums(rows: Observations) -> Sums:
        scores = row_scores.of(rows.columns, rows.offsets)

        def of_block(block: slice) -> Sums:
            logs = log_likelihoods(link, scores(block), intercepts, rows.labels[block])
            return [logs.sum(axis=0) if rows.weights is None else rows.weights[block] @ logs]

        starts = range(0, len(rows.labels), step)
        return add_up(in_parallel(of_block, (slice(start, start + step) for start in starts)))

    return held_out.parts.reduce(sums)[0] / held_out.class_totals.sum()
