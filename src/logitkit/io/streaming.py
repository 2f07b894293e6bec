"""Read CSV and Parquet files in chunks of rows, and estimate the memory that a file needs."""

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
from logitkit.io.formats import GZIP, TEXT, format_of, open_file, reporting_read_errors
from logitkit.io.frames import ArrowTable
from logitkit.options import ReadOptions

ChunkReader = Callable[[], Table]  # It holds no rows, so it is cheap to send to a worker.

_HEAD_BYTES = 2**18
_MIN_ROWS = 512
# The design matrix can be many times as wide as the columns that it is built from.
_MIN_ROW_BYTES = 160
# An in-memory fit or prediction takes about this many bytes per cell, plus this many per row.
_CELL_BYTES, _ROW_BYTES = 24, 100
_NUMERIC_TYPES = "int", "uint", "float", "double"
_UTF_16 = b"\xff\xfe", b"\xfe\xff"
_MAX_RECORD_BYTES = 2**25
_QUOTE = b'"'


def open_data_file(path: Path, options: ReadOptions) -> "DataFile":
    with reading(path), expanded(path).open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_zipped := head.startswith(GZIP):
        with _stream(path, True, None) as (read, _):
            head = read(_HEAD_BYTES)
    kind = format_of(head, options) if options.sheet is None else None
    if kind == TEXT:
        return TextFile(path, options, is_zipped, head)
    return (ParquetFile if kind == "Parquet" and not is_zipped else DataFile)(path, options)


def _chunk_rows(partition_bytes: float, row_bytes: float) -> int:
    return max(int(partition_bytes / max(row_bytes, _MIN_ROW_BYTES)), _MIN_ROWS)


class DataFile:
    """A data file. This base class serves the formats that cannot be read in chunks."""

    can_stream = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = expanded(path).absolute()
        self._options = options
        self.name, self.size = str(path), self.path.stat().st_size
        self.notes: list[str] = []  # Guesses made while reading.

    def memory_estimate(self) -> float:
        """Estimate the bytes needed to work on the whole file in memory."""
        return 8 * self.size

    def header_table(self) -> Table:
        """Return a table with the file's columns, and perhaps no rows."""
        return open_file(self.path, self._options)

    def chunks(self, names: Sequence[str], partition_bytes: float) -> Iterator[tuple[Table, float]]:
        """Yield each chunk of rows, and the fraction of the file read so far."""
        yield self.header_table(), 1.0

    def chunk_readers(self, names: Sequence[str], partition_bytes: float) -> Iterator[ChunkReader]:
        yield partial(open_file, self.path, self._options)


class ParquetFile(DataFile):
    can_stream = True

    def memory_estimate(self) -> float:
        with self._opened(()) as (file, _):
            n_rows, schema = file.metadata.num_rows, file.schema_arrow
            row_bytes = 8.0 * len(schema)
            if not all(str(dtype).startswith(_NUMERIC_TYPES) for dtype in schema.types):
                row_bytes = _row_bytes(file, schema.names)
        return 2 * self.size + n_rows * (_CELL_BYTES / 8 * row_bytes + _ROW_BYTES)

    def header_table(self) -> Table:
        with self._opened(()) as (file, _):
            return ArrowTable(file.schema_arrow.empty_table(), self._options)

    def chunks(self, names: Sequence[str], partition_bytes: float) -> Iterator[tuple[Table, float]]:
        import pyarrow

        with self._opened(names) as (file, columns):
            n_rows, done = file.metadata.num_rows, 0
            step = _chunk_rows(partition_bytes, _row_bytes(file, columns))
            for batch in file.iter_batches(step, columns=columns):
                done += len(batch)
                yield ArrowTable(pyarrow.table(batch), self._options), done / n_rows
        if not n_rows:
            yield self.header_table(), 1.0

    def chunk_readers(self, names: Sequence[str], partition_bytes: float) -> Iterator[ChunkReader]:
        with self._opened(names) as (file, columns):
            n_groups = file.num_row_groups
            n_rows = max(file.metadata.num_rows, 1)
            step = _chunk_rows(partition_bytes, _row_bytes(file, columns)) * n_groups // n_rows or 1
        for start in range(0, n_groups or 1, step):
            yield partial(self._row_groups, range(start, min(start + step, n_groups)), names)

    def _row_groups(self, groups: range, names: Sequence[str]) -> Table:
        with self._opened(names) as (file, columns):
            rows = file.read_row_groups(groups, columns, use_threads=False)
            return ArrowTable(rows, self._options)

    @contextmanager
    def _opened(self, names: Sequence[str]) -> Iterator[tuple[Any, list[str]]]:
        """Open with a buffer, so that Arrow reads a page at a time however large a row group is."""
        from pyarrow import parquet

        with (
            reporting_read_errors(self.name, "Parquet"),
            parquet.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file,
        ):
            written = file.schema_arrow.names
            known = column_names(written)
            indices = column_indices([name for name in names if name in known], known)
            yield file, [written[index] for index in indices] or written[:1]


def _row_bytes(file: Any, columns: list[str]) -> float:
    """Estimate a row's size by reading a few, since Parquet stores repeated text only once."""
    groups = sorted({0, file.num_row_groups // 2, file.num_row_groups - 1})
    firsts = (
        next(file.iter_batches(_MIN_ROWS, [group], columns), None)
        for group in (groups if file.num_row_groups else ())
    )
    sizes = (rows.nbytes / len(rows) for rows in firsts if rows)
    return 8 * len(columns) + max(max(sizes, default=0) - 8 * len(columns), 0) * 2


class _Chunk(NamedTuple):
    content: bytes
    start: int
    lines_before: int
    encoding: str | None
    fraction: float


class TextFile(DataFile):
    can_stream = True

    def __init__(self, path: Path, options: ReadOptions, is_zipped: bool, head: bytes) -> None:
        super().__init__(path, options)
        # Other encodings can be split as bytes, since their line ends are those of ASCII.
        self._source_encoding = options.encoding or ("utf_16" if head.startswith(_UTF_16) else None)
        self._is_zipped = is_zipped
        self._n_lines = head.count(b"\n") + 1
        self._n_cells = self._n_lines + max(map(head.count, f"{DELIMITERS} ".encode()))
        self._head_bytes = len(head) + 1

    def memory_estimate(self) -> float:
        with _stream(self.path, self._is_zipped, None) as (read, tell):
            size = self.size * len(read(4 * _HEAD_BYTES)) / max(tell(), 1)
        in_head = _CELL_BYTES * self._n_cells + _ROW_BYTES * self._n_lines
        return size * (3 + in_head / self._head_bytes)

    def header_table(self) -> DelimitedTable:
        first = next(self._raw_chunks(_HEAD_BYTES, ","))  # The head needs no exact end.
        return DelimitedTable(first.content, self.name, replace(self._options, encoding=None))

    def chunks(self, names: Sequence[str], partition_bytes: float) -> Iterator[tuple[Table, float]]:
        header = self.header_table()
        for chunk in self._raw_chunks(self._chunk_bytes(partition_bytes), header.delimiter):
            table = header.with_chunk(chunk.content, chunk.lines_before, chunk.encoding)
            yield table, chunk.fraction

    def chunk_readers(self, names: Sequence[str], partition_bytes: float) -> Iterator[ChunkReader]:
        if self._is_zipped or self._source_encoding:  # A worker could not seek to its chunk.
            yield from super().chunk_readers(names, partition_bytes)
            return
        header = self.header_table().with_chunk(b"", 0, None)
        for chunk in self._raw_chunks(self._chunk_bytes(partition_bytes), header.delimiter):
            yield partial(self._read_chunk, header, chunk._replace(content=b""), len(chunk.content))

    def _read_chunk(self, header: DelimitedTable, chunk: _Chunk, length: int) -> Table:
        with reading(self.path), self.path.open("rb") as file:
            file.seek(chunk.start)
            return header.with_chunk(file.read(length), chunk.lines_before, chunk.encoding)

    def _chunk_bytes(self, partition_bytes: float) -> int:
        row_bytes = (self._head_bytes + 12 * self._n_cells) / self._n_lines
        return _chunk_rows(partition_bytes, row_bytes) * self._head_bytes // self._n_lines + 1

    def _raw_chunks(self, size: int, delimiter: str) -> Iterator[_Chunk]:
        """Yield chunks. The encoding is guessed once, from the first chunk that is not ASCII."""
        start, lines, encoding = 0, 0, None
        with _stream(self.path, self._is_zipped, self._source_encoding) as (read, tell):
            for content in whole_records(read, size, delimiter.encode(), self.name):
                if encoding is None and not content.isascii():
                    encoding = as_utf8(content, self.name, None)[1] or "utf-8"
                if (guess := self._source_encoding or encoding) not in (None, "utf-8"):
                    self.notes = [f"The file was read as {guess}."]
                yield _Chunk(content, start, lines, encoding, tell() / max(self.size, 1))
                start += len(content)
                lines += content.count(b"\n") or content.count(b"\r")


@contextmanager
def _stream(
    path: Path, is_zipped: bool, encoding: str | None
) -> Iterator[tuple[Callable[[int], bytes], Callable[[], int]]]:
    """Yield a read function, which gives UTF-8 if `encoding` is set, and a tell function."""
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
            with reporting_read_errors(str(path), "gzip"):
                raise error
        except (UnicodeError, LookupError) as error:
            raise InputError(f"Cannot read {path} as {encoding}: {error}.") from error


def whole_records(
    read: Callable[[int], bytes], size: int, delimiter: bytes, name: str
) -> Iterator[bytes]:
    """Yield at least one chunk of about `size` bytes, each ending at the end of a record."""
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
    """Return the offset just past the last complete record, or 0 if there is none."""
    newline = b"\n" if b"\n" in content else b"\r"
    end = content.rfind(newline, 0, -1) + 1
    if _QUOTE not in content:
        return end
    characters = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(characters == ord(_QUOTE))
    before_opening = characters[quotes[::2][quotes[::2] > 0] - 1].tobytes()
    if before_opening.translate(None, delimiter + newline + _QUOTE):
        return _last_record_end_by_cells(content, end, delimiter, newline)
    while (n_before := quotes.searchsorted(end)) % 2:
        end = content.rfind(newline, 0, quotes[n_before - 1]) + 1
    return end


def _last_record_end_by_cells(content: bytes, end: int, delimiter: bytes, newline: bytes) -> int:
    """Parse cell by cell. This is slow, but handles quotes that are text, as in 5" disk."""
    delimiter = re.escape(delimiter)
    cell = rb'(?: *"(?:[^"]++|"")*+"|(?! *"))[^%s%s]*+' % (delimiter, newline)
    records = re.compile(b"(?:(?:%s%s)*+%s%s)*+" % (cell, delimiter, cell, newline))
    return records.match(content, 0, end).end()  # type: ignore[union-attr]
