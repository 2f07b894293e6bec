"""Open whatever a user passes as data. A file's content says what it is, not its name."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from logitkit.data import frames
from logitkit.data.cells import Table
from logitkit.data.delimited import DelimitedTable
from logitkit.data.folders import JoinedTable, find_files
from logitkit.errors import InputError
from logitkit.files import read_bytes
from logitkit.options import ReadOptions
from logitkit.progress import announce

STANDARD_INPUT = "-"
MAX_UNPACKED_BYTES = 2**33

GZIP, TEXT = b"\x1f\x8b", "text"


def _read_json(content: bytes) -> pl.DataFrame:
    text = content.decode("utf-8-sig").strip()
    read = pl.read_json if text.startswith("[") else pl.read_ndjson
    return read(io.StringIO(text), infer_schema_length=None)


_FORMATS = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1",
    "Arrow": rb"ARROW1",
    "Arrow stream": rb"\xff{4}",
    "JSON": rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"',
    "svmlight": rb"(?:\s*#.*\n|\s*[-+.\d]+[ \t\r]*\n)*\s*[-+.\de]+[ \t]+(?:qid|\d+):[-+.\d]",
}
_TYPED_READERS: dict[str, Callable[[bytes], pl.DataFrame]] = {
    "Parquet": pl.read_parquet,
    "Arrow": pl.read_ipc,
    "Arrow stream": pl.read_ipc_stream,
    "JSON": _read_json,
}


def format_of(content: bytes, options: ReadOptions) -> str:
    found = next(
        (name for name, start in _FORMATS.items() if re.match(start, content[:10_000])), TEXT
    )
    return TEXT if found == "svmlight" and options.delimiter is not None else found


def is_in_memory(data: Any) -> bool:
    return not isinstance(data, str | os.PathLike | io.IOBase | pl.LazyFrame)


def open_table(data: Any, options: ReadOptions) -> Table:
    if isinstance(data, Table):
        return data
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return frames.PandasTable(data, options)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return frames.PolarsTable(data, options)
    if isinstance(data, str | os.PathLike):
        if str(data) == STANDARD_INPUT:
            return _open_content(sys.stdin.buffer.read(), "Standard input", options)
        announce(f"Reading {Path(data).name}")
        members = find_files(data)
        tables = [open_file(member.path, options) for member in members]
        is_plain = len(members) == 1 and not members[0].constants
        return tables[0] if is_plain else JoinedTable(members, tables)
    if isinstance(data, io.IOBase):
        content = data.read()
        return _open_content(
            content.encode() if isinstance(content, str) else content, "The file", options
        )
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        return frames.PolarsTable(frames.from_arrow(data), options)
    is_records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if is_records and not data:
        raise InputError("The data is an empty list. Give at least one record.")
    if isinstance(data, Mapping) or is_records:
        return frames.PolarsTable(frames.from_python(data), options)
    raise InputError(
        f"The data must be a path or a pandas, Polars, Arrow or Dask frame, not "
        f"{type(data).__name__}. For arrays, use logitkit.LogisticRegression."
    )


def open_file(path: Path, options: ReadOptions) -> Table:
    return _open_content(read_bytes(path), str(path), options)


def _open_content(content: bytes, source: str, options: ReadOptions) -> Table:
    if content.startswith(GZIP):
        content = _unpacked(content, source)
    if (kind := format_of(content, options)) == "workbook":
        from logitkit.data.workbooks import open_workbook

        return open_workbook(content, source, options)
    if options.sheet is not None:
        raise InputError(f"sheet chooses from a workbook, and {source} is not one. Remove it.")
    if kind == TEXT:
        return DelimitedTable(content, source, options)
    if kind == "svmlight":
        from logitkit.data.svmlight import SvmlightTable

        return SvmlightTable(content, source, getattr(options, "target", None))
    try:
        return frames.PolarsTable(_TYPED_READERS[kind](content), options)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        UnicodeError,
    ) as error:
        raise damaged(source, kind, error) from error


def damaged(source: str, kind: str, error: BaseException) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"{source} is a damaged {kind} file ({reason}). Write it again.")


def _unpacked(content: bytes, source: str) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            unpacked = io.BytesIO()
            while unpacked.write(file.read(2**24)):
                if unpacked.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(f"{source} unpacks to more than 8 GB. Unpack it first.")
            return unpacked.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        raise damaged(source, "gzip", error) from error
