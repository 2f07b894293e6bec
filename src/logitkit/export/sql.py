"""A model as one SQL query. NULL stands for undefined."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, reduce
from math import frexp
from numbers import Real
from sys import float_info
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError, listing
from logitkit.design.spec.expressions import Piecewise
from logitkit.design.spec.inputs import CategoricalInput, NumericInput
from logitkit.export.dialects import ENGINES
from logitkit.export.spellings import MISSING, Spellings, spellings
from logitkit.export.steps import (
    Sql,
    Steps,
    among,
    case,
    class_label,
    double,
    from_json,
    grouped,
    in_groups,
    is_null,
    quoted_text,
)
from logitkit.export.translation import Addend, Translation
from logitkit.model import Model
from logitkit.options import Label

_ARITHMETIC = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
_COMPARISONS = {
    "<": (exp.LT, exp.GTE), "<=": (exp.LTE, exp.GT), ">": (exp.GT, exp.LTE),
    ">=": (exp.GTE, exp.LT), "==": (exp.EQ, exp.NEQ), "!=": (exp.NEQ, exp.EQ),
}  # fmt: skip
_DOMAINS = {"log": exp.GT, "sqrt": exp.GTE}
_RENAMED = {"log": "LN", "**": "POWER"}
# Zero needs an exponent that is not negative, and a negative number a whole one. The logarithm
# of the result shows beforehand whether it fits a double.
_SAFE_POWER = """
    CASE WHEN value = 0 THEN CASE WHEN exponent >= 0 THEN POWER(value, exponent) END
    WHEN value < 0 AND FLOOR(exponent) <> exponent THEN NULL
    WHEN exponent * LN(ABS(value)) <= -700 THEN 0e0
    WHEN exponent * LN(ABS(value)) <= 700 THEN POWER(value, exponent) END
"""
_FEW_BRANCHES = 32
# Up to this many, each term's effect gets a line and a name, to be read.
_NAMED_EFFECTS = 200


def query(model: Model, table: Sequence[str], dialect: str, keep: list[str]) -> str:
    names = ["prediction", *(f"probability_{label}" for label in model.classes)]
    if clash := [name for name in keep if name.lower() in map(str.lower, names)]:
        raise InputError(f"Cannot keep {listing(clash)}: the scores use that name. Rename it.")
    steps = Steps(table, dialect)
    kept = {name: steps.add(name, steps.raw_column(name)) for name in dict.fromkeys(keep)}
    language = _Sql(steps, dialect)
    translation = Translation(model, language, ENGINES[dialect].raises_on_overflow)
    addends = translation.addends()
    if (vector := model.record.spec.vector) is not None:
        for index, coef in zip(vector.indices, model.scorer.coef.T, strict=True):
            known = NumericInput(f"x{index}", 0.0, 0, "number")
            addends += (
                [Addend(known.column, [], coef, [language.number(known)])] if coef.any() else []
            )
    by_class = zip(model.classes, translation.probabilities(addends), strict=True)
    chances = [language.named(f"chance of {label}", own) for label, own in by_class]
    prediction = language.prediction(chances, model.classes, model.record.threshold)
    return steps.query(kept | dict(zip(names, [prediction, *chances], strict=True))) + "\n"


class _Sql:
    def __init__(self, steps: Steps, dialect: str) -> None:
        self._steps, self._dialect, self._engine = steps, dialect, ENGINES[dialect]
        self._numbers: dict[str, Sql] = {}
        self._labels: dict[str, tuple[Sql, Spellings]] = {}
        self._parsed = cache(lambda template: sqlglot.parse_one(template, read=dialect))

    def _filled_in(self, template: str, value: Sql, **others: Sql) -> Sql:
        given = {"value": value, **others}

        def filled(node: Sql) -> Sql:
            if isinstance(node, exp.Chr):  # SQLGlot would pad its argument.
                name = "CHAR" if self._dialect == "sqlite" else "CHR"
                return exp.Anonymous(this=name, expressions=node.expressions)
            return (
                given[node.name].copy()
                if isinstance(node, exp.Column) and node.name in given
                else node
            )

        return self._parsed(template).transform(filled)

    def _read_number(self, known: NumericInput) -> Sql:
        if known.column not in self._numbers:
            if (template := getattr(self._engine, known.kind)) is None:
                raise InputError(
                    f"Column {known.column!r} holds durations, which {self._dialect} has no type "
                    "for. Fit on their number of days."
                )
            raw = self._steps.raw_column(known.column)
            if known.kind == "number" and (words := known.words()):
                text = self._filled_in(self._engine.text, raw)
                raw = case([(among(text, [*map(quoted_text, words)]), exp.Null())], raw)
            value = self._filled_in(template, exp.cast(raw, "INT") if known.is_boolean else raw)
            days = value if known.kind == "number" else self.call("/", value, 86_400.0)
            days = self._null_if_among(known.column, days, [*map(self._exact, known.codes())])
            self._numbers[known.column] = self._steps.add(known.column, days)
        return self._numbers[known.column].copy()

    def _read_label(self, known: CategoricalInput) -> tuple[Sql, Spellings]:
        if known.column not in self._labels:
            found, raw = spellings(known), self._steps.raw_column(known.column)
            is_number = found.reading == "number"
            key = self._filled_in(self._engine.number if is_number else self._engine.text, raw)
            key = exp.Lower(this=key) if found.reading == "lower" else key
            written = (own for own, level in found.levels.items() if level == MISSING)
            markers = [
                self._exact(float(own)) if is_number else quoted_text(own) for own in written
            ]
            key = self._null_if_among(known.column, key, markers)
            self._labels[known.column] = self._steps.add(known.column, key), found
        return self._labels[known.column]

    def _null_if_among(self, name: str, value: Sql, markers: list[Sql]) -> Sql:
        if len(markers) < 2:
            return exp.Nullif(this=value, expression=markers[0]) if markers else value
        value = self._steps.add(name, value)
        return case([(among(value, markers), exp.Null())], value)

    def number(self, known: NumericInput) -> Sql:
        value = self._read_number(known)
        if known.fill is None:
            return value
        return exp.Coalesce(this=value, expressions=[self._exact(known.fill)])

    def is_missing(self, known: NumericInput | CategoricalInput) -> Sql:
        is_label = isinstance(known, CategoricalInput)
        value = self._read_label(known)[0] if is_label else self._read_number(known)  # type: ignore[arg-type]
        return case([(is_null(value), double(1))], double(0))

    def lookup(self, known: CategoricalInput, values: Floats) -> Sql:
        return self._by_levels([known], values)

    def _by_levels(self, categories: Sequence[CategoricalInput], table: Floats) -> Sql:
        """The last entry on each axis is for unseen labels, so those like it need no branch."""
        if (table == table.flat[0]).all():
            return double(float(table.flat[0]))
        known, others = categories[0], categories[1:]
        key, found = self._read_label(known)
        otherwise, missing = (self._by_levels(others, table[at]) for at in (-1, known.fill))
        levels: dict[Any, int] = {
            float(own) if found.reading == "number" else own: level
            for own, level in found.levels.items()
            if level != MISSING and not np.array_equal(table[level], table[-1])
        }
        fits_json = found.reading != "number" or all(k % 1 == 0 and abs(k) < 1e15 for k in levels)
        if (
            len(levels) > _FEW_BRANCHES
            and self._engine.has_json_lookup
            and fits_json
            and not others
        ):
            known_part = from_json(key, {own: table[at] for own, at in levels.items()}, otherwise)
        else:
            known_part = self._searched(
                key,
                sorted(levels.items()),
                lambda at: self._by_levels(others, table[at]),
                otherwise,
            )
        if not isinstance(known_part, exp.Case):
            return case([(is_null(key), missing)], known_part)
        known_part.set("ifs", [exp.If(this=is_null(key), true=missing), *known_part.args["ifs"]])
        return known_part

    def _searched(
        self,
        key: Sql,
        levels: list[tuple[Any, int]],
        of_level: Callable[[int], Sql],
        otherwise: Sql,
    ) -> Sql:
        """Engines try branches one by one, so the sorted spellings are halved until few."""

        def literal(own: str | float) -> Sql:
            return quoted_text(own) if isinstance(own, str) else self._exact(own)

        if len(levels) > _FEW_BRANCHES:
            halves = levels[: len(levels) // 2], levels[len(levels) // 2 :]
            low, high = (self._searched(key, own, of_level, otherwise) for own in halves)
            return case([(exp.LT(this=key.copy(), expression=literal(halves[1][0][0])), low)], high)
        written = defaultdict(list)
        for own, level in levels:
            written[level].append(literal(own))
        branches = [(among(key, written[level]), of_level(level)) for level in sorted(written)]
        return case(branches, otherwise.copy())

    def _exact(self, value: float) -> Sql:
        """SQLite misreads the last bit of a few decimals, which at an edge changes the bin."""
        literal = double(value)
        if self._dialect != "sqlite":
            return literal
        with closing(sqlite3.connect(":memory:")) as connection:
            if connection.execute("SELECT CAST(? AS REAL)", [literal.this]).fetchone()[0] == value:
                return literal
        fraction, power = frexp(value)
        scale = self.call("**", 2.0, power - 53)
        return exp.Paren(this=exp.Mul(this=exp.convert(int(fraction * 2**53)), expression=scale))

    def call(self, function: str, *arguments: Sql) -> Sql:
        own = [
            self._exact(float(each)) if isinstance(each, Real) else each.copy()
            for each in arguments
        ]
        if function in _ARITHMETIC or function == "/":
            left, right = map(grouped, own)
            if function != "/":
                return _ARITHMETIC[function](this=left, expression=right)
            if not (right.is_number and float(right.name)):
                right = exp.Nullif(this=own[1], expression=double(0))
            return exp.Div(this=left, expression=right, typed=self._engine.has_typed_division)
        if function == "reciprocal":
            typed = self._engine.has_typed_division
            return exp.Div(this=double(1), expression=grouped(own[0]), typed=typed)
        if function in ("pos", "neg"):
            return own[0] if function == "pos" else exp.Neg(this=grouped(own[0]))
        if function in (*_COMPARISONS, "maximum", "minimum"):
            left, right = (self.named("value", each) for each in own)
            results = {"maximum": (left, right), "minimum": (right, left)}.get(function)
            tests = (
                test(this=left.copy(), expression=right.copy())
                for test in _COMPARISONS.get(function, _COMPARISONS[">"])
            )
            return case([*zip(tests, results or (double(1), double(0)), strict=True)])
        if function in _DOMAINS:
            value = self.named("value", own[0])
            own = [case([(_DOMAINS[function](this=value.copy(), expression=double(0)), value)])]
        if function == "**" and self._engine.raises_on_overflow:
            base, exponent = (self.named("value", each) for each in own)
            return self._filled_in(_SAFE_POWER, base, exponent=exponent)
        if function in ("floor", "ceil") and self._engine.rounds_to_integer:
            # From 2**52 on, a double is whole already, and may not fit an integer.
            whole = f"CAST({function}(value) AS DOUBLE)"
            template = f"CASE WHEN ABS(value) < {2**52} THEN {whole} ELSE value END"
            return self._filled_in(template, self.named("value", own[0]))
        return exp.Anonymous(this=_RENAMED.get(function, function.upper()), expressions=own)

    def cases(self, value: Sql, breaks: Sequence[float], results: Sequence[Sql]) -> Sql:
        value = self.named("value", value)
        tests = [exp.LTE(this=value.copy(), expression=self._exact(at)) for at in breaks]
        tests.append(exp.GT(this=value.copy(), expression=self._exact(breaks[-1])))  # type: ignore[arg-type]
        return case(
            [(test, self.call("pos", own)) for test, own in zip(tests, results, strict=True)]
        )

    def piecewise(self, value: Sql, pieces: Piecewise) -> Sql:
        def polynomial(origin: float, coefficients: list[float]) -> Sql:
            *lower, top = np.trim_zeros(coefficients, "b") or [0.0]
            distance = self.call("-", value, origin) if origin else value
            result = double(top)
            for coefficient in reversed(lower):
                result = self.call("*", distance, result)
                result = self.call("+", coefficient, result) if coefficient else result
            return result

        results = list(map(polynomial, pieces.origins, pieces.coefficients))
        return self.cases(value, pieces.breaks, results) if pieces.breaks else results[0]

    def finite(self, value: Sql) -> Sql:
        value = self.named("value", value)
        return case(
            [(exp.LTE(this=self.call("abs", value), expression=double(float_info.max)), value)]
        )

    def total(self, values: Sequence[Sql]) -> Sql:
        def added(own: list[Sql]) -> Sql:
            return reduce(lambda left, right: exp.Add(this=left, expression=right), own)

        return in_groups(
            added, [own.copy() if isinstance(own, exp.Column) else own for own in values]
        )

    def greatest(self, values: Sequence[Sql]) -> Sql:
        def most(own: list[Sql]) -> Sql:
            name = self._engine.greatest
            return exp.Anonymous(this=name, expressions=own) if len(own) > 1 else own[0]

        return in_groups(most, [value.copy() for value in values])

    def named(self, name: str, value: Sql) -> Sql:
        is_plain = isinstance(value, exp.Column | exp.Literal | exp.Coalesce)
        return value if is_plain else self._steps.add(name, value)

    def eta(self, addends: Sequence[Addend[Sql]], intercepts: Floats) -> list[Sql]:
        def product(addend: Addend[Sql], equation: int) -> Sql:
            factors = (grouped(factor.copy()) for factor in addend.factors)
            effect = self._by_levels(addend.categories, addend.table[equation])
            effect = reduce(
                lambda left, right: exp.Mul(this=left, expression=right), factors, effect
            )
            is_small = len(addends) * len(intercepts) <= _NAMED_EFFECTS
            return self._steps.add(f"by {addend.term}", effect) if is_small else effect

        def equation(index: int, intercept: float) -> Sql:
            terms = [product(each, index) for each in addends if each.table[index].any()]
            total: Sql = exp.cast(self.total([double(intercept), *terms]), "DOUBLE", copy=False)
            if self._engine.ranks_nan:
                total = exp.Nullif(this=total, expression=exp.cast(quoted_text("NaN"), "DOUBLE"))
            return self._steps.add("score", total)

        return [equation(*pair) for pair in enumerate(intercepts.tolist())]

    def prediction(self, chances: list[Sql], classes: list[Label], threshold: float | None) -> Sql:
        """Of equally likely classes, the first."""
        if threshold is not None:
            return self.cases(chances[1], [threshold], list(map(class_label, classes)))
        best = self.named("best", self.greatest(chances))
        pairs = zip(chances, classes, strict=True)
        return case([(among(chance, [best.copy()]), class_label(label)) for chance, label in pairs])
