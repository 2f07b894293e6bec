"""Tables that are read in partitions: files too large for memory, and Dask frames."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate, chain
from operator import add
from typing import TYPE_CHECKING, Any

from logitkit._utils.errors import InputError
from logitkit._utils.progress import Countdown
from logitkit.backends.disk import DiskBackend
from logitkit.backends.partitions import Partitions
from logitkit.columns.raw import MemoryTable, Table, check_has_rows, column_indices, column_names
from logitkit.io.folders import ColumnTypes, FileEntry, load_columns, shared_names
from logitkit.io.frames import PandasTable
from logitkit.io.streaming import ChunkReader, DataFile
from logitkit.options import ReadOptions

if TYPE_CHECKING:
    from logitkit.backends.distributed import DaskBackend


class PartitionedTable:
    names: list[str]
    index_names: Sequence[str] = ()
    descriptions: Mapping[str, str] = {}
    hint, vectors, zero_based, is_large = "", None, None, True

    def __init__(self, backend: "DiskBackend | DaskBackend") -> None:
        self.backend = backend

    @property
    def notes(self) -> list[str]:
        return []

    def read_and_store(
        self, names: Sequence[str], as_text: Collection[str], needs_rows: bool = False
    ) -> Partitions[MemoryTable]:
        """Read and store the columns with one dtype each, dropping empty partitions."""
        partitions, sizes = self._read(names, as_text).persisted_nonempty(
            lambda table: table.n_rows
        )
        if needs_rows:
            check_has_rows(sizes[0])
        (types,) = partitions.reduce(lambda table: [ColumnTypes.of(table)])
        if mixed := types.partly_text().difference(as_text):
            del partitions
            return self.read_and_store(names, {*as_text, *mixed})
        starts = list(accumulate(sizes, initial=0))
        return partitions.numbered().map(lambda pair: types.aligned(pair[1], starts[pair[0]]))

    def read_once(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        """Read the columns for a single pass, in which numeric dtypes may differ by partition."""
        return self.read_and_store(names, as_text)

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        raise NotImplementedError


def partitions_of(
    table: Table | PartitionedTable, names: Sequence[str], as_text: Collection[str]
) -> Partitions[Table]:
    """Return the partitions for a single pass over these columns."""
    if isinstance(table, Table):
        return Partitions.of(table)
    return table.read_once(list(dict.fromkeys(names)), as_text)


class FileTable(PartitionedTable):
    def __init__(
        self,
        backend: "DiskBackend | DaskBackend",
        entries: Sequence[FileEntry],
        files: Sequence[DataFile],
    ) -> None:
        super().__init__(backend)
        self._files, self._versions = (
            list(zip(entries, files, strict=True)),
            list(map(_size_and_mtime, files)),
        )
        first = files[0].header_table()
        others = (file.header_table().names for file in files[1:])
        self.names = shared_names(entries, chain([first.names], others))
        self.index_names, self.descriptions = first.index_names, first.descriptions
        self.hint = first.hint

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for _, file in self._files for note in file.notes))

    def check_unchanged(self) -> None:
        for (_, file), version in zip(self._files, self._versions, strict=True):
            if _size_and_mtime(file) != version:
                raise InputError(
                    f"{file.name} changed while it was in use. Try again once it is complete."
                )

    def read_once(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        if not isinstance(self.backend, DiskBackend):
            return self.read_and_store(names, as_text)
        texts = [name for name in names if name in as_text]
        headers = (
            load_columns(file.header_table(), texts, texts, m.constants) for m, file in self._files
        )
        types = reduce(add, map(ColumnTypes.declared, headers))
        return self._read(names, as_text).map(lambda table: types.aligned(table, table.first_row))

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        if isinstance(self.backend, DiskBackend):
            return Partitions(self.backend, self._read_in_order(names, as_text))
        readers = [
            partial(_load_chunk, reader, names, as_text, entry)
            for entry, file in self._files
            for reader in file.chunk_readers(names, self.backend.partition_bytes)
        ]
        return Partitions[Callable[[], MemoryTable]](self.backend, readers).map(lambda read: read())

    def _read_in_order(
        self, names: Sequence[str], as_text: Collection[str]
    ) -> Iterator[MemoryTable]:
        countdown = Countdown()
        total = sum(file.size for _, file in self._files)
        first_row = done = 0
        for entry, file in self._files:
            for table, fraction in file.chunks(names, self.backend.partition_bytes):
                partition = load_columns(table, names, as_text, entry.constants)
                yield partition.from_row(first_row)
                first_row += partition.n_rows
                countdown.reach((done + fraction * file.size) / total)
            done += file.size
        self.check_unchanged()


def _load_chunk(
    reader: ChunkReader, names: Sequence[str], as_text: Collection[str], entry: FileEntry
) -> MemoryTable:
    return load_columns(reader(), names, as_text, entry.constants)


def _size_and_mtime(file: DataFile) -> tuple[int, int] | None:
    try:
        status = file.path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class DaskTable(PartitionedTable):
    def __init__(
        self, backend: "DiskBackend | DaskBackend", frame: Any, options: ReadOptions
    ) -> None:
        super().__init__(backend)
        self._frame, self._options = frame, options
        self.names = column_names(frame.columns.tolist())

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        from logitkit.backends.distributed import computed

        options = self._options
        chosen = self._frame[[*self._frame.columns[column_indices(names, self.names) or [0]]]]
        return computed(
            self.backend,
            lambda frame: load_columns(PandasTable(frame, options), names, names, {}),
            chosen.to_delayed(),
        )
