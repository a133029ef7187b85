"""The longest slice of a text that fits a budget."""

from __future__ import annotations

from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

from piecemill.base.arguments import choice, integer
from piecemill.budgets.measure import bare_encoder, naming_faults
from piecemill.rows.plan import Side

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# Tokens near the edge of a slice may differ from the whole text's, so we read this far past a cut.
_SPARE_TOKENS = 16
_SPARE_CHARACTERS = 256
# A longer slice can have fewer tokens, so we look on until one has this many too many.
_HOPELESS = 4
# More tokens than any text has, and few enough for the engine.
_ANY_BUDGET = 2**31


class Fit(NamedTuple):
    """A slice's length and own count, and how far from its fixed end each token reaches."""

    length: int
    n_tokens: int
    reaches: list[int]


class Fitter:
    """Fits slices of one text to one budget. On the "right" it cuts their ends off."""

    def __init__(self, runtime: Runtime, text: str, max_tokens: int, side: Side = "right") -> None:
        self._text, self._budget, self._side = text, max_tokens, side
        self._encoder = bare_encoder(runtime, min(max_tokens, _ANY_BUDGET) + _SPARE_TOKENS, side)

    def fit(self, start: int, end: int) -> Fit:
        """The most of `text[start:end]` that fits and stops at a token boundary."""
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
            elif count >= self._budget + _HOPELESS:
                break
        index = bisect_left(reaches, last) - 1
        while best is None and index >= 0 and reaches[index]:
            if (count := self._count(window, reaches[index])) <= self._budget:
                best = reaches[index], count
            index = bisect_left(reaches, reaches[index], 0, index) - 1
        return best

    def _in_token(self, window: str, reach: int) -> tuple[int, int]:
        """Where even the first token does not fit alone, some of its characters may."""
        for length in range(min(reach, _SPARE_CHARACTERS), 0, -1):
            if (count := self._count(window, length)) <= self._budget:
                return length, count
        return 0, 0


def truncate(runtime: Runtime, text: str, max_tokens: int, side: Side) -> str:
    """`Tokenizer.truncate`."""
    max_tokens = integer("max_tokens", max_tokens, 1)
    choice("side", side, ("right", "left"))
    with naming_faults("text", text):
        length = Fitter(runtime, text, max_tokens, side).fit(0, len(text)).length
    return text[:length] if side == "right" else text[len(text) - length :]
