"""Lets a new engine, such as one with more added tokens, reuse an earlier engine's tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Part = TypeVar("_Part")


class TableCache:
    """Remembers the last result of each building function, and the arguments that produced it.

    Arguments are compared, never hashed. Hashing a vocabulary would read all of it, whereas
    comparing it with itself is instant.
    """

    def __init__(self, earlier: TableCache | None = None) -> None:
        self._parts: dict[object, tuple[object, Any]] = dict(earlier._parts) if earlier else {}

    def get(self, build: Callable[..., _Part], *inputs: object) -> _Part:
        """Return `build(*inputs)`, or the cached result if the inputs are the same as last time.

        `build` must depend only on its inputs. Nobody may modify the inputs or the result later.
        """
        kept = self._parts.get(build)
        if kept is None or kept[0] != inputs:
            kept = self._parts[build] = inputs, build(*inputs)
        part: _Part = kept[1]
        return part
