"""Learn a design spec from training rows: inputs, missing-value indicators and contrast coding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from logitkit._utils.errors import InputError
from logitkit.design.dataset import Dataset
from logitkit.design.learn.factors import FactorBuilder, columns_of, value_columns
from logitkit.design.learn.inputs import (
    MissingRows,
    categorical_inputs,
    missing_rows,
    numeric_inputs,
)
from logitkit.design.spec.expressions import Missing, Value
from logitkit.design.spec.inputs import NumericInput
from logitkit.design.spec.terms import (
    Categorical,
    DesignSpec,
    Factor,
    Numbering,
    Numeric,
    Product,
    Vector,
)
from logitkit.formula import Formula
from logitkit.options import FitOptions

MAX_COEFFICIENTS = 20_000
MAX_FACTORS = 8
RARE_COUNT = 10
# For each categorical factor in a product, whether it has all its levels rather than contrasts.
_Coding = dict[str, bool]


@dataclass(frozen=True, slots=True)
class DesignPlan:
    """What a design spec is to contain, whichever rows it is learnt from."""

    formula: Formula
    categories: set[str]  # Columns that are categorical without C().
    ignore_case: bool
    rare: Mapping[str, int]  # Levels with fewer rows are pooled, if a column has very many.
    kept_terms: set[str] | None = None  # After selection.
    lenient: bool = False  # Whether to allow absent levels and empty columns, as in a resample.
    numbering: Numbering | None = None  # How an svmlight file numbers its features.

    @classmethod
    def of(cls, formula: Formula, categories: set[str], options: FitOptions) -> "DesignPlan":
        rare = dict.fromkeys(columns_of(formula.factors()), RARE_COUNT)
        if options.rare is None:
            rare |= dict.fromkeys(columns_of(formula.written), 0)
        else:
            rare = dict.fromkeys(rare, options.rare)
        return cls(formula, categories, options.case == "merge", rare)


def learn_spec(plan: DesignPlan, rows: Dataset) -> DesignSpec:
    columns = rows.template.columns
    if columns.vectors is not None:
        indices = np.unique(columns.vectors.indices).tolist() or [0]
        return DesignSpec([], [], [], True, Vector(indices, plan.numbering))
    found, n_numbers = missing_rows(rows), len(columns.numbers)
    missing = {c.name: m for c, m in zip(columns.all(), found, strict=True) if m.n_rows}
    for name, summary in missing.items():
        is_empty = summary.n_rows == rows.n_rows and not plan.lenient
        if is_empty and name in value_columns(plan.formula.factors()):
            raise InputError(f"Column {name!r} has no values in the rows used. Leave it out.")
    numbers = numeric_inputs(rows, found[:n_numbers])
    categoricals = categorical_inputs(rows, found[n_numbers:], plan.ignore_case, plan.rare)
    inputs = DesignSpec(numbers, categoricals, [], False)
    builder = FactorBuilder(inputs, plan.categories, rows, plan.lenient)
    factors = {parsed: builder.factor(parsed) for parsed in plan.formula.factors()}
    terms = [[factors[parsed] for parsed in term] for term in plan.formula.terms]
    if any(len(term) > MAX_FACTORS for term in terms):
        raise InputError(f"An interaction may have at most {MAX_FACTORS} factors.")
    _check_bins(terms, plan.formula.intercept)
    terms += [[indicator] for indicator in _indicators(plan, missing, numbers, [*factors.values()])]
    intercept = plan.formula.intercept
    spec = DesignSpec(numbers, categoricals, list(code_terms(terms, intercept)), intercept)
    if (size := rows.model_type.n_etas * spec.n_columns) > MAX_COEFFICIENTS:
        widths = [span.stop - span.start for span in spec.spans]
        raise InputError(
            f"The terms expand to {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            f"Leave out {spec.products[np.argmax(widths)].term}, or pool its labels with rare."
        )
    return spec if plan.kept_terms is None else spec.with_terms(plan.kept_terms)


def _check_bins(terms: list[list[Factor]], intercept: bool) -> None:
    """Bins are contrasts with the lowest bin, so the formula needs the lower-order term too."""
    present = {frozenset(factor.name for factor in term) for term in (*terms, *[[]] * intercept)}
    for term in terms:
        for bins in (factor for factor in term if isinstance(factor, Numeric) and factor.labels):
            if (rest := frozenset(f.name for f in term if f is not bins)) not in present:
                needed = ":".join(sorted(rest)) or "an intercept"
                raise InputError(
                    f"{bins.name} leaves out its lowest bin, so the formula needs {needed} too."
                )


def _indicators(
    plan: DesignPlan,
    missing: dict[str, MissingRows],
    numbers: list[NumericInput],
    factors: list[Factor],
) -> Iterator[Numeric]:
    """Yield an indicator for each pattern of missing rows that no other term already covers."""
    expressions = (e for f in factors if isinstance(f, Numeric) for e in f.columns)
    nodes = [node for expression in expressions for node in expression.nodes()]
    written = {node.column for node in nodes if isinstance(node, Missing)}
    in_use = {node.column for node in nodes if isinstance(node, Value)}
    covered = {m.pattern for name, m in missing.items() if name in written | plan.categories}
    for name in (known.column for known in numbers if known.column in in_use):
        summary = missing.get(name, MissingRows())
        if summary.needs_indicator and summary.pattern not in covered:
            covered.add(summary.pattern)
            yield Numeric(f"missing({name})", [Missing(name)])


def code_terms(terms: Sequence[Sequence[Factor]], intercept: bool) -> Iterator[Product]:
    """Decide where each categorical factor needs all its levels, so that no column is redundant.

    A term with categorical factors A and B spans four subspaces: the constant, A's contrasts, B's,
    and their product, each times the term's numeric factors. It gets columns for those that no
    earlier term spans.
    """
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    for term in terms:
        categories = [factor.name for factor in term if isinstance(factor, Categorical)]
        numeric = frozenset(factor.name for factor in term).difference(categories)
        codings: list[_Coding] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := numeric.union(subset)) not in spanned:
                    spanned.add(key)
                    _absorb(codings, dict.fromkeys(subset, False))
        for coding in codings:
            factors = [
                replace(factor, reference=None) if coding.get(factor.name) else factor
                for factor in term
                if factor.name in numeric or factor.name in coding
            ]
            yield Product(":".join(factor.name for factor in term), factors)


def _absorb(codings: list[_Coding], new: _Coding) -> None:
    """Add a coding, merging X with X times A's contrasts into X times all of A's levels."""
    for old in codings:
        extra = new.keys() - old.keys()
        if len(extra) == 1 and old.items() <= new.items() and not new[name := extra.pop()]:
            codings.remove(old)
            _absorb(codings, new | {name: True})
            return
    codings.append(new)
