"""Print messages and progress to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from logitkit._utils.progress import announcing_to

# When standard error is not a terminal, progress is printed no more often than this.
_SECONDS_BETWEEN_LINES = 3.0


def say(message: object) -> None:
    print(message, file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        status = Console(stderr=True).status("Starting")
        with status, announcing_to(lambda activity: status.update(Text(activity))):
            yield
        return
    last = monotonic()

    def log(activity: str) -> None:
        nonlocal last
        if monotonic() - last >= _SECONDS_BETWEEN_LINES:
            say(activity)
            last = monotonic()

    with announcing_to(log):
        yield
