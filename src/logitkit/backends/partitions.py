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


class Keeper(Protocol):
    """Runs a task on each of some parts. A handle is the keeper's own note of where one lies."""

    room: float  # The bytes that this process may hold at once.
    part_bytes: float  # The size that a part should have.
    sample_bytes: float  # The most that a sample of the rows may take.
    nanoseconds_per_byte: float  # What it roughly costs to come by a part.

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]: ...

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums: ...

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]: ...


class _Memory:
    room, part_bytes, sample_bytes, nanoseconds_per_byte = inf, inf, inf, 0.0

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        return (task(*pair) for pair in enumerate(handles))

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums:
        return add_up(self.each(handles, task))

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]:
        return list(self.each(handles, task))


_MEMORY = _Memory()


class StaysHere:
    """A function that is sent to a worker arrives with None in place of any such object."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _as_it_is(place: int, part: Any) -> Any:
    return part


class Parts(StaysHere, Generic[Item]):
    """Changes are made anew in each pass, until they are `kept`."""

    def __init__(
        self, keeper: Keeper, handles: Iterable[Any], change: Task[Item] = _as_it_is
    ) -> None:
        self.keeper, self._handles, self._change = keeper, handles, change

    @staticmethod
    def of(whole: Result) -> "Parts[Result]":
        return Parts(_MEMORY, [whole])

    @property
    def is_whole(self) -> bool:
        """Whether there is one part, and it is in memory."""
        return self.keeper is _MEMORY

    @property
    def whole(self) -> Item:
        assert self.is_whole
        return self.first(lambda part: part)

    def map(self, function: Callable[[Item], Result]) -> "Parts[Result]":
        return Parts(self.keeper, self._handles, self._then(function))

    def numbered(self) -> "Parts[tuple[int, Item]]":
        change = self._change
        return Parts(self.keeper, self._handles, lambda place, part: (place, change(place, part)))

    def cut(self, n_pieces: int, piece: Callable[[Item, int], Result]) -> "Parts[Result]":
        """Each part becomes so many, of which `piece` makes the one with a given number."""
        change = self._change
        handles = [own for own in self._handles for _ in range(n_pieces)]
        return Parts(
            self.keeper,
            handles,
            lambda at, part: piece(change(at // n_pieces, part), at % n_pieces),
        )

    def kept(self) -> "Parts[Item]":
        return Parts(self.keeper, self.keeper.keep(self._handles, self._change))

    def kept_unless_empty(self, size: Callable[[Item], int]) -> tuple["Parts[Item]", Sequence[int]]:
        """Also return the size of each part that is left."""
        handles = self.keeper.keep(self._handles, self._change)
        (sizes,) = Parts[Item](self.keeper, handles).reduce(lambda part: [[size(part)]])
        left = [handle for handle, own in zip(handles, sizes, strict=True) if own]
        return Parts(self.keeper, left or handles[:1]), [own for own in sizes if own] or [0]

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """In order, with only a few results in memory at a time."""
        return self.keeper.each(self._handles, self._then(function))

    def first(self, function: Callable[[Item], Result]) -> Result:
        (result,) = self.keeper.each([next(iter(self._handles))], self._then(function))
        return result

    def reduce(self, function: Callable[[Item], Sums]) -> Sums:
        """Add up, place by place and in a fixed order, the fresh values made from each part."""
        return self.keeper.add_up(self._handles, self._then(function))

    def _then(self, function: Callable[[Item], Result]) -> Task[Result]:
        change = self._change
        return lambda place, part: function(change(place, part))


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
