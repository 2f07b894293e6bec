"""From a model's primitives to those of another language. All that exports share is here."""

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

# A number for each row, in the target language. One that is undefined makes all from it so.
Term = TypeVar("Term")

# Some engines raise an error where an exponential underflows, or overflows.
_LEAST_EXPONENT = -700.0


class Addend(NamedTuple, Generic[Term]):
    """A part of every score: `table[:, level of each category]` times the factors."""

    term: str
    categories: list[CategoricalInput]
    table: Floats
    factors: list[Term]


class Language(Protocol[Term]):
    def number(self, known: NumericInput) -> Term:
        """With missing values filled."""

    def is_missing(self, known: NumericInput | CategoricalInput) -> Term: ...

    def lookup(self, known: CategoricalInput, values: Floats) -> Term: ...

    def call(self, function: str, *arguments: Term | float) -> Term:
        """`pos`, `neg`, `reciprocal`, or one of `FUNCTIONS` that `Translation` passes on."""

    def cases(self, value: Term, breaks: Sequence[float], results: Sequence[Term | float]) -> Term:
        """The result for the first break that `value` does not pass, or else the last."""

    def piecewise(self, value: Term, pieces: Piecewise) -> Term: ...

    def finite(self, value: Term) -> Term:
        """Undefined, if it is infinite or NaN."""

    def total(self, values: Sequence[Term]) -> Term: ...

    def greatest(self, values: Sequence[Term]) -> Term: ...

    def named(self, name: str, value: Term) -> Term:
        """To be worked out once, and used often."""

    def eta(self, addends: Sequence[Addend[Term]], intercepts: Floats) -> list[Term]: ...


class _Algebra(Generic[Term]):
    """The steps of an inverse link, in which nothing can overflow or cancel."""

    def __init__(self, language: Language[Term], addends: Sequence[Addend[Term]]) -> None:
        self._to, self.linear_predictors = language, partial(language.eta, addends)
        self.call, self.named, self.total = language.call, language.named, language.total

    def sigmoids(self, value: Term) -> list[Term]:
        negative = self.call("neg", value)
        return [self._sigmoid(value, value, 1.0, 0.0), self._sigmoid(value, negative, 0.0, 1.0)]

    def _sigmoid(self, equation: Term, against: Term, far_below: float, far_above: float) -> Term:
        to = self._to
        chance = to.call("reciprocal", to.call("+", 1.0, to.call("exp", against)))
        return to.cases(
            equation, [_LEAST_EXPONENT, -_LEAST_EXPONENT], [far_below, chance, far_above]
        )

    def log_sigmoids(self, value: Term) -> tuple[Term, Term]:
        to = self._to
        odds = self.exp(to.call("neg", to.call("abs", value)))
        rest = to.named("log_rest", to.call("log", to.call("+", 1.0, odds)))
        against = to.cases(value, [0.0], [0.0, to.call("neg", value)])
        for_ = to.cases(value, [0.0], [value, 0.0])
        return (
            to.named("log_chance", to.call("-", against, rest)),
            to.named("log_chance", to.call("-", for_, rest)),
        )

    def softmax(self, values: list[Term]) -> list[Term]:
        to = self._to
        top = to.named("top", to.greatest(values))
        shares = [to.named("share", self.exp(to.call("-", equation, top))) for equation in values]
        total = to.named("total", to.total(shares))
        return [to.call("/", share, total) for share in shares]

    def exp(self, value: Term) -> Term:
        value = self._to.named("exponent", value)
        return self._to.cases(value, [_LEAST_EXPONENT], [0.0, self._to.call("exp", value)])


class Translation(Generic[Term]):
    def __init__(self, model: Model, language: Language[Term], may_raise: bool = False) -> None:
        """`may_raise` says that an overflow in one row would stop them all."""
        self._may_raise = may_raise
        self._record, self._scorer, self._to = model.record, model.scorer, language
        self._spec = model.record.spec
        self._done = dict[str, Term]()

    def addends(self) -> list[Addend[Term]]:
        """Those with no effect are left out, and so are the columns that only they read."""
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
            addends.append(Addend(offset.column, [], np.ones(1), [self._to.number(offset)]))
        return addends

    def probabilities(self, addends: Sequence[Addend[Term]]) -> list[Term]:
        """One for each class."""
        algebra = _Algebra(self._to, addends)
        return self._scorer.model_type.inverse_link(algebra, self._scorer.intercepts)

    def _feature(self, name: str, index: int) -> Term:
        expression = self._spec.numerics[name].columns[index]
        if isinstance(expression, Value | Missing):
            return self._term(expression)
        return self._shared(name, expression)

    def _shared(self, name: str, expression: Expression) -> Term:
        if (key := repr(expression)) not in self._done:
            self._done[key] = self._to.named(name, self._term(expression))
        return self._done[key]

    def _term(self, node: Expression) -> Term:
        to, spec = self._to, self._spec
        match node:
            case Constant():
                return to.call("pos", node.value)
            case Value():
                return to.number(spec.numeric_inputs[node.column])
            case Missing():
                known = spec.categorical_inputs.get(node.column) or spec.numeric_inputs[node.column]
                return to.is_missing(known)
            case Lookup():
                return to.lookup(spec.categorical_inputs[node.column], np.array(node.values))
            case Piecewise():
                return to.piecewise(self._shared("value", node.argument), node)
            case Call():
                return self._call(node.function, *map(self._term, node.arguments))

    def _call(self, function: str, *arguments: Term) -> Term:
        to = self._to
        match function:
            case "exp" if self._may_raise:
                value = to.named("exponent", *arguments)
                results = 0.0, to.call("exp", value), nan
                return to.cases(value, [_LEAST_EXPONENT, -_LEAST_EXPONENT], results)
            case "exp":
                return _Algebra(self._to, []).exp(*arguments)
            case "log1p":
                return self._log1p(to.named("value", *arguments))
            case "log10" | "log2":
                return self._logarithm(float(function[3:]), *arguments)
            case "and" | "or":
                truths = (to.call("!=", argument, 0.0) for argument in arguments)
                least = 2.0 if function == "and" else 1.0
                return to.call(">=", reduce(lambda a, b: to.call("+", a, b), truths), least)
            case "**":
                return to.finite(to.call(function, *arguments))
        return to.call(function, *arguments)

    def _log1p(self, value: Term) -> Term:
        """Near zero, adding 1 would lose the digits."""
        to = self._to
        small = to.call("/", value, to.call("+", 1.0, to.call("*", 0.5, value)))
        large = to.call("log", to.call("+", 1.0, value))
        return to.cases(to.call("abs", value), [1e-5], [small, large])

    def _logarithm(self, base: float, value: Term) -> Term:
        """A quotient of natural logarithms misses whole powers, which `floor` would then show."""
        to, value = self._to, self._to.named("value", value)
        float32 = to.named("log", to.call("/", to.call("log", value), log(base)))
        whole = to.named("whole", to.call("floor", to.call("+", float32, 0.5)))
        power = to.call("**", base, to.call("minimum", whole, 300.0))
        return to.cases(to.call("==", power, value), [0.0], [float32, whole])
