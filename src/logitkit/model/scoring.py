"""Compute a model's linear predictors and probabilities for new rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import BadRows
from logitkit._utils.threads import map_rows
from logitkit.columns.raw import Table
from logitkit.columns.types import CategoricalColumn, Column, NumericColumn
from logitkit.design.dataset import Columns
from logitkit.design.spec.effects import LinearPredictors, split_terms
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.design.spec.transform import Transform
from logitkit.model.record import Record

_BLOCK_CELLS = 2**16


class Scorer:
    def __init__(self, record: Record) -> None:
        self._record, self._spec, self._offset = record, record.spec, record.offset
        self._offset_names = [record.offset.column] if record.offset else []
        self.transform = Transform(record.spec)
        self.model_type = record.model_type
        estimates = np.nan_to_num([equation.values() for equation in record.equations])
        (self.intercepts,), (self.coef,) = self.split_parameters(estimates[None])
        self.linear_predictors = LinearPredictors(self.transform, self.coef)

    def split_parameters(self, values: Floats) -> tuple[Floats, Floats]:
        """Split (r, equations, terms) into intercepts (r, m) and coefficients (r, k, p)."""
        full = np.zeros((len(values), self.model_type.n_etas, values.shape[2]))
        full[:, [equation.outcome or 0 for equation in self._record.equations]] = values
        return split_terms(full, self._spec.n_columns, self.model_type.n_intercepts)

    def probabilities(self, columns: Columns, rows: ImputedInputs | None = None) -> Floats:
        return self.by_class(self.model_type.probabilities, self.eta(columns, rows), columns)

    def log_probabilities(self, columns: Columns) -> Floats:
        return self.by_class(self.model_type.log_probabilities, self.eta(columns), columns)

    def by_class(
        self,
        of_eta: Callable[[Floats, Floats], Floats],
        eta: Callable[[slice], Floats],
        columns: Columns,
    ) -> Floats:
        size = _BLOCK_CELLS // self.model_type.n_etas
        values = map_rows(lambda block: of_eta(eta(block), self.intercepts).T, columns.n_rows, size)
        if np.isnan(values.sum()):
            where = columns.name_rows(overflows := np.isnan(values.sum(axis=1)))
            message = f"The values in {where} are so large that scores overflow."
            raise BadRows(message, overflows.nonzero()[0], None, "its values overflow the score")
        return values

    def eta(self, columns: Columns, rows: ImputedInputs | None = None) -> Callable[[slice], Floats]:
        return self.linear_predictors.of(columns, self.offsets(columns), rows)

    def offsets(self, columns: Columns) -> Floats | None:
        known = self._offset
        return None if known is None else known.filled(columns.numbers[known.column])

    def at_typical_row(self, varied: Mapping[str, Floats]) -> Floats:
        """Return probabilities as some columns vary, with the others at their median or mode."""
        n = len(next(iter(varied.values())))
        read: list[Column] = [
            NumericColumn(
                known.column, varied.get(known.column, np.full(n, known.typical)), None, known.kind
            )
            for known in filter(None, (*self._spec.numbers, self._offset))
        ]
        for known in self._spec.categoricals:
            codes = np.full(n, np.argmax(known.shares))
            read.append(CategoricalColumn(known.column, codes, known.levels))
        return self.probabilities(Columns.of(n, read))

    def inputs(self, names: Sequence[str], hint: str) -> tuple[list[str], list[str]]:
        return self.transform.inputs(names, self._offset_names, hint)

    def read(self, table: Table, faults: list[BadRows] | None = None) -> Columns:
        return self.transform.read(table, self._offset, faults)
