"""Read a file a run of rows at a time."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from logitkit._utils.errors import InputError
from logitkit._utils.files import expanded, reading
from logitkit.columns.raw import Table, column_indices, column_names
from logitkit.io.delimited import DELIMITERS, DelimitedTable, as_utf8
from logitkit.io.formats import GZIP, TEXT, format_of, open_file, reporting_damage
from logitkit.io.frames import ArrowTable
from logitkit.options import ReadOptions

ParsedFactor = Callable[[], Table]  # It holds no rows, so it can be sent to a worker to read them.

_HEAD_BYTES = 2**18
_FEWEST_ROWS = 512
# Terms can be many times as wide as the columns that they are made from.
_NARROWEST_ROW = 160
# In memory, a fit or its scores take about this much for each cell, and for each row besides.
_CELL_BYTES, _ROW_BYTES = 24, 100
_NUMERIC_TYPES = "int", "uint", "float", "double"
_UTF_16 = b"\xff\xfe", b"\xfe\xff"
_MAX_RECORD_BYTES = 2**25
_QUOTE = b'"'


def open_partitioned(path: Path, options: ReadOptions) -> "WholeFile":
    with reading(path), expanded(path).open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_zipped := head.startswith(GZIP):
        with _stream(path, True, None) as (read, _):
            head = read(_HEAD_BYTES)
    kind = format_of(head, options) if options.sheet is None else None
    if kind == TEXT:
        return TextFile(path, options, is_zipped, head)
    return (ParquetFile if kind == "Parquet" and not is_zipped else WholeFile)(path, options)


def _rows_in(partition_bytes: float, row_bytes: float) -> int:
    return max(int(partition_bytes / max(row_bytes, _NARROWEST_ROW)), _FEWEST_ROWS)


class WholeFile:
    """A file of a format that has no parts."""

    can_stream = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = expanded(path).absolute()
        self._options = options
        self.name, self.size = str(path), self.path.stat().st_size
        self.notes: list[str] = []  # What is guessed while it is read.

    def footprint(self) -> float:
        """About the bytes that it takes to work on the file in memory."""
        return 8 * self.size

    def outline(self) -> Table:
        """A table with the file's columns, and perhaps no rows."""
        return open_file(self.path, self._options)

    def tables(self, names: Sequence[str], partition_bytes: float) -> Iterator[tuple[Table, float]]:
        """Yield each run of rows, and the share of the file that has been read."""
        yield self.outline(), 1.0

    def pieces(self, names: Sequence[str], partition_bytes: float) -> Iterator[ParsedFactor]:
        yield partial(open_file, self.path, self._options)


class ParquetFile(WholeFile):
    can_stream = True

    def footprint(self) -> float:
        with self._opened(()) as (file, _):
            n_rows, schema = file.metadata.num_rows, file.schema_arrow
            row_bytes = 8.0 * len(schema)
            if not all(str(own).startswith(_NUMERIC_TYPES) for own in schema.types):
                row_bytes = _row_bytes(file, schema.names)
        return 2 * self.size + n_rows * (_CELL_BYTES / 8 * row_bytes + _ROW_BYTES)

    def outline(self) -> Table:
        with self._opened(()) as (file, _):
            return ArrowTable(file.schema_arrow.empty_table(), self._options)

    def tables(self, names: Sequence[str], partition_bytes: float) -> Iterator[tuple[Table, float]]:
        import pyarrow

        with self._opened(names) as (file, columns):
            n_rows, done = file.metadata.num_rows, 0
            step = _rows_in(partition_bytes, _row_bytes(file, columns))
            for batch in file.iter_batches(step, columns=columns):
                done += len(batch)
                yield ArrowTable(pyarrow.table(batch), self._options), done / n_rows
        if not n_rows:
            yield self.outline(), 1.0

    def pieces(self, names: Sequence[str], partition_bytes: float) -> Iterator[ParsedFactor]:
        with self._opened(names) as (file, columns):
            n_groups = file.num_row_groups
            n_rows = max(file.metadata.num_rows, 1)
            step = _rows_in(partition_bytes, _row_bytes(file, columns)) * n_groups // n_rows or 1
        for start in range(0, n_groups or 1, step):
            yield partial(self._row_groups, range(start, min(start + step, n_groups)), names)

    def _row_groups(self, groups: range, names: Sequence[str]) -> Table:
        with self._opened(names) as (file, columns):
            rows = file.read_row_groups(groups, columns, use_threads=False)
            return ArrowTable(rows, self._options)

    @contextmanager
    def _opened(self, names: Sequence[str]) -> Iterator[tuple[Any, list[str]]]:
        """With a buffer, Arrow reads a page at a time, however large a row group is."""
        from pyarrow import parquet

        with (
            reporting_damage(self.name, "Parquet"),
            parquet.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file,
        ):
            written = file.schema_arrow.names
            known = column_names(written)
            indices = column_indices([name for name in names if name in known], known)
            yield file, [written[index] for index in indices] or written[:1]


def _row_bytes(file: Any, columns: list[str]) -> float:
    """Repeated text is stored once, so only reading some rows shows its size."""
    groups = sorted({0, file.num_row_groups // 2, file.num_row_groups - 1})
    firsts = (
        next(file.iter_batches(_FEWEST_ROWS, [group], columns), None)
        for group in (groups if file.num_row_groups else ())
    )
    sizes = (rows.nbytes / len(rows) for rows in firsts if rows)
    return 8 * len(columns) + max(max(sizes, default=0) - 8 * len(columns), 0) * 2


class _Run(NamedTuple):
    content: bytes
    start: int
    lines_before: int
    encoding: str | None
    share: float


class TextFile(WholeFile):
    can_stream = True

    def __init__(self, path: Path, options: ReadOptions, is_zipped: bool, head: bytes) -> None:
        super().__init__(path, options)
        # Other encodings are cut into runs as bytes, since their line ends are those of ASCII.
        self._recoded = options.encoding or ("utf_16" if head.startswith(_UTF_16) else None)
        self._is_zipped = is_zipped
        self._n_lines = head.count(b"\n") + 1
        self._n_cells = self._n_lines + max(map(head.count, f"{DELIMITERS} ".encode()))
        self._head_bytes = len(head) + 1

    def footprint(self) -> float:
        with _stream(self.path, self._is_zipped, None) as (read, tell):
            size = self.size * len(read(4 * _HEAD_BYTES)) / max(tell(), 1)
        in_head = _CELL_BYTES * self._n_cells + _ROW_BYTES * self._n_lines
        return size * (3 + in_head / self._head_bytes)

    def outline(self) -> DelimitedTable:
        first = next(self._runs(_HEAD_BYTES, ","))  # The head needs no exact end.
        return DelimitedTable(first.content, self.name, replace(self._options, encoding=None))

    def tables(self, names: Sequence[str], partition_bytes: float) -> Iterator[tuple[Table, float]]:
        layout = self.outline()
        for run in self._runs(self._run_bytes(partition_bytes), layout.delimiter):
            yield layout.over(run.content, run.lines_before, run.encoding), run.share

    def pieces(self, names: Sequence[str], partition_bytes: float) -> Iterator[ParsedFactor]:
        if self._is_zipped or self._recoded:  # A worker could not seek its run.
            yield from super().pieces(names, partition_bytes)
            return
        layout = self.outline().over(b"", 0, None)
        for run in self._runs(self._run_bytes(partition_bytes), layout.delimiter):
            yield partial(self._at, layout, run._replace(content=b""), len(run.content))

    def _at(self, layout: DelimitedTable, run: _Run, length: int) -> Table:
        with reading(self.path), self.path.open("rb") as file:
            file.seek(run.start)
            return layout.over(file.read(length), run.lines_before, run.encoding)

    def _run_bytes(self, partition_bytes: float) -> int:
        row_bytes = (self._head_bytes + 12 * self._n_cells) / self._n_lines
        return _rows_in(partition_bytes, row_bytes) * self._head_bytes // self._n_lines + 1

    def _runs(self, size: int, delimiter: str) -> Iterator[_Run]:
        """The encoding is guessed once, from the first run that is not ASCII."""
        start, lines, encoding = 0, 0, None
        with _stream(self.path, self._is_zipped, self._recoded) as (read, tell):
            for content in whole_records(read, size, delimiter.encode(), self.name):
                if encoding is None and not content.isascii():
                    encoding = as_utf8(content, self.name, None)[1] or "utf-8"
                if (guess := self._recoded or encoding) not in (None, "utf-8"):
                    self.notes = [f"The file was read as {guess}."]
                yield _Run(content, start, lines, encoding, tell() / max(self.size, 1))
                start += len(content)
                lines += content.count(b"\n") or content.count(b"\r")


@contextmanager
def _stream(
    path: Path, is_zipped: bool, encoding: str | None
) -> Iterator[tuple[Callable[[int], bytes], Callable[[], int]]]:
    """A function that reads on, as UTF-8 if there is an `encoding`, and one that tells how far."""
    with reading(path), ExitStack() as stack:
        raw = stack.enter_context(expanded(path).open("rb"))
        file: Any = stack.enter_context(gzip.GzipFile(fileobj=raw)) if is_zipped else raw
        try:
            if encoding is None:
                yield file.read, raw.tell
            else:
                text = stack.enter_context(io.TextIOWrapper(file, encoding, newline=""))
                yield lambda size: text.read(size).encode(), raw.tell
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            with reporting_damage(str(path), "gzip"):
                raise error
        except (UnicodeError, LookupError) as error:
            raise InputError(f"Cannot read {path} as {encoding}: {error}.") from error


def whole_records(
    read: Callable[[int], bytes], size: int, delimiter: bytes, name: str
) -> Iterator[bytes]:
    """There is at least one run."""
    content = read(size)
    while following := read(size):
        if end := _last_record_end(content, delimiter):
            yield content[:end]
        elif len(content) > max(_MAX_RECORD_BYTES, 2 * size):
            raise InputError(
                f"{name} has a row of over 32 MB, most likely from a quotation mark that is not "
                f"closed. It starts with {content[:40].decode(errors='replace')!r}."
            )
        content = content[end:] + following
    yield content


def _last_record_end(content: bytes, delimiter: bytes) -> int:
    """Zero if there is none."""
    mark = b"\n" if b"\n" in content else b"\r"
    end = content.rfind(mark, 0, -1) + 1
    if _QUOTE not in content:
        return end
    characters = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(characters == ord(_QUOTE))
    before_opening = characters[quotes[::2][quotes[::2] > 0] - 1].tobytes()
    if before_opening.translate(None, delimiter + mark + _QUOTE):
        return _by_cells(content, end, delimiter, mark)
    while (n_before := quotes.searchsorted(end)) % 2:
        end = content.rfind(mark, 0, quotes[n_before - 1]) + 1
    return end


def _by_cells(content: bytes, end: int, delimiter: bytes, mark: bytes) -> int:
    """The slow way, where quotes cannot be counted because some are text, as in 5" disk."""
    delimiter = re.escape(delimiter)
    cell = rb'(?: *"(?:[^"]++|"")*+"|(?! *"))[^%s%s]*+' % (delimiter, mark)
    records = re.compile(b"(?:(?:%s%s)*+%s%s)*+" % (cell, delimiter, cell, mark))
    return records.match(content, 0, end).end()  # type: ignore[union-attr]
