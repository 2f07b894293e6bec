"""The separate fits that a multiclass rule is made of."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from logitkit.data.source import Block, Source
from logitkit.families import Binomial, Cascade, Family, Link, OneVsRest


def stages(link: Link, source: Source) -> list[tuple[Family, Source]]:
    """A family is one fit. Rows that a stage leaves out get no weight, so nothing is copied."""
    if not isinstance(link, OneVsRest | Cascade):
        return [(cast(Family, link), source)]

    def binary(score: int, block: Block) -> Block:
        events, taking_part = link.stage(score, block.labels)
        block = replace(block, labels=events.view(np.int8))
        return block if taking_part is None else block.times(taking_part)

    return [(Binomial(), source.changed(partial(binary, a))) for a in range(link.n_scores)]
