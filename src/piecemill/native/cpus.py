"""The default number of threads, which respects a container's CPU quota."""

from __future__ import annotations

import os

from piecemill.base.core import HAS_CORE, core


def default_threads() -> int:
    """Return the number of CPUs, or fewer under a quota. Only the C++ core can read the quota."""
    return core.default_threads() if HAS_CORE else os.cpu_count() or 1
