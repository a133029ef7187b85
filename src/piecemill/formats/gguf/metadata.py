"""Reads the metadata at the start of a GGUF file. The tensors after it are never read."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from piecemill.base import limits
from piecemill.base.core import HAS_CORE, core
from piecemill.formats import columns

_Value = TypeVar("_Value")
# The formats of numbers by their type, for both `struct` and NumPy.
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_WINDOW = 2**20
# Longer than any chat template, merge or character map.
_LONGEST_VALUE = 2**26
_MOST_KEYS = 100_000
_MOST_STRINGS = 4 * limits.VOCABULARY_IDS
_KEPT = ("tokenizer.ggml.", "tokenizer.chat_template", "general.name", "general.architecture")


class Strings(NamedTuple):
    """An array of strings, in the columns of a `Vocab`."""

    blob: bytes
    bounds: bytes


class Metadata:
    """The values that a tokenizer needs, by key."""

    def __init__(self, file: BinaryIO) -> None:
        self._values = _Reader(file).values()

    def __contains__(self, name: str) -> bool:
        return f"tokenizer.ggml.{name}" in self._values

    def get(self, name: str, default: _Value, scope: str = "tokenizer.ggml") -> _Value:
        """A value, which must have the default's type."""
        value = self._values.get(f"{scope}.{name}", default)
        if type(value) is not type(default):
            raise ValueError(f"{scope}.{name} has the wrong type")
        return value

    def chat_templates(self) -> dict[str, str]:
        """The templates by name. The one without a name is "default"."""
        keys = (key.split(".", 2) for key in self._values)
        return {
            key[2] if key[2:] else "default": self.get(".".join(key[1:]), "", "tokenizer")
            for key in keys
            if key[:2] == ["tokenizer", "chat_template"]
        }

    def strings(self, name: str) -> Strings:
        """A required array of strings."""
        if name not in self:
            raise ValueError(f"it has no tokenizer.ggml.{name}")
        return self.get(name, Strings(*columns.NO_STRINGS))


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, 2)
        file.seek(0)

    def values(self) -> dict[str, Any]:
        if self._bytes(4) != b"GGUF":
            raise ValueError("it does not begin with GGUF's signature")
        if (version := self._number("I")) not in (2, 3):
            name = "big-endian GGUF" if version % 2**24 == 0 else f"GGUF version {version}"
            raise ValueError(f"{name} is not supported")
        self._number("Q")  # The count of tensors.
        values = {}
        for _ in range(self._count(12, "the number of keys", _MOST_KEYS)):
            key = self._string().decode(errors="replace")
            wanted = key.startswith(_KEPT) or key.endswith(".context_length")
            value = self._value(self._number("I"), wanted)
            if key in values:
                raise ValueError(f"duplicate key {key[:80]!r}")
            if wanted:
                values[key] = value
        return values

    def _need(self, size: int) -> None:
        if size > self._size - self._file.tell():
            raise ValueError("the file is cut off or damaged: its metadata runs past its end")

    def _bytes(self, size: int) -> bytes:
        self._need(size)
        return self._file.read(size)

    def _number(self, form: str) -> Any:
        return struct.unpack(f"<{form}", self._bytes(struct.calcsize(f"<{form}")))[0]

    def _count(self, item_size: int, what: str, limit: int) -> int:
        """Read a length. Check it against the file's size and, as files are huge, a limit."""
        count: int = self._number("Q")
        self._need(count * item_size)
        limits.check(what, count, limit)
        return count

    def _string(self) -> bytes:
        return self._bytes(self._count(1, "a string's length", _LONGEST_VALUE))

    def _value(self, kind: int, wanted: bool) -> Any:
        if kind == _STRING:
            return self._string().decode(errors="replace")
        if kind != _ARRAY:
            return self._number(_format(kind))
        if (kind := self._number("I")) == _STRING:
            return self._strings(self._count(8, "the number of strings", _MOST_STRINGS))
        dtype = np.dtype(f"<{_format(kind)}")
        limit = _LONGEST_VALUE // dtype.itemsize if wanted else self._size
        size = dtype.itemsize * self._count(dtype.itemsize, "an array's length", limit)
        return np.frombuffer(self._bytes(size), dtype) if wanted else self._file.seek(size, 1)

    def _strings(self, count: int) -> Strings:
        blobs, sizes, total = [], [np.zeros(1, np.uint32)], 0
        while count:
            start, used = self._file.tell(), 0
            if HAS_CORE and count > 100:
                scanned = core.scan_strings(self._file.read(_WINDOW), count, _WINDOW)
                blob, bounds, used = scanned["blob"], scanned["bounds"], scanned["size"]
                self._file.seek(start + used)
            if not used:
                blob, bounds = self._some_strings(min(count, 1000))
            blobs.append(blob)
            sizes.append(columns.lengths(bounds))
            count, total = count - len(sizes[-1]), total + len(blob)
            limits.check("an array's size in bytes", total, _LONGEST_VALUE)
        return Strings(b"".join(blobs), np.cumsum(np.concatenate(sizes), dtype="<u4").tobytes())

    def _some_strings(self, most: int) -> tuple[bytes, bytes]:
        """Read up to `most` strings, stopping after about _WINDOW bytes."""
        strings, end = [self._string()], self._file.tell() + _WINDOW
        while len(strings) < most and self._file.tell() < end:
            strings.append(self._string())
        return columns.extended(*columns.NO_STRINGS, strings)


def _format(kind: int) -> str:
    if kind not in _NUMBERS:
        raise ValueError(f"the file is damaged: a value has the unknown type {kind}")
    return _NUMBERS[kind]
