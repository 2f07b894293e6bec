"""Write a model as one SQL query. NULL stands for an undefined value."""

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
    case,
    class_label,
    double,
    in_groups,
    is_in,
    is_null,
    json_lookup,
    parenthesised,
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
_MAX_BRANCHES = 32
# Up to this many, each term's effect is a named column, which makes the query readable.
_MAX_NAMED_EFFECTS = 200


def query(model: Model, table: Sequence[str], dialect: str, keep: list[str]) -> str:
    names = ["prediction", *(f"probability_{label}" for label in model.classes)]
    if clash := [name for name in keep if name.lower() in map(str.lower, names)]:
        raise InputError(f"Cannot keep {listing(clash)}: the scores use that name. Rename it.")
    steps = Steps(table, dialect)
    kept = {name: steps.add(name, steps.raw_column(name)) for name in dict.fromkeys(keep)}
    language = _SqlLanguage(steps, dialect)
    translation = Translation(model, language, ENGINES[dialect].raises_on_overflow)
    addends = translation.addends()
    if (vector := model.record.spec.vector) is not None:
        for index, coef in zip(vector.indices, model.scorer.coef.T, strict=True):
            variable = NumericInput(f"x{index}", 0.0, 0, "number")
            if coef.any():
                addends.append(Addend(variable.column, [], coef, [language.number(variable)]))
    by_class = zip(model.classes, translation.probabilities(addends), strict=True)
    probabilities = [language.named(f"chance of {label}", p) for label, p in by_class]
    prediction = language.prediction(probabilities, model.classes, model.record.threshold)
    return steps.query(kept | dict(zip(names, [prediction, *probabilities], strict=True))) + "\n"


class _SqlLanguage:
    def __init__(self, steps: Steps, dialect: str) -> None:
        self._steps, self._dialect, self._engine = steps, dialect, ENGINES[dialect]
        self._numbers: dict[str, Sql] = {}
        self._categoricals: dict[str, tuple[Sql, Spellings]] = {}
        self._parsed = cache(lambda template: sqlglot.parse_one(template, read=dialect))

    def _substitute(self, template: str, value: Sql, **others: Sql) -> Sql:
        given = {"value": value, **others}

        def substituted(node: Sql) -> Sql:
            if isinstance(node, exp.Chr):  # SQLGlot would pad its argument.
                name = "CHAR" if self._dialect == "sqlite" else "CHR"
                return exp.Anonymous(this=name, expressions=node.expressions)
            is_placeholder = isinstance(node, exp.Column) and node.name in given
            return given[node.name].copy() if is_placeholder else node

        return self._parsed(template).transform(substituted)

    def _read_number(self, variable: NumericInput) -> Sql:
        if variable.column not in self._numbers:
            if (template := getattr(self._engine, variable.kind)) is None:
                raise InputError(
                    f"Column {variable.column!r} holds durations, which {self._dialect} has no "
                    "type for. Fit on their number of days."
                )
            raw = self._steps.raw_column(variable.column)
            if variable.kind == "number" and (words := variable.words()):
                text = self._substitute(self._engine.text, raw)
                raw = case([(is_in(text, [*map(quoted_text, words)]), exp.Null())], raw)
            value = self._substitute(template, exp.cast(raw, "INT") if variable.is_boolean else raw)
            days = value if variable.kind == "number" else self.call("/", value, 86_400.0)
            days = self._null_if_in(variable.column, days, [*map(self._exact, variable.codes())])
            self._numbers[variable.column] = self._steps.add(variable.column, days)
        return self._numbers[variable.column].copy()

    def _read_categorical(self, variable: CategoricalInput) -> tuple[Sql, Spellings]:
        if variable.column not in self._categoricals:
            found, raw = spellings(variable), self._steps.raw_column(variable.column)
            is_number = found.reading == "number"
            key = self._substitute(self._engine.number if is_number else self._engine.text, raw)
            key = exp.Lower(this=key) if found.reading == "lower" else key
            missing = (text for text, level in found.levels.items() if level == MISSING)
            codes = [self._exact(float(t)) if is_number else quoted_text(t) for t in missing]
            key = self._null_if_in(variable.column, key, codes)
            self._categoricals[variable.column] = self._steps.add(variable.column, key), found
        return self._categoricals[variable.column]

    def _null_if_in(self, name: str, value: Sql, codes: list[Sql]) -> Sql:
        if len(codes) < 2:
            return exp.Nullif(this=value, expression=codes[0]) if codes else value
        value = self._steps.add(name, value)
        return case([(is_in(value, codes), exp.Null())], value)

    def number(self, variable: NumericInput) -> Sql:
        value = self._read_number(variable)
        if variable.fill is None:
            return value
        return exp.Coalesce(this=value, expressions=[self._exact(variable.fill)])

    def is_missing(self, variable: NumericInput | CategoricalInput) -> Sql:
        if isinstance(variable, CategoricalInput):
            value = self._read_categorical(variable)[0]
        else:
            value = self._read_number(variable)
        return case([(is_null(value), double(1))], double(0))

    def lookup(self, variable: CategoricalInput, values: Floats) -> Sql:
        return self._table_lookup([variable], values)

    def _table_lookup(self, categories: Sequence[CategoricalInput], table: Floats) -> Sql:
        """Index `table` by levels. A level equal to the last entry (unseen) needs no branch."""
        if (table == table.flat[0]).all():
            return double(float(table.flat[0]))
        variable, others = categories[0], categories[1:]
        key, found = self._read_categorical(variable)

        def of_level(level: int) -> Sql:
            return self._table_lookup(others, table[level])

        otherwise, missing = of_level(-1), of_level(variable.fill)
        levels: dict[Any, int] = {
            float(text) if found.reading == "number" else text: level
            for text, level in found.levels.items()
            if level != MISSING and not np.array_equal(table[level], table[-1])
        }
        fits_json = found.reading != "number" or all(k % 1 == 0 and abs(k) < 1e15 for k in levels)
        can_use_json = self._engine.has_json_lookup and fits_json and not others
        if len(levels) > _MAX_BRANCHES and can_use_json:
            lookup = json_lookup(key, {text: table[i] for text, i in levels.items()}, otherwise)
        else:
            lookup = self._binary_search(key, sorted(levels.items()), of_level, otherwise)
        if not isinstance(lookup, exp.Case):
            return case([(is_null(key), missing)], lookup)
        lookup.set("ifs", [exp.If(this=is_null(key), true=missing), *lookup.args["ifs"]])
        return lookup

    def _binary_search(
        self,
        key: Sql,
        levels: list[tuple[Any, int]],
        of_level: Callable[[int], Sql],
        otherwise: Sql,
    ) -> Sql:
        """Bisect the sorted spellings until few remain, since engines try branches one by one."""

        def literal(spelling: str | float) -> Sql:
            return quoted_text(spelling) if isinstance(spelling, str) else self._exact(spelling)

        if len(levels) > _MAX_BRANCHES:
            halves = levels[: len(levels) // 2], levels[len(levels) // 2 :]
            low, high = (self._binary_search(key, half, of_level, otherwise) for half in halves)
            return case([(exp.LT(this=key.copy(), expression=literal(halves[1][0][0])), low)], high)
        written = defaultdict(list)
        for spelling, level in levels:
            written[level].append(literal(spelling))
        branches = [(is_in(key, written[level]), of_level(level)) for level in sorted(written)]
        return case(branches, otherwise.copy())

    def _exact(self, value: float) -> Sql:
        """Write a double exactly. SQLite misreads the last bit of some, which can change a bin."""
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
        args = [
            self._exact(float(arg)) if isinstance(arg, Real) else arg.copy() for arg in arguments
        ]
        if function in _ARITHMETIC or function == "/":
            left, right = map(parenthesised, args)
            if function != "/":
                return _ARITHMETIC[function](this=left, expression=right)
            if not (right.is_number and float(right.name)):
                right = exp.Nullif(this=args[1], expression=double(0))
            return exp.Div(this=left, expression=right, typed=self._engine.has_typed_division)
        if function == "reciprocal":
            typed = self._engine.has_typed_division
            return exp.Div(this=double(1), expression=parenthesised(args[0]), typed=typed)
        if function in ("pos", "neg"):
            return args[0] if function == "pos" else exp.Neg(this=parenthesised(args[0]))
        if function in (*_COMPARISONS, "maximum", "minimum"):
            left, right = (self.named("value", arg) for arg in args)
            results = {"maximum": (left, right), "minimum": (right, left)}.get(function)
            tests = (
                test(this=left.copy(), expression=right.copy())
                for test in _COMPARISONS.get(function, _COMPARISONS[">"])
            )
            return case([*zip(tests, results or (double(1), double(0)), strict=True)])
        if function in _DOMAINS:
            value = self.named("value", args[0])
            args = [case([(_DOMAINS[function](this=value.copy(), expression=double(0)), value)])]
        if function == "**" and self._engine.raises_on_overflow:
            base, exponent = (self.named("value", arg) for arg in args)
            return self._substitute(_SAFE_POWER, base, exponent=exponent)
        if function in ("floor", "ceil") and self._engine.rounds_to_integer:
            # From 2**52 on, a double is whole already, and may not fit an integer.
            whole = f"CAST({function}(value) AS DOUBLE)"
            template = f"CASE WHEN ABS(value) < {2**52} THEN {whole} ELSE value END"
            return self._substitute(template, self.named("value", args[0]))
        return exp.Anonymous(this=_RENAMED.get(function, function.upper()), expressions=args)

    def cases(self, value: Sql, breaks: Sequence[float], results: Sequence[Sql]) -> Sql:
        value = self.named("value", value)
        tests = [exp.LTE(this=value.copy(), expression=self._exact(edge)) for edge in breaks]
        tests.append(exp.GT(this=value.copy(), expression=self._exact(breaks[-1])))  # type: ignore[arg-type]
        return case(
            [(test, self.call("pos", result)) for test, result in zip(tests, results, strict=True)]
        )

    def piecewise(self, value: Sql, spline: Piecewise) -> Sql:
        def polynomial(origin: float, coefficients: list[float]) -> Sql:
            *lower, leading = np.trim_zeros(coefficients, "b") or [0.0]
            distance = self.call("-", value, origin) if origin else value
            result = double(leading)
            for coefficient in reversed(lower):
                result = self.call("*", distance, result)
                result = self.call("+", coefficient, result) if coefficient else result
            return result

        results = list(map(polynomial, spline.origins, spline.coefficients))
        return self.cases(value, spline.breaks, results) if spline.breaks else results[0]

    def finite(self, value: Sql) -> Sql:
        value = self.named("value", value)
        return case(
            [(exp.LTE(this=self.call("abs", value), expression=double(float_info.max)), value)]
        )

    def total(self, values: Sequence[Sql]) -> Sql:
        def added(terms: list[Sql]) -> Sql:
            return reduce(lambda left, right: exp.Add(this=left, expression=right), terms)

        return in_groups(added, [v.copy() if isinstance(v, exp.Column) else v for v in values])

    def greatest(self, values: Sequence[Sql]) -> Sql:
        def maximum(group: list[Sql]) -> Sql:
            name = self._engine.greatest
            return exp.Anonymous(this=name, expressions=group) if len(group) > 1 else group[0]

        return in_groups(maximum, [value.copy() for value in values])

    def named(self, name: str, value: Sql) -> Sql:
        is_plain = isinstance(value, exp.Column | exp.Literal | exp.Coalesce)
        return value if is_plain else self._steps.add(name, value)

    def linear_predictors(self, addends: Sequence[Addend[Sql]], intercepts: Floats) -> list[Sql]:
        def product(addend: Addend[Sql], index: int) -> Sql:
            factors = (parenthesised(factor.copy()) for factor in addend.factors)
            effect = self._table_lookup(addend.categories, addend.table[index])
            effect = reduce(
                lambda left, right: exp.Mul(this=left, expression=right), factors, effect
            )
            is_small = len(addends) * len(intercepts) <= _MAX_NAMED_EFFECTS
            return self._steps.add(f"by {addend.term}", effect) if is_small else effect

        def linear_predictor(index: int, intercept: float) -> Sql:
            terms = [product(each, index) for each in addends if each.table[index].any()]
            total: Sql = exp.cast(self.total([double(intercept), *terms]), "DOUBLE", copy=False)
            if self._engine.nan_is_greatest:
                total = exp.Nullif(this=total, expression=exp.cast(quoted_text("NaN"), "DOUBLE"))
            return self._steps.add("score", total)

        return [linear_predictor(*pair) for pair in enumerate(intercepts.tolist())]

    def prediction(
        self, probabilities: list[Sql], classes: list[Label], threshold: float | None
    ) -> Sql:
        """Select the predicted class. A tie goes to the first."""
        if threshold is not None:
            return self.cases(probabilities[1], [threshold], list(map(class_label, classes)))
        best = self.named("best", self.greatest(probabilities))
        pairs = zip(probabilities, classes, strict=True)
        return case([(is_in(p, [best.copy()]), class_label(label)) for p, label in pairs])
