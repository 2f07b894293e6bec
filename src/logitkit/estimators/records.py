"""Convert a fitted estimator to a model's record, which can be saved and exported."""

from dataclasses import dataclass
from itertools import zip_longest
from math import inf
from typing import Any

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit.core import ModelType
from logitkit.design.spec.expressions import Value
from logitkit.design.spec.inputs import NumericInput
from logitkit.design.spec.target import Roles, Target
from logitkit.design.spec.terms import DesignSpec, Numbering, Numeric, Product, Vector
from logitkit.model.record import Equation, Record, Statistics, penalty_name


@dataclass
class EstimatorFit:
    """An estimator's results. `classes` are in the model's order, which need not be sorted."""

    model_type: ModelType
    classes: list[Any]
    intercepts: Floats
    coef: Floats
    names: list[str] | None  # None for a sparse matrix.
    is_boolean: list[bool]  # For each column of a frame, or else empty.
    C: float
    l1_ratio: float
    converged: bool


def record_of(fitted: EstimatorFit, target: str) -> Record:
    classes, coef = fitted.classes, fitted.coef
    if {type(label) for label in classes} not in ({bool}, {int}, {float}, {str}):
        raise InputError(f"A model's classes are numbers, text or booleans, unlike {classes[0]!r}.")
    if fitted.names is None:
        used = np.flatnonzero(coef.any(axis=0)).tolist() or [0]
        spec = DesignSpec([], [], [], True, Vector(used, Numbering(0, coef.shape[1] - 1, None)))
        coef = coef[:, used]
    else:
        columns = zip_longest(fitted.names, fitted.is_boolean, fillvalue=False)
        numbers = [NumericInput(str(n), None, 0, "number", is_boolean=bool(b)) for n, b in columns]
        products = [Product(name, [Numeric(name, [Value(name)])]) for name in fitted.names]
        spec = DesignSpec(numbers, [], products, True)
    values = np.hstack([fitted.intercepts.reshape(len(coef), -1), coef])
    is_penalised = inf > fitted.C
    statistics = Statistics(
        n_parameters=int(np.count_nonzero(values)),
        method=penalty_name(fitted.l1_ratio) if is_penalised else "unpenalised",
        C=fitted.C if is_penalised else None,
        l1_ratio=fitted.l1_ratio if is_penalised else None,
        converged=fitted.converged,
    )
    kind: Any = {bool: "yes_no", str: "text"}.get(type(classes[0]), "number")
    return Record(
        target=Target(target, False, kind, classes, []),
        type_name=fitted.model_type.name,
        roles=Roles(None, None, None, None, None, {}),
        spec=spec,
        equations=[
            Equation.of(index if len(values) > 1 else None, row) for index, row in enumerate(values)
        ],
        statistics=statistics,
    )
