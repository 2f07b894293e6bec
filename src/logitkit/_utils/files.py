"""File access with clear error messages, and atomic writes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from logitkit._utils.errors import InputError

PathLike = str | os.PathLike[str]

_FORMATS = (
    r"\.(xls.?|docx?|pptx?|od[pst]|pdf|rtf|md|tex|html?|png|jpe?g|svg|[ct]sv|(nd)?json.?|parquet"
    r"|arrow|feather|ipc|gz|zip|zst|bz2|xz|onnx|sql|pmml)"
)


def check_writable(path: PathLike) -> Path:
    """Return the resolved path. Call this before long work, so that a typo does not waste it."""
    real = expanded(path).resolve()
    if real.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if not real.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {real.parent}. Make it first.")
    return real


def check_suffix(path: PathLike | None, *written: str) -> None:
    """Refuse the suffix of any known format but those `written`. Unknown suffixes are allowed."""
    suffix = "" if path is None else Path(path).suffix.lower()
    if suffix not in written and re.fullmatch(_FORMATS, suffix):
        choices = " or ".join(filter(None, (", ".join(written[:-1]), written[-1])))
        raise InputError(f"Cannot write a {suffix} file here. Name a {choices} file.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces `path` once it is complete."""
    target = check_writable(path)
    temporary = target.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or a device.
            with Path(path).open("wb") as file:
                yield file
            return
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def read_bytes(path: PathLike) -> bytes:
    with reading(path):
        return expanded(path).read_bytes()


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def expanded(path: PathLike) -> Path:
    # Unlike Path's method, this leaves a name such as ~draft.csv as it is.
    return Path(os.path.expanduser(path))  # noqa: PTH111
