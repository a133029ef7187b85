r"""The two ways in which libraries apply SentencePiece's character map.

The map is a trie from strings to their replacements. This one has "a" to "x", and "a" with an
acute accent to "y". A node's children are at its position ^ its offset ^ their byte:

>>> import numpy as np
>>> def node(byte, at, children, ends_key):
...     return (at ^ children) << 10 | ends_key << 8 | byte
>>> units = np.zeros(1024, "<u4")
>>> units[0x61], units[256] = node(0x61, 0x61, 256, True), 1 << 31 | 0
>>> units[256 ^ 0xCC] = node(0xCC, 256 ^ 0xCC, 512, False)
>>> units[512 ^ 0x81], units[768] = node(0x81, 512 ^ 0x81, 768, True), 1 << 31 | 2
>>> mapper = Mapper(units.nbytes.to_bytes(4, "little") + units.tobytes() + b"x\0y\0")

SentencePiece takes the longest key at each place:

>>> text = Text.original("a\u0301 ab")
>>> mapper.by_longest_match(text, Prefixes({})).string
'y xb'

Quirk: `tokenizers` takes the shortest key that opens a grapheme, and drops the rest of it.

>>> mapper.by_grapheme(text).string
'x xb'
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from piecemill.reference.graphemes import graphemes
from piecemill.reference.matching import Prefixes
from piecemill.reference.text import Edit, Text
from piecemill.spec.charsmap import Charsmap

# `tokenizers` looks a grapheme up as a whole only if it has fewer bytes than this.
_LONG_GRAPHEME = 6


class Mapper:
    """Applies one map."""

    def __init__(self, blob: bytes) -> None:
        self._matches = Charsmap(blob).matches
        self._shortest = lru_cache(maxsize=2**16)(self._shortest_match)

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
