"""The compiled module. Use `core` only where `HAS_CORE` is true, or on the native back end."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["HAS_CORE", "core", "shortcut"]

_Method = TypeVar("_Method", bound=Callable[..., Any])

try:
    import piecemill._core as core
except ImportError:
    core = None  # type: ignore[assignment]

HAS_CORE = core is not None
if HAS_CORE:
    core.use_instruction_set(os.environ.get("PIECEMILL_SIMD", ""))


def shortcut(method: _Method) -> _Method:
    """Let the core take the plainly valid calls of a method. See `python/shortcut.cpp`."""
    return core.shortcut(method) if HAS_CORE else method
