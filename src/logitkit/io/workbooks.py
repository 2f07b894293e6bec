"""Read Excel and OpenDocument sheets as CSV, to reuse its handling of titles and blanks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

import fastexcel
import polars as pl

from logitkit._utils.errors import InputError, listing, suggestion
from logitkit.columns.number_text import are_missing
from logitkit.columns.raw import RawColumn
from logitkit.io.delimited import DelimitedTable
from logitkit.options import ReadOptions

# Other error cells are missing values, as they are in text files.
_ERRORS = {"Error(Ref)": "#REF!", "Error(Name)": "#NAME?"}
# A duration comes as a date counted from Excel's epoch.
_EPOCH, _NEAR_EPOCH = datetime(1899, 12, 31), r"^(1899|190[0-4])-\d\d-\d\d \d\d:"
_TIMESTAMP = "%F %T%.f"
_SHEET_SIZE_RATIO = 5


class WorkbookTable(DelimitedTable):
    def __init__(self, content: bytes, source: str, options: ReadOptions) -> None:
        try:
            book = fastexcel.read_excel(content)
            sheet = _chosen_sheet(book, source, options.sheet)
            grid = _grid(book, sheet)
        except fastexcel.FastExcelError as error:
            raise _unreadable(source, error) from error
        line = options.header_line
        if line is not None:  # The user counts rows, and a cell may have several lines.
            breaks = grid.head(line).select(pl.all().str.count_matches("\n").sum())
            line += int(sum(breaks.row(0))) if grid.width else 0
        as_csv = grid.write_csv(include_header=False).encode()
        super().__init__(
            as_csv, source, replace(options, encoding=None, delimiter=",", header_line=line)
        )
        if len(self.names) == 1:
            self.hint = ""
        if options.sheet is None and len(book.sheet_names) > 1:
            note = f"Read sheet {sheet!r} of {listing(book.sheet_names)}. Set sheet for another."
            self.notes.append(note)
            self.hint = f" {note}"

    def read(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> tuple[int, list[RawColumn]]:
        n_rows, columns = super().read(names, as_text)
        return n_rows, list(map(_with_durations, columns))


def _unreadable(source: str, error: Exception) -> InputError:
    if "cell error value" in (reason := str(error).partition("\n")[0]):
        return InputError(f"{source} has an error cell, {reason.split()[-1]}. Correct or empty it.")
    return InputError(
        f"{source} is not a workbook that can be read. If it is a zip archive, unpack it; if it "
        "has a password, save it without."
    )


def _chosen_sheet(book: fastexcel.ExcelReader, source: str, given: str | None) -> str:
    """Take the first non-empty sheet, unless it lacks numbers and a later one is far larger."""
    names = book.sheet_names
    if given is not None and given not in names:
        raise InputError(f"{source} has no sheet {given!r}. {suggestion(given, names)}")
    if given is not None or len(names) == 1:
        return given or names[0]
    sheets = (book.load_sheet(name, header_row=None, dtypes="float") for name in names)
    chosen, n_cells = names[0], 0
    for sheet in sheets:
        if sheet.height * sheet.width > _SHEET_SIZE_RATIO * n_cells:
            chosen, n_cells = sheet.name, sheet.height * sheet.width
            if sum(column.count() for column in sheet.to_polars()) >= sheet.height / 2 > 1:
                break
    return chosen


def _grid(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Return every cell as text, from the first row on."""
    as_text, as_numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)
        for kind in ("string", "float")
    )
    texts, unread = as_text.to_arrow_with_errors()
    pairs = zip(pl.DataFrame(texts), as_numbers.to_polars(), strict=True)
    columns = [_full_precision(*pair) for pair in pairs]
    if any(column.str.contains(_NEAR_EPOCH).any() for column in columns):
        durations = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="duration")
        columns = list(map(_without_leap_day, columns, durations.to_polars()))
    errors = unread.errors if unread else ()
    for kind, written in _ERRORS.items():
        cells = [error.offset_position for error in errors if kind in error.detail]
        for index in {column for _, column in cells}:
            columns[index].scatter([row for row, column in cells if column == index], written)
    return pl.DataFrame(columns)


def _full_precision(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits of numbers that were rounded to nine decimals on conversion to text."""
    # A cell that was typed as text equals its own number, so it is left as it is.
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, texts).alias(texts.name)


def _without_leap_day(texts: pl.Series, durations: pl.Series) -> pl.Series:
    """Correct for Excel's 29 February 1900, which would put long durations out by a day."""
    timestamps = pl.select(pl.lit(durations) + _EPOCH).to_series().dt.strftime(_TIMESTAMP)
    is_near = texts.str.contains(_NEAR_EPOCH) & timestamps.is_not_null()
    return timestamps.zip_with(is_near.fill_null(False), texts).alias(texts.name)


def _with_durations(raw: RawColumn) -> RawColumn:
    """Convert dates before 1905, which can only be durations or times of day, to durations."""
    text = raw.series
    if text.dtype != pl.String or not (is_near := text.str.contains(_NEAR_EPOCH)).any():
        return raw
    if not (is_near | are_missing(text)).all():
        return raw
    return replace(raw, series=text.str.to_datetime(_TIMESTAMP, strict=False) - _EPOCH)
