"""The estimation problem (a design spec on its training rows), and the base class of methods."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.errors import InputError, listing
from logitkit.backends.source import source_of
from logitkit.core import Block, Source, Sums
from logitkit.design.dataset import Dataset, Observations
from logitkit.design.spec.matrix import build_design, extremes, n_arrays
from logitkit.design.spec.terms import DesignSpec
from logitkit.inference.covariance import Covariance
from logitkit.inference.results import FitResult, Subproblem
from logitkit.model.record import CrossValidation
from logitkit.options import FitOptions
from logitkit.solvers.conditioning import Standardisation, needed_standardisation

# Less than this fraction of a column's mean square is rounding error, not variance.
_CONSTANT = 1e-13


class Problem:
    """The design matrix and its subproblems. `source` is X after `standardisation`."""

    def __init__(
        self,
        spec: DesignSpec,
        rows: Dataset,
        options: FitOptions,
        reference: int | None = None,
        intercept_names: Sequence[str] = (),
    ) -> None:
        self.spec, self.rows, self.options = spec, rows, options
        self.terms = [*intercept_names, *spec.column_names]
        designs = rows.split_for_row_bytes(8 * n_arrays(spec)).map(
            partial(_design_block, spec, rows.weight_type.are_frequencies)
        )
        designs, _ = designs.persisted_nonempty(lambda design: len(design[1].y))
        # Column j of the source is the design spec's column `order[j]`.
        self.order = designs.first(lambda design: design[0])
        self._blocks = designs.map(lambda design: design[1])
        self._raw = source_of(self._blocks, rows.n_classes)
        self._conditioning = standardisation = needed_standardisation(self._raw, spec.intercept)
        if options.descent:
            standardisation = self._scaling if options.standardize else None
        self.standardisation, self.source = standardisation, self._standardised(standardisation)
        self.subproblems = [
            Subproblem(source, family, self.order, spec.intercept, reference, standardisation)
            for family, source in rows.model_type.subproblems(self.source)
        ]

    @property
    def column_scales(self) -> Floats:
        """Each design column's standard deviation or range, or 1 if it has none."""
        return self._scaling[1]

    @property
    def typical_changes(self) -> Floats:
        """A typical change in each column of `source`: 1 for an indicator, or else 2 SDs."""
        means, stds = self._moments
        is_indicator = np.isclose(stds**2, means * (1 - means), rtol=1e-6, atol=0)
        scales = 1.0 if self.standardisation is None else self.standardisation[1]
        return np.where(is_indicator, 1.0, 2 * stds) / scales

    @cached_property
    def _scaling(self) -> Standardisation:
        centre, spread = self._ranges() if self.options.scaling == "minmax" else self._moments
        centre = centre.copy()
        centre[self._raw.n_centrable if self.spec.intercept else 0 :] = 0.0
        return centre, np.where(spread > 0, spread, 1.0)

    def _ranges(self) -> Standardisation:
        (limits,) = self._blocks.reduce(lambda block: [[extremes(block.matrix)]])
        return (low := np.min(limits, axis=(0, 2))), np.max(limits, axis=(0, 2)) - low

    @cached_property
    def _moments(self) -> Standardisation:
        def sums(block: Block) -> Sums:
            matrix = block.matrix.loaded()
            weights = np.ones((1, len(block.y))) if block.weights is None else block.weights[None]
            return weights.sum(), matrix.rmatmul(weights)[0], matrix.squared().rmatmul(weights)[0]

        standardisation = (
            needed_standardisation(self._raw, True)
            if not self.spec.intercept
            else self._conditioning
        )
        total, linear, squares = self._standardised(standardisation).reduce(sums)
        means, variances = linear / total, squares / total - (linear / total) ** 2
        stds = np.sqrt(np.where(variances > _CONSTANT * squares / total, variances, 0.0))
        centre, scale = standardisation or (0.0, 1.0)
        return centre + scale * means, scale * stds

    def _standardised(self, standardisation: Standardisation | None) -> Source:
        return self._raw if standardisation is None else self._raw.standardised(*standardisation)


@dataclass(frozen=True)
class Refit:
    """Marks a fit that validation repeats. It is only scored, so it needs no standard errors."""

    start: dict[str, float]  # Starting values by term, for a model with one equation.


@dataclass(kw_only=True)
class Method(ABC):
    """An estimation method. After `fit`, its fields hold what the summary reports about it."""

    covariance: Covariance | None = None  # None for no standard errors.
    notes: list[str] = field(default_factory=list)
    separated: list[str] = field(default_factory=list)
    separation: str | None = None
    search: CrossValidation | None = None
    C: float | None = None
    l1_ratio: float | None = None
    is_maximum = False  # Whether AIC applies.

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def fit(self, problem: Problem) -> list[FitResult]:
        """Return a result for each subproblem."""


def _design_block(
    spec: DesignSpec, are_frequencies: bool, rows: Observations
) -> tuple[Integers, Block]:
    design = build_design(spec, rows.columns)
    block = Block(design.matrix, rows.y, rows.weights, rows.offsets, rows.groups)
    if rows.trials is not None and rows.clusters is None and are_frequencies:
        block.frequencies = rows.trials.frequencies
    return design.order, block


def check_terms(rows: Dataset, spec: DesignSpec, terms: Sequence[str]) -> None:
    if not terms:
        raise InputError("The formula has no terms and no intercept. Add one.")
    if not (spec.intercept or rows.model_type.supports("no intercept")):
        raise InputError(
            f"The {rows.model_type.name} model needs its thresholds. Remove '- 1' or '0 +'."
        )
    if rows.model_type.n_etas > 1 and rows.template.offsets is not None:
        raise InputError("One offset cannot serve several classes. Remove it, or use two classes.")
    if repeated := [term for term, count in Counter(terms).items() if count > 1]:
        raise InputError(f"More than one term would be named {listing(repeated)}. Rename a column.")
