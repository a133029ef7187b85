"""Text that records where each character came from, like `NormalizedString` in `tokenizers`.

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

# Where a character came from: (start, end, at_zero). The span covers one original character, and is
# empty for inserted text that has no source. `at_zero` says whether `tokenizers` puts the character
# at offset 0, which Metaspace's `prepend_scheme="first"` depends on.
Origin = tuple[int, int, bool]
# One output character, and the change in the text's length that it causes: 1 if it is inserted, 0
# if it replaces the next old character, and -n if it replaces that character and n more.
Edit = tuple[str, int]


class Text(NamedTuple):
    """A string, the origin of each character, and the offset in the original at which it starts."""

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
        """The span of the original text that the characters from `start` up to `end` came from."""
        return self.origins[start][0], self.origins[end - 1][1]

    def origin_before(self, position: int) -> Origin:
        """The origin for text that is inserted at `position`: that of the preceding character."""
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
        """Delete the first `skipped` characters, and replace all the others according to `edits`.

        As in `tokenizers`, origins are assigned by position. If the edits reorder characters, the
        origins keep their old order.
        """
        origins, position = [], skipped
        for _, growth in edits:
            if growth > 0:
                origins.append(self.origin_before(position))
            else:
                origins.append(self.origins[position])
                position += 1 - growth
        return Text("".join(character for character, _ in edits), origins, self.start)

    def to_byte_level(self) -> Text:
        """Write each UTF-8 byte as its character in a byte-level vocabulary."""
        return self.map(lambda character: "".join([BYTE_ALPHABET[b] for b in character.encode()]))
