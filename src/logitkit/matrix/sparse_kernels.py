"""Compiled loops over compressed sparse rows."""

from logitkit.arrays import Floats, Integers
from logitkit.compiling import kernel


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


@kernel
def keep_columns(
    starts: Integers,
    columns: Integers,
    entries: Floats,
    places: Integers,
    out_starts: Integers,
    out_columns: Integers,
    out_entries: Floats,
) -> None:
    """`places` gives each column's new number, or -1. Writing every entry avoids a branch."""
    count = 0
    for i in range(len(starts) - 1):
        for e in range(starts[i], starts[i + 1]):
            place = places[columns[e]]
            out_columns[count], out_entries[count] = place, entries[e]
            count += place >= 0
        out_starts[i + 1] = count
