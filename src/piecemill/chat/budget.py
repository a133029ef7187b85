"""The time and memory that one rendering may spend.

A template's code watches the wall clock, which is cheap to read, and every so often has both
measured. Each is the rendering's own, so other threads and processes make no difference.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Container, Mapping
from time import monotonic, thread_time
from traceback import walk_stack
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from jinja2 import Environment

from piecemill.base import limits

SECONDS = 1.0
SECONDS_PER_BYTE = 2e-6
# Some stock templates look through the whole chat at every message.
SECONDS_PER_PAIR = 5e-6
# Others match each of a message's tool calls with each result.
SECONDS_PER_PAIR_OF_CALLS = 2e-4
BYTES = 200_000_000
BYTES_PER_BYTE = 32
_INTERVAL = 0.025
# A longer gap between checks may be Python's collector, going through the whole program's objects.
_LONGEST_GAP = 0.2
# The most that counts for measuring one value.
_SECONDS_TO_MEASURE = 5e-6


class Budget:
    """For a template's variables, and the globals by which its code is known."""

    __slots__ = (
        "_bytes",
        "_checked",
        "_given",
        "_globals",
        "_seconds",
        "_spent",
        "_variables",
        "deadline",
    )

    def __init__(self, variables: Mapping[str, Any], code_globals: dict[str, Any]) -> None:
        self._variables, self._globals = variables, code_globals
        self._checked: float | None = None
        self._given: dict[int, int] = {}
        self._spent, self._seconds, self._bytes = 0.0, SECONDS, BYTES
        self.deadline = monotonic() + _INTERVAL

    def check(self) -> None:
        """Raise if either is spent, and else move the deadline."""
        if self._checked is None:
            # Most renderings are over by the next check, so this one only starts the clock.
            self._checked, self.deadline = thread_time(), monotonic() + _INTERVAL
            return
        self._spent += min(thread_time() - self._checked, _LONGEST_GAP)
        if not self._given:
            self._set_limits()
        if self._spent > self._seconds:
            raise ValueError(f"it ran past its limit of {self._seconds:.3g} s of CPU time")
        start = thread_time()
        frames = [frame for frame, _ in walk_stack(sys._getframe(1))]
        held = self._sizes([f for f in frames if f.f_globals is self._globals], self._given)
        limits.check("the memory that it holds, in bytes,", sum(held.values()), self._bytes)
        self._checked = thread_time()
        self._spent += (taken := min(self._checked - start, len(held) * _SECONDS_TO_MEASURE))
        # Measuring many values must not take most of the time.
        self.deadline = monotonic() + _INTERVAL + min(4 * taken, _LONGEST_GAP / 2)

    def _set_limits(self) -> None:
        self._given = self._sizes([self._variables], ())
        size, messages = sum(self._given.values()), self._variables["messages"]
        calls = [len(c) for m in messages if isinstance(c := m.get("tool_calls"), list | tuple)]
        self._seconds = SECONDS + SECONDS_PER_BYTE * size + SECONDS_PER_PAIR * len(messages) ** 2
        self._seconds += SECONDS_PER_PAIR_OF_CALLS * sum(count**2 for count in calls)
        self._bytes = BYTES + BYTES_PER_BYTE * size

    def _sizes(self, values: list[Any], known: Container[int]) -> dict[int, int]:
        """The size, by `id`, of all that these values keep alive for the template."""
        sizes: dict[int, int] = {}
        while values:
            fresh = {id(v): v for v in values if id(v) not in sizes and id(v) not in known}
            values = []
            for key, value in fresh.items():
                sizes[key] = sys.getsizeof(value)
                if type(value) is not str:
                    values += self._held_by(value)
        return sizes

    def _held_by(self, value: Any) -> Any:
        if isinstance(value, FrameType):
            return value.f_locals.values()
        if isinstance(value, FunctionType):
            return value.__closure__ or () if value.__globals__ is self._globals else ()
        is_shared = isinstance(value, (type, ModuleType, CodeType, Environment, Budget))
        return () if is_shared else gc.get_referents(value)
