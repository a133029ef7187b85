"""A file, compressed or not, as blocks of whole lines."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from piecemill import limits
from piecemill.extras import require


class _Zstd(io.RawIOBase):
    """zstandard's own reader takes a file that was cut short for a whole one."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._zstd = require("zstandard", "zstd", "reading zstd")
        self._decompressor = self._zstd.ZstdDecompressor(max_window_size=2**31)
        self._file, self._unused, self._ready = file, b"", memoryview(b"")
        self._frame: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            # Little at a time, since a frame can grow 30,000-fold.
            data, self._unused = self._unused or self._file.read(4096), b""
            if not data:
                if self._frame:
                    raise EOFError("it ends in the middle of a frame")
                return 0
            self._frame = self._frame or self._decompressor.decompressobj()
            try:
                self._ready = memoryview(self._frame.decompress(data))
            except self._zstd.ZstdError as error:
                raise EOFError(error) from None
            if self._frame.eof:
                self._unused, self._frame = self._frame.unused_data, None
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


def _open_zstd(file: io.BufferedReader) -> io.BufferedReader[_Zstd]:
    return io.BufferedReader(_Zstd(file))


DECOMPRESSORS: dict[str, Callable[[io.BufferedReader], Any]] = {
    ".gz": gzip.open,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}


class Lines:
    """Reads one file. A BOM at its start is left out.

    Attributes:
        number: The first line of the latest block. Its reader adds the lines that it has taken.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.number = path, 1

    def fault(self, offset: int, cause: str) -> ValueError:
        """The error for the line that is `offset` lines into the latest block."""
        return ValueError(f"{self.path}, line {self.number + offset}: {cause}")

    def decode(self, block: bytes) -> str:
        """The latest block's text, with every line end as a newline."""
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            return block.decode()
        except UnicodeDecodeError as error:
            offset = block.count(b"\n", 0, error.start)
            raise self.fault(offset, "not UTF-8; save it as UTF-8") from None

    def blocks(self, size: int) -> Iterator[tuple[bytes, int]]:
        """Blocks of about `size` bytes, each with how many bytes of the file it took."""
        decompress = DECOMPRESSORS.get(self.path.suffix.lower())
        with self.path.open("rb") as file:
            stream, done = decompress(file) if decompress else file, 0
            while block := self._read(stream, size):
                taken = file.tell() - done if file.seekable() else len(block)
                if self.number == 1:
                    block = block.removeprefix(codecs.BOM_UTF8)
                done += taken
                yield block, taken

    def _read(self, stream: io.BufferedIOBase, size: int) -> bytes:
        try:
            block = stream.read(size)
            rest = stream.readline(limits.TEXT_CHARACTERS + 1)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, error.strerror, str(self.path)) from None
            raise ValueError(f"{self.path}: cannot be decompressed: {error}") from None
        if len(block) - (block.rfind(b"\n") + 1) + len(rest) > limits.TEXT_CHARACTERS:
            cause = f"longer than the limit of {limits.TEXT_CHARACTERS:,} bytes"
            raise self.fault(block.count(b"\n"), cause)
        return block + rest
