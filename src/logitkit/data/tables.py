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
from logitkit.errors import InputError
from logitkit.files import read_bytes
from logitkit.options import ReadOptions
from logitkit.progress import announce

STANDARD_INPUT = "-"
MAX_UNPACKED_BYTES = 2**33

_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SVMLIGHT = re.compile(rb"(?:\s*#.*\n|\s*[-+.\d]+[ \t\r]*\n)*\s*[-+.\de]+[ \t]+(?:qid|\d+):[-+.\d]")


def _read_json(content: bytes) -> pl.DataFrame:
    text = content.decode("utf-8-sig").strip()
    read = pl.read_json if text.startswith("[") else pl.read_ndjson
    return read(io.StringIO(text), infer_schema_length=None)


_TYPED_FORMATS: list[tuple[str, bytes, Callable[[bytes], pl.DataFrame]]] = [
    ("Parquet", rb"PAR1", pl.read_parquet),
    ("Arrow", rb"ARROW1", pl.read_ipc),
    ("Arrow", rb"\xff{4}", pl.read_ipc_stream),
    ("JSON", rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"', _read_json),
]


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
        return _open_content(read_bytes(data), str(data), options)
    if isinstance(data, io.IOBase):
        content = data.read()
        return _open_content(
            content.encode() if isinstance(content, str) else content, "The file", options
        )
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        return frames.PolarsTable(frames.from_arrow(data), options)
    is_records = isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data)
    if isinstance(data, Mapping) or is_records:
        return frames.PolarsTable(frames.from_python(data), options)
    raise InputError(
        f"The data must be a path or a pandas, Polars or Arrow frame, not {type(data).__name__}. "
        "For arrays, use logitkit.LogisticRegression."
    )


def _open_content(content: bytes, source: str, options: ReadOptions) -> Table:
    if content.startswith(b"\x1f\x8b"):
        content = _unpacked(content, source)
    if content.startswith(_WORKBOOKS):
        from logitkit.data.workbooks import open_workbook

        return open_workbook(content, source, options)
    if options.sheet is not None:
        raise InputError(f"sheet chooses from a workbook, and {source} is not one. Remove it.")
    for name, start, read in _TYPED_FORMATS:
        if re.match(start, content[:1000]):
            try:
                return frames.PolarsTable(read(content), options)
            except (
                pl.exceptions.PolarsError,
                pl.exceptions.PanicException,
                OSError,
                UnicodeError,
            ) as error:
                reason = str(error).splitlines()[0]
                raise InputError(
                    f"{source} is a damaged {name} file ({reason}). Write it again."
                ) from error
    if options.delimiter is None and _SVMLIGHT.match(content[:10_000]):
        from logitkit.data.svmlight import SvmlightTable

        return SvmlightTable(content, source, getattr(options, "target", None))
    return DelimitedTable(content, source, options)


def _unpacked(content: bytes, source: str) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            unpacked = io.BytesIO()
            while unpacked.write(file.read(2**24)):
                if unpacked.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(f"{source} unpacks to more than 8 GB. Unpack it first.")
            return unpacked.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source} is a damaged gzip file ({error}). Copy it again.") from error
