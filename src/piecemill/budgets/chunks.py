"""Chunks for retrieval.

One parallel pass estimates where the tokens end. Each chunk is then cut by that estimate and
counted alone. Where the two disagree for good, the chunk is fitted from its own tokens.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.budgets.boundaries import best_end, best_start, skip_space
from piecemill.budgets.measure import bare_encoder, naming_faults
from piecemill.budgets.truncation import Fitter
from piecemill.rows.engine import Encoder

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# Characters that one thread estimates at a time, and how many such blocks are in memory at once.
_BLOCK = 16384
_BLOCKS_AT_ONCE = 16
_CORRECTIONS = 3


class Chunk(NamedTuple):
    """A slice of a text: `text` is `original[start:end]`, and alone it has `n_tokens` tokens."""

    text: str
    start: int
    end: int
    n_tokens: int


def chunk(runtime: Runtime, text: str, max_tokens: int, overlap: int) -> list[Chunk]:
    """`Tokenizer.chunk`."""
    max_tokens, overlap = integer("max_tokens", max_tokens, 1), integer("overlap", overlap, 0)
    if overlap >= max_tokens:
        raise ValueError(f"overlap is {overlap}, and must be less than max_tokens, {max_tokens}")
    with naming_faults("text", text):
        limits.check("the text's length", len(text), limits.TEXT_CHARACTERS)
        return list(_Chunker(runtime, text, max_tokens, overlap))


def _estimate_ends(encoder: Encoder, text: str) -> Sequence[int]:
    """Where each token ends, if blocks of the text are encoded apart."""
    seams = [0]
    while (seam := seams[-1] + _BLOCK) < len(text):
        space = text.find(" ", seam, seam + _BLOCK // 8)
        seams.append(max(space, seam))
    seams.append(len(text))
    ends = bytearray()
    for first in range(0, len(seams) - 1, _BLOCKS_AT_ONCE):
        some = seams[first : first + _BLOCKS_AT_ONCE + 1]
        blocks = [text[start:end] for start, end in pairwise(some)]
        _, bounds, _, offsets, _ = encoder.encode_rows(blocks, None, True)
        assert offsets is not None
        ends += (offsets[:, 1] + np.repeat(np.array(some[:-1], np.int32), np.diff(bounds))).data
    return memoryview(ends).cast("i")


class _Chunker:
    def __init__(self, runtime: Runtime, text: str, max_tokens: int, overlap: int) -> None:
        self._text, self._stop = text, len(text.rstrip())
        self._most, self._overlap = max_tokens, overlap
        # Half the budget, or more where the overlap would leave a chunk with little that is new.
        self._least = max((max_tokens + 1) // 2, overlap + (max_tokens - overlap + 3) // 4)
        self._fitter = Fitter(runtime, text, max_tokens)
        encoder = bare_encoder(runtime)
        self._count = encoder.count
        self._ends = _estimate_ends(encoder, text) if self._stop > 6 * max_tokens else ()
        # From this token on the rest may fit in one chunk, which no estimate should decide.
        self._near_end = bisect_left(self._ends, self._stop) - max_tokens - max_tokens // 16 - 8

    def __iter__(self) -> Iterator[Chunk]:
        text = self._text
        # `fresh` is the first character that no chunk has yet.
        start = fresh = skip_space(text, 0)
        while fresh < self._stop:
            ends = self._ends
            first = bisect_right(ends, start)
            found = self._cut(start, ends, first) if first < self._near_end else None
            if found is None:
                found, ends = self._fit(start)
            if found.end <= fresh:
                # The overlap left no room for the next character.
                start = fresh
                continue
            yield found
            start = fresh = skip_space(text, found.end)
            if self._overlap and fresh < self._stop:
                start = self._overlap_start(found, ends)

    def _cut(self, start: int, ends: Sequence[int], first: int) -> Chunk | None:
        """The best chunk from `start`, if `ends[first:]` are near enough to its own tokens."""
        found, end, surplus = None, start, 0
        for _ in range(_CORRECTIONS):
            low, high = first + self._least - surplus - 1, first + self._most - surplus
            if low < first or high >= len(ends):
                break
            # Tokens that share a character share its end, and stay together.
            last = bisect_left(ends, ends[high], first, high) - 1
            if last < low:
                break
            floor = ends[low - 1] if low > first else start
            if end == (end := best_end(self._text, floor, ends[last])) or end <= start:
                break
            text = self._text[start:end]
            count = self._count(text)
            if self._least <= count <= self._most:
                found = Chunk(text, start, end, count)
            after = bisect_right(ends, end, first, high)
            expected = after - first + (ends[after - 1] != end)
            if surplus == (surplus := count - expected):
                break
        return found

    def _fit(self, start: int) -> tuple[Chunk, Sequence[int]]:
        """The best chunk from `start` by its own tokens, and their ends."""
        length, count, reaches = self._fitter.fit(start, self._stop)
        ends = [start + reach for reach in reaches]
        found = self._cut(start, ends, 0)
        return found or Chunk(
            self._text[start : start + length], start, start + length, count
        ), ends

    def _overlap_start(self, before: Chunk, ends: Sequence[int]) -> int:
        """Where the next chunk starts, so that what the two share has at most `overlap` tokens."""
        last = bisect_left(ends, before.end)
        index = max(last - self._overlap, bisect_right(ends, before.start))
        while index < last:
            start = best_start(self._text, ends[index], ends[(index + last) // 2])
            excess = self._count(self._text[start : before.end]) - self._overlap
            if excess <= 0:
                return start
            index = max(index + excess, bisect_right(ends, start))
        return skip_space(self._text, before.end)
