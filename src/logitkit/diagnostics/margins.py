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
from logitkit.design.spec.expressions import Prepared
from logitkit.design.spec.inputs import MISSING_LEVEL, CategoricalInput
from logitkit.design.spec.matrix import assemble_design
from logitkit.design.spec.terms import Categorical
from logitkit.io.opening import open_whole
from logitkit.metrics.outcomes import completeness, lacking_outcomes
from logitkit.model import Model, check_model
from logitkit.model.coefficients import as_columns, wald_figures
from logitkit.model.uncertainty import UNDETERMINED, stored_root, with_undetermined
from logitkit.options import ReadKeywords, ReadOptions

# The most that any row's score moves in the central difference that gives a derivative.
_NUDGE = 1e-4
Factors = dict[str, list[Floats]]


def marginal_effects(model: Model, data: Any, **read_options: Unpack[ReadKeywords]) -> pl.DataFrame:
    """The mean change in probability over these rows, with delta-method errors.

    For a number it is the slope, or with two values the change from the lower to the higher. For a
    category it is the change from the reference to each level.
    With more than two classes there is a row for each. A penalised model has no errors.
    """
    check_model(model)
    with open_whole(data, ReadOptions.checked(**read_options), "A diagnostic") as rows:
        averages = _Averages(model, rows)
        effects = [*averages.of_numbers(), *averages.of_levels(), *averages.of_markers()]
    positions = {name: index for index, name in enumerate(model.record.spec.input_order)}
    effects.sort(key=lambda effect: positions[effect[0]])
    shown = slice(1 if len(model.classes) == 2 else 0, None)
    labels = model.classes[shown]
    names = [(*effect[:3], label) for effect in effects for label in labels]
    schema = dict.fromkeys(("variable", "level", "term"), pl.String) | {
        "class": pl.Series(labels).dtype
    }
    table = pl.DataFrame(names, schema, orient="row").drop(["class"] if len(labels) == 1 else [])
    found = np.array([effect[3][shown] for effect in effects]).reshape(
        len(table), 1 + averages.n_roots
    )
    errors = np.hypot.reduce(found[:, 1:-1], axis=1, initial=0.0)
    errors[~(errors > 0)] = np.nan
    errors[table["term"].is_in(_without_wald_tests(model)).to_numpy()] = np.nan
    return table.hstack(as_columns(wald_figures(found[:, 0], errors, model.record.statistics)))


def _without_wald_tests(model: Model) -> list[str]:
    """The delta method cannot serve a term's effect if it does not serve its coefficient."""
    lacks_test = pl.col("estimate").is_not_null() & pl.col("z").is_null()
    return model.coefficients().filter(lacks_test)["term"].to_list()


class _Averages:
    """Each result is (classes, 1 + r): a mean probability, then its change along each root."""

    def __init__(self, model: Model, table: Table) -> None:
        record, self._scorer = model.record, model.scorer
        self._spec, self._has_aliases = record.spec, record.undetermined is not None
        self._columns, self._weights = _weighted_rows(model, table)
        self._rows = self._scorer.transform.prepare(self._columns)
        self._factors = self._scorer.transform.numeric_factors(self._rows, self._columns)
        if any(
            (self._rows.levels[known.column] == known.unseen).any()
            for known in self._spec.categoricals
        ):
            raise InputError(
                "For marginal effects, every label must be one that the model has seen."
            )
        root: Floats = np.zeros((0, len(record.equations), len(record.equations[0].estimates)))
        if record.covariance_root is not None:
            root = stored_root(record, "marginal effects")
        root = with_undetermined(record, root) if len(root) or record.undetermined else root
        self._root = self._scorer.spread_out(root) if len(root) else None
        self.n_roots = len(root)

    def of_numbers(self) -> Iterator[tuple[str, None, str, Floats]]:
        plain = self._spec.plain_columns
        for column, known in self._spec.numeric_inputs.items():
            if column not in self._spec.value_columns:
                continue
            if ends := known.two_values(self._rows.numbers[column]):
                low, high = (self._with_number(column, end) for end in ends)
                yield column, None, column, self._determined(high - low)
                continue
            if column in plain:
                yield column, None, column, self._plain_derivative(column, plain[column])
                continue
            slopes = {
                name: [e.slope(self._rows, column) for e in f.columns]
                for name, f in self._spec.numerics.items()
            }
            own = [values for each in slopes.values() for values in each]
            if all(np.isfinite(values).all() for values in own) and any(map(np.any, own)):
                yield column, None, column, self._derivative(slopes, column)
            else:  # It enters only through steps, or somewhere has no slope.
                yield (
                    column,
                    None,
                    column,
                    np.full((self._scorer.model_type.n_classes, 1 + self.n_roots), np.nan),
                )

    def _determined(self, effect: Floats, unit: float = 1.0) -> Floats:
        """An effect that depends on which of some aliased terms was left out is not defined."""
        return (
            effect * np.nan
            if self.n_roots and np.abs(effect[:, -1]).max() * unit > UNDETERMINED
            else effect
        )

    @cached_property
    def _by_score(self) -> Floats:
        """(k, classes, 1 + r): the derivatives by a shift of each score in every row."""
        mean = partial(self._mean, self._rows, self._factors)
        shifts = _NUDGE * np.eye(self._scorer.model_type.n_etas)[:, :, None]
        return np.array([mean(shift) - mean(-shift) for shift in shifts]) / (2 * _NUDGE)

    def _plain_derivative(self, column: str, index: int) -> Floats:
        """Such a column shifts each score by its coefficient, so all share the same passes."""
        effect = np.einsum("k,kcr->cr", self._scorer.coef[:, index], self._by_score)
        if self._root is not None:
            effect[:, 1:] += (self._root[1][:, :, index] @ self._by_score[:, :, 0]).T
        if not self._has_aliases:
            return effect
        return self._determined(effect, float(np.std(self._rows.numbers[column])) or 1.0)

    def _derivative(self, slopes: Factors, column: str) -> Floats:
        """Factors move along their exact slopes, so no step crosses a break or leaves a domain."""

        def moved(size: float) -> Factors:
            pairs = {
                name: zip(own, slopes[name], strict=True) for name, own in self._factors.items()
            }
            return {
                name: [v + size * s if np.any(s) else v for v, s in each]
                for name, each in pairs.items()
            }

        size = _NUDGE * (spread := float(np.std(self._rows.numbers[column])) or 1.0)
        trial = self._scores(moved(size)) - self._scores(self._factors)
        size *= min(1.0, 10 * _NUDGE / np.abs(trial).max(initial=1e-300))
        change = self._mean(self._rows, moved(size)) - self._mean(self._rows, moved(-size))
        return self._determined(change / (2 * size), spread)

    def of_markers(self) -> Iterator[tuple[str, str, str, Floats]]:
        """The columns of which only the gaps are used."""
        n, rows = self._rows.n_rows, self._rows
        for column in self._spec.input_order:
            if column not in self._spec.value_columns:
                absent, present = (
                    self._at(replace(rows, missing=rows.missing | {column: np.full(n, lacks)}))
                    for lacks in (True, False)
                )
                effect = self._determined(absent - present)
                yield column, MISSING_LEVEL, f"missing({column})", effect

    def of_levels(self) -> Iterator[tuple[str, str, str, Floats]]:
        for known in (k for k in self._spec.categoricals if k.column in self._spec.value_columns):
            own = (
                f
                for f in self._spec.factors()
                if isinstance(f, Categorical) and f.column == known.column
            )
            factor = next(own, Categorical(known.column, known.column, 0))
            base = self._with_level(known, factor.reference or 0)
            for index, level in enumerate(known.levels):
                if index != (factor.reference or 0):
                    yield (
                        known.column,
                        level,
                        f"{factor.name}[T.{level}]",
                        self._determined(self._with_level(known, index) - base),
                    )

    def _with_level(self, known: CategoricalInput, index: int) -> Floats:
        n, rows = self._rows.n_rows, self._rows
        missing = rows.missing | {known.column: np.full(n, known.levels[index] == MISSING_LEVEL)}
        levels = rows.levels | {known.column: np.full(n, index)}
        return self._at(replace(rows, levels=levels, missing=missing))

    def _with_number(self, column: str, value: float) -> Floats:
        rows = self._rows
        numbers = rows.numbers | {column: np.full(rows.n_rows, value)}
        missing = {name: mask for name, mask in rows.missing.items() if name != column}
        return self._at(replace(rows, numbers=numbers, missing=missing))

    def _at(self, rows: Prepared) -> Floats:
        return self._mean(rows, self._scorer.transform.numeric_factors(rows, self._columns))

    def _scores(self, factors: Factors) -> Floats:
        design = assemble_design(self._spec, self._rows, factors)
        source = MemorySource(Block(design.matrix, np.zeros(self._rows.n_rows, np.int8)))
        return np.hstack(
            source.reduce(lambda b: [[b.matrix.matmul(self._scorer.coef[:, design.order])]])[0]
        )

    def _mean(self, rows: Prepared, factors: Factors, shift: Floats | float = 0.0) -> Floats:
        design = assemble_design(self._spec, rows, factors)
        scorer = self._scorer
        model_type = self._scorer.model_type
        coef = scorer.coef[:, design.order]
        root = np.zeros((0, model_type.n_intercepts + coef.size))
        if self._root is not None:
            by_coef = self._root[1][..., design.order].reshape(self.n_roots, -1)
            root = np.hstack([self._root[0], by_coef])

        def sums(block: Block) -> Sums:
            matrix = block.matrix.loaded()
            scores = matrix.matmul(coef) + (
                shift if block.offsets is None else shift + block.offsets
            )
            shares = model_type.probabilities(scores.copy(), scorer.intercepts) * np.asarray(
                block.weights
            )
            result = np.zeros((model_type.n_classes, 1 + self.n_roots))
            result[:, 0] = shares.sum(axis=1)
            for label, own in enumerate(shares if self.n_roots else ()):
                # Weighted by a class's chances, the loss of that class falls as the chances rise.
                at = cast(Family, model_type).likelihood(
                    scores.copy(), scorer.intercepts, block.y + label, own
                )
                result[label, 1:] = -root @ np.append(
                    at.intercept_gradient, matrix.rmatmul(at.residuals)
                )
            return [result]

        whole = Block(
            design.matrix,
            np.zeros(rows.n_rows, np.intp),
            self._weights,
            scorer.offsets(self._columns),
        )
        return MemorySource(whole).reduce(sums)[0]


def _weighted_rows(model: Model, table: Table) -> tuple[Columns, Floats]:
    """The rows that a fit would keep, and weights that sum to 1."""
    columns = model.scorer.read(table)
    roles = model.record.roles
    weights = np.ones(columns.n_rows)
    if names := [name for name in (roles.weights, roles.trials) if name in table.names]:
        for cells in read_without_codes(table, names, (), roles.missing_values)[1].values():
            weights *= np.nan_to_num(read_numeric(cells).values)
    for mask in completeness(table, roles, columns.n_rows).missing().values():
        weights[mask] = 0.0
    if (lacking := lacking_outcomes(model.record, table, columns.n_rows)) is not None:
        weights[lacking] = 0.0
    check_has_rows(columns.n_rows)
    check_weights(weights, "the data")
    kept = np.flatnonzero(weights)
    return columns if weights.all() else columns.take(kept), weights[kept] / weights.sum()
