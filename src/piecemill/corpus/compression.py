"""Decompressors that either read a file to its last byte or raise an error."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from functools import partial
from typing import Any

from piecemill.base.extras import require

# zstd input is read in small steps: it can expand 30,000-fold, and zstandard has no output limit.
_ZSTD_STEP = 4096
_STEP = 1 << 15


class _Streams(io.RawIOBase):
    """Reads concatenated compressed streams. Zero bytes between them are padding.

    The usual readers lose data silently. `lzma.open` and `bz2.open` stop at a later stream whose
    header is damaged, and zstandard's reader accepts a truncated file.
    """

    def __init__(self, file: io.BufferedIOBase, start: Callable[[], Any], step: int) -> None:
        self._file, self._start, self._stream = file, start, start()
        self._step, self._ready = step, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            data = b""
            if self._stream.eof:
                if not (data := self._past_padding(self._stream.unused_data)):
                    return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (data := self._file.read(self._step)):
                raise EOFError("it is cut short, or ends in other data")
            self._ready = memoryview(self._stream.decompress(data, len(buffer)))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size

    def _past_padding(self, data: bytes) -> bytes:
        while not (data := data.lstrip(b"\0")):
            if not (data := self._file.read(self._step)):
                break
        return data


class _ZstdFrame:
    """Decompresses one zstd frame, with the interface of the standard library's decompressors."""

    needs_input = True

    def __init__(self, zstd: Any, context: Any) -> None:
        self._error, self._frame = zstd.ZstdError, context.decompressobj()
        self.eof, self.unused_data = False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        try:
            output: bytes = self._frame.decompress(data)
        except self._error as error:
            raise OSError(str(error)) from None
        self.eof, self.unused_data = self._frame.eof, self._frame.unused_data
        return output


def _open_streams(
    start: Callable[[], Any], file: io.BufferedIOBase, step: int = _STEP
) -> io.BufferedIOBase:
    return io.BufferedReader(_Streams(file, start, step))


def _open_zstd(file: io.BufferedIOBase) -> io.BufferedIOBase:
    zstd = require("zstandard", "zstd", "reading zstd")
    context = zstd.ZstdDecompressor(max_window_size=2**31)
    return _open_streams(partial(_ZstdFrame, zstd, context), file, _ZSTD_STEP)


def _open_gzip(file: io.BufferedReader) -> io.BufferedIOBase:
    """`gzip.open` checks every member of a file, but it accepts an empty file."""
    if not file.peek(1):
        raise EOFError("it is cut short: the file is empty")
    return gzip.open(file)


DECOMPRESSORS: dict[str, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    ".gz": _open_gzip,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
    ".xz": partial(_open_streams, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
    ".bz2": partial(_open_streams, bz2.BZ2Decompressor),
}
