"""Standard error: progress on long work, and messages."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from logitkit._utils.progress import announcing_to

# A log gets no progress for quick work, and a line now and then for slow work.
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
