r"""The two ways in which libraries apply SentencePiece's character map.

The map is a trie from strings to their replacements (`spec/charsmap.py` has the layout). The one
below maps "a" to "x", and "a" with an acute accent to "y". A node's child for a byte is at
`position ^ offset ^ byte`:

>>> import numpy as np
>>> def node(byte, at, children, ends_key):
...     return (at ^ children) << 10 | ends_key << 8 | byte
>>> units = np.zeros(1024, "<u4")
>>> units[0x61], units[256] = node(0x61, 0x61, 256, True), 1 << 31 | 0
>>> units[256 ^ 0xCC] = node(0xCC, 256 ^ 0xCC, 512, False)
>>> units[512 ^ 0x81], units[768] = node(0x81, 512 ^ 0x81, 768, True), 1 << 31 | 2
>>> mapper = Mapper(units.nbytes.to_bytes(4, "little") + units.tobytes() + b"x\0y\0")

SentencePiece replaces the longest key that matches at each position:

>>> text = Text.original("a\u0301 ab")
>>> mapper.by_longest_match(text, Prefixes({})).string
'y xb'

Quirk: `tokenizers` uses the shortest key that is a prefix of the grapheme, and drops the rest of
the grapheme.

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
    """Applies one character map, in either of the two ways."""

    def __init__(self, blob: bytes) -> None:
        self._matches = Charsmap(blob).matches
        self._shortest = lru_cache(maxsize=2**16)(self._shortest_match)

    def _shortest_match(self, part: str) -> str | None:
        return next((new for _, new in self._matches(part.encode(), 0)), None)

    def by_grapheme(self, text: Text) -> Text:
        """Apply the map as `tokenizers` does.

        If a prefix of a short grapheme is a key, the shortest such key's replacement replaces the
        whole grapheme. Any other grapheme is mapped one character at a time.
        """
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
        # When the map deletes leading characters, `tokenizers` does not shift the later offsets. We
        # return the correct offsets. But we copy its wrong "is at offset 0" flag, because Metaspace
        # reads that flag, and so the ids depend on it.
        pairs = zip(result.origins, text.edit(edits).origins, strict=True)
        return result._replace(origins=[(true[0], true[1], faulty[2]) for true, faulty in pairs])

    def by_longest_match(self, text: Text, protected: Prefixes) -> Text:
        """Apply the map as SentencePiece does.

        At each position, a protected string is copied unchanged. Otherwise the longest matching key
        is replaced, and if there is none, one character is copied.
        """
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
    """Convert (old length, new text) pairs to the arguments of `Text.edit`.

    Returns the edits, and the number of characters that are deleted before the first edit.
    """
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
