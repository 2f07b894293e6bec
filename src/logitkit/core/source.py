"""Blocks of rows, the `Source` protocol that sums over them, and the in-memory source."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from logitkit._utils.arrays import Floats, Integers, Rows
from logitkit._utils.threads import in_parallel
from logitkit.core.matrix import Matrix, RowCosts
from logitkit.core.matrix.dense import CompactMatrix, is_small

Item = TypeVar("Item")
Item_co = TypeVar("Item_co", covariant=True)
Result = TypeVar("Result")
Sums = Sequence[Any]

# Blocks are summed in this many fixed chunks, so the result does not depend on the thread count.
_N_CHUNKS = 32


@dataclass(slots=True)
class Block:
    matrix: Matrix
    y: Integers  # Class indices.
    weights: Floats | None = None
    offsets: Floats | None = None  # (n,), or (n, k) with one for each linear predictor.
    groups: Integers | None = None  # Cluster indices. Rows of one cluster are not independent.
    frequencies: Floats | None = None  # The frequency weight of each row's cluster, if not 1.

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        first, *others = blocks
        arrays = zip(*(block._row_arrays() for block in blocks), strict=True)
        return Block(
            first.matrix.concatenated([block.matrix for block in others]),
            *(None if a[0] is None else np.concatenate(a) for a in arrays),  # type: ignore[arg-type]
        )

    def pieces(self, size: int) -> Iterator["Block"]:
        return (self.take(slice(first, first + size)) for first in range(0, len(self.y), size))

    def take(self, rows: Rows) -> "Block":
        arrays = [None if array is None else array[rows] for array in self._row_arrays()]
        return Block(self.matrix.take(rows), *arrays)  # type: ignore[arg-type]

    def times(self, factors: NDArray[Any]) -> "Block":
        """Return the block with each row's weight multiplied by its factor."""
        return replace(self, weights=factors * (1.0 if self.weights is None else self.weights))

    def reweighted(self, probabilities: Floats) -> "Block":
        """Apply Horvitz-Thompson weights to rows sampled with these inclusion probabilities."""
        return self.times(1 / np.minimum(probabilities, 1))

    def _row_arrays(self) -> tuple[Any, ...]:
        return self.y, self.weights, self.offsets, self.groups, self.frequencies


class Blocks(Protocol[Item_co]):
    def reduce(self, function: Callable[[Item_co], Sums]) -> Sums:
        """Sum `function`'s results elementwise, in a fixed order. They may be changed in place."""


class Source(Blocks[Block], Protocol):
    """A sequence of blocks that can be read many times. It is independent of the model."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_costs(self) -> RowCosts: ...

    @property
    def n_centrable(self) -> int: ...

    @property
    def has_offsets(self) -> bool: ...

    @property
    def max_sample(self) -> int:
        """The most rows that a sample may have."""

    @property
    def compact(self) -> Block | None:
        """All the rows, if they are so few that they are held as a `CompactMatrix`."""

    def class_totals(self, n_classes: int) -> Floats: ...

    def map(self, function: Callable[[Block], Result]) -> Blocks[Result]:
        """Apply `function` to each block, giving results that can be reduced many times."""

    def with_blocks_of(self, min_rows: int) -> "Source":
        """Return the same rows in larger blocks, for sums whose result is itself large."""

    def standardised(self, centre: Floats, scale: Floats) -> "Source": ...

    def columns(self, chosen: Integers) -> "Source": ...

    def changed(self, function: Callable[[Block], Block]) -> "Source":
        """Return the same rows and columns, with another y, other weights or other offsets."""

    def probe(self, size: int) -> Floats:
        """Return up to `size` evenly spaced rows of positive weight, as an array."""

    def even_sample(self, fraction: float) -> "Source":
        """Sample about this fraction of the rows, or as many as can be had without a pass."""

    def sample(self, probabilities: Callable[[Block], Floats]) -> "Source":
        """Draw a Poisson sample with these inclusion probabilities, weighted by their inverses."""


def add_up(terms: Iterable[Sums]) -> Sums:
    terms = iter(terms)
    totals = list(next(terms))
    for term in terms:
        for index, value in enumerate(term):
            totals[index] += value
    return totals


@dataclass(slots=True)
class ListedBlocks(Generic[Item]):
    items: list[Item]

    def reduce(self, function: Callable[[Item], Sums]) -> Sums:
        if len(self.items) == 1:
            return function(self.items[0])
        size = -(-len(self.items) // _N_CHUNKS)
        chunks = [self.items[start : start + size] for start in range(0, len(self.items), size)]
        return add_up(in_parallel(lambda chunk: add_up(map(function, chunk)), chunks))


def uniforms(start: int, size: int) -> Floats:
    """Draw uniforms seeded by position. A sample only guides the solver, and fits must repeat."""
    return np.random.default_rng(start).random(size, dtype=np.float32)


class MemorySource:
    def __init__(self, whole: Block, min_rows: int = 0) -> None:
        matrix = whole.matrix
        self.shape, self.compact = matrix.shape, None
        self.max_sample = n = self.shape[0]
        if is_small(self.shape):
            if not isinstance(matrix, CompactMatrix):
                whole = Block(CompactMatrix(matrix), *whole._row_arrays())
            self.compact, blocks = whole, [whole]
        elif n <= matrix.block_rows:
            blocks = [whole := Block(matrix.loaded(), *whole._row_arrays())]
        elif (n_blocks := -(-n // max(matrix.block_rows, min_rows))) == 1:
            blocks = [whole]
        else:
            blocks = list(whole.pieces(-(-n // (n_blocks + n_blocks % 2))))
        self.whole, self._blocks = whole, ListedBlocks(blocks)

    @property
    def row_costs(self) -> RowCosts:
        return self.whole.matrix.row_costs

    @property
    def n_centrable(self) -> int:
        return self.whole.matrix.n_centrable

    @property
    def has_offsets(self) -> bool:
        return self.whole.offsets is not None

    def class_totals(self, n_classes: int) -> Floats:
        source = self.with_blocks_of(2**16)
        (totals,) = source.reduce(lambda b: [np.bincount(b.y, b.weights, n_classes)])
        return np.asarray(totals, dtype=np.float64)

    def reduce(self, function: Callable[[Block], Sums]) -> Sums:
        return self._blocks.reduce(function)

    def map(self, function: Callable[[Block], Result]) -> ListedBlocks[Result]:
        return ListedBlocks(list(in_parallel(function, self._blocks.items)))

    def with_blocks_of(self, min_rows: int) -> "MemorySource":
        large_enough = len(self._blocks.items) == 1 or self.whole.matrix.block_rows >= min_rows
        return self if large_enough else MemorySource(self.whole, min_rows)

    def standardised(self, centre: Floats, scale: Floats) -> "MemorySource":
        return MemorySource(
            replace(self.whole, matrix=self.whole.matrix.standardised(centre, scale))
        )

    def columns(self, chosen: Integers) -> "MemorySource":
        return MemorySource(replace(self.whole, matrix=self.whole.matrix.columns(chosen)))

    def changed(self, function: Callable[[Block], Block]) -> "MemorySource":
        return MemorySource(function(self.whole))

    def probe(self, size: int) -> Floats:
        matrix, weights = self.whole.matrix, self.whole.weights
        if weights is None and self.compact:
            return matrix.to_array()[:: -(-self.shape[0] // size)]
        if weights is None:
            rows = np.arange(0, self.shape[0], -(-self.shape[0] // size))
        else:
            rows = np.flatnonzero(weights)
            rows = rows[:: -(-len(rows) // size)]
        return matrix.take(rows).to_array()

    def even_sample(self, fraction: float) -> "MemorySource":
        """Draw one random row from each stretch, since the rows may follow a periodic pattern."""
        n, size = self.shape[0], int(fraction * self.shape[0]) + 1
        rows = np.minimum((np.arange(size) + uniforms(0, size)) * n / size, n - 1).astype(np.intp)
        return MemorySource(self.whole.take(rows))

    def sample(self, probabilities: Callable[[Block], Floats]) -> "MemorySource":
        def choose(start: int, block: Block) -> tuple[Integers, Floats]:
            probability = probabilities(block)
            kept = np.flatnonzero(uniforms(start, len(probability)) < probability)
            return start + kept, probability[kept]

        blocks = self._blocks.items
        starts = accumulate((len(block.y) for block in blocks[:-1]), initial=0)
        chosen = in_parallel(lambda pair: choose(*pair), zip(starts, blocks, strict=True))
        rows, probability = map(np.concatenate, zip(*chosen, strict=True))
        return MemorySource(self.whole.take(rows).reweighted(probability))
