"""A table that is too large for memory, or that lies on a cluster."""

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
from logitkit.io.folders import ColumnTypes, Member, held, shared_names
from logitkit.io.frames import PandasTable
from logitkit.io.streaming import ParsedFactor, WholeFile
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

    def kept(
        self, names: Sequence[str], as_text: Collection[str], needs_rows: bool = False
    ) -> Partitions[MemoryTable]:
        """These columns, each of one type in all parts. No part is empty, unless all are."""
        partitions, sizes = self._read(names, as_text).kept_unless_empty(lambda table: table.n_rows)
        if needs_rows:
            check_has_rows(sizes[0])
        (forms,) = partitions.reduce(lambda table: [ColumnTypes.of(table)])
        if again := forms.partly_text().difference(as_text):
            del partitions
            return self.kept(names, {*as_text, *again})
        starts = list(accumulate(sizes, initial=0))
        return partitions.numbered().map(lambda pair: forms.aligned(pair[1], starts[pair[0]]))

    def once(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        """For one pass, by code that takes numbers in any type."""
        return self.kept(names, as_text)

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        raise NotImplementedError


def partitions_of(
    table: Table | PartitionedTable, names: Sequence[str], as_text: Collection[str]
) -> Partitions[Table]:
    """For one pass over these columns."""
    if isinstance(table, Table):
        return Partitions.of(table)
    return table.once(list(dict.fromkeys(names)), as_text)


class FileTable(PartitionedTable):
    def __init__(
        self,
        backend: "DiskBackend | DaskBackend",
        members: Sequence[Member],
        files: Sequence[WholeFile],
    ) -> None:
        super().__init__(backend)
        self._files, self._stamps = list(zip(members, files, strict=True)), list(map(_stamp, files))
        first = files[0].outline()
        others = (file.outline().names for file in files[1:])
        self.names = shared_names(members, chain([first.names], others))
        self.index_names, self.descriptions, self.hint = (
            first.index_names,
            first.descriptions,
            first.hint,
        )

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for _, file in self._files for note in file.notes))

    def check_unchanged(self) -> None:
        for (_, file), stamp in zip(self._files, self._stamps, strict=True):
            if _stamp(file) != stamp:
                raise InputError(
                    f"{file.name} changed while it was in use. Try again once it is complete."
                )

    def once(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        if not isinstance(self.backend, DiskBackend):
            return self.kept(names, as_text)
        texts = [name for name in names if name in as_text]
        forms = reduce(
            add,
            (
                ColumnTypes.declared(held(f.outline(), texts, texts, m.constants))
                for m, f in self._files
            ),
        )
        return self._read(names, as_text).map(
            lambda partition: forms.aligned(partition, partition.first_row)
        )

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Partitions[MemoryTable]:
        if isinstance(self.backend, DiskBackend):
            return Partitions(self.backend, self._in_turn(names, as_text))
        pieces = [
            partial(_held_piece, piece, names, as_text, member)
            for member, file in self._files
            for piece in file.pieces(names, self.backend.partition_bytes)
        ]
        return Partitions[Callable[[], MemoryTable]](self.backend, pieces).map(lambda read: read())

    def _in_turn(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[MemoryTable]:
        countdown = Countdown()
        total = sum(file.size for _, file in self._files)
        first_row = done = 0
        for member, file in self._files:
            for table, share in file.tables(names, self.backend.partition_bytes):
                yield (partition := held(table, names, as_text, member.constants)).from_row(
                    first_row
                )
                first_row += partition.n_rows
                countdown.reach((done + share * file.size) / total)
            done += file.size
        self.check_unchanged()


def _held_piece(
    piece: ParsedFactor, names: Sequence[str], as_text: Collection[str], member: Member
) -> MemoryTable:
    return held(piece(), names, as_text, member.constants)


def _stamp(file: WholeFile) -> tuple[int, int] | None:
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
            lambda frame: held(PandasTable(frame, options), names, names, {}),
            chosen.to_delayed(),
        )
