"""Which rows a fit is estimated from, when some lack a predictor."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Mask
from logitkit._utils.errors import counted, listing
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.factors import marked_columns, value_columns
from logitkit.design.learn.inputs import Gap
from logitkit.design.learn.screening import count_values
from logitkit.formula import Formula, ParsedFactor
from logitkit.options import FitOptions

_REMEDY = "For errors, use the complete rows with missing='drop', or multiple imputation."


class Cases(NamedTuple):
    fitted: Dataset
    incomplete: Dataset | None = None  # The rows that were set aside, if any.
    why_filled: str | None = None  # If gaps are filled, which makes errors untrue.


@dataclass(frozen=True)
class MissingPolicy:
    columns: list[str]  # Those whose values are used, and that have gaps.
    least_complete: float = 0.0  # With a smaller share of complete rows, gaps are filled.
    why_filled: str | None = None  # If they are filled in any case.

    @classmethod
    def of(cls, formula: Formula, gaps: dict[str, Gap], options: FitOptions) -> "MissingPolicy":
        columns = (
            [name for name in value_columns(formula.factors()) if name in gaps] if gaps else []
        )
        if options.is_penalised or options.missing == "impute":
            return cls(columns, why_filled="as was asked")
        if set(marked_columns(formula.written)).intersection(columns):
            return cls(columns, why_filled="as the formula marks them")
        return cls(columns, 0.5 if options.target is not None else 0.0)

    def cases(self, rows: Dataset) -> Cases:
        if not self.columns:
            return Cases(rows)
        if self.why_filled is not None:
            return self._filled(rows, self.why_filled)
        complete = rows.where(self._is_complete)
        if complete.class_totals.sum() < self.least_complete * rows.class_totals.sum():
            share = f"{complete.count:,} of {counted(rows.count, 'row')}"
            return self._filled(rows, f"since only {share} are complete")
        if not complete.class_totals.all():
            return self._filled(rows, "since some class has no complete row")
        if complete.n_rows == rows.n_rows:
            return Cases(rows)
        return Cases(complete, rows.where(lambda partition: ~self._is_complete(partition)))

    def _is_complete(self, rows: Observations) -> Mask:
        masks = rows.columns.only(self.columns).missing().values()
        return ~np.any([np.zeros(len(rows.y), dtype=bool), *masks], axis=0)

    def _filled(self, rows: Dataset, reason: str) -> Cases:
        return Cases(
            rows,
            why_filled=f"Gaps in {listing(self.columns, 4)} are filled, {reason}. That biases "
            f"the estimates, so they have no errors or p-values. {_REMEDY}",
        )


def with_markers_alone(
    formula: Formula, rows: Dataset, gaps: dict[str, Gap]
) -> tuple[Formula, list[str]]:
    """A column that is mostly empty would cost most rows, and a tick box has no other content.

    Also return the first kind, whose values are lost.
    """
    names = (column.name for column in rows.outline.columns.all())
    n_values = dict(zip(names, count_values(rows), strict=True))
    half = rows.class_totals.sum() / 2
    alone = [name for name, gap in gaps.items() if gap.weight > half or n_values[name] == 1]
    terms = [(ParsedFactor.marker(t[0].name),) if t[0].name in alone else t for t in formula.terms]
    return replace(formula, terms=terms), [name for name in alone if n_values[name] > 1]
