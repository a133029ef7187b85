"""A value that is built from a live tokenizer, and that any thread may mark as stale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Literal, TypeVar

from piecemill.integrations.tokenizers.locks import BOOKKEEPING

Value = TypeVar("Value")


class Rebuildable(Generic[Value]):
    """Marking the value as stale never waits for a rebuild, and is never lost during one.

    Attributes:
        current: The value, or False if piecemill cannot run the tokenizer, or None if it is stale.
    """

    def __init__(self) -> None:
        self.current: Value | Literal[False] | None = None
        self._changed = {"model"}
        # The changes that a rebuild is handling. If it is interrupted, the next one inherits them.
        self._building: set[str] = set()

    def mark_stale(self, part: str) -> None:
        """Note that a part of the tokenizer may have changed."""
        with BOOKKEEPING:
            self._changed.add(part)
            self.current = None

    def rebuild(
        self, build: Callable[[set[str]], Value | Literal[False] | None]
    ) -> Value | Literal[False] | None:
        """Return `current`. If it is stale, call `build` with the parts that have changed.

        The caller holds the tokenizer's lock.
        """
        with BOOKKEEPING:
            if self.current is not None:
                return self.current
            self._building, self._changed = self._building | self._changed, set()
        built = build(self._building)
        with BOOKKEEPING:
            self._building = set()
            if not self._changed:
                self.current = built
        return built
