"""Long work says what it is doing here; the command line listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class _Audience:
    listener: Callable[[str], None]
    activity: str = "Working"
    passes: int = 0  # In this stage of the work.


_audience: ContextVar[_Audience | None] = ContextVar("audience", default=None)


def announce(activity: str) -> None:
    if audience := _audience.get():
        audience.activity = activity
        audience.listener(activity)


def begin(stage: str) -> None:
    """Announce it, and count its passes from one."""
    if audience := _audience.get():
        audience.passes = 0
        announce(stage)


@contextmanager
def announcing_to(listener: Callable[[str], None]) -> Iterator[None]:
    token = _audience.set(_Audience(listener))
    try:
        yield
    finally:
        _audience.reset(token)


class Countdown:
    """Says how far a pass over the rows has got, beside the activity that it serves."""

    def __init__(self) -> None:
        self._audience, self._start = _audience.get(), monotonic()
        if self._audience:
            self._audience.passes += 1

    def reach(self, share: float) -> None:
        if (audience := self._audience) and share > 0:
            left = (monotonic() - self._start) * max(1 / share - 1, 0)
            time = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
            state = f"pass {audience.passes}, {share:.0%}, {time} left"
            audience.listener(f"{audience.activity} ({state})")


def counting_down(items: Iterable[Item], total: int) -> Iterator[Item]:
    """One item is no pass."""
    countdown = Countdown() if total > 1 else None
    for done, item in enumerate(items, start=1):
        yield item
        if countdown:
            countdown.reach(done / total)
