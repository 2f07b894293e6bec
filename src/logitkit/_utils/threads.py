"""A thread pool for blocks of rows, with BLAS limited to one thread so the two do not compete."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np

from logitkit._utils.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)
_is_worker = ContextVar("is_worker", default=False)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Limit BLAS to one thread. The limit is process-wide, and only its setter can lift it.

    So the first of several concurrent fits owns the limit, and the others share it while it runs.
    """

    def __init__(self) -> None:
        self._limit = ExitStack()
        self.reset()

    def reset(self) -> None:
        self._limit.close()
        self._lock = threading.Lock()
        self._allowed = 0

    @contextmanager
    def limited(self) -> Iterator[int]:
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
    """Allocate and free a large array, so that glibc reuses the memory of later temporaries.

    It keeps freed memory only up to twice the largest block freed, and the rest is faulted in anew.
    """
    np.empty(2**24, dtype=np.uint8)


@contextmanager
def worker_threads(limit: int | None = None) -> Iterator[None]:
    """Let `in_parallel` use threads inside this block. No thread outlives it.

    Enter it once for a whole job, since BLAS threads busy-wait for a while after a threaded call.
    """
    if _pool.get() is not None or _is_worker.get():
        yield
        return
    _warm_allocator()
    with _serial_blas.limited() as allowed, ThreadPoolExecutor(limit or allowed) as pool:
        token = _pool.set((pool, limit or allowed))
        try:
            yield
        finally:
            _pool.reset(token)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map in order, on the worker threads where there are any."""
    if (workers := _pool.get()) is None:
        return map(function, items)
    pool, n_threads = workers
    tasks = _Tasks(function, list(items))
    # The caller works too. Were it only to wake the others, two might be put on one core.
    for _ in range(min(n_threads - 1, len(tasks.waiting))):
        pool.submit(tasks.run_all)
    return tasks.results()


class _Tasks(Generic[Item, Result]):
    def __init__(self, function: Callable[[Item], Result], items: list[Item]) -> None:
        self._function = function
        self._futures = deque(Future[Result]() for _ in items)
        self.waiting = deque(zip(items, self._futures, strict=True))
        self._context = copy_context()  # Carries NumPy's error state.
        self._context.run(_pool.set, None)  # A task that waited for its own pool could deadlock.
        self._context.run(_is_worker.set, True)

    def _run_next(self) -> bool:
        try:
            item, future = self.waiting.popleft()
        except IndexError:
            return False
        try:
            future.set_result(self._context.copy().run(self._function, item))
        except BaseException as error:  # It is raised in its turn, so later tasks are not needed.
            self.waiting.clear()
            future.set_exception(error)
        return True

    def run_all(self) -> None:
        while self._run_next():
            pass

    def results(self) -> Iterator[Result]:
        try:
            while self._futures:
                if self._futures[0].done() or not self._run_next():
                    yield self._futures.popleft().result()
        finally:
            self.waiting.clear()


def in_parallel_bounded(
    function: Callable[[Item], Result], items: Iterable[Item], max_ahead: int
) -> Iterator[Result]:
    """Like `in_parallel`, but read at most `max_ahead` items ahead of the results consumed."""
    started = deque[Iterator[Result]]()
    for item in items:
        started.append(in_parallel(function, [item]))
        if len(started) == max_ahead:
            yield from started.popleft()
    while started:
        yield from started.popleft()


def map_rows(function: Callable[[slice], Floats], n_rows: int, block_rows: int) -> Floats:
    """Stack the rows that `function` makes from each block, on threads if there are several."""
    is_one_block = n_rows <= block_rows
    with np.errstate(all="ignore"), nullcontext() if is_one_block else worker_threads():
        first = function(slice(0, block_rows))
        if is_one_block:
            return np.ascontiguousarray(first)
        result = np.empty((n_rows, *first.shape[1:]))
        result[:block_rows] = first

        def fill(start: int) -> None:
            result[start : start + block_rows] = function(slice(start, start + block_rows))

        list(in_parallel(fill, range(block_rows, n_rows, block_rows)))
        return result
