"""What logitkit raises and warns of, and the phrases that its messages share."""

import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """A mistake in the data or the options. The message names the cause and the remedy."""


class BadRows(InputError):
    """A fault of some rows, which need not stop the others from being scored."""

    def __init__(self, message: str, rows: Any, column: str | None, reason: str) -> None:
        super().__init__(message)
        self.rows, self.column, self.reason = rows, column, reason  # `rows` are indices from 0.

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


class SeparationWarning(UserWarning):
    """The predictors split the classes perfectly, so no finite optimum exists."""


class DataNotice(UserWarning):
    """Something was assumed of the data, or some rows could not be scored.

    Attributes
    ----------
    kind : str
        "filled", "unseen", "out_of_range", "percent", "unscored", "left_out" or "file".
    column : str or None
        The column that it concerns, if it is one.
    count : int or None
        The rows that it concerns, if it counts any.

    Examples
    --------
    >>> notice = DataNotice("age is missing in 2 rows.", "filled", "age", 2)
    >>> notice.kind, notice.column, notice.count
    ('filled', 'age', 2)
    """

    def __init__(
        self, message: str, kind: str = "file", column: str | None = None, count: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind, self.column, self.count = kind, column, count


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needing(extra: str, subject: str = "This") -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{subject} needs {error.name or extra}, which comes with logitkit[{extra}]. "
            f'In logitkit\'s source folder, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def named_rows(first: Sequence[int], n_rows: int) -> str:
    """From the indices of the first few. Users count from 1, below the header."""
    rest = f" and {n_rows - len(first):,} more" if n_rows > len(first) else ""
    return f"row{'s' * (n_rows > 1)} {', '.join(str(row + 1) for row in first)}{rest}"


def suggestion(name: str, known: Sequence[str], taken: Container[str] = ()) -> str:
    """Offer the known name closest to a mistyped one, or else list them."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known if candidate not in taken}
    close = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.7)
    return f"Did you mean {by_folded[close[0]]!r}?" if close else f"There are {listing(known, 20)}."


def warn_of(notices: Iterable[DataNotice], stacklevel: int) -> None:
    for notice in notices:
        warnings.warn(notice, stacklevel=stacklevel + 1)
