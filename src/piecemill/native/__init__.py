"""The Python side of the C++ core: it turns a spec into the core's tables and steps."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from typing import Any


@cache
def find_core() -> Any:
    """The compiled module, or None where it cannot be imported."""
    try:
        core = import_module("piecemill._core")
    except ImportError:
        return None
    core.use_instruction_set(os.environ.get("PIECEMILL_SIMD", ""))
    return core
