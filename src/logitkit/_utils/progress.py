"""Progress messages from long computations, for the command line and `verbose` to print."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class _Progress:
    listener: Callable[[str], None]
    activity: str = "Working"
    passes: int = 0  # In this phase of the work.


_progress: ContextVar[_Progress | None] = ContextVar("progress", default=None)


def announce(activity: str) -> None:
    if progress := _progress.get():
        progress.activity = activity
        progress.listener(activity)


def begin(phase: str) -> None:
    """Announce a new phase of the work, and restart the count of passes."""
    if progress := _progress.get():
        progress.passes = 0
        announce(phase)


@contextmanager
def announcing_to(listener: Callable[[str], None]) -> Iterator[None]:
    token = _progress.set(_Progress(listener))
    try:
        yield
    finally:
        _progress.reset(token)


class Countdown:
    """Report the progress of one pass over the rows, and the time that is left."""

    def __init__(self) -> None:
        self._progress, self._start = _progress.get(), monotonic()
        if self._progress:
            self._progress.passes += 1

    def reach(self, fraction: float) -> None:
        if (progress := self._progress) and fraction > 0:
            left = (monotonic() - self._start) * max(1 / fraction - 1, 0)
            time = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
            state = f"pass {progress.passes}, {fraction:.0%}, {time} left"
            progress.listener(f"{progress.activity} ({state})")


def counting_down(items: Iterable[Item], total: int) -> Iterator[Item]:
    """Report progress while yielding the items, unless there is only one."""
    countdown = Countdown() if total > 1 else None
    for done, item in enumerate(items, start=1):
        yield item
        if countdown:
            countdown.reach(done / total)
