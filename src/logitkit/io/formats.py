"""Open a file, stream or frame as a table. A file's format is detected from its content."""

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from logitkit._utils.errors import InputError
from logitkit._utils.files import read_bytes
from logitkit._utils.progress import announce
from logitkit.columns.raw import Table
from logitkit.io import frames
from logitkit.io.delimited import DelimitedTable
from logitkit.io.folders import JoinedTable, find_files
from logitkit.io.packages import open_package_file
from logitkit.options import ReadOptions

STANDARD_INPUT = "-"
MAX_UNPACKED_BYTES = 2**33

GZIP, TEXT = b"\x1f\x8b", "text"

# A CSV header could start like a signature, so each one extends to a byte that text would lack.
_SIGNATURES = {
    "gzip": GZIP,
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1[\0-\x08\x0e-\x1f]",
    "Arrow": rb"ARROW1\0",
    "Arrow stream": rb"\xff{4}",
    "Stata": rb"<stata_dta>|[f-s][\x01\x02]\x01[\0\x01]",
    "SPSS": rb"\$FL[23]@\(#\)",
    "SPSS portable": rb"(?s).{0,500}SPSS PORT FILE",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "R": rb"(?:RD[XB][23]\n)?[XB]\n[\0\x02\x03]\0\0|(?:RDA[23]\n)?A\n[23]\n\d{6}\n\d{6}\n",
    "ARFF": rb"(?i)(?:\xef\xbb\xbf)?(?:\s*%.*\n)*+\s*@relation\s",
    "JSON": rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"',
    "svmlight": rb"(?:\s*#.*\n|\s*[-+.\d]+[ \t\r]*\n)*"
    rb"\s*[-+]?[.\d]+(?:e[-+]?\d+)?[ \t]+(?:qid|\d+):[-+.\d]",
}
_DECOMPRESSORS = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}
_R_REMEDY = "Models and functions cannot be, so save just the data frame with saveRDS."
_SIGNATURE_BYTES = 2**16
# Python's json writes these words, though they are not JSON.
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"|NaN|-?Infinity')
_AS_JSON = {"NaN": "null", "Infinity": '"inf"', "-Infinity": '"-inf"'}


def _read_json(content: bytes, options: ReadOptions) -> Table:
    text = content.decode("utf-8-sig").strip()
    if "NaN" in text or "Infinity" in text:
        text = _NOT_FINITE.sub(lambda word: _AS_JSON.get(word[0], word[0]), text)
    read = pl.read_json if text.startswith("[") else pl.read_ndjson
    return frames.PolarsTable(read(io.StringIO(text), infer_schema_length=None), options)


def _read_parquet(content: bytes, options: ReadOptions) -> Table:
    """Use Polars, which is faster, unless pandas or R stored a level order that it would ignore."""
    metadata = pl.read_parquet_metadata(content)
    if "r" not in metadata and '"categorical"' not in metadata.get("pandas", ""):
        table = frames.PolarsTable(pl.read_parquet(content), options)
        table.index_names = frames.PandasMetadata.of(metadata.get("pandas")).index_names
        return table
    from pyarrow import BufferReader, parquet

    return frames.ArrowTable(parquet.ParquetFile(BufferReader(content)).read(), options)


def _read_arrow(content: bytes, options: ReadOptions) -> Table:
    from pyarrow import ipc

    reader = ipc.open_file if content.startswith(b"ARROW1") else ipc.open_stream
    return frames.ArrowTable(reader(content).read_all(), options)


_READERS = {
    "Parquet": _read_parquet,
    "Arrow": _read_arrow,
    "Arrow stream": _read_arrow,
    "JSON": _read_json,
}


def format_of(content: bytes, options: ReadOptions) -> str:
    head = content[:_SIGNATURE_BYTES]
    found = next((name for name, start in _SIGNATURES.items() if re.match(start, head)), TEXT)
    return TEXT if found == "svmlight" and options.delimiter is not None else found


def is_in_memory(data: Any) -> bool:
    return not isinstance(data, str | os.PathLike | io.IOBase | pl.LazyFrame)


def open_table(data: Any, options: ReadOptions) -> Table:
    if isinstance(data, Table):
        return data
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return frames.PandasTable(data, options)
    if pandas and isinstance(data, pandas.Series):  # One row, as from frame.iloc[0].
        return frames.PandasTable(data.to_frame().T.infer_objects(), options)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return frames.PolarsTable(data, options)
    if isinstance(data, str | os.PathLike):
        if str(data) == STANDARD_INPUT:
            return _open_content(sys.stdin.buffer.read(), "Standard input", options)
        announce(f"Reading {Path(data).name}")
        entries = find_files(data)
        tables = [open_file(entry.path, options) for entry in entries]
        is_plain = len(entries) == 1 and not entries[0].constants
        return tables[0] if is_plain else JoinedTable(entries, tables)
    if isinstance(data, io.IOBase):
        content = data.read()
        return _open_content(
            content.encode() if isinstance(content, str) else content, "The file", options
        )
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        return frames.ArrowTable(import_module("pyarrow").table(data), options)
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
    if (kind := format_of(content, options)) in _DECOMPRESSORS:
        kind = format_of(content := _decompress(content, source, kind), options)
    if kind == "workbook":
        from logitkit.io.workbooks import WorkbookTable

        return WorkbookTable(content, source, options)
    if options.sheet is not None and kind != "R":
        raise InputError(f"sheet chooses from a workbook, and {source} is not one. Remove it.")
    if kind == TEXT or kind in _DECOMPRESSORS:
        return DelimitedTable(content, source, options)
    if kind == "svmlight":
        from logitkit.io.svmlight import SvmlightTable

        return SvmlightTable(content, source, options)
    with reporting_read_errors(source, kind):
        if kind in _READERS:
            return _READERS[kind](content, options)
        return open_package_file(kind, content, source, options)


@contextmanager
def reporting_read_errors(source: str, kind: str) -> Iterator[None]:
    """Turn whatever a library raises for an unreadable file into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        remedy = _R_REMEDY if kind == "R" else "Write it again."
        raise InputError(
            f"{source} is a damaged {kind} file, or of a kind that cannot be read ({reason}). "
            + remedy
        ) from error


def _decompress(content: bytes, source: str, kind: str) -> bytes:
    unpacked = io.BytesIO()
    with (
        reporting_read_errors(source, kind),
        import_module(_DECOMPRESSORS[kind]).open(io.BytesIO(content)) as file,
    ):
        while unpacked.write(file.read(2**24)):
            if unpacked.tell() > MAX_UNPACKED_BYTES:
                raise InputError(f"{source} unpacks to more than 8 GB. Unpack it first.")
    return unpacked.getvalue()
