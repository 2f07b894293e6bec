"""Some new rows, read once, and all that a model can say of them."""

from functools import cached_property

import numpy as np
import polars as pl

from logitkit.arrays import Floats, Integers
from logitkit.data.cells import Table
from logitkit.features.notices import Notices
from logitkit.model.contributions import contributions, top_reasons, towards
from logitkit.model.record import Record
from logitkit.model.scoring import Scorer
from logitkit.model.uncertainty import probability_limits
from logitkit.options import check_number


class Batch:
    def __init__(self, record: Record, scorer: Scorer, table: Table) -> None:
        self.table, self._record, self._scorer = table, record, scorer
        self._columns = scorer.read(table)
        self._rows = scorer.replay.prepare(self._columns)

    def notices(self) -> Notices:
        return self._scorer.replay.notices(self._columns, self._rows, self.table.is_whole)

    @cached_property
    def probabilities(self) -> Floats:
        return self._scorer.probabilities(self._columns, self._rows)

    @cached_property
    def decisions(self) -> Integers:
        return decide(self.probabilities, self._record.threshold)

    def limits(self, level: float | None = None) -> tuple[Floats, Floats]:
        level = self._record.statistics.level if level is None else level
        check_number("level", level, above=0, below=1)
        return probability_limits(self._record, self._scorer, self._columns, self._rows, level)

    def contributions(self) -> pl.DataFrame:
        return pl.DataFrame(self._shares)

    def reasons(self, top: int) -> pl.DataFrame:
        check_number("The number of reasons", top, whole=True, at_least=1, at_most=100)
        return top_reasons(self._record, self._shares, self.decisions, top)

    @cached_property
    def _shares(self) -> dict[str, Floats]:
        shares = contributions(self._record, self._scorer, self._columns, self._rows)
        return towards(self._record, shares, self.decisions)


def decide(probabilities: Floats, threshold: float | None) -> Integers:
    if threshold is not None:
        return (probabilities[:, 1] > threshold).astype(np.intp)
    return np.argmax(probabilities, axis=1)
