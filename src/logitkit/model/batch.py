"""A batch of new rows, read once, with its predictions, intervals and explanations."""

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
        self._scored = np.arange(0)  # The rows that are scored. Unused if all of them are.
        self._faults: list[tuple[BadRows, Integers]] = []
        while True:
            if faults:
                self._drop_bad_rows(faults, whole)
            try:
                self._rows = scorer.transform.prepare(self._columns)
                self._probabilities = scorer.probabilities(self._columns, self._rows)
                break
            except BadRows as fault:
                faults = [fault]
        self._n_rows = whole.n_rows

    def _drop_bad_rows(self, faults: list[BadRows], whole: Columns) -> None:
        """Leave out the bad rows. If none remain, the table is probably at fault, so raise."""
        current = self._scored if self._faults else np.arange(whole.n_rows)
        is_valid = np.ones(len(current), dtype=bool)
        for fault in faults:
            if len(bad := fault.rows[is_valid[fault.rows]]):
                self._faults.append((fault, current[bad]))
                is_valid[bad] = False
        if self.table.is_whole and not is_valid.any():
            raise self._faults[0][0]
        self._scored = current[is_valid]
        self._columns = whole.take(self._scored)

    def notices(self) -> Notices:
        notices = self._scorer.transform.notices(self._columns, self._rows, self.table.is_whole)
        for fault, rows in self._faults:
            first = (rows[:5] + self.table.first_row).tolist()
            notices.add_unscored(fault.column, fault.reason, len(rows), first)
        return notices

    def errors(self) -> pl.Series:
        """Return why each row could not be scored, or null where it could."""
        reasons = pl.repeat(None, self._n_rows, dtype=pl.String, eager=True).alias("error")
        for fault, rows in self._faults:
            reasons.scatter(rows, fault.reason)
        return reasons

    @property
    def probabilities(self) -> Floats:
        return self._pad(self._probabilities)

    @property
    def decisions(self) -> Integers:
        """The index of each row's predicted class, or -1."""
        return self._pad(self._decisions, -1)

    def limits(self, level: float | None = None) -> tuple[Floats, Floats]:
        level = self._record.statistics.level if level is None else level
        check_number("level", level, above=0, below=1)
        low, high = probability_limits(self._record, self._scorer, self._columns, self._rows, level)
        return self._pad(low), self._pad(high)

    def contributions(self) -> pl.DataFrame:
        by_column = towards(self._record, self._contributions, self._decisions)
        return self._pad_frame(pl.DataFrame(by_column))

    def reasons(self, top: int, label: Label | None = None) -> pl.DataFrame:
        check_number("The number of reasons", top, whole=True, at_least=1, at_most=100)
        classes, target = self._decisions, self._record.target
        if label is not None:
            classes = np.full(len(classes), target.index_of("towards", label))
        by_column = towards(self._record, self._contributions, classes)
        reasons = top_reasons(self._record, by_column, classes, top, self._rows.missing)
        return self._pad_frame(reasons)

    @cached_property
    def _decisions(self) -> Integers:
        return decide(self._probabilities, self._record.threshold)

    @cached_property
    def _contributions(self) -> dict[str, Floats]:
        return contributions(self._record, self._scorer, self._columns, self._rows)

    def _pad(self, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
        if not self._faults:
            return values
        padded = np.full((self._n_rows, *values.shape[1:]), blank, values.dtype)
        padded[self._scored] = values
        return padded

    def _pad_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._faults:
            return frame
        sources = self._pad(np.arange(len(frame)), len(frame))
        return pl.concat([frame, frame.clear(1)])[sources]


def decide(probabilities: Floats, threshold: float | None) -> Integers:
    if threshold is not None:
        return (probabilities[:, 1] > threshold).astype(np.intp)
    return np.argmax(probabilities, axis=1)
