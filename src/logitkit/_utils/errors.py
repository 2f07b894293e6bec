"""Exceptions and warnings, and helpers that word their messages."""

import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """Error raised for a mistake in the data or the options.

    The message names the cause and the remedy. This is a subclass of ``ValueError``.

    Examples
    --------
    >>> try:
    ...     logitkit.fit("examples/credit.csv", target="Stats")
    ... except logitkit.InputError as error:
    ...     print(error)
    The data has no column 'Stats'. Did you mean 'Status'? ...
    """


class BadRows(InputError):
    """An error in some rows, which need not stop the others from being scored."""

    def __init__(self, message: str, rows: Any, column: str | None, reason: str) -> None:
        super().__init__(message)
        self.rows, self.column, self.reason = rows, column, reason  # `rows` are indices from 0.

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


class SeparationWarning(UserWarning):
    """Warning that the classes are separated, so no finite maximum-likelihood estimate exists.

    An unpenalised estimator issues it on complete or quasi-complete separation, and sets
    ``converged_`` to False. A penalty, that is a finite `C`, gives finite coefficients.

    Examples
    --------
    >>> import warnings
    >>> model = logitkit.LogisticRegression(C=float("inf"))
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     model = model.fit([[1], [2], [3], [4]], [0, 0, 1, 1])
    >>> caught[0].category.__name__, model.converged_
    ('SeparationWarning', False)
    """


class DataNotice(UserWarning):
    """Warning that something was assumed about the data, or that some rows were not scored.

    The parameters after `message` are also attributes, so that a program can act on a notice.

    Parameters
    ----------
    message : str
        The text of the warning.
    kind : str, default="file"
        What happened:

        - "filled": there were missing values, which are imputed as in training.
        - "unseen": a categorical column has a level that was not seen in training.
        - "out_of_range": a value lies far outside its column's training range.
        - "percent": a column has % signs in only one of the training data and this data.
        - "unscored": some rows could not be scored.
        - "left_out": some rows were left out of an evaluation.
        - "file": something was assumed in reading the file.
    column : str, optional
        The column concerned, if there is just one.
    count : int, optional
        The number of rows concerned, if they were counted.

    Examples
    --------
    >>> import warnings
    >>> import polars as pl
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age", positive="bad")
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     predictions = model.predict(pl.DataFrame({"Age": [30, 300]}))
    >>> notice = caught[0].message
    >>> notice.kind, notice.column, notice.count
    ('out_of_range', 'Age', 1)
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
    """Name rows, given the indices of the first few. Users count from 1, below the header."""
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
