"""The Dask backend: partitions on the workers of a cluster. Only this module imports Dask.

Each partition is a task's result, never scattered, so Dask recomputes it if its worker is lost.
"""

import ctypes
import logging
import os
import pickle
import platform
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from math import inf
from typing import Any

import numpy as np

from logitkit._utils.errors import InputError, needing
from logitkit._utils.progress import counting_down
from logitkit.backends.disk import DiskBackend
from logitkit.backends.partitions import Partitions, Result, Task, size_of
from logitkit.core import Sums, add_up
from logitkit.options import LOCAL

with needing("dask"):
    import cloudpickle
    import dask
    import dask.array
    import distributed

_BRANCHES = 8
_INLINE_BYTES = 50_000
_MALLOC_OPTIONS = {-1: 2**25, -3: 2**24}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_IDLE_WORKER, _MIN_WORKER = 200e6, 450e6  # Bytes
_PARTITION_BYTES, _COPIES = (2e6, 64e6), 40
_CONNECT_SECONDS = 10


class _Sized:
    """A partition that reports its size, so that Dask spills it and moves tasks to it."""

    def __init__(self, partition: Any) -> None:
        self.partition = partition

    @cached_property
    def _size(self) -> int:
        return size_of(self.partition)

    def __sizeof__(self) -> int:
        return self._size


@cache
def _tune_malloc() -> None:
    """Dask makes glibc release freed memory at once, and the page faults treble a pass's time."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def _run(handle: Any, index: int, task: bytes) -> Any:
    _tune_malloc()
    with np.errstate(all="ignore"):
        return pickle.loads(task)(index, handle.partition if isinstance(handle, _Sized) else handle)


def _merged(branches: list[Sums]) -> Sums:
    """Sum into a copy, since `add_up` works in place and Dask may need a task's inputs again."""
    return add_up([pickle.loads(pickle.dumps(branches[0])), *branches[1:]])


class DaskBackend:
    memory_budget, sample_bytes, nanoseconds_per_byte = 1e9, 16e6, 0.05

    def __init__(self, client: Any) -> None:
        self.client = client
        workers = client.scheduler_info()["workers"].values()
        spare = (((w["memory_limit"] or inf) - _IDLE_WORKER) / w["nthreads"] for w in workers)
        self.partition_bytes = float(np.clip(min(spare, default=inf) / _COPIES, *_PARTITION_BYTES))

    def each(self, handles: Iterable[Any], task: Task[Result]) -> Iterator[Result]:
        futures = self._submitted(handles, task, "each")[::-1]
        for _ in counting_down(range(len(futures)), len(futures)):
            yield _result(futures.pop())

    def add_up(self, handles: Iterable[Any], task: Task[Sums]) -> Sums:
        level = self._submitted(handles, task, "sums")
        first_merges = list[Any]()
        while len(level) > 1:
            branches = [level[at : at + _BRANCHES] for at in range(0, len(level), _BRANCHES)]
            level = self.client.map(_merged, branches, key=_key("merge"))
            first_merges = first_merges or level
        self._wait(first_merges or level)
        return _result(level[0])

    def keep(self, handles: Iterable[Any], task: Task[Any]) -> list[Any]:
        futures = self._submitted(handles, lambda *pair: _Sized(task(*pair)), "part")
        self._wait(futures)
        return futures

    def _submitted(self, handles: Iterable[Any], task: Task[Any], name: str) -> list[Any]:
        handles, sent = list(handles), cloudpickle.dumps(task)
        if len(sent) > _INLINE_BYTES:  # Then each worker fetches it once.
            sent = self.client.submit(bytes, sent, key=_key("task"))
        return self.client.map(_run, handles, range(len(handles)), key=_key(name), task=sent)

    def _wait(self, futures: list[Any]) -> None:
        for future in counting_down(futures, len(futures)):
            if future.exception() is not None:  # It waits, and fetches no result.
                _result(future)


def _key(name: str) -> str:
    return f"logitkit_{name}_{os.urandom(8).hex()}"


def _result(future: Any) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker as error:
        raise InputError(
            "Workers keep dying on one partition, most likely for lack of memory. "
            "Give them more, as by memory_limit, or make the partitions smaller."
        ) from error


@contextmanager
def connected(scheduler: str | None, memory_limit: float | None) -> Iterator[DaskBackend | None]:
    """With no `scheduler`, use the current client if there is one."""
    with ExitStack() as stack:
        if scheduler is None:
            try:
                client = distributed.get_client()
            except ValueError:
                client = None
        else:
            address = stack.enter_context(_local(memory_limit)) if scheduler == LOCAL else scheduler
            client = stack.enter_context(_client(address))
        yield client and DaskBackend(client)


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Processes started here ignore Ctrl-C too, so that they can be shut down cleanly."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


@_ignoring_interrupts()
def _local(memory_limit: float | None) -> Any:
    n_workers = int(min(dask.system.CPU_COUNT, (memory_limit or inf) / _MIN_WORKER))
    if not n_workers:
        raise InputError("A worker needs a memory_limit of 450MB. Raise it, or remove scheduler.")
    return distributed.LocalCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit="auto" if memory_limit is None else int(memory_limit / n_workers),
        silence_logs=logging.CRITICAL,
    )


def _client(address: Any) -> Any:
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}. Give an address like "
            f"tcp://HOST:8786, or {LOCAL!r} to start one."
        ) from error


def computed(
    backend: DaskBackend | DiskBackend, function: Callable[..., Result], *partitions: Iterable[Any]
) -> Partitions[Result]:
    """Apply `function` to matching partitions of Dask collections, running their graph once."""
    tasks = [dask.delayed(function, pure=False)(*group) for group in zip(*partitions, strict=True)]
    if isinstance(backend, DaskBackend):
        futures = backend.client.compute([dask.delayed(_Sized)(task) for task in tasks])
        return Partitions(backend, futures)
    sink, handles = backend.sink(), {}

    def keep(index: int, partition: Result) -> None:
        handles[index] = sink(partition)

    stores = [dask.delayed(keep, name="keep", pure=False)(*pair) for pair in enumerate(tasks)]
    dask.compute(*stores, scheduler="threads")
    return Partitions(backend, [handles[index] for index in range(len(tasks))])


def by_rows(data: Any) -> Any:
    """Convert to a Dask array whose chunks hold whole rows."""
    # X and y are computed apart, and only a shuffle by tasks gives its rows the same order twice.
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        array = data.to_dask_array() if hasattr(data, "to_dask_array") else dask.array.asarray(data)
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _has_unordered_shuffle(data: Any) -> bool:
    steps = data.expr.walk() if hasattr(data, "to_dask_array") else ()
    methods = (arg for step in steps for arg in step.operands if isinstance(arg, str))
    return any(arg in ("disk", "p2p") for arg in methods)


def row_partitions(*collections: Any) -> list[list[Any]]:
    """Return the chunks of each collection, split at the same rows as the first one's."""
    if any(map(_has_unordered_shuffle, collections)):
        collections = dask.persist(*collections)
    arrays = list(map(by_rows, collections))
    if not all(np.array_equal(a.chunks[0], arrays[0].chunks[0], equal_nan=True) for a in arrays):
        arrays = [a.copy().compute_chunk_sizes() if np.isnan(a.shape[0]) else a for a in arrays]
        if len(lengths := {len(array) for array in arrays}) > 1:
            raise InputError(f"The inputs have inconsistent numbers of samples: {sorted(lengths)}.")
        arrays = [array.rechunk({0: arrays[0].chunks[0]}) for array in arrays]
    return [array.to_delayed().ravel().tolist() for array in arrays]
