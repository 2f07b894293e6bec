"""Compiled loops over compressed sparse rows. Each is serial and releases the interpreter lock."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

from logitkit.arrays import Floats, Integers

Function = TypeVar("Function", bound=Callable[..., None])


def kernel(function: Function) -> Function:
    # Sums may be reordered, but NaN and infinity must still come through to be reported.
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**options)(function))


@kernel
def multiply(starts: Integers, columns: Integers, entries: Floats, v: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += entries[e] * v[columns[e]]
        out[i] = total


@kernel
def add_column_sums(
    starts: Integers, columns: Integers, entries: Floats, weights: Floats, out: Floats
) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        for e in range(starts[i], starts[i + 1]):
            out[columns[e]] += weight * entries[e]


@kernel
def add_half_gram(
    starts: Integers, columns: Integers, entries: Floats, weights: Floats, out: Floats
) -> None:
    """Add a matrix that gives X'DX with its transpose. Entries may be unsorted or repeated."""
    for i in range(len(weights)):
        for e in range(starts[i], starts[i + 1]):
            term, row = weights[i] * entries[e], out[columns[e]]
            row[columns[e]] += 0.5 * term * entries[e]
            for earlier in range(starts[i], e):
                row[columns[earlier]] += term * entries[earlier]
