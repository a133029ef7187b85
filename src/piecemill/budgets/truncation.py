"""Finds the longest slice of a text that fits a token budget, for `truncate` and for chunks."""

from __future__ import annotations

from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

from piecemill.base.arguments import choice, integer
from piecemill.budgets.measure import bare_encoder, checking_text
from piecemill.rows.plan import Side

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# Only a window of the text is encoded. Tokens near its edge may differ from the whole text's, so
# the window extends this far past the cut.
_SPARE_TOKENS = 16
_SPARE_CHARACTERS = 256
# A longer slice can have fewer tokens, so the search goes on until a slice is this many tokens over
# the budget.
_MAX_EXCESS = 4
# Caps the budget. It is more tokens than any text has, but still fits the engine's integers.
_ANY_BUDGET = 2**31


class Fit(NamedTuple):
    """The length of a slice in characters, and its number of tokens when it is encoded alone."""

    length: int
    n_tokens: int
    # For each token of the window, the length of the shortest slice that includes it. The list is
    # empty if nothing had to be cut off.
    reaches: list[int]


class Truncator:
    """Truncates slices of one text to one budget. `side` is the end that is cut off."""

    def __init__(self, runtime: Runtime, text: str, max_tokens: int, side: Side = "right") -> None:
        self._text, self._budget, self._side = text, max_tokens, side
        self._encoder = bare_encoder(runtime, min(max_tokens, _ANY_BUDGET) + _SPARE_TOKENS, side)

    def fit(self, start: int, end: int) -> Fit:
        """The longest part of `text[start:end]` that fits and is cut at a token boundary."""
        size = self._budget * 5 + 2 * _SPARE_CHARACTERS
        while True:
            window = self._part(self._text, start, end, size)
            whole = size >= end - start
            count = self._encoder.count(window)
            if count <= self._budget and whole:
                return Fit(len(window), count, [])
            if count > self._budget:
                reaches = self._reaches(window)
                spare = len(window) - reaches[self._budget]
                if whole or spare >= _SPARE_CHARACTERS:
                    break
            size *= 2
        length, count = self._at_boundary(window, reaches) or self._in_token(window, reaches[0])
        if not length:
            position = start if self._side == "right" else end - 1
            character = self._text[position]
            raise ValueError(
                f"the character {character!r} (U+{ord(character):04X}) at position {position} "
                f"alone has {self._encoder.count(character)} tokens, and max_tokens is "
                f"{self._budget}"
            )
        return Fit(length, count, reaches)

    def _part(self, text: str, start: int, end: int, size: int) -> str:
        if self._side == "right":
            return text[start : min(start + size, end)]
        return text[max(end - size, start) : end]

    def _count(self, window: str, length: int) -> int:
        return self._encoder.count(self._part(window, 0, len(window), length))

    def _reaches(self, window: str) -> list[int]:
        offsets = self._encoder.encode_aligned(window, None).offsets
        reaches = offsets[:, 1] if self._side == "right" else len(window) - offsets[::-1, 0]
        return list(reaches.tolist())

    def _at_boundary(self, window: str, reaches: list[int]) -> tuple[int, int] | None:
        """The length and count at the last token boundary that fits."""
        best, last = None, reaches[self._budget - 1]
        for length in dict.fromkeys(reaches[self._budget - 1 :]):
            count = self._count(window, length)
            if length and count <= self._budget:
                best = length, count
            elif count >= self._budget + _MAX_EXCESS:
                break
        index = bisect_left(reaches, last) - 1
        while best is None and index >= 0 and reaches[index]:
            if (count := self._count(window, reaches[index])) <= self._budget:
                best = reaches[index], count
            index = bisect_left(reaches, reaches[index], 0, index) - 1
        return best

    def _in_token(self, window: str, reach: int) -> tuple[int, int]:
        """Cut inside the first token, for when that token does not fit if it is encoded alone."""
        for length in range(min(reach, _SPARE_CHARACTERS), 0, -1):
            if (count := self._count(window, length)) <= self._budget:
                return length, count
        return 0, 0


def truncate(runtime: Runtime, text: str, max_tokens: int, side: Side) -> str:
    """`Tokenizer.truncate`."""
    max_tokens = integer("max_tokens", max_tokens, 1)
    choice("side", side, ("right", "left"))
    with checking_text("text", text):
        length = Truncator(runtime, text, max_tokens, side).fit(0, len(text)).length
    return text[:length] if side == "right" else text[len(text) - length :]
