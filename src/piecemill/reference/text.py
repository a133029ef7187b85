"""Text that remembers where each of its characters came from.

>>> text = Text.original("a ß").map(str.upper).prepend("▁")
>>> text.string
'▁A SS'
>>> text.span(0, 2), text.span(4, 5)  # "▁A" came from "a", and the last "S" from "ß".
((0, 1), (2, 3))
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import NamedTuple

from piecemill.spec.component import BYTE_ALPHABET

# The span of one original character, or an empty one for text that stands for none; then whether
# `tokenizers` places the character at offset 0, which Metaspace's "first" asks.
Origin = tuple[int, int, bool]
# A new character, and how much longer it makes the text: 1 if it is inserted, 0 if it replaces
# the next old character, and -n if n more go with that one.
Edit = tuple[str, int]


class Text(NamedTuple):
    """Characters, the origin of each, and where their stretch of the original begins."""

    string: str
    origins: list[Origin]
    start: int = 0

    @classmethod
    def original(cls, string: str) -> Text:
        """A text in which each character is its own origin."""
        size = len(string)
        opening = chain([True], repeat(False))
        return cls(string, list(zip(range(size), range(1, size + 1), opening, strict=False)))

    def slice(self, start: int, end: int) -> Text:
        """The characters from `start` up to `end`."""
        origins = self.origins[start:end]
        return Text(self.string[start:end], origins, origins[0][0] if origins else self.start)

    def span(self, start: int, end: int) -> tuple[int, int]:
        """The part of the original behind the characters from `start` up to `end`."""
        return self.origins[start][0], self.origins[end - 1][1]

    def origin_before(self, position: int) -> Origin:
        """What text inserted at `position` inherits."""
        return self.origins[position - 1] if position else (self.start, self.start, self.start == 0)

    def prepend(self, prefix: str) -> Text:
        """Put `prefix` in front. It shares the first character's origin."""
        origin = self.origin_before(min(1, len(self.string)))
        return Text(prefix + self.string, [origin] * len(prefix) + self.origins, self.start)

    def map(self, rewrite: Callable[[str], str]) -> Text:
        """Replace each character by any number of others, which share its origin."""
        parts = list(map(rewrite, self.string))
        origins = [o for part, o in zip(parts, self.origins, strict=True) for _ in part]
        return Text("".join(parts), origins, self.start)

    def replace(self, spans: Iterable[tuple[int, int]], content: str) -> Text:
        """Replace each span by `content`, which takes the origin of the span's last character."""
        parts, origins, done = [], [], 0
        for start, end in spans:
            parts += [self.string[done:start], content]
            origins += self.origins[done:start] + [self.origin_before(end)] * len(content)
            done = end
        return Text("".join(parts) + self.string[done:], origins + self.origins[done:], self.start)

    def edit(self, edits: list[Edit], skipped: int = 0) -> Text:
        """Rewrite all that follows `skipped` deleted characters.

        As in `tokenizers`, origins are dealt out in order: they stay put when characters move.
        """
        origins, position = [], skipped
        for _, growth in edits:
            if growth > 0:
                origins.append(self.origin_before(position))
            else:
                origins.append(self.origins[position])
                position += 1 - growth
        return Text("".join(character for character, _ in edits), origins, self.start)

    def spell_bytes(self) -> Text:
        """Write each UTF-8 byte as its character in a byte-level vocabulary."""
        return self.map(lambda character: "".join([BYTE_ALPHABET[b] for b in character.encode()]))
