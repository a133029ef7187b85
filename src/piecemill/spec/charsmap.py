"""Validates and searches SentencePiece's compiled character map (`precompiled_charsmap`).

The blob has three parts: the trie's size in bytes, a double-array trie over UTF-8 keys, and the
zero-terminated replacement strings. Each 32-bit unit of the trie holds its byte, a flag that says
whether a key ends there, and an offset. A unit's child for a byte is at `position ^ offset ^ byte`.
Where a key ends, the child for byte 0 holds the position of the replacement.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from piecemill.base import limits
from piecemill.base.lazy import np

_IS_VALUE = 1 << 31
_ENDS_KEY = 1 << 8
# Both limits are in bytes. Neither engine matches a key that is longer than the first.
_LONGEST_KEY = 1024
_LONGEST_REPLACEMENT = 255


def _offset(unit: Any) -> Any:
    return (unit >> 10) << ((unit & 512) >> 6)


class Charsmap:
    """A validated character map. An empty blob maps nothing."""

    def __init__(self, blob: bytes) -> None:
        size = int.from_bytes(blob[:4], "little")
        if blob and (size == 0 or size % 4 or 4 + size > len(blob)):
            raise ValueError("the character map is malformed: its trie's length is wrong")
        units = np.frombuffer(blob[4 : 4 + size], "<u4")
        self._replacements = blob[4 + size :] + b"\0"
        self._check(units)
        self._array = units

    @cached_property
    def _units(self) -> list[int]:
        return self._array.tolist() or [0]

    def _check(self, units: Any) -> None:
        try:
            self._replacements.decode()
        except UnicodeDecodeError:
            raise ValueError("the character map is malformed: its text is not UTF-8") from None
        ends = np.flatnonzero(units & (_IS_VALUE | _ENDS_KEY) == _ENDS_KEY)
        leaves = ends ^ _offset(units[ends])
        if (leaves >= len(units)).any():
            raise ValueError("the character map is malformed: a key ends outside its trie")
        values, text = units[leaves] % _IS_VALUE, np.frombuffer(self._replacements, np.uint8)
        if (values >= len(text) - 1).any() or (text[values] & 0xC0 == 0x80).any():
            raise ValueError("the character map is malformed: a key points at no replacement")
        longest = int(np.diff(np.flatnonzero(text == 0), prepend=-1).max()) - 1
        limits.check(
            "the length of a replacement in the character map", longest, _LONGEST_REPLACEMENT
        )

    def _walk(self, data: bytes, start: int) -> Iterator[tuple[int, int | None]]:
        """Follow `data` through the trie from `start`.

        For each byte that matches, yields the index after it and, if a key ends there, the position
        of that key's replacement.
        """
        units = self._units
        position = _offset(units[0])
        for index in range(start, min(len(data), start + _LONGEST_KEY)):
            byte = data[index]
            position ^= byte
            if not byte or position >= len(units) or units[position] & (_IS_VALUE | 255) != byte:
                return
            unit = units[position]
            position ^= _offset(unit)
            yield index + 1, units[position] % _IS_VALUE if unit & _ENDS_KEY else None

    def matches(self, data: bytes, start: int) -> Iterator[tuple[int, str]]:
        """The end and the replacement of each key that begins at `start`, shortest first."""
        for end, value in self._walk(data, start):
            if value is not None:
                yield end, self._replacements[value : self._replacements.index(0, value)].decode()

    def characters_that_become(self, new: str) -> str:
        """Every single character that the map rewrites as `new`."""
        keys, found = [bytes([byte]) for byte in range(1, 256)], []
        while keys:
            key = keys.pop()
            if character := key.decode(errors="ignore"):
                found += [character] * ((len(key), new) in self.matches(key, 0))
            elif len(key) < 4 and key[0] >= 0xC0 and self._is_key_prefix(key):
                keys += [key + bytes([byte]) for byte in range(0x80, 0xC0)]
        return "".join(sorted(found))

    def _is_key_prefix(self, data: bytes) -> bool:
        """Whether some key begins with these bytes."""
        return len(list(self._walk(data, 0))) == len(data)
