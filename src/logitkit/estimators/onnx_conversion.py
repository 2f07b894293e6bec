"""The estimators' converter for skl2onnx. It is imported only when skl2onnx asks for it."""

from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types as types

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError

_ALIAS = "LogitkitClassifier"


def outputs(model: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    """Declare the label and probability outputs, named and typed as scikit-learn's are."""
    # A pipeline gives its classifier the option zipmap, which only a registered class may have.
    options = {"zipmap": [True, False]}
    update_registered_converter(
        type(model), _ALIAS, set_shapes, convert, parser=_parse, options=options
    )
    label, number = _label_type(model), types.guess_tensor_type(inputs[0].type)
    if scope.get_options(model, {"zipmap": True})["zipmap"]:
        by_class = types.DictionaryType(label([None]), types.FloatTensorType())
        kinds = {"output_label": label(), "output_probability": types.SequenceType(by_class)}
    else:
        kinds = {"label": label(), "probabilities": number}
    return [scope.declare_local_variable(name, kind) for name, kind in kinds.items()]


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """The parser that skl2onnx calls in place of `outputs` once the class is registered."""
    operator = scope.declare_local_operator(_ALIAS, model)
    operator.inputs = inputs
    operator.outputs.extend(outputs(model, scope, inputs))
    return operator.outputs


def _label_type(model: Any) -> Any:
    is_text = isinstance(model.classes_[0], str)
    return types.StringTensorType if is_text else types.Int64TensorType


def set_shapes(operator: Any) -> None:
    model, (label, proba) = operator.raw_operator, operator.outputs
    if len(operator.inputs) > 1:
        raise InputError(
            "The estimator takes one tensor. Give X as an array, or start the pipeline with a "
            "ColumnTransformer."
        )
    n_rows = operator.inputs[0].get_first_dimension()
    label.set_type(_label_type(model)([n_rows]))
    if not isinstance(proba.type, types.SequenceType):
        proba.type.shape = [n_rows, len(model.classes_)]


def convert(scope: Any, operator: Any, container: Any) -> None:
    model, (features,), (label, proba) = operator.raw_operator, operator.inputs, operator.outputs
    is_double = isinstance(features.type, types.DoubleTensorType)
    precision = TensorProto.DOUBLE if is_double else TensorProto.FLOAT

    def constant(values: Any, kind: int = precision) -> str:
        name = scope.get_unique_variable_name("constant")
        container.add_initializer(name, kind, np.shape(values), np.ravel(values).tolist())
        return name

    def node(kind: str, *inputs: Any, into: Any = None, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else constant(x) for x in inputs]
        output = into.full_name if into else scope.get_unique_variable_name(kind)
        name = scope.get_unique_operator_name(kind)
        container.add_node(kind, names, output, name=name, **attributes)
        return output

    coef, intercepts, mixing, shifts = _layers(model)
    rows = node("Cast", features.full_name, to=precision)
    logits = node("Add", node("MatMul", rows, coef.T), intercepts)
    if mixing is not None:
        # log(sigmoid(z)) = min(z, 0) - log(1 + exp(-|z|)), which cannot overflow.
        softplus = node("Log", node("Add", node("Exp", node("Neg", node("Abs", logits))), 1.0))
        log_sigmoids = node("Sub", node("Min", logits, 0.0), softplus)
        logits = node("Add", node("MatMul", log_sigmoids, mixing.T), shifts)

    is_text = _label_type(model) is types.StringTensorType
    classes = [name.encode() if is_text else int(name) for name in model.classes_]
    class_table = constant(classes, TensorProto.STRING if is_text else TensorProto.INT64)
    node("Gather", class_table, node("ArgMax", logits, axis=1, keepdims=0), into=label)
    probabilities = node("Softmax", logits, axis=1)
    if isinstance(proba.type, types.SequenceType):
        keys = {"classlabels_strings" if is_text else "classlabels_int64s": classes}
        as_float32 = node("Cast", probabilities, to=TensorProto.FLOAT)
        node("ZipMap", as_float32, into=proba, op_domain="ai.onnx.ml", **keys)
    else:
        node("Cast", probabilities, into=proba, to=types.guess_proto_type(proba.type))


def _layers(model: Any) -> tuple[Floats, Floats, Floats | None, Floats]:
    """Write any model type as softmax(z), or as softmax(mixing @ log_sigmoid(z) + shifts).

    Here z = coef @ x + intercepts. Return coef, intercepts, mixing (or None) and shifts.
    """
    coef, intercepts = model._dense_coef(), np.atleast_1d(model.intercept_)
    model_type, ranks = model._fitted_type()
    name, n = model_type.name, model_type.n_classes
    mixing, shifts = np.eye(n), np.zeros(n)
    if name == "multinomial":
        return coef, intercepts, None, shifts
    if name == "binomial":
        return np.vstack([0 * coef, coef]), np.r_[0, intercepts], None, shifts
    if name == "ordinal":
        shifts[1:-1] = np.log(-np.expm1(-np.diff(intercepts)))
        coef, intercepts = coef.repeat(n - 1, axis=0), -intercepts
    if name != "ovr":
        # A row stops at its class's equation, and passes the previous one (in a cascade, all).
        passed = np.eye(n, n - 1, -1) if name == "ordinal" else np.tri(n, n - 1, -1)
        mixing = np.hstack([np.eye(n, n - 1), passed])
        coef, intercepts = np.vstack([-coef, coef]), np.r_[-intercepts, intercepts]
    order = slice(None) if ranks is None else ranks
    return coef, intercepts, mixing[order], shifts[order]
