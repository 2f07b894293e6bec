"""Shifts that let a model of the complete rows predict the rows with gaps."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import counted, listing
from logitkit.backends.source import source_of
from logitkit.core import Block, DenseMatrix, Objective, Penalty
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.inputs import gaps_by_name
from logitkit.design.spec.expressions import Missing
from logitkit.design.spec.terms import Numeric, Product
from logitkit.model.record import Equation, Record
from logitkit.model.scoring import Scorer
from logitkit.solvers import FULL_PRECISION
from logitkit.solvers.newton import minimise_by_scoring

# A normal prior with a variance of 2 keeps a shift finite if its rows are few or of one class, and
# shares it out between columns that lack the same rows. Some dozens of rows outweigh it.
_PRIOR_PRECISION = 0.5


def with_shifts(record: Record, incomplete: Dataset) -> Record:
    """Each column with gaps gets the term missing(x), while all other estimates are held."""
    gaps, recipe = gaps_by_name(incomplete), record.recipe
    notes = [*record.notes, f"Left out: {counted(incomplete.count, 'row')} with a missing value."]
    if not (names := [name for name in recipe.value_columns if name in gaps]):
        return structs.replace(record, notes=notes)
    notes[-1] = (
        f"Left out of the estimates and their errors: {counted(incomplete.count, 'row')} with a "
        f"missing value in {listing(record.roles.complete, 4)}. They give the shifts named "
        "missing(), which serve to predict such rows, and have no errors or odds ratios."
    )
    shifts = _shifts(Scorer(record), incomplete, names)
    outcomes = [equation.outcome or 0 for equation in record.equations]
    if len(outcomes) < len(shifts):  # Multinomial equations are against a reference class.
        shifts = shifts[outcomes] - np.delete(shifts, outcomes, axis=0)
    markers = (Numeric(f"missing({name})", [Missing(name)]) for name in names)
    counts = {name: gaps[name].n_missing for name in names}
    recipe = structs.replace(
        recipe,
        numbers=[
            structs.replace(k, n_missing=counts.get(k.column, k.n_missing)) for k in recipe.numbers
        ],
        labels=[
            structs.replace(k, n_missing=counts.get(k.column, k.n_missing)) for k in recipe.labels
        ],
        products=[*recipe.products, *(Product(own.name, [own], is_shift=True) for own in markers)],
    )
    equations = list(map(_extended, record.equations, shifts))
    return structs.replace(record, recipe=recipe, equations=equations, notes=notes)


def _shifts(scorer: Scorer, rows: Dataset, names: list[str]) -> Floats:
    """(scores, names)."""

    def block(part: Observations) -> Block:
        masks, none = part.columns.missing(), np.zeros(len(part.labels))
        markers = np.array([masks.get(name, none) for name in names], dtype=float).T
        scores = scorer.row_scores.of(part.columns, part.offsets)(slice(None))
        return Block(DenseMatrix(markers), part.labels, part.weights, scores.T)

    def with_scores(chosen: int | slice, block: Block) -> Block:
        return replace(block, offsets=np.asarray(block.offsets)[:, chosen])

    penalty = Penalty(np.full(len(names), _PRIOR_PRECISION * rows.unit_weight))
    source = source_of(rows.parts.map(block).kept(), rows.n_classes)
    found, problems = [], scorer.link.subproblems(source)
    for at, (family, own) in enumerate(problems):
        own = own.changed(partial(with_scores, at if family.n_scores == 1 else slice(None)))
        objective = Objective(own, family, penalty, intercept=False)
        start = np.zeros(objective.size)
        objective.split(start)[0][:] = scorer.intercepts.reshape(len(problems), -1)[at]
        solution = minimise_by_scoring(objective, start, tolerance=FULL_PRECISION)
        found.append(objective.split(solution.parameters)[1])
    return np.vstack(found)


def _extended(equation: Equation, shifts: Floats) -> Equation:
    blanks = [None] * len(shifts)
    limits = equation.limits
    return structs.replace(
        Equation.of(equation.outcome, np.append(equation.values(), shifts)),
        std_errors=equation.std_errors and equation.std_errors + blanks,
        limits=limits and (limits[0] + blanks, limits[1] + blanks),
        separated=equation.separated,
    )
