"""The disk backend: partitions in temporary files, memory-mapped a few at a time.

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
from logitkit._utils.threads import in_parallel_bounded
from logitkit.backends.partitions import Result, Task, packed, unpacked
from logitkit.core import Sums, add_up

_MAX_OPEN = min(os.cpu_count() or 1, 8) + 1
# While it is parsed, typed and encoded, a partition takes about this many times its size.
_COPIES = 8
# With tens of columns, a fit to this many bytes is within three Newton steps of the optimum.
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
    """A temporary file that lasts for as long as any partition is stored in it."""

    def __init__(self) -> None:
        try:
            self.opened = tempfile.TemporaryFile(prefix="logitkit-")  # noqa: SIM115
        except OSError as error:
            raise _cannot_write(error) from error
        self.close = weakref.finalize(self, _discard, self.opened)
        self._lock, self._end = threading.Lock(), 0

    def append(self, buffers: Sequence[memoryview]) -> tuple[_Region, list[int]]:
        """Write the buffers. Return their region, and the offset of each within it."""
        starts = []
        with self._lock:
            start = self._end + -self._end % mmap.ALLOCATIONGRANULARITY
            try:
                self.opened.seek(start)
                length = 0
                for buffer in buffers:
                    starts.append(length := length + self.opened.write(bytes(-length % _ALIGNMENT)))
                    length += self.opened.write(buffer)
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
    layout: Integers  # For each buffer of the pickled partition: its region, start and length.


class _Opened:
    """A partition, and the memory-mapped regions that hold its arrays."""

    def __init__(self, handle: Any) -> None:
        self.partition = handle
        self._maps = list[tuple[_Region, memoryview]]()
        if isinstance(handle, _Stored):
            self._maps = [(region, region.mapped()) for region in handle.regions]
            layout = handle.layout.tolist()
            self.partition = unpacked([self._maps[at][1][i : i + n] for at, i, n in layout])

    def stored(self, derived: Any, file: _File) -> _Stored:
        """Store a partition derived from this one. Unchanged arrays are not written again."""
        buffers = packed(derived)
        addresses = np.array([_address(buffer) for buffer in buffers])
        table = np.array([(0, 0, buffer.nbytes) for buffer in buffers])
        regions = []
        for region, view in self._maps:
            starts = addresses - _address(view)
            if (inside := (starts >= 0) & (starts < region.length)).any():
                regions.append(region)
                table[inside, 0], table[inside, 1] = len(regions), starts[inside]
        new = np.flatnonzero(table[:, 0] == 0)
        region, table[new, 1] = file.append([buffers[index] for index in new])
        return _Stored([region, *regions], table)


def _address(view: memoryview) -> int:
    return int(np.frombuffer(view, np.uint8).ctypes.data)


class DiskBackend:
    """A handle is either a stored partition's location or the partition itself."""

    nanoseconds_per_byte = 1.0

    def __init__(self, memory_budget: float) -> None:
        self.memory_budget, self.partition_bytes = (
            memory_budget,
            memory_budget / _COPIES / (_MAX_OPEN + 1),
        )
        self.sample_bytes = min(memory_budget / _COPIES, _AMPLE_SAMPLE)
        self._files = weakref.WeakSet[_File]()

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        return self._pass(handles, lambda index, opened: task(index, opened.partition))

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums:
        return add_up(self.each(handles, task))

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]:
        file = self._new_file()
        return list(self._pass(handles, lambda i, old: old.stored(task(i, old.partition), file)))

    def sink(self) -> Any:
        """Return a thread-safe function that stores a partition and returns its handle."""
        file = self._new_file()
        return lambda partition: _Opened(None).stored(partition, file)

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def _new_file(self) -> _File:
        self._files.add(file := _File())
        return file

    def _pass(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        results = in_parallel_bounded(
            lambda pair: task(pair[0], _Opened(pair[1])), enumerate(handles), _MAX_OPEN
        )
        # A file that is being read reports its own progress.
        return counting_down(results, len(handles)) if isinstance(handles, Sized) else results
