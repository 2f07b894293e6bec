"""Parts in temporary files, mapped into memory one at a time.

The files have no names, so the system removes them however the process ends.
"""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from logitkit._utils.arrays import Integers
from logitkit._utils.errors import InputError
from logitkit._utils.progress import counting_down
from logitkit._utils.threads import a_few_at_a_time
from logitkit.backends.partitions import Result, Task, packed, unpacked
from logitkit.core import Sums, add_up

_AT_ONCE = min(os.cpu_count() or 1, 8) + 1
# While it is parsed, typed and encoded, a part takes about this many times its size.
_COPIES = 8
# For tens of columns, the fit of this many bytes is within three Newton passes of the optimum.
_AMPLE_SAMPLE = 64e6
_ALIGNMENT = 64


class _Region(NamedTuple):
    file: "_File"
    start: int
    length: int

    def mapped(self) -> memoryview:
        number = self.file.opened.fileno()
        return memoryview(
            mmap.mmap(number, self.length, access=mmap.ACCESS_READ, offset=self.start)
        )


class _File:
    """It lasts for as long as any part lies in it."""

    def __init__(self) -> None:
        try:
            self.opened = tempfile.TemporaryFile(prefix="logitkit-")  # noqa: SIM115
        except OSError as error:
            raise _cannot_write(error) from error
        self.close = weakref.finalize(self, _discard, self.opened)
        self._lock, self._end = threading.Lock(), 0

    def append(self, pieces: Sequence[memoryview]) -> tuple[_Region, list[int]]:
        """Also return where each piece starts in the region."""
        starts = []
        with self._lock:
            start = self._end + -self._end % mmap.ALLOCATIONGRANULARITY
            try:
                self.opened.seek(start)
                length = 0
                for piece in pieces:
                    starts.append(length := length + self.opened.write(bytes(-length % _ALIGNMENT)))
                    length += self.opened.write(piece)
                self.opened.flush()
            except OSError as error:
                raise _cannot_write(error) from error
            self._end = start + length
        return _Region(self, start, length), starts


def _discard(file: Any) -> None:
    with suppress(OSError):  # On a full disk, closing tries to write again.
        file.close()


def _cannot_write(error: OSError) -> InputError:
    return InputError(
        f"Cannot keep the rows in {tempfile.gettempdir()}: {error.strerror}. They need about 8 "
        "bytes a cell, and up to four times that. Make room, or set TMPDIR to a larger disk."
    )


class _Stored(NamedTuple):
    regions: list[_Region]
    pieces: Integers  # For each piece of the packed part: its region, start and length.


class _Opened:
    """A part, and the mapped regions that its arrays lie in."""

    def __init__(self, handle: Any) -> None:
        self.partition = handle
        self._maps = list[tuple[_Region, memoryview]]()
        if isinstance(handle, _Stored):
            self._maps = [(region, region.mapped()) for region in handle.regions]
            self.partition = unpacked(
                [self._maps[at][1][start : start + n] for at, start, n in handle.pieces.tolist()]
            )

    def stored(self, made: Any, file: _File) -> _Stored:
        """An array that is passed on unchanged stays where it is, and is not written again."""
        pieces = packed(made)
        addresses = np.array([_address(piece) for piece in pieces])
        table = np.array([(0, 0, piece.nbytes) for piece in pieces])
        regions = []
        for region, view in self._maps:
            starts = addresses - _address(view)
            if (inside := (starts >= 0) & (starts < region.length)).any():
                regions.append(region)
                table[inside, 0], table[inside, 1] = len(regions), starts[inside]
        new = np.flatnonzero(table[:, 0] == 0)
        region, table[new, 1] = file.append([pieces[index] for index in new])
        return _Stored([region, *regions], table)


def _address(view: memoryview) -> int:
    return int(np.frombuffer(view, np.uint8).ctypes.data)


class DiskBackend:
    """Besides those that it has kept, a handle may be the part itself."""

    nanoseconds_per_byte = 1.0

    def __init__(self, room: float) -> None:
        self.room, self.partition_bytes = room, room / _COPIES / (_AT_ONCE + 1)
        self.sample_bytes = min(room / _COPIES, _AMPLE_SAMPLE)
        self._files = weakref.WeakSet[_File]()

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        return self._pass(handles, lambda index, opened: task(index, opened.partition))

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums:
        return add_up(self.each(handles, task))

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]:
        file = self._new_file()
        return list(self._pass(handles, lambda at, own: own.stored(task(at, own.partition), file)))

    def sink(self) -> Any:
        """A function that keeps a part and returns its handle. Any thread may call it."""
        file = self._new_file()
        return lambda partition: _Opened(None).stored(partition, file)

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def _new_file(self) -> _File:
        self._files.add(file := _File())
        return file

    def _pass(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        results = a_few_at_a_time(
            lambda pair: task(pair[0], _Opened(pair[1])), enumerate(handles), _AT_ONCE
        )
        # A file that is being read tells its own progress.
        return counting_down(results, len(handles)) if isinstance(handles, Sized) else results
