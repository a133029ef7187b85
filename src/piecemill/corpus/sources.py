"""Where documents are read from: a file, or standard input, which on Windows has no path."""

from __future__ import annotations

import io
import os
import stat
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import cast


class StandardInput:
    """Takes the place of a path in `read_documents`, `write_corpus` and `train`."""

    def __fspath__(self) -> str:
        return "-"

    def __str__(self) -> str:
        return "standard input"


Source = Path | StandardInput


def as_source(path: str | os.PathLike[str]) -> Source:
    """Convert a path. "-" is a file's name here; only the command line reads standard input."""
    return path if isinstance(path, StandardInput) else Path(path)


def open_source(source: Source) -> AbstractContextManager[io.BufferedReader]:
    """Open the source in binary mode. Standard input stays open afterwards."""
    if isinstance(source, Path):
        return source.open("rb")
    if (descriptor := _stdin_descriptor()) is None:
        return nullcontext(cast(io.BufferedReader, sys.stdin.buffer))
    # Use a new buffer, because Python aborts at exit if a thread is blocked reading `sys.stdin`.
    return open(descriptor, "rb", closefd=False)


def file_status(source: Source) -> os.stat_result | None:
    """The status of a regular file, or None for a pipe or a device. A missing file raises.

    Use this rather than `seekable`, which on Windows can be true for a pipe.
    """
    place = source if isinstance(source, Path) else _stdin_descriptor()
    status = None if place is None else os.stat(place)
    return status if status and stat.S_ISREG(status.st_mode) else None


def _stdin_descriptor() -> int | None:
    """The file descriptor, or None if `sys.stdin` was replaced by a stream that has none."""
    if sys.stdin is None:
        raise ValueError("there is no text: standard input is closed")
    try:
        return sys.stdin.fileno()
    except io.UnsupportedOperation:
        return None
