"""The compiled module. Use `core` only where `HAS_CORE` is true, or on the native back end."""

import os
import sys
import warnings

__all__ = ["HAS_CORE", "core", "needs_core", "require_core", "warn_of_reference"]


_import_error: ImportError | None = None
_has_warned = False

try:
    import piecemill._core as core
except ImportError as error:
    core = None  # type: ignore[assignment]
    # Its traceback would keep the frames of whatever imported piecemill alive.
    _import_error = error.with_traceback(None)

HAS_CORE = core is not None
if HAS_CORE:
    core.use_instruction_set(os.environ.get("PIECEMILL_SIMD", ""))


def needs_core(feature: str) -> str:
    """The message for a feature that cannot run because the core is missing."""
    return f"{feature} needs the compiled core. {_cause_and_cure()}"


def require_core(feature: str) -> None:
    """Raise an ImportError that names the feature, the cause and the cure if there is no core."""
    if not HAS_CORE:
        raise ImportError(needs_core(feature), name="piecemill._core") from _import_error


def warn_of_reference() -> None:
    """Say, once in a process, that the reference runs in place of the missing core."""
    global _has_warned
    if not _has_warned:
        message = "piecemill is using its Python reference, which gives the same ids far slower."
        warnings.warn(f"{message} {_cause_and_cure()}", RuntimeWarning, _level_of_caller())
        _has_warned = True


def _level_of_caller() -> int:
    """The `stacklevel` that attributes a warning to the first frame outside piecemill."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "piecemill":
        frame, level = frame.f_back, level + 1
    return level


def _cause_and_cure() -> str:
    # Without --no-cache-dir, pip may install the wheel that it built last time.
    reinstall = "reinstall piecemill with pip's --force-reinstall and --no-cache-dir"
    try:
        # The build backend writes this file when it leaves the core out.
        with open(os.path.join(os.path.dirname(__file__), "no_core.txt"), encoding="utf-8") as note:
            return f"piecemill._core was not built: {note.read()}, then {reinstall}."
    except OSError:
        return (
            f"piecemill._core cannot be imported: {_import_error}. To get a core that suits this "
            f"Python and machine, {reinstall}."
        )
