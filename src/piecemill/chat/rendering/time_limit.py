"""The limit on the CPU time of one rendering.

The sandbox calls `tick` in every loop, call, filter and test. That reads the wall clock, which is
cheap, and only now and then the thread's CPU time, so other threads and processes do not count.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic, thread_time
from typing import Any

SECONDS = 1.0
# A template may build this many characters for each second that it is allowed. They are counted
# as well as timed, because one uninterruptible join can copy a long text thousands of times.
CHARACTERS_PER_SECOND = 250_000_000
_INTERVAL = 0.025


class OutOfTimeError(ValueError):
    """A template has used up its time."""


class Timer:
    """The clock of one rendering. `extra_seconds` is slow, so only a long rendering calls it."""

    def __init__(self, extra_seconds: Callable[[], float]) -> None:
        self._extra_seconds, self._limit = extra_seconds, 0.0
        self._started = self._checked = thread_time()
        self._longest_gap = 0.0
        self.next_check = monotonic() + _INTERVAL
        self.characters_left = int(SECONDS * CHARACTERS_PER_SECOND)

    def check(self) -> None:
        """Raise if the time is used up."""
        if not self._limit:
            extra = self._extra_seconds()
            self._limit = SECONDS + extra
            self.characters_left += int(extra * CHARACTERS_PER_SECOND)
        now = thread_time()
        # The longest gap between two checks is not counted. It may be Python's garbage collector,
        # which can take a second in a large program.
        self._longest_gap, self._checked = max(self._longest_gap, now - self._checked), now
        if now - self._started - self._longest_gap > self._limit:
            raise OutOfTimeError(f"it ran past its limit of {self._limit:.3g} s of CPU time")
        if self.characters_left < 0:
            raise OutOfTimeError(
                f"it builds more text than its limit of {self._limit:.3g} s allows"
            )
        self.next_check = monotonic() + _INTERVAL


# Jinja evaluates constant expressions while it compiles, when this is not set. `tick` then raises,
# which makes Jinja leave the expression for the rendering, where it is timed.
TIMER: ContextVar[Timer] = ContextVar("timer")


def tick(characters: int = 0) -> None:
    """Check the time, and count some characters that the template builds."""
    timer = TIMER.get()
    timer.characters_left -= characters
    if monotonic() > timer.next_check or timer.characters_left < 0:
        timer.check()


def interruptibly(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call a function that has no ticks of its own, with a tick at each line of Python it runs."""

    def trace(*_: object) -> Any:
        tick()
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        return function(*arguments, **options)
    finally:
        sys.settrace(previous)
