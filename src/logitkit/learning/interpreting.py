"""Read the columns that a formula and the options name, and find what each one is."""

import ast
from dataclasses import replace

from msgspec import structs

from logitkit.data.cells import UNNAMED, Cells, HeldTable, Table, check_has_rows, repeated_names
from logitkit.data.columns import Column, read_numbers
from logitkit.data.labels import read_labels
from logitkit.data.missing_codes import read_without_codes
from logitkit.features.observations import Columns
from logitkit.features.target import Roles
from logitkit.learning import identifiers, screening
from logitkit.learning.classes import read_target
from logitkit.learning.formula import Formula, Piece
from logitkit.learning.lowering import columns_of, uses
from logitkit.learning.outcomes import Outcomes
from logitkit.learning.reading import read_columns
from logitkit.learning.response import lowered_target, target_cells
from logitkit.learning.stand_ins import Meaning, interpret_parts
from logitkit.options import FitOptions
from logitkit.parts import Parts
from logitkit.parts.tables import PartedTable
from logitkit.progress import begin
from logitkit.threads import in_parallel


def interpret(
    table: Table | PartedTable, formula: Formula, options: FitOptions, screens: bool
) -> tuple[Meaning, Parts[tuple[Outcomes, Columns]]]:
    """If it `screens`, columns that cannot predict are left out."""
    response, case = formula.response, options.case
    pieces = [response, *formula.pieces()]
    is_column = isinstance(response.tree, ast.Name)

    named = {*columns_of([response, *formula.written]), *options.exclude, *options.categorical}
    named.update(roles_of(options).columns())
    named.update(repeated_names(table.names), table.index_names)
    suspects = [n for n in table.names if n not in named and identifiers.is_named_as_identifier(n)]
    if options.cluster is not None:
        suspects = []

    def meaning_of(cells: dict[str, Cells]) -> Meaning:
        target, roles = cells[response.name], roles_of(options)
        outcome = read_numbers(target) if options.trials else read_target(target, options)
        repeating = identifiers.repeating(cells[name] for name in suspects)
        terms = formula
        if screens and identifiers.may_infer_cluster(options):
            subjects = (own.name for own in repeating if identifiers.names_subjects(own, options))
            if (cluster := next(subjects, None)) is not None:
                roles = structs.replace(roles, cluster=cluster, is_cluster_inferred=True)
                terms = replace(formula, terms=[t for t in formula.terms if t[0].name != cluster])
        return Meaning(
            Outcomes.read(outcome, cells, roles),
            *predictors(terms, cells, target.n_rows, options, screens),
            cells,
            [own.name for own in repeating],
        )

    pieces += map(Piece.column, suspects)
    if isinstance(table, Table):
        n_rows, cells = read_cells(table, pieces, options)
        target = target_cells(response, cells, n_rows, case, lenient=False)
        meaning = meaning_of(cells | {response.name: target})
        return meaning, Parts.of(
            (meaning.outcomes, replace(meaning.columns, vectors=table.vectors))
        )

    def with_target(part: HeldTable) -> HeldTable:
        target = target_cells(response, part.cells, part.n_rows, case)
        return HeldTable(part.n_rows, part.cells | {response.name: target}, part.first_row)

    def checked_meaning(cells: dict[str, Cells]) -> Meaning:
        if not is_column:  # A part may lack a label that the target names, but the whole may not.
            is_sure = all(cells[n].is_complete for n, use in uses(response.tree) if use == "label")
            lowered_target(response, cells, 0, case, lenient=not is_sure)
        return meaning_of(cells)

    names, as_text = _wanted(pieces, options)
    parts = table.kept(names, as_text := as_text | {response.name}, needs_rows=True)
    if codes := roles_of(options).missing_values:
        parts = parts.map(
            lambda part: HeldTable(*read_without_codes(part, part.names, (), codes), part.first_row)
        )
    begin("Preparing the columns")
    counted = as_text.union(
        n for n in names if screening.is_named_as_index(n) or identifiers.may_be_identifier(n)
    )
    return interpret_parts(parts if is_column else parts.map(with_target), counted, checked_meaning)


def predictors(
    formula: Formula, cells: dict[str, Cells], n_rows: int, options: FitOptions, screens: bool
) -> tuple[Columns, set[str], dict[str, str]]:
    """The columns, those that are labels when named bare, and those left out."""
    left_out: dict[str, str] = {}
    if screens:
        columns = _screened(formula, cells, n_rows, options, left_out)
        return columns, set(columns.labels), left_out
    needs = (need for piece in formula.pieces() for need in uses(piece.tree))
    return *read_columns(needs, cells, n_rows, options.case, options.categorical), left_out


def roles_of(options: FitOptions) -> Roles:
    codes = {str(name): [*own] for name, own in (options.missing_values or {}).items()}
    columns = options.weights, options.trials, options.offset, options.cluster
    return Roles(*columns, options.case, {}, options.weight_type, codes)


def _wanted(pieces: list[Piece], options: FitOptions) -> tuple[list[str], set[str]]:
    """The columns to read, and those of them to leave as text."""
    needs = [need for piece in pieces for need in uses(piece.tree)]
    names = list(dict.fromkeys([name for name, _ in needs] + roles_of(options).columns()))
    as_text = {name for name, use in needs if use == "label"}.union(options.categorical)
    as_text.update([options.cluster] if options.cluster else [])
    return names, as_text.union(filter(identifiers.is_named_as_identifier, names))


def read_cells(
    table: Table, pieces: list[Piece], options: FitOptions
) -> tuple[int, dict[str, Cells]]:
    names, as_text = _wanted(pieces, options)
    n_rows, cells = read_without_codes(table, names, as_text, roles_of(options).missing_values)
    check_has_rows(n_rows)
    return n_rows, cells


def _screened(
    formula: Formula,
    cells: dict[str, Cells],
    n_rows: int,
    options: FitOptions,
    left_out: dict[str, str],
) -> Columns:
    def read(name: str) -> Column | str:
        if name in options.categorical:
            return read_labels(cells[name], options.case)
        return screening.read_or_reject(cells[name], options.case)

    names = [piece.name for piece in formula.pieces()]
    results = dict(zip(names, in_parallel(read, names), strict=True))
    for name, result in results.items():
        if isinstance(result, str) and not (result == "empty" and name.startswith(UNNAMED)):
            left_out[name] = result
    return Columns.of(n_rows, [c for c in results.values() if not isinstance(c, str)])
