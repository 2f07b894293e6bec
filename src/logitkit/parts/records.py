"""Cut delimited text into runs of whole records, whose quoted cells may hold line ends."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from logitkit.errors import InputError

_MAX_RECORD_BYTES = 2**25
_QUOTE = b'"'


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
