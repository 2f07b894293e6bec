"""Which column is predicted, and from which terms."""

import ast
from dataclasses import replace

from logitkit.data.cells import check_columns
from logitkit.errors import InputError, listing
from logitkit.learning.formula import Formula, Piece, parse_formula
from logitkit.learning.interpreting import roles_of
from logitkit.learning.lowering import uses
from logitkit.options import FitOptions, split_commas


def choose_formula(names: list[str], text: str | None, options: FitOptions) -> Formula:
    if text is not None and not isinstance(text, str):
        raise InputError(f"formula must be text like 'y ~ x', not {type(text).__name__}.")
    if (text is None) == (options.target is None):
        raise InputError("Give either a target column or a formula such as 'y ~ age + group'.")
    roles = roles_of(options).columns()
    check_columns([*roles, *options.exclude, *options.categorical], names)
    candidates = tuple(name for name in names if name not in {*roles, *options.exclude})
    if text is None:
        target = str(options.target).strip()
        check_columns([target], names)
        terms = [(Piece.column(name),) for name in candidates if name != target]
        formula = Formula(Piece.column(target), list(terms))
    else:
        formula = parse_formula(text, candidates)
        predicted = _columns_of(formula.response)
        if "." in text:  # A dot must not stand for what is predicted.
            formula = parse_formula(text, tuple(n for n in candidates if n not in predicted))
    in_response = _columns_of(formula.response)
    in_terms = {name for piece in formula.pieces() for name in _columns_of(piece)}
    check_columns((name for piece in formula.written for name in _columns_of(piece)), names)
    if clash := sorted(in_terms.union(in_response).intersection(options.exclude)):
        raise InputError(f"{listing(clash)} cannot be both used and excluded. Choose one.")
    if isinstance(formula.response.tree, ast.Name) and formula.response.name in {*in_terms, *roles}:
        raise InputError(
            f"The target {formula.response.name!r} cannot also be a term or have another role."
        )
    return formula


def _columns_of(piece: Piece) -> list[str]:
    return [name for name, _ in uses(piece.tree)]


def with_names_split(options: FitOptions, names: list[str]) -> FitOptions:
    exclude, categorical = (split_commas(n, names) for n in (options.exclude, options.categorical))
    return replace(options, exclude=exclude, categorical=categorical)
