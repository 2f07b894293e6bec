"""The model file: a record, under a header that says which format it is in."""

from json import detect_encoding
from typing import Any, Literal

import msgspec

from logitkit.errors import InputError
from logitkit.files import PathLike, check_suffix, read_bytes, replacing
from logitkit.model.record import Record
from logitkit.version import __version__

FORMAT = "logitkit-model"
# Version 2 only added fields, whose defaults give the behaviour of version 1.
FORMAT_VERSION = 2
_READABLE = 50_000  # A file of more bytes is not indented.


class _File(msgspec.Struct):
    format: str = ""
    format_version: int = 0
    written_by: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def schema() -> dict[str, Any]:
    """The JSON Schema of the current format."""
    fields: dict[str, Any] = {"format": Literal[FORMAT], "format_version": Literal[FORMAT_VERSION]}
    fields |= {"written_by": str, "model": Record}
    described = msgspec.json.schema(msgspec.defstruct("ModelFile", [*fields.items()]))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | described


def write_record(record: Record, path: PathLike) -> None:
    check_suffix(path, ".json")
    model = msgspec.Raw(msgspec.json.encode(record))
    content = msgspec.json.encode(_File(FORMAT, FORMAT_VERSION, __version__, model))
    with replacing(path) as file:
        file.write(msgspec.json.format(content, indent=1) if len(content) < _READABLE else content)
        file.write(b"\n")


def read_record(path: PathLike) -> Record:
    content = read_bytes(path)
    try:
        file = msgspec.json.decode(content.decode(detect_encoding(content)), type=_File)
        if file.format == FORMAT and 1 <= file.format_version <= FORMAT_VERSION:
            return msgspec.json.decode(file.model, type=Record)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise InputError(
            f"{path} is damaged or is not a logitkit model ({error}). "
            "Check that it is the file which a fit saved, or fit again."
        ) from error
    if file.format == FORMAT and file.format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in model format version {file.format_version}, which is newer than this "
            f"logitkit ({__version__}) reads. Upgrade logitkit to open it."
        )
    raise InputError(f"{path} is not a logitkit model. Give a file that a fit has saved.")
