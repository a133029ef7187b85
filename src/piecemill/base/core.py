"""The compiled module. Use `core` only where `HAS_CORE` is true, or on the native back end."""

import os

__all__ = ["HAS_CORE", "core"]

try:
    import piecemill._core as core
except ImportError:
    core = None  # type: ignore[assignment]

HAS_CORE = core is not None
if HAS_CORE:
    core.use_instruction_set(os.environ.get("PIECEMILL_SIMD", ""))
