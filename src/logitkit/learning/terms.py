"""Which column is predicted, and from which terms."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from logitkit.data.cells import check_columns
from logitkit.errors import InputError, listing
from logitkit.learning.formula import Formula, Piece, parse_formula
from logitkit.learning.interpreting import roles_of
from logitkit.learning.lowering import columns_of
from logitkit.learning.screening import is_unnamed
from logitkit.options import FitOptions, split_commas


def choose_formula(
    names: list[str],
    text: str | None,
    options: FitOptions,
    index_names: Sequence[str] = (),
    hint: str = "",
) -> Formula:
    if text is not None and not isinstance(text, str):
        raise InputError(f"formula must be text like 'y ~ x', not {type(text).__name__}.")
    if (text is None) == (options.target is None):
        raise InputError("Give either a target column or a formula such as 'y ~ age + group'.")
    roles = roles_of(options).columns()
    check_columns([*roles, *options.exclude, *options.categorical], names, hint=hint)
    skipped = {*roles, *options.exclude, *set(index_names).difference(options.categorical)}
    if text is None:
        target = str(options.target).strip()
        check_columns([target], names, hint=hint)
        terms = [(Piece.column(name),) for name in names if name not in skipped and name != target]
        formula = Formula(Piece.column(target), list(terms))
    else:
        formula = parse_formula(text, ())
        if formula.has_dot:
            skipped.update(columns_of([formula.response]), filter(is_unnamed, names))
            formula = parse_formula(text, tuple(name for name in names if name not in skipped))
    in_response, in_terms = columns_of([formula.response]), set(columns_of(formula.pieces()))
    check_columns(columns_of(formula.written), names, hint=hint)
    if clash := sorted(in_terms.union(in_response).intersection(options.exclude)):
        raise InputError(f"{listing(clash)} cannot be both used and excluded. Choose one.")
    if isinstance(formula.response.tree, ast.Name) and formula.response.name in {*in_terms, *roles}:
        raise InputError(
            f"The target {formula.response.name!r} cannot also be a term or have another role."
        )
    return formula


def with_names_split(options: FitOptions, names: list[str]) -> FitOptions:
    """Also give each column the missing values that are named for all."""
    exclude, categorical = (split_commas(n, names) for n in (options.exclude, options.categorical))
    codes = dict(options.missing_values or {})
    for_all = codes.pop(None, ())
    check_columns(map(str, codes), names, ", which missing_values names")
    codes |= {name: (*codes.get(name, ()), *for_all) for name in names if for_all}
    return replace(options, exclude=exclude, categorical=categorical, missing_values=codes)


def with_named_markers_kept(options: FitOptions, formula: Formula) -> FitOptions:
    """A term such as I(region == 'NA') shows that in its column NA is a label."""
    naming = (
        piece
        for piece in formula.written
        if any(getattr(node, "value", None) in ("NA", ".") for node in ast.walk(piece.tree))
    )
    kept: dict[str | None, Sequence[str]] = dict.fromkeys(columns_of(naming), ())
    return replace(options, missing_values=kept | dict(options.missing_values or {}))
