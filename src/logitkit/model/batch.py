"""Some new rows, read once, and all that a model can say of them."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import BadRows
from logitkit.columns.raw import Table
from logitkit.design.dataset import Columns
from logitkit.design.spec.transform import Notices
from logitkit.model.contributions import contributions, top_reasons, towards
from logitkit.model.record import Record
from logitkit.model.scoring import Scorer
from logitkit.model.uncertainty import probability_limits
from logitkit.options import Label, check_number


class Batch:
    """A row that cannot be scored gets NaN or null from every method, and a reason in `errors`."""

    def __init__(self, record: Record, scorer: Scorer, table: Table) -> None:
        self.table, self._record, self._scorer = table, record, scorer
        faults: list[BadRows] = []
        whole = self._columns = scorer.read(table, faults)
        self._scored = np.arange(0)  # The rows that are, unless all are.
        self._faults: list[tuple[BadRows, Integers]] = []
        while True:
            if faults:
                self._set_aside(faults, whole)
            try:
                self._rows = scorer.transform.prepare(self._columns)
                self._probabilities = scorer.probabilities(self._columns, self._rows)
                break
            except BadRows as fault:
                faults = [fault]
        self._n_rows = whole.n_rows

    def _set_aside(self, faults: list[BadRows], whole: Columns) -> None:
        """With no row to score, the fault more likely lies with the table, and is raised."""
        current = self._scored if self._faults else np.arange(whole.n_rows)
        is_sound = np.ones(len(current), dtype=bool)
        for fault in faults:
            if len(own := fault.rows[is_sound[fault.rows]]):
                self._faults.append((fault, current[own]))
                is_sound[own] = False
        if self.table.is_whole and not is_sound.any():
            raise self._faults[0][0]
        self._scored = current[is_sound]
        self._columns = whole.take(self._scored)

    def notices(self) -> Notices:
        found = self._scorer.transform.notices(self._columns, self._rows, self.table.is_whole)
        for fault, rows in self._faults:
            first = (rows[:5] + self.table.first_row).tolist()
            found.add_unscored(fault.column, fault.reason, len(rows), first)
        return found

    def errors(self) -> pl.Series:
        """Why each row has no score. Null for the others."""
        reasons = pl.repeat(None, self._n_rows, dtype=pl.String, eager=True).alias("error")
        for fault, rows in self._faults:
            reasons.scatter(rows, fault.reason)
        return reasons

    @property
    def probabilities(self) -> Floats:
        return self._spread(self._probabilities)

    @property
    def decisions(self) -> Integers:
        """Indices of classes, or -1."""
        return self._spread(self._decisions, -1)

    def limits(self, level: float | None = None) -> tuple[Floats, Floats]:
        level = self._record.statistics.level if level is None else level
        check_number("level", level, above=0, below=1)
        low, high = probability_limits(self._record, self._scorer, self._columns, self._rows, level)
        return self._spread(low), self._spread(high)

    def contributions(self) -> pl.DataFrame:
        return self._spread_frame(
            pl.DataFrame(towards(self._record, self._shares, self._decisions))
        )

    def reasons(self, top: int, label: Label | None = None) -> pl.DataFrame:
        check_number("The number of reasons", top, whole=True, at_least=1, at_most=100)
        classes, target = self._decisions, self._record.target
        if label is not None:
            classes = np.full(len(classes), target.index_of("towards", label))
        shares = towards(self._record, self._shares, classes)
        return self._spread_frame(
            top_reasons(self._record, shares, classes, top, self._rows.missing)
        )

    @cached_property
    def _decisions(self) -> Integers:
        return decide(self._probabilities, self._record.threshold)

    @cached_property
    def _shares(self) -> dict[str, Floats]:
        return contributions(self._record, self._scorer, self._columns, self._rows)

    def _spread(self, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
        if not self._faults:
            return values
        spread = np.full((self._n_rows, *values.shape[1:]), blank, values.dtype)
        spread[self._scored] = values
        return spread

    def _spread_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._faults:
            return frame
        sources = self._spread(np.arange(len(frame)), len(frame))
        return pl.concat([frame, frame.clear(1)])[sources]


def decide(probabilities: Floats, threshold: float | None) -> Integers:
    if threshold is not None:
        return (probabilities[:, 1] > threshold).astype(np.intp)
    return np.argmax(probabilities, axis=1)
