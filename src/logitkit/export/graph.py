"""A model as an ONNX graph. NaN stands for undefined."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit._utils.version import __version__
from logitkit.design.spec.expressions import Piecewise
from logitkit.design.spec.inputs import CategoricalInput, NumericInput
from logitkit.export.spellings import MISSING, spellings
from logitkit.export.translation import Addend, Translation
from logitkit.model import Model

_OPSETS = {"": 20, "ai.onnx.ml": 4}
_OPERATORS = {
    "+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", "maximum": "Max", "minimum": "Min",
    "pos": "Identity",
}  # fmt: skip
_COMPARISONS = {
    "<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "==": "Equal",
    "!=": "Equal",
}  # fmt: skip
_ROWS = "rows"
# Every way to write a word this short in mixed case is listed. Longer ones take a pattern each.
_SHORT_WORD = 7
_MAX_PATTERNS = 2000


def graph(model: Model) -> onnx.ModelProto:
    record, spec = model.record, model.record.spec
    numbers = {known.column: known for known in filter(None, (*spec.numbers, record.offset))}
    names = dict.fromkeys([*spec.input_order, *numbers, *spec.categorical_inputs])
    inputs = [
        _declared(name, numbers.get(name), spec.categorical_inputs.get(name)) for name in names
    ]
    if spec.vector is not None:
        inputs = [helper.make_tensor_value_info("features", TensorProto.DOUBLE, [_ROWS, "width"])]
    if not inputs:
        raise InputError(
            "This model reads no column, so ONNX would not know how many rows to give."
        )
    built = _Graph([each.name for each in inputs])
    translation = Translation(model, built)
    if spec.vector is not None:
        built.add_vector(np.array(spec.vector.indices), model.scorer.coef)
    chances = translation.probabilities(translation.addends())
    probabilities = built.stacked(chances)
    if record.threshold is None:
        indices = built.node("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        indices = built.node(
            "Cast", built.node("Greater", chances[1], record.threshold), to=TensorProto.INT64
        )
    classes = np.array(model.classes, dtype=object if isinstance(model.classes[0], str) else None)
    outputs = [
        built.output("prediction", built.node("Gather", classes, indices), classes.dtype, []),
        built.output("probabilities", probabilities, np.dtype(float), [len(classes)]),
    ]
    exported = helper.make_model_gen_version(
        helper.make_graph(built.nodes, "logitkit", inputs, outputs, built.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        producer_name="logitkit",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {f"class_{at}": str(c) for at, c in enumerate(model.classes)})
    return exported


def _declared(name: str, number: NumericInput | None, label: CategoricalInput | None) -> Any:
    is_text = label is not None and spellings(label).reading != "number"
    if is_text and number is not None:
        raise InputError(
            f"Column {name!r} is used both as text and as a number, and an ONNX input has one "
            "type. Give the model a copy of the column for one use."
        )
    units = {"date": "Days since 1970-01-01", "duration": "Days"}.get(number.kind if number else "")
    kind = TensorProto.STRING if is_text else TensorProto.DOUBLE
    return helper.make_tensor_value_info(name, kind, [_ROWS], doc_string=units or "")


def _in_every_case(word: str) -> Iterator[str]:
    return map("".join, product(*(sorted({letter, letter.upper()}) for letter in word)))


class _Graph:
    """A term is the name of a tensor, of one value for each row or for them all."""

    def __init__(self, inputs: list[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._inputs, self._prefix = inputs, "_"
        while any(name.startswith(self._prefix) for name in inputs):
            self._prefix += "_"
        self._known: dict[Any, str] = {}
        self._vector: list[str] = []
        zero = numpy_helper.from_array(np.zeros(1))
        self._zeros = self.node("ConstantOfShape", self.node("Shape", inputs[0], end=1), value=zero)

    def node(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Inputs that are not names become constants. Equal nodes are made once."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        if (key := (operator, *names, repr(attributes))) not in self._known:
            outputs = [self._fresh(key)]
            outputs += [self._fresh(("counts", key))] if operator == "StringSplit" else []
            self.nodes.append(
                helper.make_node(operator, names, outputs, domain=domain, **attributes)
            )
        return self._known[key]

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        if (key := (array.dtype.str, array.shape, content)) not in self._known:
            self.constants.append(numpy_helper.from_array(array, self._fresh(key)))
        return self._known[key]

    def _fresh(self, key: Any) -> str:
        return self._known.setdefault(key, f"{self._prefix}{len(self._known)}")

    def output(self, name: str, value: str, dtype: Any, width: list[int]) -> Any:
        while name in self._inputs:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), [_ROWS, *width]
        )

    def stacked(self, values: Sequence[str]) -> str:
        columns = (
            self.node("Unsqueeze", self.node("Add", own, self._zeros), [1]) for own in values
        )
        return self.node("Concat", *columns, axis=1)

    def add_vector(self, indices: Any, coef: Floats) -> None:
        chosen = self.node("Gather", self._inputs[0], indices.astype(np.int64), axis=1)
        self._vector = [self.node("MatMul", chosen, np.ascontiguousarray(coef.T))]

    def _indices(self, known: CategoricalInput) -> str:
        """Each row's level, or `MISSING`."""
        if (key := ("places", known.column)) in self._known:
            return self._known[key]
        (reading, levels), raw = spellings(known), known.column
        if reading == "number":
            keys = numpy_helper.from_array(np.array([*map(float, levels)]))
            indices = self._encoded(raw, [*levels.values()], known.unseen, keys_tensor=keys)
            indices = self.node("Where", self.node("IsNaN", raw), MISSING, indices)
        else:
            text = self._trimmed(raw)
            words = levels if reading == "lower" else {}
            short = (word for word in words if len(word) <= _SHORT_WORD and word.isascii())
            listed = levels | {own: levels[word] for word in short for own in _in_every_case(word)}
            indices = self._encoded(text, [*listed.values()], known.unseen, keys_strings=[*listed])
            patterns = [
                w for w in words if w != w.upper() and (len(w) > _SHORT_WORD or not w.isascii())
            ]
            if len(patterns) > _MAX_PATTERNS:
                raise InputError(
                    f"ONNX cannot ignore the case of over {_MAX_PATTERNS:,} labels, as in "
                    f"{known.column!r}. Lower their case in the data, and fit with case='keep'."
                )
            for word in patterns:
                pattern = "(?i)" + "".join(f"\\x{{{ord(letter):x}}}" for letter in word)
                matches = self.node("RegexFullMatch", text, pattern=pattern)
                indices = self.node("Where", matches, levels[word], indices)
        self._known[key] = indices
        return indices

    def _encoded(self, value: str, levels: list[int], unseen: int, **keys: Any) -> str:
        default = numpy_helper.from_array(np.array([unseen]))
        values = numpy_helper.from_array(np.array(levels, dtype=np.int64))
        return self.node(
            "LabelEncoder",
            value,
            domain="ai.onnx.ml",
            values_tensor=values,
            default_tensor=default,
            **keys,
        )

    def _trimmed(self, text: str) -> str:
        """A split into one piece trims. An added row keeps the result from having no pieces."""
        padded = self.node("Concat", text, np.array(["x"], dtype=object), axis=0)
        pieces = self.node("Gather", self.node("StringSplit", padded, maxsplit=0), 0, axis=1)
        return self.node("Slice", pieces, [0], [-1])

    def _levels(self, known: CategoricalInput) -> str:
        indices = self._indices(known)
        return self.node("Where", self.node("Equal", indices, MISSING), known.fill, indices)

    def _without_codes(self, known: NumericInput) -> str:
        value = known.column
        for code in known.codes():
            value = self.node("Where", self.node("Equal", value, code), np.nan, value)
        return value

    def number(self, known: NumericInput) -> str:
        raw = self._without_codes(known)
        return (
            raw
            if known.fill is None
            else self.node("Where", self.node("IsNaN", raw), float(known.fill), raw)
        )

    def is_missing(self, known: NumericInput | CategoricalInput) -> str:
        if isinstance(known, CategoricalInput):
            return self.node("Where", self.node("Equal", self._indices(known), MISSING), 1.0, 0.0)
        return self.node("Where", self.node("IsNaN", self._without_codes(known)), 1.0, 0.0)

    def lookup(self, known: CategoricalInput, values: Floats) -> str:
        return self.node("Gather", values, self._levels(known))

    def call(self, function: str, *arguments: str | float) -> str:
        if function not in _COMPARISONS:
            result = self.node(_OPERATORS.get(function, function.title()), *arguments)
            return (
                self._unless_undefined(result, *arguments)
                if function in ("maximum", "minimum")
                else result
            )
        results = (0.0, 1.0) if function == "!=" else (1.0, 0.0)
        truth = self.node("Where", self.node(_COMPARISONS[function], *arguments), *results)
        return self._unless_undefined(truth, *arguments)

    def _unless_undefined(self, result: str, *arguments: str | float) -> str:
        for argument in (own for own in arguments if isinstance(own, str)):
            result = self.node("Where", self.node("IsNaN", argument), np.nan, result)
        return result

    def cases(self, value: str, breaks: Sequence[float], results: Sequence[str | float]) -> str:
        result = results[-1]
        for at, own in zip(breaks[::-1], results[-2::-1], strict=True):
            result = self.node("Where", self.node("LessOrEqual", value, at), own, result)
        return self._unless_undefined(str(result), value)

    def piecewise(self, value: str, pieces: Piecewise) -> str:
        index: Any = 0
        if pieces.breaks:
            passed = self.node("Greater", self.stacked([value]), np.array(pieces.breaks))
            index = self.node(
                "ReduceSum", self.node("Cast", passed, to=TensorProto.INT64), [1], keepdims=0
            )
        distance = self.node("Sub", value, self.node("Gather", np.array(pieces.origins), index))
        result = self.node("Mul", distance, 0.0)
        for coefficients in np.array(pieces.coefficients, dtype=float).T[::-1]:
            own = self.node("Gather", coefficients, index)
            result = self.node("Add", self.node("Mul", result, distance), own)
        return result

    def finite(self, value: str) -> str:
        return self.node("Where", self.node("Less", self.node("Abs", value), np.inf), value, np.nan)

    def total(self, values: Sequence[str]) -> str:
        return self.node("Sum", *values)

    def greatest(self, values: Sequence[str]) -> str:
        return self.node("Max", *values)

    def named(self, name: str, value: str) -> str:
        return value

    def eta(self, addends: Sequence[Addend[str]], intercepts: Floats) -> list[str]:
        parts = [*self._vector, self.node("Add", self.stacked([self._zeros]), intercepts)]
        if plain := [addend for addend in addends if not addend.categories]:
            columns = self.stacked([self._product(addend.factors) for addend in plain])
            parts.append(self.node("MatMul", columns, np.array([each.table for each in plain])))
        for _, categories, table, factors in (addend for addend in addends if addend.categories):
            cells = self._levels(categories[0])
            for known in categories[1:]:
                cells = self.node(
                    "Add", self.node("Mul", cells, known.unseen + 1), self._levels(known)
                )
            effects = self.node(
                "Gather", np.ascontiguousarray(table.reshape(len(table), -1).T), cells
            )
            parts.append(
                self.node("Mul", effects, self.stacked([self._product(factors)]))
                if factors
                else effects
            )
        total = self.total(parts)
        return [self.node("Gather", total, index, axis=1) for index in range(len(intercepts))]

    def _product(self, factors: Sequence[str]) -> str:
        """A feature that is not finite has no score, as in Python."""
        result = self.finite(factors[0])
        for factor in factors[1:]:
            result = self.node("Mul", result, self.finite(factor))
        return result
