"""The blocks of a fit, in parts that need not fit in memory together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.backends.partitions import Partitions, StaysHere, size_of
from logitkit.core import Block, MemorySource, Source, Sums, add_up
from logitkit.core.matrix import RowCosts
from logitkit.core.source import Blocks, Result, draws

_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 4000, 40
_FEWEST_ROWS = 1000


def source_of(blocks: Partitions[Block], n_classes: int) -> Source:
    """`blocks` have been kept, and none is empty."""
    if blocks.is_whole:
        return MemorySource(blocks.whole)

    def sums(block: Block) -> Sums:
        n = len(block.y)
        totals = np.bincount(block.y, block.weights, n_classes) * 1.0
        return n, size_of(block), n * np.array(block.matrix.row_costs), totals, [block.matrix.shape]

    n_rows, size, costs, totals, shapes = blocks.reduce(sums)
    most = max(int(blocks.backend.sample_bytes * n_rows / size), _FEWEST_ROWS)
    step = -(-n_rows // min(most, max(_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * shapes[0][1])))

    def spread(numbered: tuple[int, Block]) -> Sums:
        index, block = numbered
        return [[block.take(np.arange(index * len(block.y) % step, len(block.y), step))]]

    pilot = Block.joined(blocks.numbered().reduce(spread)[0])
    products, gram = costs / n_rows
    fetch = blocks.backend.nanoseconds_per_byte * size / n_rows
    return PartitionedSource(blocks, pilot, n_rows, RowCosts(products + fetch, gram), most, totals)


@dataclass
class _Drawn:
    """Rows whose draw is below `scale` times their chance. It halves until they are few enough."""

    most: int
    blocks: list[Block]  # With weights that are right for a scale of 1.
    chances: list[Floats]
    ratios: list[Floats]  # Each row's draw over its chance.
    scale: float = 1.0

    def __iadd__(self, other: Self) -> Self:
        self.blocks += other.blocks
        self.chances += other.chances
        self.ratios += other.ratios
        self.scale = min(self.scale, other.scale)
        return self.thinned() if sum(map(len, self.ratios)) > self.most else self

    def thinned(self) -> Self:
        while sum(np.count_nonzero(ratios < self.scale) for ratios in self.ratios) > self.most:
            self.scale /= 2
        for index, ratios in enumerate(self.ratios):
            if len(kept := np.flatnonzero(ratios < self.scale)) < len(ratios):
                self.blocks[index] = self.blocks[index].take(kept)
                self.chances[index], self.ratios[index] = self.chances[index][kept], ratios[kept]
        return self


@dataclass
class PartitionedSource(StaysHere):
    """`pilot` holds a few evenly spread rows, which answer questions that need no pass."""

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
            sums = self.partitions.reduce(
                lambda block: [MemorySource(block).class_totals(n_classes)]
            )
            self.totals = sums[0]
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
        return MemorySource(self.pilot if has_weight else replace(self.pilot, weights=None)).probe(
            size
        )

    def even_sample(self, share: float) -> Source:
        return MemorySource(self.pilot)

    def sample(self, chances: Callable[[Block], Floats]) -> Source:
        most = self.max_sample * 5 // 4

        def draw(numbered: tuple[int, Block]) -> Sums:
            index, partition = numbered
            chance = np.concatenate([*map(chances, partition.pieces(partition.matrix.block_rows))])
            ratios = draws(index, len(chance)) / chance
            kept = np.flatnonzero(ratios < 1)
            return [_Drawn(most, [partition.take(kept)], [chance[kept]], [ratios[kept]]).thinned()]

        drawn = self.partitions.numbered().reduce(draw)[0].thinned()
        chance = drawn.scale * np.concatenate(drawn.chances)
        return MemorySource(Block.joined(drawn.blocks).standing_for(chance))
