"""A value that is built from a live tokenizer, and that any thread may mark as stale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from piecemill.integrations.tokenizers.locks import BOOKKEEPING


class Follower:
    """Marking the value as stale never waits for a rebuild, and is never lost in one.

    Attributes:
        current: What was last built; False if piecemill cannot run it; None if it is stale.
    """

    def __init__(self) -> None:
        self.current: Any = None
        self._touched = {"model"}
        # The parts that a rebuild has taken on. If it is interrupted, the next one inherits them.
        self._building: set[str] = set()

    def touch(self, part: str) -> None:
        """Note that a part of the tokenizer may have changed."""
        with BOOKKEEPING:
            self._touched.add(part)
            self.current = None

    def rebuild(self, build: Callable[[set[str]], Any]) -> Any:
        """Return `current`. If it is stale, `build` makes it from the parts that were touched.

        The caller holds the tokenizer's lock.
        """
        with BOOKKEEPING:
            if self.current is not None:
                return self.current
            self._building, self._touched = self._building | self._touched, set()
        built = build(self._building)
        with BOOKKEEPING:
            self._building = set()
            if not self._touched:
                self.current = built
        return built
