"""Handle missing predictors: by complete-case analysis, imputation, or indicators alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitkit._utils.arrays import Mask
from logitkit._utils.errors import counted, listing
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.learn.factors import indicator_columns, value_columns
from logitkit.design.learn.inputs import MissingRows
from logitkit.design.learn.screening import count_values
from logitkit.formula import Formula, ParsedFactor
from logitkit.options import FitOptions

_REMEDY = "For errors, use the complete rows with missing='drop', or multiple imputation."


class Cases(NamedTuple):
    fitted: Dataset
    incomplete: Dataset | None = None  # The rows that were set aside, if any.
    why_imputed: str | None = None  # Set if values are imputed, which invalidates standard errors.


@dataclass(frozen=True)
class MissingPolicy:
    columns: list[str]  # The columns whose values are used and sometimes missing.
    min_complete_share: float = 0.0  # With a smaller share of complete rows, values are imputed.
    why_imputed: str | None = None  # The reason, if values are imputed whatever that share.

    @classmethod
    def of(
        cls, formula: Formula, missing: dict[str, MissingRows], options: FitOptions
    ) -> "MissingPolicy":
        used = value_columns(formula.factors()) if missing else []
        columns = [name for name in used if name in missing]
        if options.is_penalised or options.missing == "impute":
            return cls(columns, why_imputed="as was asked")
        if set(indicator_columns(formula.written)).intersection(columns):
            return cls(columns, why_imputed="as the formula marks them")
        return cls(columns, 0.5 if options.target is not None else 0.0)

    def cases(self, rows: Dataset) -> Cases:
        if not self.columns:
            return Cases(rows)
        if self.why_imputed is not None:
            return self._imputed(rows, self.why_imputed)
        complete = rows.where(self._is_complete)
        if complete.class_totals.sum() < self.min_complete_share * rows.class_totals.sum():
            share = f"{complete.count:,} of {counted(rows.count, 'row')}"
            return self._imputed(rows, f"since only {share} are complete")
        if not complete.class_totals.all():
            return self._imputed(rows, "since some class has no complete row")
        if complete.n_rows == rows.n_rows:
            return Cases(rows)
        return Cases(complete, rows.where(lambda partition: ~self._is_complete(partition)))

    def _is_complete(self, rows: Observations) -> Mask:
        masks = rows.columns.only(self.columns).missing().values()
        return ~np.any([np.zeros(len(rows.y), dtype=bool), *masks], axis=0)

    def _imputed(self, rows: Dataset, reason: str) -> Cases:
        return Cases(
            rows,
            why_imputed=f"Gaps in {listing(self.columns, 4)} are filled, {reason}. That biases "
            f"the estimates, so they have no errors or p-values. {_REMEDY}",
        )


def with_indicators_only(
    formula: Formula, rows: Dataset, missing: dict[str, MissingRows]
) -> tuple[Formula, list[str]]:
    """Replace mostly missing columns, and those with one value, by missing-value indicators.

    The first would cost most of the rows, and the second, like a tick box, holds nothing more. Also
    return the names of the first kind, whose values are lost.
    """
    names = (column.name for column in rows.template.columns.all())
    n_values = dict(zip(names, count_values(rows), strict=True))
    half = rows.class_totals.sum() / 2
    alone = [name for name, m in missing.items() if m.weight > half or n_values[name] == 1]
    indicator = ParsedFactor.missing_indicator
    terms = [(indicator(t[0].name),) if t[0].name in alone else t for t in formula.terms]
    return replace(formula, terms=terms), [name for name in alone if n_values[name] > 1]
