"""Makes standard output and standard error behave alike on every system."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def prepare() -> None:
    """Set up the streams. Call this before anything is written."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if sys.platform == "win32":
        with suppress(io.UnsupportedOperation):
            if stat.S_ISFIFO(os.fstat(descriptor := sys.stdout.fileno()).st_mode):
                pipe = _WindowsPipe(descriptor, "w", closefd=False)
                sys.stdout = io.TextIOWrapper(io.BufferedWriter(pipe), "utf-8")
    # Windows gives pipes and files a legacy code page, which cannot even encode `show --help`.
    for stream in (sys.stdout, sys.stderr) if sys.platform == "win32" else (sys.stdout,):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


class _WindowsPipe(io.FileIO):
    """Raises BrokenPipeError when the reader is gone, which Windows reports as EINVAL."""

    def write(self, data: ReadableBuffer, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None


def discard_output() -> None:
    """Redirect standard output to the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def enable_colour() -> bool:
    """Turn on ANSI escape sequences if standard output is a terminal, and return the success."""
    if not sys.stdout.isatty():
        return False
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        # The classic console prints escape sequences as text unless this mode is set.
        virtual_terminal_processing, kernel32 = 0x4, ctypes.WinDLL("kernel32")
        with suppress(io.UnsupportedOperation):
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stdout.fileno()))
            mode = ctypes.c_ulong()
            return bool(
                kernel32.GetConsoleMode(handle, ctypes.byref(mode))
                and kernel32.SetConsoleMode(handle, mode.value | virtual_terminal_processing)
            )
    return True
