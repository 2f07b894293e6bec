"""Find the header among the first rows of a text file, or find that it has none."""

from collections import Counter
from collections.abc import Sequence

from logitkit.columns import number_text
from logitkit.columns.types import is_date

Row = Sequence[str]


def n_nonblank(cells: Row) -> int:
    return sum(1 for cell in cells if cell.strip())


def first_table_row(rows: Sequence[Row]) -> int:
    """Skip blank lines and titles: rows mostly empty, or of odd width above a blank line."""
    widths = Counter(len(row) for row in reversed(rows) if n_nonblank(row))
    width = widths.most_common(1)[0][0]
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    in_use = sum(1 for column in columns if n_nonblank(column))
    for index, row in enumerate(rows[:-1]):
        filled = n_nonblank(row)
        lacks_index_name = 0 < filled == in_use - 1 and (not row[0].strip() or 1 < len(row) < width)
        set_apart = len(row) != width and not n_nonblank(rows[index + 1])
        if (2 * filled > in_use or lacks_index_name) and not set_apart:
            return index
    return len(rows) - 1


def is_data(first: Row, rest: Sequence[Row]) -> bool:
    """Return whether the first row clearly resembles those below it, and so is no header.

    A wrong answer is never silent, since the user then names a column that is not there.
    """
    if [*rest[:2]] == [first, first]:
        return True
    body = [row for row in rest if len(row) == len(first) and row != first]
    numbers, recurs, repeats = list[str](), list[bool](), False
    for cell, column in zip(map(str.strip, first), zip(*body, strict=True), strict=False):
        values = [text.strip() for text in column if not number_text.is_missing_marker(text)]
        if number_text.is_missing_marker(cell):
            continue
        if _is_value(cell):
            numbers.append(cell)
        elif values and 2 * sum(map(_is_value, values)) >= len(values):
            return False
        else:
            recurs.append(cell in values)
            repeats |= 2 * len(set(values)) <= len(values)
    if not numbers:
        return 2 * sum(recurs) > len(recurs)
    if any(recurs):
        return True
    if not body:
        return not recurs
    # Numbers can be column names too: years, wavelengths, or pandas' 0, 1, 2.
    return not (repeats or (_are_consecutive(numbers) and first not in rest))


def _is_value(cell: str) -> bool:
    return number_text.is_number(cell) or is_date(cell)


def _are_consecutive(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return False
    return [*map(int, cells)] == [*range(int(cells[0]), int(cells[0]) + len(cells))]


def lacks_row_names_cell(header: Row, rest: Sequence[Row]) -> bool:
    """Detect R's write.table, which starts each row with a name that has no header cell."""
    body = [row for row in rest if n_nonblank(row)]
    names = {row[0] for row in body}
    return (
        all(len(row) == len(header) + 1 for row in body)
        and any(row[-1].strip() for row in body)
        and (len(names) == len(body) > 1 or names == {"1"})
        and all(name.isdecimal() or not number_text.is_number(name) for name in names)
    )
