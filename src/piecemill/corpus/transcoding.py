"""Converts a file in another encoding to UTF-8 as it is read, so that readers see only UTF-8."""

from __future__ import annotations

import codecs
import io
from typing import Any

_STEP = 1 << 16
_ERROR_HANDLER = "piecemill.undecodable"
_BOMS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}


def _mark_undecodable(error: Any) -> tuple[str, int]:
    # A lone surrogate becomes invalid UTF-8, which each reader reports with its line.
    return "\udcff", error.end


codecs.register_error(_ERROR_HANDLER, _mark_undecodable)


def other_encoding(encoding: str | None) -> str | None:
    """Check a codec's name. Return None if it means UTF-8, and otherwise the name."""
    if encoding is None:
        return None
    if not isinstance(encoding, str):
        raise TypeError(f"encoding must be a str, not {type(encoding).__name__}")
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this refuses codecs such as base64.
    except (LookupError, ValueError):
        raise ValueError(f"{encoding!r} is not a text encoding that Python knows") from None
    return None if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") else encoding


def contradicting_bom(start: bytes, encoding: str) -> str | None:
    """The encoding that a file's BOM states, if `encoding` would not read it as a BOM."""
    for bom, name in _BOMS.items():
        if start.startswith(bom):
            return None if bom.decode(encoding, "replace") in ("", "\ufeff") else name
    return None


class Transcoder(io.RawIOBase):
    """A stream of UTF-8. `start` holds the bytes that were already read from `file`."""

    def __init__(self, start: bytes, file: io.BufferedIOBase, encoding: str) -> None:
        self._file = file
        self._decoder = codecs.getincrementaldecoder(encoding)(_ERROR_HANDLER)
        self._convert(start)

    def _convert(self, data: bytes) -> None:
        self._ended = not data
        text = self._decoder.decode(data, self._ended)
        self._ready = memoryview(text.encode(errors="surrogatepass"))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready and not self._ended:
            self._convert(self._file.read(_STEP))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size
