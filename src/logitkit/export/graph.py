"""Write a model as an ONNX graph. NaN stands for an undefined value."""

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
# To ignore case, a word this short is listed in every case. A longer one needs a regex.
_SHORT_WORD = 7
_MAX_PATTERNS = 2000


def graph(model: Model) -> onnx.ModelProto:
    record, spec = model.record, model.record.spec
    numbers = {v.column: v for v in filter(None, (*spec.numbers, record.offset))}
    names = dict.fromkeys([*spec.input_order, *numbers, *spec.categorical_inputs])
    inputs = [
        _declare_input(name, numbers.get(name), spec.categorical_inputs.get(name)) for name in names
    ]
    if spec.vector is not None:
        inputs = [helper.make_tensor_value_info("features", TensorProto.DOUBLE, [_ROWS, "width"])]
    if not inputs:
        raise InputError(
            "This model reads no column, so ONNX would not know how many rows to give."
        )
    builder = _OnnxLanguage([each.name for each in inputs])
    translation = Translation(model, builder)
    if spec.vector is not None:
        builder.add_vector(np.array(spec.vector.indices), model.scorer.coef)
    by_class = translation.probabilities(translation.addends())
    probabilities = builder.stacked(by_class)
    if record.threshold is None:
        indices = builder.node("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        is_event = builder.node("Greater", by_class[1], record.threshold)
        indices = builder.node("Cast", is_event, to=TensorProto.INT64)
    classes = np.array(model.classes, dtype=object if isinstance(model.classes[0], str) else None)
    outputs = [
        builder.output("prediction", builder.node("Gather", classes, indices), classes.dtype, []),
        builder.output("probabilities", probabilities, np.dtype(float), [len(classes)]),
    ]
    exported = helper.make_model_gen_version(
        helper.make_graph(builder.nodes, "logitkit", inputs, outputs, builder.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        producer_name="logitkit",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {f"class_{i}": str(c) for i, c in enumerate(model.classes)})
    return exported


def _declare_input(
    name: str, number: NumericInput | None, categorical: CategoricalInput | None
) -> Any:
    is_text = categorical is not None and spellings(categorical).reading != "number"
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


class _OnnxLanguage:
    """An expression is the name of a tensor, which holds a value for each row or a scalar."""

    def __init__(self, inputs: list[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._inputs, self._prefix = inputs, "_"
        while any(name.startswith(self._prefix) for name in inputs):
            self._prefix += "_"
        self._cache: dict[Any, str] = {}
        self._vector: list[str] = []
        zero = numpy_helper.from_array(np.zeros(1))
        self._zeros = self.node("ConstantOfShape", self.node("Shape", inputs[0], end=1), value=zero)

    def node(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, or reuse an identical one. Inputs that are not names become constants."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        if (key := (operator, *names, repr(attributes))) not in self._cache:
            outputs = [self._new_name(key)]
            outputs += [self._new_name(("counts", key))] if operator == "StringSplit" else []
            self.nodes.append(
                helper.make_node(operator, names, outputs, domain=domain, **attributes)
            )
        return self._cache[key]

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        if (key := (array.dtype.str, array.shape, content)) not in self._cache:
            self.constants.append(numpy_helper.from_array(array, self._new_name(key)))
        return self._cache[key]

    def _new_name(self, key: Any) -> str:
        return self._cache.setdefault(key, f"{self._prefix}{len(self._cache)}")

    def output(self, name: str, value: str, dtype: Any, width: list[int]) -> Any:
        while name in self._inputs:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), [_ROWS, *width]
        )

    def stacked(self, values: Sequence[str]) -> str:
        columns = (
            self.node("Unsqueeze", self.node("Add", value, self._zeros), [1]) for value in values
        )
        return self.node("Concat", *columns, axis=1)

    def add_vector(self, indices: Any, coef: Floats) -> None:
        chosen = self.node("Gather", self._inputs[0], indices.astype(np.int64), axis=1)
        self._vector = [self.node("MatMul", chosen, np.ascontiguousarray(coef.T))]

    def _raw_levels(self, variable: CategoricalInput) -> str:
        """Return the index of each row's level, or `MISSING`."""
        if (key := ("levels", variable.column)) in self._cache:
            return self._cache[key]
        (reading, levels), raw = spellings(variable), variable.column
        if reading == "number":
            keys = numpy_helper.from_array(np.array([*map(float, levels)]))
            indices = self._encoded(raw, [*levels.values()], variable.unseen, keys_tensor=keys)
            indices = self.node("Where", self.node("IsNaN", raw), MISSING, indices)
        else:
            text = self._trimmed(raw)
            words = levels if reading == "lower" else {}
            short = (word for word in words if len(word) <= _SHORT_WORD and word.isascii())
            listed = levels | {form: levels[w] for w in short for form in _in_every_case(w)}
            indices = self._encoded(
                text, [*listed.values()], variable.unseen, keys_strings=[*listed]
            )
            patterns = [
                w for w in words if w != w.upper() and (len(w) > _SHORT_WORD or not w.isascii())
            ]
            if len(patterns) > _MAX_PATTERNS:
                raise InputError(
                    f"ONNX cannot ignore the case of over {_MAX_PATTERNS:,} labels, as in "
                    f"{variable.column!r}. Lower their case in the data, and fit with case='keep'."
                )
            for word in patterns:
                pattern = "(?i)" + "".join(f"\\x{{{ord(letter):x}}}" for letter in word)
                matches = self.node("RegexFullMatch", text, pattern=pattern)
                indices = self.node("Where", matches, levels[word], indices)
        self._cache[key] = indices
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
        """Trim by StringSplit with maxsplit=0. An extra row keeps the result from being empty."""
        padded = self.node("Concat", text, np.array(["x"], dtype=object), axis=0)
        trimmed = self.node("Gather", self.node("StringSplit", padded, maxsplit=0), 0, axis=1)
        return self.node("Slice", trimmed, [0], [-1])

    def _imputed_levels(self, variable: CategoricalInput) -> str:
        indices = self._raw_levels(variable)
        return self.node("Where", self.node("Equal", indices, MISSING), variable.fill, indices)

    def _without_codes(self, variable: NumericInput) -> str:
        value = variable.column
        for code in variable.codes():
            value = self.node("Where", self.node("Equal", value, code), np.nan, value)
        return value

    def number(self, variable: NumericInput) -> str:
        raw = self._without_codes(variable)
        if variable.fill is None:
            return raw
        return self.node("Where", self.node("IsNaN", raw), float(variable.fill), raw)

    def is_missing(self, variable: NumericInput | CategoricalInput) -> str:
        if isinstance(variable, CategoricalInput):
            return self.node(
                "Where", self.node("Equal", self._raw_levels(variable), MISSING), 1.0, 0.0
            )
        return self.node("Where", self.node("IsNaN", self._without_codes(variable)), 1.0, 0.0)

    def lookup(self, variable: CategoricalInput, values: Floats) -> str:
        return self.node("Gather", values, self._imputed_levels(variable))

    def call(self, function: str, *arguments: str | float) -> str:
        if function not in _COMPARISONS:
            result = self.node(_OPERATORS.get(function, function.title()), *arguments)
            may_hide_nan = function in ("maximum", "minimum")
            return self._propagate_nan(result, *arguments) if may_hide_nan else result
        results = (0.0, 1.0) if function == "!=" else (1.0, 0.0)
        truth = self.node("Where", self.node(_COMPARISONS[function], *arguments), *results)
        return self._propagate_nan(truth, *arguments)

    def _propagate_nan(self, result: str, *arguments: str | float) -> str:
        for argument in (x for x in arguments if isinstance(x, str)):
            result = self.node("Where", self.node("IsNaN", argument), np.nan, result)
        return result

    def cases(self, value: str, breaks: Sequence[float], results: Sequence[str | float]) -> str:
        result = results[-1]
        for edge, below in zip(breaks[::-1], results[-2::-1], strict=True):
            result = self.node("Where", self.node("LessOrEqual", value, edge), below, result)
        return self._propagate_nan(str(result), value)

    def piecewise(self, value: str, spline: Piecewise) -> str:
        index: Any = 0
        if spline.breaks:
            passed = self.node("Greater", self.stacked([value]), np.array(spline.breaks))
            index = self.node(
                "ReduceSum", self.node("Cast", passed, to=TensorProto.INT64), [1], keepdims=0
            )
        distance = self.node("Sub", value, self.node("Gather", np.array(spline.origins), index))
        result = self.node("Mul", distance, 0.0)
        for coefficients in np.array(spline.coefficients, dtype=float).T[::-1]:
            coefficient = self.node("Gather", coefficients, index)
            result = self.node("Add", self.node("Mul", result, distance), coefficient)
        return result

    def finite(self, value: str) -> str:
        return self.node("Where", self.node("Less", self.node("Abs", value), np.inf), value, np.nan)

    def total(self, values: Sequence[str]) -> str:
        return self.node("Sum", *values)

    def greatest(self, values: Sequence[str]) -> str:
        return self.node("Max", *values)

    def named(self, name: str, value: str) -> str:
        return value

    def linear_predictors(self, addends: Sequence[Addend[str]], intercepts: Floats) -> list[str]:
        terms = [*self._vector, self.node("Add", self.stacked([self._zeros]), intercepts)]
        if numeric := [addend for addend in addends if not addend.categories]:
            columns = self.stacked([self._product(addend.factors) for addend in numeric])
            terms.append(self.node("MatMul", columns, np.array([each.table for each in numeric])))
        for _, categories, table, factors in (addend for addend in addends if addend.categories):
            cells = self._imputed_levels(categories[0])
            for variable in categories[1:]:
                cells = self.node(
                    "Add",
                    self.node("Mul", cells, variable.unseen + 1),
                    self._imputed_levels(variable),
                )
            by_cell = np.ascontiguousarray(table.reshape(len(table), -1).T)
            effects = self.node("Gather", by_cell, cells)
            if factors:
                effects = self.node("Mul", effects, self.stacked([self._product(factors)]))
            terms.append(effects)
        total = self.total(terms)
        return [self.node("Gather", total, index, axis=1) for index in range(len(intercepts))]

    def _product(self, factors: Sequence[str]) -> str:
        """Multiply the factors. One that is not finite makes the result NaN, as in Python."""
        result = self.finite(factors[0])
        for factor in factors[1:]:
            result = self.node("Mul", result, self.finite(factor))
        return result
