"""The two ways in which libraries apply SentencePiece's character map."""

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
