"""Average marginal effects of each original column, through transforms and interactions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack, cast

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError
from logitkit.columns.raw import Table, check_has_rows
from logitkit.columns.types import read_numeric, read_without_codes
from logitkit.core import Block, Family, MemorySource, Sums
from logitkit.core.weights import check_weights
from logitkit.design.dataset import Columns
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.design.spec.inputs import MISSING_LEVEL, CategoricalInput
from logitkit.design.spec.matrix import assemble_design
from logitkit.design.spec.terms import Categorical
from logitkit.io.opening import open_whole
from logitkit.metrics.outcomes import completeness, missing_outcomes
from logitkit.model import Model, check_model
from logitkit.model.coefficients import as_columns, wald_statistics
from logitkit.model.uncertainty import UNDETERMINED, stored_root, with_null_vector
from logitkit.options import ReadKeywords, ReadOptions

# The step of the central differences, on the scale of the linear predictor.
_STEP = 1e-4
Factors = dict[str, list[Floats]]


def marginal_effects(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
    """Compute the average marginal effect of each column, with delta-method standard errors.

    Effects are on the probability, through all transforms and interactions. For a numeric column
    the effect is the mean derivative, or, if it has two values, the mean change from the lower to
    the higher. For a categorical column it is the mean change from the reference to each level.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        The rows to average over. They need not have the target.
    **read_options
        Options for reading `data`, as in `fit`, such as `delimiter`.

    Returns
    -------
    polars.DataFrame
        A row for each effect, and with three or more classes for each class, with these columns:

        - ``variable``, ``level`` (null for a numeric column) and ``term``.
        - ``class``, only with three or more classes.
        - ``estimate``, which is null for a column that enters only through steps or bins.
        - ``std_error``, ``z``, ``p_value``, ``ci_low`` and ``ci_high``, which are null for a
          penalised model and for a separated term.

    Examples
    --------
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> table = logitkit.marginal_effects(model, "examples/credit.csv")
    >>> table["term"].to_list(), table["estimate"].round(3).to_list()
    (['Age', 'Records[T.yes]'], [-0.005, 0.341])
    """
    check_model(model)
    with open_whole(data, ReadOptions.checked(**read_options), "A diagnostic") as rows:
        averages = _AverageEffects(model, rows)
        effects = [*averages.of_numbers(), *averages.of_levels(), *averages.of_missing_indicators()]
    positions = {name: index for index, name in enumerate(model.record.spec.input_order)}
    effects.sort(key=lambda effect: positions[effect[0]])
    shown = slice(1 if len(model.classes) == 2 else 0, None)
    labels = model.classes[shown]
    names = [(*effect[:3], label) for effect in effects for label in labels]
    schema: dict[str, Any] = dict.fromkeys(("variable", "level", "term"), pl.String)
    schema["class"] = pl.Series(labels).dtype
    table = pl.DataFrame(names, schema, orient="row").drop(["class"] if len(labels) == 1 else [])
    shape = len(table), 1 + averages.n_directions
    found = np.array([effect[3][shown] for effect in effects]).reshape(shape)
    errors = np.hypot.reduce(found[:, 1:-1], axis=1, initial=0.0)
    errors[~(errors > 0)] = np.nan
    errors[table["term"].is_in(_without_wald_tests(model)).to_numpy()] = np.nan
    return table.hstack(as_columns(wald_statistics(found[:, 0], errors, model.record.statistics)))


def _without_wald_tests(model: Model) -> list[str]:
    """List the terms with no valid Wald test, for which the delta method is invalid too."""
    lacks_test = pl.col("estimate").is_not_null() & pl.col("z").is_null()
    return model.coefficients().filter(lacks_test)["term"].to_list()


class _AverageEffects:
    """Each result is (classes, 1 + r): a value, then its derivatives along r directions.

    The directions are the rows of the covariance's square root, which give the delta method's
    standard error, and lastly one along which no estimable quantity changes.
    """

    def __init__(self, model: Model, table: Table) -> None:
        record, self._scorer = model.record, model.scorer
        self._spec, self._has_aliases = record.spec, record.undetermined is not None
        self._columns, self._weights = _weighted_rows(model, table)
        self._rows = self._scorer.transform.prepare(self._columns)
        self._factors = self._scorer.transform.numeric_factors(self._rows, self._columns)
        levels = self._rows.levels
        if any((levels[v.column] == v.unseen).any() for v in self._spec.categoricals):
            raise InputError(
                "For marginal effects, every label must be one that the model has seen."
            )
        root: Floats = np.zeros((0, len(record.equations), len(record.equations[0].estimates)))
        if record.covariance_root is not None:
            root = stored_root(record, "marginal effects")
        root = with_null_vector(record, root) if len(root) or record.undetermined else root
        self._root = self._scorer.split_parameters(root) if len(root) else None
        self.n_directions = len(root)

    def of_numbers(self) -> Iterator[tuple[str, None, str, Floats]]:
        plain = self._spec.plain_columns
        for column, variable in self._spec.numeric_inputs.items():
            if column not in self._spec.value_columns:
                continue
            if ends := variable.two_values(self._rows.numbers[column]):
                low, high = (self._with_number(column, end) for end in ends)
                yield column, None, column, self._if_estimable(high - low)
                continue
            if column in plain:
                yield column, None, column, self._linear_derivative(column, plain[column])
                continue
            slopes = {
                name: [e.slope(self._rows, column) for e in f.columns]
                for name, f in self._spec.numerics.items()
            }
            flat = [values for each in slopes.values() for values in each]
            if all(np.isfinite(values).all() for values in flat) and any(map(np.any, flat)):
                yield column, None, column, self._derivative(slopes, column)
            else:  # The column enters only through steps, or is not differentiable at some row.
                shape = self._scorer.model_type.n_classes, 1 + self.n_directions
                yield column, None, column, np.full(shape, np.nan)

    def _if_estimable(self, effect: Floats, unit: float = 1.0) -> Floats:
        """Return NaN for an effect that depends on which aliased term was dropped."""
        is_aliased = self.n_directions and np.abs(effect[:, -1]).max() * unit > UNDETERMINED
        return effect * np.nan if is_aliased else effect

    @cached_property
    def _eta_derivatives(self) -> Floats:
        """Differentiate by a shift of each linear predictor in all rows: (k, classes, 1 + r)."""
        mean = partial(self._mean, self._rows, self._factors)
        shifts = _STEP * np.eye(self._scorer.model_type.n_etas)[:, :, None]
        return np.array([mean(shift) - mean(-shift) for shift in shifts]) / (2 * _STEP)

    def _linear_derivative(self, column: str, index: int) -> Floats:
        """Apply the chain rule to an untransformed column. All share `_eta_derivatives`."""
        effect = np.einsum("k,kcr->cr", self._scorer.coef[:, index], self._eta_derivatives)
        if self._root is not None:
            effect[:, 1:] += (self._root[1][:, :, index] @ self._eta_derivatives[:, :, 0]).T
        if not self._has_aliases:
            return effect
        return self._if_estimable(effect, float(np.std(self._rows.numbers[column])) or 1.0)

    def _derivative(self, slopes: Factors, column: str) -> Floats:
        """Take a central difference along the factors' tangents, to cross no break or boundary."""

        def moved(size: float) -> Factors:
            return {
                name: [
                    value + size * slope if np.any(slope) else value
                    for value, slope in zip(values, slopes[name], strict=True)
                ]
                for name, values in self._factors.items()
            }

        size = _STEP * (sd := float(np.std(self._rows.numbers[column])) or 1.0)
        trial = self._eta(moved(size)) - self._eta(self._factors)
        size *= min(1.0, 10 * _STEP / np.abs(trial).max(initial=1e-300))
        change = self._mean(self._rows, moved(size)) - self._mean(self._rows, moved(-size))
        return self._if_estimable(change / (2 * size), sd)

    def of_missing_indicators(self) -> Iterator[tuple[str, str, str, Floats]]:
        """Yield the effects of columns that enter only through a missing-value indicator."""
        n, rows = self._rows.n_rows, self._rows
        for column in self._spec.input_order:
            if column not in self._spec.value_columns:
                absent, present = (
                    self._mean_at(replace(rows, missing=rows.missing | {column: np.full(n, flag)}))
                    for flag in (True, False)
                )
                effect = self._if_estimable(absent - present)
                yield column, MISSING_LEVEL, f"missing({column})", effect

    def of_levels(self) -> Iterator[tuple[str, str, str, Floats]]:
        factors = [f for f in self._spec.factors() if isinstance(f, Categorical)]
        for variable in self._spec.categoricals:
            if (column := variable.column) not in self._spec.value_columns:
                continue
            default = Categorical(column, column, 0)
            factor = next((f for f in factors if f.column == column), default)
            reference = factor.reference or 0
            baseline = self._with_level(variable, reference)
            for index, level in enumerate(variable.levels):
                if index != reference:
                    effect = self._if_estimable(self._with_level(variable, index) - baseline)
                    yield column, level, f"{factor.name}[T.{level}]", effect

    def _with_level(self, variable: CategoricalInput, index: int) -> Floats:
        n, rows = self._rows.n_rows, self._rows
        is_missing = variable.levels[index] == MISSING_LEVEL
        missing = rows.missing | {variable.column: np.full(n, is_missing)}
        levels = rows.levels | {variable.column: np.full(n, index)}
        return self._mean_at(replace(rows, levels=levels, missing=missing))

    def _with_number(self, column: str, value: float) -> Floats:
        rows = self._rows
        numbers = rows.numbers | {column: np.full(rows.n_rows, value)}
        missing = {name: mask for name, mask in rows.missing.items() if name != column}
        return self._mean_at(replace(rows, numbers=numbers, missing=missing))

    def _mean_at(self, rows: ImputedInputs) -> Floats:
        return self._mean(rows, self._scorer.transform.numeric_factors(rows, self._columns))

    def _eta(self, factors: Factors) -> Floats:
        design = assemble_design(self._spec, self._rows, factors)
        source = MemorySource(Block(design.matrix, np.zeros(self._rows.n_rows, np.int8)))
        coef = self._scorer.coef[:, design.order]
        return np.hstack(source.reduce(lambda block: [[block.matrix.matmul(coef)]])[0])

    def _mean(self, rows: ImputedInputs, factors: Factors, shift: Floats | float = 0.0) -> Floats:
        design = assemble_design(self._spec, rows, factors)
        scorer, model_type = self._scorer, self._scorer.model_type
        coef = scorer.coef[:, design.order]
        root = np.zeros((0, model_type.n_intercepts + coef.size))
        if self._root is not None:
            by_coef = self._root[1][..., design.order].reshape(self.n_directions, -1)
            root = np.hstack([self._root[0], by_coef])

        def sums(block: Block) -> Sums:
            matrix = block.matrix.loaded()
            eta = matrix.matmul(coef) + (shift if block.offsets is None else shift + block.offsets)
            probabilities = model_type.probabilities(eta.copy(), scorer.intercepts)
            weighted = probabilities * np.asarray(block.weights)
            result = np.zeros((model_type.n_classes, 1 + self.n_directions))
            result[:, 0] = weighted.sum(axis=1)
            for label, weights in enumerate(weighted if self.n_directions else ()):
                # As dp = p d(log p), this is minus the gradient of the class's loss weighted by p.
                family = cast(Family, model_type)
                loss = family.likelihood(eta.copy(), scorer.intercepts, block.y + label, weights)
                gradient = np.append(loss.intercept_gradient, matrix.rmatmul(loss.residuals))
                result[label, 1:] = -root @ gradient
            return [result]

        y, offsets = np.zeros(rows.n_rows, np.intp), scorer.offsets(self._columns)
        return MemorySource(Block(design.matrix, y, self._weights, offsets)).reduce(sums)[0]


def _weighted_rows(model: Model, table: Table) -> tuple[Columns, Floats]:
    """Return the rows that a fit would keep, and their weights scaled to sum to 1."""
    columns = model.scorer.read(table)
    roles = model.record.roles
    weights = np.ones(columns.n_rows)
    if names := [name for name in (roles.weights, roles.trials) if name in table.names]:
        for raw in read_without_codes(table, names, (), roles.missing_values)[1].values():
            weights *= np.nan_to_num(read_numeric(raw).values)
    for mask in completeness(table, roles, columns.n_rows).missing().values():
        weights[mask] = 0.0
    if (no_outcome := missing_outcomes(model.record, table, columns.n_rows)) is not None:
        weights[no_outcome] = 0.0
    check_has_rows(columns.n_rows)
    check_weights(weights, "the data")
    kept = np.flatnonzero(weights)
    return columns if weights.all() else columns.take(kept), weights[kept] / weights.sum()
