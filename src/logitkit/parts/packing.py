"""Pickle a part with its arrays left outside, where they can be counted, written and mapped."""

import io
import pickle
from typing import Any

import polars as pl

_AS_ARRAYS = pl.Float64, pl.Float32, pl.Int64, pl.Int32
# A sample shares its part's small arrays, such as its scales. They must not pin the whole mapping.
_SMALL = 2**14


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is pl.Series and value.dtype in _AS_ARRAYS and not value.has_nulls():
            return pl.Series, (value.name, value.to_numpy())
        return NotImplemented


def packed(part: Any) -> list[memoryview]:
    """The pickle, then the bytes of each array, which are not copied."""
    stream, arrays = io.BytesIO(), list[memoryview]()

    def stays_inside(array: pickle.PickleBuffer) -> bool:
        if array.raw().nbytes < _SMALL:
            return True
        arrays.append(array.raw())
        return False

    _Pickler(stream, 5, buffer_callback=stays_inside).dump(part)
    return [stream.getbuffer(), *arrays]


def unpacked(pieces: list[memoryview]) -> Any:
    return pickle.loads(pieces[0], buffers=pieces[1:])


def size_of(part: Any) -> int:
    return sum(piece.nbytes for piece in packed(part))
