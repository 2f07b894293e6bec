"""Read CSV and other delimited text, inferring the encoding, delimiter and header.

Polars parses regular files. The slower csv module cleans up the rest, or finds the broken line.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import islice

import numpy as np
import polars as pl

from logitkit._utils.errors import InputError, counted
from logitkit.columns import number_text
from logitkit.columns.raw import (
    LARGE_CELLS,
    UNNAMED,
    RawColumn,
    Table,
    column_indices,
    column_names,
)
from logitkit.io import headers
from logitkit.io.headers import n_nonblank
from logitkit.options import ReadOptions

_ENCODINGS = ["utf_16", "gb18030", "cp1252"]
DELIMITERS = ",;\t|"
_HEAD_ROWS = 50
_EDGE_SPACES = re.compile(r"^ +| +(?=\r?$)")
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+')
_NAMED_DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " "}
_SCAN_BYTES = 2**17  # A block of this size stays in the CPU cache.


class DelimitedTable(Table):
    def __init__(self, content: bytes, source: str, options: ReadOptions) -> None:
        self._source = source
        self.is_large = len(content) > 5 * LARGE_CELLS
        self._content, encoding = as_utf8(content, source, options.encoding)
        self.notes = [f"The file was read as {encoding}."] if encoding else []
        lines = list(islice(_lines(self._content), 2 * _HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise InputError(f"{source} is not a text file. Save it as CSV or Parquet.")
        self.delimiter = _delimiter(lines, options.delimiter)
        self._lines_before = 0

        head = list(islice(self._records(_lines(self._content), strict=False), _HEAD_ROWS))
        if not any(n_nonblank(cells) for _, cells in head):
            raise InputError(f"{source} is empty. It needs a header and rows of data.")
        rows = self._read_header(head, options)
        if len(self.names) == 1:
            self.hint = " No delimiter was found in the file. Set delimiter if it has one."
        self._is_decimal_given = options.decimal is not None
        self._head = list(zip(*(row for row in rows if len(row) == len(self.names)), strict=True))
        self._decimal = options.decimal or number_text.decimal_mark(self._head, self.delimiter)

    def _read_header(
        self, head: list[tuple[int, list[str]]], options: ReadOptions
    ) -> list[list[str]]:
        """Set the column names and the number of header lines. Return the data rows in `head`."""
        rows = [cells for _, cells in head]
        first = headers.first_table_row(rows)
        if options.header_line is not None:
            if options.header_line > head[-1][0]:
                raise InputError(
                    f"{self._source} has no line {options.header_line}. Lower header_line."
                )
            first = next(i for i, (line, _) in enumerate(head) if line >= options.header_line)
        header, rest = rows[first], rows[first + 1 :]
        is_given = options.header is not None or options.header_line is not None
        if options.header is False or (not is_given and headers.is_data(header, rest)):
            # If there is no header, an apparent title is a data row with many missing values.
            is_row = [len(row) == len(header) and n_nonblank(row) > 0 for row in rows[:first]]
            first = [*is_row, True].index(True)
            self._header_lines = head[first - 1][0] if first else 0
            self.names = [f"column_{number + 1}" for number in range(len(header))]
            self.hint = " The first line was taken as data. If it holds names, set header=True."
            return rows[first:]
        self._header_lines = head[first][0]
        self.hint = (
            f" Line {self._header_lines} was taken as the header; header_line chooses another, "
            "and header=False none."
        )
        if headers.lacks_row_names_cell(header, rest):
            header = ["", *header]
            self.notes.append("Each row has one cell more than the header: first, its name.")
        self.names = column_names(header)
        return rest

    def with_chunk(
        self, content: bytes, lines_before: int, encoding: str | None
    ) -> "DelimitedTable":
        """Return a table for one chunk of whole records, with this table's header and dialect."""
        chunk = copy(self)
        chunk._content = as_utf8(content, self._source, encoding)[0]
        chunk._lines_before = lines_before
        chunk._header_lines = max(self._header_lines - lines_before, 0)
        return chunk

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        indices = column_indices(names, self.names)
        numbers = {
            index
            for index, cells in enumerate(self._head)
            if self.names[index] not in as_text and number_text.are_plain(cells, self._decimal)
        }
        # Parsing as float would lose leading zeros, which show that a column holds codes.
        integers = {i for i in numbers.intersection(indices) if _could_be_codes(self._head[i])}
        has_zeros = integers and _has_leading_zero(self._content, self.delimiter)
        maybe_codes = integers if has_zeros else set()
        is_padded = b'"' in self._content and f'{self.delimiter} "'.encode() in self._content
        numbers -= maybe_codes
        frame = None if is_padded else self._parse(self._content, self._header_lines, numbers)
        if frame is None or not self._is_regular(frame):
            frame = self._parse(self._as_plain_csv(), 0, numbers)
            assert frame is not None
        columns = []
        for name, index in zip(names, indices, strict=True):
            raw = RawColumn(name, frame[str(index)], False, self._decimal, self._is_decimal_given)
            columns.append(number_text.as_numbers_if_plain(raw) if index in maybe_codes else raw)
        return frame.height, columns

    def _parse(self, content: bytes, skipped_lines: int, numbers: set[int]) -> pl.DataFrame | None:
        width = len(self.names)
        schema = {str(i): pl.Float64() if i in numbers else pl.String() for i in range(width)}
        try:
            return pl.read_csv(
                content,
                has_header=False,
                separator=self.delimiter,
                skip_lines=skipped_lines,
                schema=schema,
                raise_if_empty=False,
            )
        except pl.exceptions.PolarsError:
            return self._parse(content, skipped_lines, set()) if numbers else None

    def _is_regular(self, frame: pl.DataFrame) -> bool:
        """Count delimiters to check that Polars did not pad short or blank lines with nulls."""
        if frame.height and not frame[:, -1].has_nulls():
            return True
        above = "".join(islice(_lines(self._content), self._header_lines))
        delimiter = self.delimiter
        count = self._content.count(delimiter.encode()) - above.count(delimiter)
        if b'"' in self._content:
            texts = (column for column in frame if column.dtype == pl.String)
            count -= sum(int(t.str.count_matches(delimiter, literal=True).sum()) for t in texts)
        return count == frame.height * (frame.width - 1) > 0

    def _as_plain_csv(self) -> bytes:
        """Rewrite the rows as plain CSV without blank lines, or report the line that is broken."""
        width, tidy = len(self.names), io.StringIO()
        named = (index for index, name in enumerate(self.names) if not name.startswith(UNNAMED))
        needed = max(named, default=0) + 1
        writer = csv.writer(tidy, delimiter=self.delimiter)
        for line, cells in self._records(_lines(self._content), strict=True):
            if line <= self._header_lines or (1 < width != len(cells) and not n_nonblank(cells)):
                continue
            if (width > 1 and len(cells) < needed) or n_nonblank(cells[width:]):
                is_long = len(cells) > width
                hint = " If it holds a remark in a column with no name, name that." * is_long
                raise InputError(
                    f"{self._name_line(line)} has {counted(len(cells), 'cell')}, but the "
                    f"header has {width}. Mend or remove that line, and put quotes around any "
                    f"cell that holds {self.delimiter!r}.{hint}"
                )
            writer.writerow(cells[:width] + [""] * (width - len(cells)))
        return tidy.getvalue().encode()

    def _records(self, lines: Iterator[str], strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of each record's last line, and its cells."""
        after_quote = re.compile(f'" +(?={re.escape(self.delimiter)}|\r?$)')
        unpadded = (after_quote.sub('"', line) if '" ' in line else line for line in lines)
        if self.delimiter == " ":
            unpadded = (_EDGE_SPACES.sub("", line) for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), min(len(self._content), 2**31 - 1)))
        reader = csv.reader(
            unpadded, delimiter=self.delimiter, skipinitialspace=True, strict=strict
        )
        line = 0
        try:
            for cells in reader:
                yield (line := reader.line_num), cells
        except csv.Error as error:
            raise InputError(
                f"{self._name_line(line + 1)} has a quotation mark that is not closed "
                f'where its cell ends ({error}). Close it, and double any " inside a quoted cell.'
            ) from error

    def _name_line(self, line: int) -> str:
        return f"Line {self._lines_before + line:,} of {self._source}"


def as_utf8(content: bytes, source: str, encoding: str | None) -> tuple[bytes, str | None]:
    """Return the content as UTF-8, and its original encoding if one was given or guessed."""
    try:
        if encoding is None and content.isascii():
            return content, None
        return content.decode(encoding or "utf-8").lstrip("\ufeff").encode(), encoding
    except (UnicodeError, LookupError) as error:
        if encoding is not None:
            raise InputError(f"Cannot read {source} as {encoding}: {error}.") from error
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(
            f"{source} is not text in a known encoding. Save it as UTF-8 CSV or Parquet, or set "
            "encoding."
        )
    return match.output(), match.encoding


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _delimiter(lines: list[str], given: str | None) -> str:
    if given is not None:
        given = _NAMED_DELIMITERS.get(given, given)
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InputError(f"delimiter must be one ASCII character or 'tab', not {given!r}.")
        return given
    sample = "".join(line[:2000] for line in lines[:20])
    present = [mark for mark in DELIMITERS if mark in sample] or [","]
    nonblank = [line for line in lines if line.strip()]
    has_delimiter = any(2 * sum(m in line for line in nonblank) >= len(nonblank) for m in present)
    is_from_r = bool(nonblank) and _SPACED_NAMES.fullmatch(nonblank[0].strip()) is not None
    has_spaces = bool(nonblank) and all(" " in line.strip() for line in nonblank)
    if (is_from_r or not has_delimiter) and has_spaces:
        return " "
    if len(present) > 1:
        from clevercsv import Detector

        dialect = Detector().detect(sample, delimiters=present)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    return present[0]


def _could_be_codes(cells: Sequence[str]) -> bool:
    return "".join(cells).isdecimal() and not set(cells) <= {"", "0", "1"}


def _has_leading_zero(content: bytes, delimiter: str) -> bool:
    """Return whether any cell starts like 007, other than a date or a time."""
    characters, separators = np.frombuffer(content, np.uint8), list(f'{delimiter}\r\n "'.encode())
    if re.match(rb"0[0-9]", content):
        return True
    for start in range(0, len(characters), _SCAN_BYTES):
        block = characters[start : start + _SCAN_BYTES + 2]
        # The uint8 subtraction wraps around below "-", so only "-./" and digits are excluded.
        starts = (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)
        starts &= block[:-2] - ord("-") > 13
        if starts.any():
            true_positives = start + np.flatnonzero(starts)
            is_integer = ~np.isin(characters.take(true_positives + 3, mode="clip"), list(b"-./:"))
            if (is_integer & np.isin(characters[true_positives], separators)).any():
                return True
    return False
