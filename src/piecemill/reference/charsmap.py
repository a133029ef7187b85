"""SentencePiece's compiled character map, and the two ways in which libraries apply it.

The blob is a length, a double-array trie of that length over UTF-8 keys, and the replacements,
each ended by a zero byte. A trie unit holds a label, a flag that a key ends there, and an offset:
its children are at `position ^ offset ^ byte`, and a key's value is the child for byte 0.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from piecemill import limits
from piecemill.reference.graphemes import graphemes
from piecemill.reference.matching import Prefixes
from piecemill.reference.text import Edit, Text

_IS_VALUE = 1 << 31
_ENDS_KEY = 1 << 8
# `tokenizers` looks a grapheme up as a whole only if it has fewer bytes than this.
_LONG_GRAPHEME = 6


def _offset(unit: Any) -> Any:
    return (unit >> 10) << ((unit & 512) >> 6)


class Charsmap:
    """A checked map. An empty blob maps nothing."""

    def __init__(self, blob: bytes) -> None:
        size = int.from_bytes(blob[:4], "little")
        if blob and (size == 0 or size % 4 or 4 + size > len(blob)):
            raise ValueError("the character map is malformed: its trie's length is wrong")
        units = np.frombuffer(blob[4 : 4 + size], "<u4").astype(np.int64)
        self._replacements = blob[4 + size :] + b"\0"
        self._check(units)
        self._units: list[int] = units.tolist() or [0]
        self._shortest = lru_cache(maxsize=2**16)(self._shortest_match)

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

    def _walk(self, data: bytes, start: int) -> Iterator[tuple[int, int | None]]:
        """After each byte that the trie follows: its end, and the value if a key ends there."""
        units = self._units
        position = _offset(units[0])
        for index in range(start, min(len(data), start + limits.TOKEN_BYTES)):
            byte = data[index]
            position ^= byte
            if not byte or position >= len(units) or units[position] & (_IS_VALUE | 255) != byte:
                return
            unit = units[position]
            position ^= _offset(unit)
            yield index + 1, units[position] % _IS_VALUE if unit & _ENDS_KEY else None

    def _matches(self, data: bytes, start: int) -> Iterator[tuple[int, str]]:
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
                found += [character] * ((len(key), new) in self._matches(key, 0))
            elif len(key) < 4 and key[0] >= 0xC0 and self._opens_a_key(key):
                keys += [key + bytes([byte]) for byte in range(0x80, 0xC0)]
        return "".join(sorted(found))

    def _opens_a_key(self, data: bytes) -> bool:
        return len(list(self._walk(data, 0))) == len(data)

    def _shortest_match(self, part: str) -> str | None:
        return next((new for _, new in self._matches(part.encode(), 0)), None)

    def by_grapheme(self, text: Text) -> Text:
        """As `tokenizers` does: all of a short grapheme gives way to its shortest mapped prefix."""
        changes: list[tuple[int, str]] = []
        for grapheme in graphemes(text.string):
            short = len(grapheme.encode()) < _LONG_GRAPHEME
            for part in [grapheme] if short and self._shortest(grapheme) is not None else grapheme:
                new = self._shortest(part)
                changes.append((len(part), part if new is None else new))
        edits, skipped = _as_edits(changes)
        result = text.edit(edits, skipped)
        if not skipped:
            return result
        # `tokenizers` forgets the deleted leading characters. Offsets are better without that
        # fault, but ids depend on where it believes the text opens.
        pairs = zip(result.origins, text.edit(edits).origins, strict=True)
        return result._replace(origins=[(true[0], true[1], faulty[2]) for true, faulty in pairs])

    def by_longest_match(self, text: Text, protected: Prefixes) -> Text:
        """As SentencePiece does: a protected string, else the longest key, else one character."""
        string, data = text.string, text.string.encode()
        parts, origins = [], []
        position = byte = 0
        while position < len(string):
            old = new = string[position]
            if found := protected.at(string, position):
                old = new = string[position : found[-1][0]]
            else:
                for end, replacement in self._matches(data, byte):
                    if end == len(data) or data[end] & 0xC0 != 0x80:
                        old, new = data[byte:end].decode(), replacement
            parts.append(new)
            origins += [text.origins[position + min(i, len(old) - 1)] for i in range(len(new))]
            position += len(old)
            byte += len(old.encode())
        return Text("".join(parts), origins, text.start)


def _as_edits(changes: Iterable[tuple[int, str]]) -> tuple[list[Edit], int]:
    """Edits for rows of (old length, new text), and how many characters go before the first."""
    edits: list[Edit] = []
    skipped = 0
    for old_length, new in changes:
        edits += [(character, int(index >= old_length)) for index, character in enumerate(new)]
        lost = max(old_length - len(new), 0)
        if edits:
            edits[-1] = (edits[-1][0], edits[-1][1] - lost)
        else:
            skipped += lost
    return edits, skipped
