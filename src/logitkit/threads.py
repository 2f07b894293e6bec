"""Our own threads over blocks, with BLAS held to one thread so that the two do not compete."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

from logitkit.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_is_worker = ContextVar("is_worker", default=False)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """The limit is process-wide, and only the thread that set it can lift it.

    So the first of concurrent fits owns it, and the others share it for as long as that one runs.
    """

    def __init__(self) -> None:
        self._limit = ExitStack()
        self.reset()

    def reset(self) -> None:
        self._limit.close()
        self._lock = threading.Lock()
        self._allowed = 0

    @contextmanager
    def held(self) -> Iterator[int]:
        """Yield the threads that BLAS was allowed: the budget that joblib or the user has set."""
        with self._lock:
            if is_owner := not self._allowed:
                threads = [library["num_threads"] for library in _blas().info()]
                self._limit.enter_context(_blas().limit(limits=1))
                self._allowed = min(threads, default=os.cpu_count() or 1)
            allowed = self._allowed
        try:
            yield allowed
        finally:
            if is_owner:
                with self._lock:
                    self._limit.close()
                    self._allowed = 0


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.reset)


@cache
def _warm_allocator() -> None:
    """glibc keeps freed memory only up to twice the largest allocation that it has seen freed.

    Without this, the temporaries of each block go back to the system and are faulted in again.
    """
    np.empty(2**24, dtype=np.uint8)


@contextmanager
def worker_threads(limit: int | None = None) -> Iterator[None]:
    """Let `in_parallel` use threads inside this block. No thread outlives it."""
    if _pool.get() is not None or _is_worker.get():
        yield
        return
    _warm_allocator()
    with _serial_blas.held() as allowed, ThreadPoolExecutor(limit or allowed) as pool:
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map in order, on the worker threads where there are any."""
    pool = _pool.get()
    if pool is None:
        return map(function, items)
    context = copy_context()  # Carries NumPy's error state.
    context.run(_pool.set, None)  # A worker that waited for its own pool could deadlock.
    context.run(_is_worker.set, True)
    return pool.map(lambda item: context.copy().run(function, item), items)


def a_few_at_a_time(
    function: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[Result]:
    """As `in_parallel`, but no more than `most` items are taken ahead of the results used."""
    started = deque[Iterator[Result]]()
    for item in items:
        started.append(in_parallel(function, [item]))
        if len(started) == most:
            yield from started.popleft()
    while started:
        yield from started.popleft()


def map_rows(function: Callable[[slice], Floats], n_rows: int, block_rows: int) -> Floats:
    """Stack the rows that `function` makes from each block, on threads if there are several."""
    with np.errstate(all="ignore"):
        first = function(slice(0, block_rows))
        if n_rows <= block_rows:
            return np.ascontiguousarray(first)
        result = np.empty((n_rows, *first.shape[1:]))
        result[:block_rows] = first

        def fill(start: int) -> None:
            result[start : start + block_rows] = function(slice(start, start + block_rows))

        with worker_threads():
            list(in_parallel(fill, range(block_rows, n_rows, block_rows)))
        return result
