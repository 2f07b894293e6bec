"""A `Source` whose blocks lie in partitions that need not fit in memory together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.backends.partitions import LocalOnly, Partitions, size_of
from logitkit.core import Block, MemorySource, Source, Sums, add_up
from logitkit.core.matrix import RowCosts
from logitkit.core.source import Blocks, Result, uniforms

_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 4000, 40
_MIN_SAMPLE_ROWS = 1000


def source_of(blocks: Partitions[Block], n_classes: int) -> Source:
    """Make a source from `blocks`, which must be stored already and not be empty."""
    if blocks.is_whole:
        return MemorySource(blocks.whole)

    def sums(block: Block) -> Sums:
        n = len(block.y)
        totals = np.bincount(block.y, block.weights, n_classes) * 1.0
        return n, size_of(block), n * np.array(block.matrix.row_costs), totals, [block.matrix.shape]

    n_rows, size, costs, totals, shapes = blocks.reduce(sums)
    limit = max(int(blocks.backend.sample_bytes * n_rows / size), _MIN_SAMPLE_ROWS)
    step = -(-n_rows // min(limit, max(_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * shapes[0][1])))

    def every_nth(numbered: tuple[int, Block]) -> Sums:
        index, block = numbered
        return [[block.take(np.arange(index * len(block.y) % step, len(block.y), step))]]

    pilot = Block.joined(blocks.numbered().reduce(every_nth)[0])
    products, gram = costs / n_rows
    fetch = blocks.backend.nanoseconds_per_byte * size / n_rows
    return PartitionedSource(blocks, pilot, n_rows, RowCosts(products + fetch, gram), limit, totals)


@dataclass
class _Sample:
    """The rows whose `ratios` are below `scale`, which halves until at most `limit` remain."""

    limit: int
    blocks: list[Block]  # With weights that are right for a scale of 1.
    probs: list[Floats]
    ratios: list[Floats]  # Each row's uniform divided by its inclusion probability.
    scale: float = 1.0

    def __iadd__(self, other: Self) -> Self:
        self.blocks += other.blocks
        self.probs += other.probs
        self.ratios += other.ratios
        self.scale = min(self.scale, other.scale)
        return self.thinned() if sum(map(len, self.ratios)) > self.limit else self

    def thinned(self) -> Self:
        while sum(np.count_nonzero(ratios < self.scale) for ratios in self.ratios) > self.limit:
            self.scale /= 2
        for index, ratios in enumerate(self.ratios):
            if len(kept := np.flatnonzero(ratios < self.scale)) < len(ratios):
                self.blocks[index] = self.blocks[index].take(kept)
                self.probs[index], self.ratios[index] = self.probs[index][kept], ratios[kept]
        return self


@dataclass
class PartitionedSource(LocalOnly):
    """`pilot` holds a few evenly spaced rows, which answer the questions that need no pass."""

    partitions: Partitions[Block]
    pilot: Block
    n_rows: int
    row_costs: RowCosts
    max_sample: int
    totals: Floats | None
    min_rows: int = 0
    compact = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.pilot.matrix.shape[1]

    @property
    def n_centrable(self) -> int:
        return self.pilot.matrix.n_centrable

    @property
    def has_offsets(self) -> bool:
        return self.pilot.offsets is not None

    def class_totals(self, n_classes: int) -> Floats:
        if self.totals is None:
            sources = self.partitions.map(MemorySource)
            self.totals = sources.reduce(lambda source: [source.class_totals(n_classes)])[0]
        return self.totals

    def reduce(self, function: Callable[[Block], Sums]) -> Sums:
        min_rows = self.min_rows
        return self.partitions.reduce(
            lambda partition: add_up(
                map(function, partition.pieces(max(partition.matrix.block_rows, min_rows)))
            )
        )

    def map(self, function: Callable[[Block], Result]) -> Blocks[Result]:
        return self.partitions.map(function)

    def with_blocks_of(self, min_rows: int) -> "PartitionedSource":
        return replace(self, min_rows=min_rows)

    def standardised(self, centre: Floats, scale: Floats) -> "PartitionedSource":
        return self._with(lambda b: replace(b, matrix=b.matrix.standardised(centre, scale)))

    def columns(self, chosen: Integers) -> "PartitionedSource":
        return self._with(lambda block: replace(block, matrix=block.matrix.columns(chosen)))

    def changed(self, function: Callable[[Block], Block]) -> "PartitionedSource":
        return replace(self._with(function), totals=None)

    def _with(self, change: Callable[[Block], Block]) -> "PartitionedSource":
        return replace(self, partitions=self.partitions.map(change), pilot=change(self.pilot))

    def probe(self, size: int) -> Floats:
        has_weight = self.pilot.weights is None or self.pilot.weights.any()
        pilot = self.pilot if has_weight else replace(self.pilot, weights=None)
        return MemorySource(pilot).probe(size)

    def even_sample(self, fraction: float) -> Source:
        return MemorySource(self.pilot)

    def sample(self, probabilities: Callable[[Block], Floats]) -> Source:
        limit = self.max_sample * 5 // 4

        def draw(numbered: tuple[int, Block]) -> Sums:
            index, partition = numbered
            blocks = partition.pieces(partition.matrix.block_rows)
            probs = np.concatenate([*map(probabilities, blocks)])
            ratios = uniforms(index, len(probs)) / probs
            kept = np.flatnonzero(ratios < 1)
            return [_Sample(limit, [partition.take(kept)], [probs[kept]], [ratios[kept]]).thinned()]

        drawn = self.partitions.numbered().reduce(draw)[0].thinned()
        probs = drawn.scale * np.concatenate(drawn.probs)
        return MemorySource(Block.joined(drawn.blocks).reweighted(probs))
