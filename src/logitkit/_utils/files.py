"""Write files whole or not at all."""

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
    """Return the real path. Call this before long work, so that a typo does not waste it."""
    real = expanded(path).resolve()
    if real.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if not real.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {real.parent}. Make it first.")
    return real


def check_suffix(path: PathLike | None, *written: str) -> None:
    """Refuse a name that promises another format than those `written`. Unknown names will do."""
    suffix = "" if path is None else Path(path).suffix.lower()
    if suffix not in written and re.fullmatch(_FORMATS, suffix):
        choices = " or ".join(filter(None, (", ".join(written[:-1]), written[-1])))
        raise InputError(f"Cannot write a {suffix} file here. Name a {choices} file.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete."""
    target = check_writable(path)
    draft = target.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or a device.
            with Path(path).open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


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
