"""CSV and its relatives. Polars reads regular files; the csv module tidies or faults the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import islice

import polars as pl

from logitkit.data import number_text
from logitkit.data.cells import LARGE_CELLS, UNNAMED, Cells, Table, column_names
from logitkit.errors import InputError, counted
from logitkit.options import ReadOptions

_ENCODINGS = ["utf_16", "gb18030", "cp1252"]
DELIMITERS = ",;\t|"
_HEAD_ROWS = 50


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
        if not any(_filled(cells) for _, cells in head):
            raise InputError(f"{source} is empty. It needs a header and rows of data.")
        place = _header_place([cells for _, cells in head])
        if options.header_line is not None:
            if options.header_line > head[-1][0]:
                raise InputError(f"{source} has no line {options.header_line}. Lower header_line.")
            place = next(at for at, (line, _) in enumerate(head) if line >= options.header_line)
        self._header_lines, header = head[place]
        self.hint = (
            f" Line {self._header_lines} was taken as the header; header_line chooses another."
            if len(header) > 1
            else " No delimiter was found in the file. Set delimiter if it has one."
        )
        self._is_decimal_given = options.decimal is not None
        self.names = column_names(header)
        whole_rows = [cells for _, cells in head[place + 1 :] if len(cells) == len(header)]
        self._head = list(zip(*whole_rows, strict=True))
        self._decimal = options.decimal or number_text.decimal_mark(self._head, self.delimiter)

    def over(self, content: bytes, lines_before: int, encoding: str | None) -> "DelimitedTable":
        """A run of whole records from the file that this table is the head of."""
        run = copy(self)
        run._content = as_utf8(content, self._source, encoding)[0]
        run._lines_before = lines_before
        run._header_lines = max(self._header_lines - lines_before, 0)
        return run

    def read(self, names: Sequence[str], as_text: Collection[str] = ()) -> tuple[int, list[Cells]]:
        numbers = {
            name
            for name, cells in zip(self.names, self._head, strict=False)
            if name not in as_text and number_text.are_plain(cells, self._decimal)
        }
        is_padded = b'"' in self._content and f'{self.delimiter} "'.encode() in self._content
        frame = None if is_padded else self._parse(self._content, self._header_lines, numbers)
        if frame is None or not self._is_regular(frame):
            frame = self._parse(self._tidied(), 0, numbers)
            assert frame is not None
        return frame.height, [
            Cells(name, frame[name], False, self._decimal, self._is_decimal_given) for name in names
        ]

    def _parse(self, content: bytes, skipped_lines: int, numbers: set[str]) -> pl.DataFrame | None:
        schema = {name: pl.Float64() if name in numbers else pl.String() for name in self.names}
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
        """Polars pads short and blank lines with nulls. Counting delimiters tells if it did."""
        if frame.height and not frame[:, -1].has_nulls():
            return True
        above = "".join(islice(_lines(self._content), self._header_lines))
        found = self._content.count(self.delimiter.encode()) - above.count(self.delimiter)
        if b'"' in self._content:
            texts = (column for column in frame if column.dtype == pl.String)
            found -= sum(
                int(t.str.count_matches(self.delimiter, literal=True).sum()) for t in texts
            )
        return found == frame.height * (frame.width - 1) > 0

    def _tidied(self) -> bytes:
        """Rewrite the rows as plain CSV, without blank lines, or name the line that is broken."""
        width, tidy = len(self.names), io.StringIO()
        named = (place for place, name in enumerate(self.names) if not name.startswith(UNNAMED))
        needed = max(named, default=0) + 1
        writer = csv.writer(tidy, delimiter=self.delimiter)
        for line, cells in self._records(_lines(self._content), strict=True):
            if line <= self._header_lines or (1 < width != len(cells) and not _filled(cells)):
                continue
            if (width > 1 and len(cells) < needed) or _filled(cells[width:]):
                has_names = line == self._header_lines + 1 and len(cells) == width + 1
                hint = " If each row starts with its name, name that column too." * has_names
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
    """Also return the encoding, if it was another."""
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
        given = "\t" if given in ("tab", r"\t") else given
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InputError(f"delimiter must be one ASCII character or 'tab', not {given!r}.")
        return given
    sample = "".join(line[:2000] for line in lines[:20])
    present = [mark for mark in DELIMITERS if mark in sample] or [","]
    if len(present) > 1:
        from clevercsv import Detector

        dialect = Detector().detect(sample, delimiters=present)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    return present[0]


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _header_place(rows: list[list[str]]) -> int:
    """Skip blank lines and titles: rows that are mostly empty, or odd and set apart by a gap."""
    widths = Counter(len(row) for row in reversed(rows) if _filled(row))
    width = widths.most_common(1)[0][0]
    in_use = sum(1 for c in zip(*(r for r in rows if len(r) == width), strict=True) if _filled(c))
    for place, row in enumerate(rows[:-1]):
        filled = _filled(row)
        lacks_index_name = filled > 0 and filled == in_use - 1 and not row[0].strip()
        set_apart = len(row) != width and not _filled(rows[place + 1])
        if (2 * filled > in_use or lacks_index_name) and not set_apart:
            return place
    return len(rows) - 1
