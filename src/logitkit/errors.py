"""What logitkit raises and warns of, and the phrases that its messages share."""

import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in the data or the options. The message names the cause and the remedy."""


class SeparationWarning(UserWarning):
    """The predictors split the classes perfectly, so no finite optimum exists."""


class DataNotice(UserWarning):
    """Rows were scored with a stand-in for a missing value or an unseen category."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {error.name or extra}, which comes with logitkit[{extra}]. In logitkit's "
            f'source folder, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def suggestion(name: str, known: Sequence[str], taken: Container[str] = ()) -> str:
    """Offer the known name closest to a mistyped one, or else list them."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known if candidate not in taken}
    close = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.7)
    return f"Did you mean {by_folded[close[0]]!r}?" if close else f"There are {listing(known, 20)}."


def warn_of(notices: Sequence[str], stacklevel: int) -> None:
    if notices:
        warnings.warn(" ".join(notices), DataNotice, stacklevel=stacklevel + 1)
