"""Excel and OpenDocument. A sheet becomes CSV, so that titles and blanks are handled once."""

from dataclasses import replace

import fastexcel
import polars as pl

from logitkit.data.delimited import DelimitedTable
from logitkit.errors import InputError, listing, suggestion
from logitkit.options import ReadOptions

_ROUNDED = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"


def open_workbook(content: bytes, source: str, options: ReadOptions) -> DelimitedTable:
    try:
        book = fastexcel.read_excel(content)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            hint = suggestion(options.sheet, book.sheet_names)
            raise InputError(f"{source} has no sheet {options.sheet!r}. {hint}")
        for name in [options.sheet] if options.sheet else book.sheet_names:
            if (
                texts := book.load_sheet(name, header_row=None, dtypes="string").to_polars()
            ).height:
                break
        numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{source} is not a workbook that can be read. If it is a zip archive, unpack it; "
            "if it has a password, save it without."
        ) from error
    grid = pl.DataFrame([_in_full(*pair) for pair in zip(texts, numbers, strict=True)])
    as_csv = grid.write_csv(include_header=False).encode()
    table = DelimitedTable(as_csv, source, replace(options, encoding=None, delimiter=","))
    if options.sheet is None and len(book.sheet_names) > 1:
        table.notes.append(
            f"Read sheet {name!r} of {listing(book.sheet_names)}. Set sheet for another."
        )
    return table


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, numbers come rounded to nine decimals."""
    is_rounded = texts.str.contains(_ROUNDED) & (numbers % 1 != 0)
    return numbers.cast(pl.String).zip_with(is_rounded.fill_null(False), texts)
