"""A sequence of parts that is worked on wherever it is kept."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from typing import Any, Generic, Protocol, TypeVar

import polars as pl

from logitkit.core import Sums, add_up

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Task = Callable[[int, Any], Result]  # Takes a part's place, and the part.
_AS_ARRAYS = pl.Float64, pl.Float32, pl.Int64, pl.Int32
# A sample shares its part's small arrays, such as its scales. They must not pin the whole mapping.
_SMALL = 2**14


class Backend(Protocol):
    """Runs a task on each of some parts. A handle is the keeper's own note of where one lies."""

    room: float  # The bytes that this process may hold at once.
    partition_bytes: float  # The size that a part should have.
    sample_bytes: float  # The most that a sample of the rows may take.
    nanoseconds_per_byte: float  # What it roughly costs to come by a part.

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]: ...

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums: ...

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]: ...


class _MemoryBackend:
    room, partition_bytes, sample_bytes, nanoseconds_per_byte = inf, inf, inf, 0.0

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        return (task(*pair) for pair in enumerate(handles))

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums:
        return add_up(self.each(handles, task))

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]:
        return list(self.each(handles, task))


_MEMORY = _MemoryBackend()


class StaysHere:
    """A function that is sent to a worker arrives with None in place of any such object."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _as_it_is(index: int, partition: Any) -> Any:
    return partition


class Partitions(StaysHere, Generic[Item]):
    """Changes are made anew in each pass, until they are `kept`."""

    def __init__(
        self, backend: Backend, handles: Iterable[Any], change: Task[Item] = _as_it_is
    ) -> None:
        self.backend, self._handles, self._change = backend, handles, change

    @staticmethod
    def of(whole: Result) -> "Partitions[Result]":
        return Partitions(_MEMORY, [whole])

    @property
    def is_whole(self) -> bool:
        """Whether there is one part, and it is in memory."""
        return self.backend is _MEMORY

    @property
    def whole(self) -> Item:
        assert self.is_whole
        return self.first(lambda partition: partition)

    def map(self, function: Callable[[Item], Result]) -> "Partitions[Result]":
        return Partitions(self.backend, self._handles, self._then(function))

    def numbered(self) -> "Partitions[tuple[int, Item]]":
        change = self._change
        return Partitions(
            self.backend, self._handles, lambda index, partition: (index, change(index, partition))
        )

    def cut(self, n_pieces: int, piece: Callable[[Item, int], Result]) -> "Partitions[Result]":
        """Each part becomes so many, of which `piece` makes the one with a given number."""
        change = self._change
        handles = [own for own in self._handles for _ in range(n_pieces)]
        return Partitions(
            self.backend,
            handles,
            lambda at, partition: piece(change(at // n_pieces, partition), at % n_pieces),
        )

    def kept(self) -> "Partitions[Item]":
        return Partitions(self.backend, self.backend.keep(self._handles, self._change))

    def kept_unless_empty(
        self, size: Callable[[Item], int]
    ) -> tuple["Partitions[Item]", Sequence[int]]:
        """Also return the size of each part that is left."""
        handles = self.backend.keep(self._handles, self._change)
        (sizes,) = Partitions[Item](self.backend, handles).reduce(
            lambda partition: [[size(partition)]]
        )
        left = [handle for handle, own in zip(handles, sizes, strict=True) if own]
        return Partitions(self.backend, left or handles[:1]), [own for own in sizes if own] or [0]

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """In order, with only a few results in memory at a time."""
        return self.backend.each(self._handles, self._then(function))

    def first(self, function: Callable[[Item], Result]) -> Result:
        (result,) = self.backend.each([next(iter(self._handles))], self._then(function))
        return result

    def reduce(self, function: Callable[[Item], Sums]) -> Sums:
        """Add up, place by place and in a fixed order, the fresh values made from each part."""
        return self.backend.add_up(self._handles, self._then(function))

    def _then(self, function: Callable[[Item], Result]) -> Task[Result]:
        change = self._change
        return lambda index, partition: function(change(index, partition))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is pl.Series and value.dtype in _AS_ARRAYS and not value.has_nulls():
            return pl.Series, (value.name, value.to_numpy())
        return NotImplemented


def packed(partition: Any) -> list[memoryview]:
    """The pickle, then the bytes of each array, which are not copied."""
    stream, arrays = io.BytesIO(), list[memoryview]()

    def stays_inside(array: pickle.PickleBuffer) -> bool:
        if array.raw().nbytes < _SMALL:
            return True
        arrays.append(array.raw())
        return False

    _Pickler(stream, 5, buffer_callback=stays_inside).dump(partition)
    return [stream.getbuffer(), *arrays]


def unpacked(pieces: list[memoryview]) -> Any:
    return pickle.loads(pieces[0], buffers=pieces[1:])


def size_of(partition: Any) -> int:
    return sum(piece.nbytes for piece in packed(partition))
