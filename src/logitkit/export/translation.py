"""Translate a model's terms and inverse link into the operations of a `Language`: SQL or ONNX."""

from collections.abc import Sequence
from functools import partial, reduce
from math import log, nan
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit.design.spec.expressions import (
    Call,
    Constant,
    Expression,
    Lookup,
    Missing,
    Piecewise,
    Value,
)
from logitkit.design.spec.inputs import CategoricalInput, NumericInput
from logitkit.model import Model

# An expression in the target language, with a number for each row. Undefined values propagate.
Term = TypeVar("Term")

# Some engines raise an error where an exponential underflows, or overflows.
_MIN_EXPONENT = -700.0


class Addend(NamedTuple, Generic[Term]):
    """One term of the linear predictors: `table[:, level of each category]` times the factors."""

    term: str
    categories: list[CategoricalInput]
    table: Floats
    factors: list[Term]


class Language(Protocol[Term]):
    def number(self, variable: NumericInput) -> Term:
        """Read a numeric column, with missing values imputed."""

    def is_missing(self, variable: NumericInput | CategoricalInput) -> Term: ...

    def lookup(self, variable: CategoricalInput, values: Floats) -> Term: ...

    def call(self, function: str, *arguments: Term | float) -> Term:
        """Apply `pos`, `neg`, `reciprocal`, or one of `FUNCTIONS` that `Translation` passes on."""

    def cases(self, value: Term, breaks: Sequence[float], results: Sequence[Term | float]) -> Term:
        """Select the result for the first break that `value` does not exceed, or else the last."""

    def piecewise(self, value: Term, spline: Piecewise) -> Term: ...

    def finite(self, value: Term) -> Term:
        """Make infinite and NaN values undefined."""

    def total(self, values: Sequence[Term]) -> Term: ...

    def greatest(self, values: Sequence[Term]) -> Term: ...

    def named(self, name: str, value: Term) -> Term:
        """Mark a common subexpression, so that it is computed only once."""

    def linear_predictors(
        self, addends: Sequence[Addend[Term]], intercepts: Floats
    ) -> list[Term]: ...


class _Algebra(Generic[Term]):
    """The operations of an inverse link, written to avoid overflow and cancellation."""

    def __init__(self, language: Language[Term], addends: Sequence[Addend[Term]]) -> None:
        self._ops, self.linear_predictors = language, partial(language.linear_predictors, addends)
        self.call, self.named, self.total = language.call, language.named, language.total

    def sigmoids(self, value: Term) -> list[Term]:
        negative = self.call("neg", value)
        return [self._sigmoid(value, value, 1.0, 0.0), self._sigmoid(value, negative, 0.0, 1.0)]

    def _sigmoid(self, eta: Term, exponent: Term, far_below: float, far_above: float) -> Term:
        ops = self._ops
        probability = ops.call("reciprocal", ops.call("+", 1.0, ops.call("exp", exponent)))
        return ops.cases(eta, [_MIN_EXPONENT, -_MIN_EXPONENT], [far_below, probability, far_above])

    def log_sigmoids(self, value: Term) -> tuple[Term, Term]:
        ops = self._ops
        odds = self.exp(ops.call("neg", ops.call("abs", value)))
        softplus = ops.named("log_rest", ops.call("log", ops.call("+", 1.0, odds)))
        of_negative = ops.cases(value, [0.0], [0.0, ops.call("neg", value)])
        of_value = ops.cases(value, [0.0], [value, 0.0])
        return (
            ops.named("log_chance", ops.call("-", of_negative, softplus)),
            ops.named("log_chance", ops.call("-", of_value, softplus)),
        )

    def softmax(self, values: list[Term]) -> list[Term]:
        ops = self._ops
        top = ops.named("top", ops.greatest(values))
        exps = [ops.named("share", self.exp(ops.call("-", eta, top))) for eta in values]
        total = ops.named("total", ops.total(exps))
        return [ops.call("/", term, total) for term in exps]

    def exp(self, value: Term) -> Term:
        value = self._ops.named("exponent", value)
        return self._ops.cases(value, [_MIN_EXPONENT], [0.0, self._ops.call("exp", value)])


class Translation(Generic[Term]):
    def __init__(self, model: Model, language: Language[Term], may_raise: bool = False) -> None:
        """`may_raise` says that an overflow in one row would abort the whole query."""
        self._may_raise = may_raise
        self._record, self._scorer, self._ops = model.record, model.scorer, language
        self._spec = model.record.spec
        self._cache = dict[str, Term]()

    def addends(self) -> list[Addend[Term]]:
        """Return the terms with a non-zero coefficient, so that no other column is read."""
        addends = [
            Addend(
                effect.term,
                [self._spec.categorical_inputs[column] for column in effect.categories],
                effect.table,
                [self._feature(name, index) for name, index in effect.numbers],
            )
            for effect in self._scorer.linear_predictors.effects
            if effect.table.any()
        ]
        if (offset := self._record.offset) is not None:
            addends.append(Addend(offset.column, [], np.ones(1), [self._ops.number(offset)]))
        return addends

    def probabilities(self, addends: Sequence[Addend[Term]]) -> list[Term]:
        """Return an expression for the probability of each class."""
        algebra = _Algebra(self._ops, addends)
        return self._scorer.model_type.inverse_link(algebra, self._scorer.intercepts)

    def _feature(self, name: str, index: int) -> Term:
        expression = self._spec.numerics[name].columns[index]
        if isinstance(expression, Value | Missing):
            return self._translate(expression)
        return self._shared(name, expression)

    def _shared(self, name: str, expression: Expression) -> Term:
        if (key := repr(expression)) not in self._cache:
            self._cache[key] = self._ops.named(name, self._translate(expression))
        return self._cache[key]

    def _translate(self, node: Expression) -> Term:
        ops, spec = self._ops, self._spec
        match node:
            case Constant():
                return ops.call("pos", node.value)
            case Value():
                return ops.number(spec.numeric_inputs[node.column])
            case Missing():
                categorical = spec.categorical_inputs.get(node.column)
                return ops.is_missing(categorical or spec.numeric_inputs[node.column])
            case Lookup():
                return ops.lookup(spec.categorical_inputs[node.column], np.array(node.values))
            case Piecewise():
                return ops.piecewise(self._shared("value", node.argument), node)
            case Call():
                return self._call(node.function, *map(self._translate, node.arguments))

    def _call(self, function: str, *arguments: Term) -> Term:
        ops = self._ops
        match function:
            case "exp" if self._may_raise:
                value = ops.named("exponent", *arguments)
                results = 0.0, ops.call("exp", value), nan
                return ops.cases(value, [_MIN_EXPONENT, -_MIN_EXPONENT], results)
            case "exp":
                return _Algebra(self._ops, []).exp(*arguments)
            case "log1p":
                return self._log1p(ops.named("value", *arguments))
            case "log10" | "log2":
                return self._logarithm(float(function[3:]), *arguments)
            case "and" | "or":
                truths = (ops.call("!=", argument, 0.0) for argument in arguments)
                least = 2.0 if function == "and" else 1.0
                return ops.call(">=", reduce(lambda a, b: ops.call("+", a, b), truths), least)
            case "**":
                return ops.finite(ops.call(function, *arguments))
        return ops.call(function, *arguments)

    def _log1p(self, value: Term) -> Term:
        """Use a Padé approximant near zero, where adding 1 would lose precision."""
        ops = self._ops
        small = ops.call("/", value, ops.call("+", 1.0, ops.call("*", 0.5, value)))
        large = ops.call("log", ops.call("+", 1.0, value))
        return ops.cases(ops.call("abs", value), [1e-5], [small, large])

    def _logarithm(self, base: float, value: Term) -> Term:
        """Be exact at whole powers of the base, where `floor` would expose a rounding error."""
        ops, value = self._ops, self._ops.named("value", value)
        quotient = ops.named("log", ops.call("/", ops.call("log", value), log(base)))
        whole = ops.named("whole", ops.call("floor", ops.call("+", quotient, 0.5)))
        power = ops.call("**", base, ops.call("minimum", whole, 300.0))
        return ops.cases(ops.call("==", power, value), [0.0], [quotient, whole])
