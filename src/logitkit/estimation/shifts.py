"""Shifts: missing-value indicators that let a complete-case model predict incomplete rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import counted, listing
from logitkit.backends.source import source_of
from logitkit.core import Block, DenseMatrix, Objective, Penalty
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.inputs import missing_rows_by_name
from logitkit.design.spec.expressions import Missing
from logitkit.design.spec.terms import Numeric, Product
from logitkit.model.record import Equation, Record
from logitkit.model.scoring import Scorer
from logitkit.solvers import FULL_PRECISION
from logitkit.solvers.newton import minimise_by_scoring

# A normal prior with variance 2 keeps a shift finite if its rows are few or of one class, and
# divides it between columns that are missing in the same rows. A few dozen rows outweigh it.
_PRIOR_PRECISION = 0.5


def with_shifts(record: Record, incomplete: Dataset) -> Record:
    """Add a term missing(x) for each incomplete column, keeping all other estimates fixed."""
    missing, spec = missing_rows_by_name(incomplete), record.spec
    notes = [*record.notes, f"Left out: {counted(incomplete.count, 'row')} with a missing value."]
    if not (names := [name for name in spec.value_columns if name in missing]):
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
    indicators = (Numeric(f"missing({name})", [Missing(name)]) for name in names)
    counts = {name: missing[name].n_missing for name in names}
    spec = structs.replace(
        spec,
        numbers=[
            structs.replace(k, n_missing=counts.get(k.column, k.n_missing)) for k in spec.numbers
        ],
        categoricals=[
            structs.replace(k, n_missing=counts.get(k.column, k.n_missing))
            for k in spec.categoricals
        ],
        products=[*spec.products, *(Product(f.name, [f], is_shift=True) for f in indicators)],
    )
    equations = list(map(_extended, record.equations, shifts))
    return structs.replace(record, spec=spec, equations=equations, notes=notes)


def _shifts(scorer: Scorer, rows: Dataset, names: list[str]) -> Floats:
    """Fit the shifts (k, names), with the complete-case linear predictor as an offset."""

    def block(partition: Observations) -> Block:
        masks, zeros = partition.columns.missing(), np.zeros(len(partition.y))
        indicators = np.array([masks.get(name, zeros) for name in names], dtype=float).T
        eta = scorer.linear_predictors.of(partition.columns, partition.offsets)(slice(None))
        return Block(DenseMatrix(indicators), partition.y, partition.weights, eta.T)

    def with_offsets(chosen: int | slice, block: Block) -> Block:
        return replace(block, offsets=np.asarray(block.offsets)[:, chosen])

    penalty = Penalty(np.full(len(names), _PRIOR_PRECISION * rows.unit_weight))
    source = source_of(rows.partitions.map(block).persisted(), rows.n_classes)
    shifts, subproblems = [], scorer.model_type.subproblems(source)
    for index, (family, subsource) in enumerate(subproblems):
        select = partial(with_offsets, index if family.n_etas == 1 else slice(None))
        objective = Objective(subsource.changed(select), family, penalty, intercept=False)
        start = np.zeros(objective.size)
        objective.split(start)[0][:] = scorer.intercepts.reshape(len(subproblems), -1)[index]
        solution = minimise_by_scoring(objective, start, tolerance=FULL_PRECISION)
        shifts.append(objective.split(solution.parameters)[1])
    return np.vstack(shifts)


def _extended(equation: Equation, shifts: Floats) -> Equation:
    blanks = [None] * len(shifts)
    limits = equation.limits
    return structs.replace(
        Equation.of(equation.outcome, np.append(equation.values(), shifts)),
        std_errors=equation.std_errors and equation.std_errors + blanks,
        limits=limits and (limits[0] + blanks, limits[1] + blanks),
        separated=equation.separated,
    )
