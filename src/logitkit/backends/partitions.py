"""`Partitions`, a lazy sequence that is processed wherever its backend stores it.

The module also has the `Backend` protocol, the in-memory backend, and pickling without copies.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from typing import Any, Generic, Protocol, TypeVar

import polars as pl

from logitkit.core import Sums, add_up

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Task = Callable[[int, Any], Result]  # Takes a partition's index, and the partition.
_AS_ARRAYS = pl.Float64, pl.Float32, pl.Int64, pl.Int32
# Smaller arrays, such as scales, are copied, or a sample that shares them would pin the whole mmap.
_SMALL = 2**14


class Backend(Protocol):
    """Stores partitions and runs a task on each. A handle is its reference to a partition."""

    memory_budget: float  # The bytes that this process may hold at once.
    partition_bytes: float  # The target size of a partition.
    sample_bytes: float  # The most that a sample of the rows may take.
    nanoseconds_per_byte: float  # The approximate cost of fetching a partition.

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]: ...

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums: ...

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]: ...


class _MemoryBackend:
    memory_budget, partition_bytes, sample_bytes, nanoseconds_per_byte = inf, inf, inf, 0.0

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        return (task(*pair) for pair in enumerate(handles))

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums:
        return add_up(self.each(handles, task))

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]:
        return list(self.each(handles, task))


_MEMORY = _MemoryBackend()


class LocalOnly:
    """An object that pickles as None, so that a closure does not carry it to a worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _identity(index: int, partition: Any) -> Any:
    return partition


class Partitions(LocalOnly, Generic[Item]):
    """Mapped functions are lazy: they run again in each pass, until `kept` stores the results."""

    def __init__(
        self, backend: Backend, handles: Iterable[Any], transform: Task[Item] = _identity
    ) -> None:
        self.backend, self._handles, self._transform = backend, handles, transform

    @staticmethod
    def of(whole: Result) -> "Partitions[Result]":
        return Partitions(_MEMORY, [whole])

    @property
    def is_whole(self) -> bool:
        """Whether there is only one partition, and it is in memory."""
        return self.backend is _MEMORY

    @property
    def whole(self) -> Item:
        assert self.is_whole
        return self.first(lambda partition: partition)

    def map(self, function: Callable[[Item], Result]) -> "Partitions[Result]":
        return Partitions(self.backend, self._handles, self._then(function))

    def numbered(self) -> "Partitions[tuple[int, Item]]":
        transform = self._transform
        return Partitions(self.backend, self._handles, lambda i, item: (i, transform(i, item)))

    def cut(self, n_splits: int, split: Callable[[Item, int], Result]) -> "Partitions[Result]":
        """Split each partition in `n_splits`, where `split(partition, i)` makes the i-th."""
        transform = self._transform
        handles = [handle for handle in self._handles for _ in range(n_splits)]
        return Partitions(
            self.backend,
            handles,
            lambda i, partition: split(transform(i // n_splits, partition), i % n_splits),
        )

    def persisted(self) -> "Partitions[Item]":
        return Partitions(self.backend, self.backend.keep(self._handles, self._transform))

    def persisted_nonempty(
        self, size: Callable[[Item], int]
    ) -> tuple["Partitions[Item]", Sequence[int]]:
        """Store the partitions that are not empty, and also return their sizes."""
        handles = self.backend.keep(self._handles, self._transform)
        (sizes,) = Partitions[Item](self.backend, handles).reduce(lambda item: [[size(item)]])
        left = [handle for handle, n in zip(handles, sizes, strict=True) if n]
        return Partitions(self.backend, left or handles[:1]), [n for n in sizes if n] or [0]

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """Yield the results in order, with only a few in memory at a time."""
        return self.backend.each(self._handles, self._then(function))

    def first(self, function: Callable[[Item], Result]) -> Result:
        (result,) = self.backend.each([next(iter(self._handles))], self._then(function))
        return result

    def reduce(self, function: Callable[[Item], Sums]) -> Sums:
        """Sum `function`'s results elementwise, in a fixed order. They may be changed in place."""
        return self.backend.add_up(self._handles, self._then(function))

    def _then(self, function: Callable[[Item], Result]) -> Task[Result]:
        transform = self._transform
        return lambda index, partition: function(transform(index, partition))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is pl.Series and value.dtype in _AS_ARRAYS and not value.has_nulls():
            return pl.Series, (value.name, value.to_numpy())
        return NotImplemented


def packed(partition: Any) -> list[memoryview]:
    """Return the pickle, then the buffer of each large array, which is not copied."""
    stream, arrays = io.BytesIO(), list[memoryview]()

    def is_in_band(array: pickle.PickleBuffer) -> bool:
        if array.raw().nbytes < _SMALL:
            return True
        arrays.append(array.raw())
        return False

    _Pickler(stream, 5, buffer_callback=is_in_band).dump(partition)
    return [stream.getbuffer(), *arrays]


def unpacked(buffers: list[memoryview]) -> Any:
    return pickle.loads(buffers[0], buffers=buffers[1:])


def size_of(partition: Any) -> int:
    return sum(buffer.nbytes for buffer in packed(partition))
