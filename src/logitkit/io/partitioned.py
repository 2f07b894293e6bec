"""A table that is too large for memory, or that lies on a cluster."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate, chain
from operator import add
from typing import TYPE_CHECKING, Any

from logitkit._utils.errors import InputError
from logitkit._utils.progress import Countdown
from logitkit.backends.disk import Spool
from logitkit.backends.partitions import Parts
from logitkit.columns.raw import HeldTable, Table, check_has_rows, column_indices, column_names
from logitkit.io.folders import Forms, Member, held, shared_names
from logitkit.io.frames import PandasTable
from logitkit.io.streaming import Piece, WholeFile
from logitkit.options import ReadOptions

if TYPE_CHECKING:
    from logitkit.backends.distributed import Cluster


class PartedTable:
    names: list[str]
    index_names: Sequence[str] = ()
    descriptions: Mapping[str, str] = {}
    hint, vectors, zero_based, is_large = "", None, None, True

    def __init__(self, keeper: "Spool | Cluster") -> None:
        self.keeper = keeper

    @property
    def notes(self) -> list[str]:
        return []

    def kept(
        self, names: Sequence[str], as_text: Collection[str], needs_rows: bool = False
    ) -> Parts[HeldTable]:
        """These columns, each of one type in all parts. No part is empty, unless all are."""
        parts, sizes = self._read(names, as_text).kept_unless_empty(lambda table: table.n_rows)
        if needs_rows:
            check_has_rows(sizes[0])
        (forms,) = parts.reduce(lambda table: [Forms.of(table)])
        if again := forms.partly_text().difference(as_text):
            del parts
            return self.kept(names, {*as_text, *again})
        starts = list(accumulate(sizes, initial=0))
        return parts.numbered().map(lambda pair: forms.aligned(pair[1], starts[pair[0]]))

    def once(self, names: Sequence[str], as_text: Collection[str]) -> Parts[HeldTable]:
        """For one pass, by code that takes numbers in any type."""
        return self.kept(names, as_text)

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Parts[HeldTable]:
        raise NotImplementedError


def parts_of(
    table: Table | PartedTable, names: Sequence[str], as_text: Collection[str]
) -> Parts[Table]:
    """For one pass over these columns."""
    if isinstance(table, Table):
        return Parts.of(table)
    return table.once(list(dict.fromkeys(names)), as_text)


class FileTable(PartedTable):
    def __init__(
        self, keeper: "Spool | Cluster", members: Sequence[Member], files: Sequence[WholeFile]
    ) -> None:
        super().__init__(keeper)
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

    def once(self, names: Sequence[str], as_text: Collection[str]) -> Parts[HeldTable]:
        if not isinstance(self.keeper, Spool):
            return self.kept(names, as_text)
        texts = [name for name in names if name in as_text]
        forms = reduce(
            add,
            (Forms.declared(held(f.outline(), texts, texts, m.constants)) for m, f in self._files),
        )
        return self._read(names, as_text).map(lambda part: forms.aligned(part, part.first_row))

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Parts[HeldTable]:
        if isinstance(self.keeper, Spool):
            return Parts(self.keeper, self._in_turn(names, as_text))
        pieces = [
            partial(_held_piece, piece, names, as_text, member)
            for member, file in self._files
            for piece in file.pieces(names, self.keeper.part_bytes)
        ]
        return Parts[Callable[[], HeldTable]](self.keeper, pieces).map(lambda read: read())

    def _in_turn(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[HeldTable]:
        countdown = Countdown()
        total = sum(file.size for _, file in self._files)
        first_row = done = 0
        for member, file in self._files:
            for table, share in file.tables(names, self.keeper.part_bytes):
                yield (part := held(table, names, as_text, member.constants)).from_row(first_row)
                first_row += part.n_rows
                countdown.reach((done + share * file.size) / total)
            done += file.size
        self.check_unchanged()


def _held_piece(
    piece: Piece, names: Sequence[str], as_text: Collection[str], member: Member
) -> HeldTable:
    return held(piece(), names, as_text, member.constants)


def _stamp(file: WholeFile) -> tuple[int, int] | None:
    try:
        status = file.path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class DaskTable(PartedTable):
    def __init__(self, keeper: "Spool | Cluster", frame: Any, options: ReadOptions) -> None:
        super().__init__(keeper)
        self._frame, self._options = frame, options
        self.names = column_names(frame.columns.tolist())

    def _read(self, names: Sequence[str], as_text: Collection[str]) -> Parts[HeldTable]:
        from logitkit.backends.distributed import computed

        options = self._options
        chosen = self._frame[[*self._frame.columns[column_indices(names, self.names) or [0]]]]
        return computed(
            self.keeper,
            lambda frame: held(PandasTable(frame, options), names, names, {}),
            chosen.to_delayed(),
        )
