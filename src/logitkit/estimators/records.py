"""Convert a fitted estimator to a model's record, which can be saved and exported."""

from itertools import zip_longest
from math import inf
from typing import Any

import numpy as np

from logitkit._utils.errors import InputError
from logitkit.design.spec.expressions import Value
from logitkit.design.spec.inputs import NumericInput
from logitkit.design.spec.target import Roles, Target
from logitkit.design.spec.terms import DesignSpec, Numbering, Numeric, Product, Vector
from logitkit.model.record import Equation, Record, Statistics, penalty_name


def record_of(estimator: Any, target: str) -> Record:
    coef, (model_type, ranks) = estimator._dense_coef(), estimator._fitted_type()
    # A model has the classes in their ranked order, which need not be sorted.
    classes = np.asarray(estimator.classes_)[... if ranks is None else ranks.argsort()].tolist()
    C, l1_ratio = map(float, estimator._C_and_l1_ratio())
    if {type(label) for label in classes} not in ({bool}, {int}, {float}, {str}):
        raise InputError(f"A model's classes are numbers, text or booleans, unlike {classes[0]!r}.")
    given = getattr(estimator, "feature_names_in_", None)
    if given is None and getattr(estimator, "_was_sparse", False):
        used = np.flatnonzero(coef.any(axis=0)).tolist() or [0]
        spec = DesignSpec([], [], [], True, Vector(used, Numbering(0, coef.shape[1] - 1, None)))
        coef = coef[:, used]
    else:
        numbered = (f"x{index}" for index in range(coef.shape[1]))
        names = [name.strip() for name in (numbered if given is None else given)]
        columns = zip_longest(names, getattr(estimator, "_boolean_columns", []), fillvalue=False)
        numbers = [NumericInput(str(n), None, 0, "number", is_boolean=bool(b)) for n, b in columns]
        products = [Product(name, [Numeric(name, [Value(name)])]) for name in names]
        spec = DesignSpec(numbers, [], products, True)
    values = np.hstack([np.reshape(estimator.intercept_, (len(coef), -1)), coef])
    is_penalised = inf > C
    statistics = Statistics(
        n_parameters=int(np.count_nonzero(values)),
        method=penalty_name(l1_ratio) if is_penalised else "unpenalised",
        C=C if is_penalised else None,
        l1_ratio=l1_ratio if is_penalised else None,
        converged=bool(getattr(estimator, "converged_", True)),
    )
    kind: Any = {bool: "yes_no", str: "text"}.get(type(classes[0]), "number")
    return Record(
        target=Target(target, False, kind, classes, []),
        type_name=model_type.name,
        roles=Roles(None, None, None, None, None, {}),
        spec=spec,
        equations=[
            Equation.of(index if len(values) > 1 else None, row) for index, row in enumerate(values)
        ],
        statistics=statistics,
    )
