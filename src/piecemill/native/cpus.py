"""How many threads a container's CPU quota leaves room for."""

from __future__ import annotations

import os

from piecemill.base.core import HAS_CORE, core


def default_threads() -> int:
    """The CPUs of the machine, or fewer under a quota, which only the core can read."""
    return core.default_threads() if HAS_CORE else os.cpu_count() or 1
