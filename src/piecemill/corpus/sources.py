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
    """Only the command line takes "-" for standard input. Here it is a file's name."""
    return path if isinstance(path, StandardInput) else Path(path)


def open_source(source: Source) -> AbstractContextManager[io.BufferedReader]:
    """Its bytes. Standard input stays open afterwards."""
    if isinstance(source, Path):
        return source.open("rb")
    if (descriptor := _stdin_descriptor()) is None:
        return nullcontext(cast(io.BufferedReader, sys.stdin.buffer))
    # Python aborts at exit if a thread is still waiting in `sys.stdin`'s own buffer.
    return open(descriptor, "rb", closefd=False)


def file_status(source: Source) -> os.stat_result | None:
    """The status of a regular file, or None for a pipe or a device. A missing file raises.

    Ask this rather than `seekable`, which on Windows can be true of a pipe.
    """
    place = source if isinstance(source, Path) else _stdin_descriptor()
    status = None if place is None else os.stat(place)
    return status if status and stat.S_ISREG(status.st_mode) else None


def _stdin_descriptor() -> int | None:
    """None if the program has put a stream of its own in `sys.stdin`."""
    if sys.stdin is None:
        raise ValueError("there is no text: standard input is closed")
    try:
        return sys.stdin.fileno()
    except io.UnsupportedOperation:
        return None
