"""Lets an engine share the immutable parts of an earlier one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Part = TypeVar("_Part")


class TableCache:
    """The last part that each function has built, with the arguments that it was built from.

    Arguments are compared and never hashed: the same vocabulary is equal at once, by identity.
    """

    def __init__(self, earlier: TableCache | None = None) -> None:
        self._parts: dict[object, tuple[object, Any]] = dict(earlier._parts) if earlier else {}

    def get(self, build: Callable[..., _Part], *inputs: object) -> _Part:
        """`build(*inputs)`, which must depend on nothing else. Neither may be changed later."""
        kept = self._parts.get(build)
        if kept is None or kept[0] != inputs:
            kept = self._parts[build] = inputs, build(*inputs)
        part: _Part = kept[1]
        return part
