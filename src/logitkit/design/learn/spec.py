"""Learn a recipe from training rows: its inputs, indicators of missing values, and coding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from logitkit._utils.errors import InputError
from logitkit.design.dataset import Dataset
from logitkit.design.learn.factors import FactorBuilder, columns_of, value_columns
from logitkit.design.learn.inputs import Gap, categorical_inputs, gaps, numeric_inputs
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
RARE = 10
# For each categorical factor present, whether it has all its levels.
_Part = dict[str, bool]


@dataclass(frozen=True, slots=True)
class DesignPlan:
    """What a recipe is to contain, whichever rows it is learnt from."""

    formula: Formula
    categories: set[str]  # Columns that are labels when named bare.
    ignore_case: bool
    rare: Mapping[str, int]  # Labels with fewer rows are pooled, if their column has very many.
    kept_terms: set[str] | None = None  # After selection.
    lenient: bool = False  # A part of the rows may lack a label, or any value of a column.
    numbering: Numbering | None = None  # Of an svmlight file's features.

    @classmethod
    def of(cls, formula: Formula, categories: set[str], options: FitOptions) -> "DesignPlan":
        rare = dict.fromkeys(columns_of(formula.factors()), RARE)
        if options.rare is None:
            rare |= dict.fromkeys(columns_of(formula.written), 0)
        else:
            rare = dict.fromkeys(rare, options.rare)
        return cls(formula, categories, options.case == "merge", rare)


def learn_spec(plan: DesignPlan, rows: Dataset) -> DesignSpec:
    columns = rows.outline.columns
    if columns.vectors is not None:
        indices = np.unique(columns.vectors.indices).tolist() or [0]
        return DesignSpec([], [], [], True, Vector(indices, plan.numbering))
    found, n_numbers = gaps(rows), len(columns.numbers)
    missing = {c.name: gap for c, gap in zip(columns.all(), found, strict=True) if gap.n_rows}
    for name, gap in missing.items():
        is_empty = gap.n_rows == rows.n_rows and not plan.lenient
        if is_empty and name in value_columns(plan.formula.factors()):
            raise InputError(f"Column {name!r} has no values in the rows used. Leave it out.")
    numbers = numeric_inputs(rows, found[:n_numbers])
    labels = categorical_inputs(rows, found[n_numbers:], plan.ignore_case, plan.rare)
    builder = FactorBuilder(
        DesignSpec(numbers, labels, [], False), plan.categories, rows, plan.lenient
    )
    factors = {piece: builder.factor(piece) for piece in plan.formula.factors()}
    terms = [[factors[piece] for piece in term] for term in plan.formula.terms]
    if any(len(term) > MAX_FACTORS for term in terms):
        raise InputError(f"An interaction may have at most {MAX_FACTORS} factors.")
    _check_bins(terms, plan.formula.intercept)
    terms += [[indicator] for indicator in _indicators(plan, missing, numbers, [*factors.values()])]
    intercept = plan.formula.intercept
    spec = DesignSpec(numbers, labels, list(code_terms(terms, intercept)), intercept)
    n_equations = rows.model_type.n_etas
    if (size := n_equations * spec.n_columns) > MAX_COEFFICIENTS:
        widths = [span.stop - span.start for span in spec.spans]
        raise InputError(
            f"The terms expand to {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            f"Leave out {spec.products[np.argmax(widths)].term}, or pool its labels with rare."
        )
    return spec if plan.kept_terms is None else spec.with_terms(plan.kept_terms)


def _check_bins(terms: list[list[Factor]], intercept: bool) -> None:
    """Bins are compared with the lowest, which then needs a term to stand for it."""
    present = {frozenset(factor.name for factor in term) for term in (*terms, *[[]] * intercept)}
    for term in terms:
        for bins in (factor for factor in term if isinstance(factor, Numeric) and factor.labels):
            if (rest := frozenset(f.name for f in term if f is not bins)) not in present:
                needed = ":".join(sorted(rest)) or "an intercept"
                raise InputError(
                    f"{bins.name} leaves out its lowest bin, so the formula needs {needed} too."
                )


def _indicators(
    plan: DesignPlan, missing: dict[str, Gap], numbers: list[NumericInput], factors: list[Factor]
) -> Iterator[Numeric]:
    """One for each pattern of missing rows that no other term already marks."""
    expressions = (e for f in factors if isinstance(f, Numeric) for e in f.columns)
    nodes = [node for expression in expressions for node in expression.nodes()]
    written = {node.column for node in nodes if isinstance(node, Missing)}
    in_use = {node.column for node in nodes if isinstance(node, Value)}
    marked = {gap.pattern for name, gap in missing.items() if name in written | plan.categories}
    for name in (known.column for known in numbers if known.column in in_use):
        if (gap := missing.get(name, Gap())).is_marked and gap.pattern not in marked:
            marked.add(gap.pattern)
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
        parts: list[_Part] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := numeric.union(subset)) not in spanned:
                    spanned.add(key)
                    _absorb(parts, dict.fromkeys(subset, False))
        for part in parts:
            factors = [
                replace(factor, reference=None) if part.get(factor.name) else factor
                for factor in term
                if factor.name in numeric or factor.name in part
            ]
            yield Product(":".join(factor.name for factor in term), factors)


def _absorb(parts: list[_Part], new: _Part) -> None:
    """X beside X times A's contrasts is X times all of A's levels."""
    for old in parts:
        extra = new.keys() - old.keys()
        if len(extra) == 1 and old.items() <= new.items() and not new[name := extra.pop()]:
            parts.remove(old)
            _absorb(parts, new | {name: True})
            return
    parts.append(new)
