"""Open data in memory if it fits, and otherwise in partitions on disk or on a Dask cluster."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from logitkit._utils.arrays import is_dask
from logitkit._utils.errors import InputError
from logitkit._utils.files import expanded
from logitkit._utils.progress import announce
from logitkit._utils.threads import worker_threads
from logitkit.backends.disk import DiskBackend
from logitkit.columns.raw import Table
from logitkit.io.folders import find_files
from logitkit.io.formats import STANDARD_INPUT, is_in_memory, open_table
from logitkit.io.partitioned import DaskTable, FileTable, PartitionedTable
from logitkit.io.streaming import DataFile, open_data_file
from logitkit.options import ReadOptions

if TYPE_CHECKING:
    from logitkit.backends.distributed import DaskBackend

# The bytes of a memory limit that Python and the libraries use themselves.
_OVERHEAD = 250e6
# Larger partitions gain nothing, and spare memory lets the system cache the disk backend's files.
_MAX_BUDGET = 1e9
_SMALL_FILE_BYTES = 2**20
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@contextmanager
def open_data(
    data: Any, options: ReadOptions, need: str = "", growth: float = 1.0
) -> Iterator[Table | PartitionedTable]:
    """Open `data` as one table or as a partitioned table.

    `need` names the task, for error messages, if it requires all rows in memory. The task takes
    `growth` times the memory of a plain fit.
    """
    with ExitStack() as stack:
        table = _partitioned(data, options, need, growth, stack) or open_table(data, options)
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(worker_threads() if table.is_large else nullcontext())
        try:
            yield table
        except InputError:
            _check_unchanged(table)  # A file that changed would be the real cause.
            raise
        _check_unchanged(table)


@contextmanager
def open_whole(data: Any, options: ReadOptions, need: str) -> Iterator[Table]:
    with open_data(data, options, need) as table:
        assert isinstance(table, Table)
        yield table


def _check_unchanged(table: Table | PartitionedTable) -> None:
    if isinstance(table, FileTable):
        table.check_unchanged()


def _partitioned(
    data: Any, options: ReadOptions, need: str, growth: float, stack: ExitStack
) -> PartitionedTable | None:
    if isinstance(data, PartitionedTable | Table):
        return data if isinstance(data, PartitionedTable) else None
    if is_dask(data) and hasattr(data, "columns") and data.ndim == 2:
        _refuse_partitions(need, "a Dask frame is in parts. Give it a sample, or frame.compute()")
        announce("Reading the frame")
        return DaskTable(stack.enter_context(open_backend(options, for_dask=True)), data, options)
    is_path = isinstance(data, str | os.PathLike) and str(data) != STANDARD_INPUT
    entries = find_files(data) if is_path else []
    if not entries or not expanded(entries[0].path).is_file():
        if not is_path or expanded(data).exists():
            _reject_partition_options(data, options)
        return None
    is_requested = options.memory_limit is not None or options.scheduler is not None
    size = sum(expanded(entry.path).stat().st_size for entry in entries)
    if not is_requested and (need or size < _SMALL_FILE_BYTES):
        return None
    files = [open_data_file(entry.path, options) for entry in entries]
    if options.scheduler is None and not _must_stream(files, options.memory_limit, growth):
        return None
    _refuse_partitions(
        need,
        "a scheduler spreads them out. Remove it"
        if options.scheduler
        else f"{data} does not fit in memory_limit. Raise that, or use a sample",
    )
    announce(f"Reading {Path(data).name}")
    return FileTable(stack.enter_context(open_backend(options)), entries, files)


def _refuse_partitions(need: str, reason: str) -> None:
    if need:
        raise InputError(f"{need} needs all the rows in memory, and {reason}.")


def _reject_partition_options(data: Any, options: ReadOptions) -> None:
    if options.scheduler is not None:
        raise InputError("scheduler needs files or a Dask frame. Remove it, or give those.")
    if options.memory_limit is not None and not is_in_memory(data):
        kind = "A lazy frame" if isinstance(data, pl.LazyFrame) else "A stream"
        raise InputError(f"{kind} is read whole, so memory_limit cannot hold. Save it as a file.")


def _must_stream(files: list[DataFile], limit: float | None, growth: float) -> bool:
    estimates = [growth * file.memory_estimate() for file in files]
    budget = _available() / 2 if limit is None else _memory_budget(limit)
    for file, estimate in zip(files, estimates, strict=True):
        if not file.can_stream and estimate > budget:
            if limit is None:
                return False
            raise InputError(
                f"{file.name} is too large for memory_limit, and only CSV and Parquet files are "
                "read in parts. Convert it, or raise the limit."
            )
    return sum(estimates) > budget


def _memory_budget(limit: float) -> float:
    return max(limit - _OVERHEAD, limit / 4)


def _available() -> float:
    import psutil

    limits = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text("ascii")))
    return min(limits)


@contextmanager
def open_backend(
    options: ReadOptions, for_dask: bool = False
) -> "Iterator[DiskBackend | DaskBackend]":
    """Open the Dask cluster if there is one, and otherwise the disk backend."""
    with ExitStack() as stack:
        cluster = None
        if for_dask or options.scheduler is not None:
            from logitkit.backends.distributed import connected

            cluster = stack.enter_context(connected(options.scheduler, options.memory_limit))
        budget = min(_memory_budget(options.memory_limit or _available() / 2), _MAX_BUDGET)
        yield cluster or stack.enter_context(closing(DiskBackend(budget)))
