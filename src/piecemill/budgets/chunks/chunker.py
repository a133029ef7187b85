"""Chooses where one text's chunks start and end.

A slice that is encoded alone can have other tokens than it has inside the whole text. So each cut
is first chosen from the estimated token ends, and the chunk is counted exactly if its size is near
a limit. If a few corrections do not find a chunk that fits, the text is tokenized from the chunk's
start (`Truncator`) and cut by those tokens.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from piecemill.budgets.chunks.boundaries import (
    KEPT_WHOLE,
    best_end,
    best_start,
    skip_space,
    with_indent,
    without_space,
)
from piecemill.budgets.chunks.outline import LONGEST_CHAIN, Block, Outline
from piecemill.budgets.truncation import Truncator
from piecemill.rows.engine import Encoder

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# A chunk's start, end and number of tokens. The number may be UNCOUNTED.
Span = tuple[int, int, int]
UNCOUNTED = -1
_CORRECTIONS = range(3)
_NEXT_LINE = re.compile(r"\n(?=[ \t]*\S)").search
# A slice's exact count is usually within this many tokens of the estimate.
_MARGIN = 4
# A block whose estimate is further than this from the limit, plus an eighth of it, is not counted.
_WIDE_MARGIN = 12


class ChunkLimits(NamedTuple):
    """The size limits for chunks, in tokens, and the encoder that counts them.

    `most` is a hard limit. `least` is only a target.
    """

    runtime: Runtime
    encoder: Encoder
    least: int
    most: int
    overlap: int


class Chunker:
    """Chooses the chunks of one text.

    Args:
        ends: The estimated end offset of each of the text's tokens.
        trust_estimate: Whether to skip counting a chunk whose estimated size is well within the
            limits. The caller must then count it.
    """

    def __init__(
        self, budget: ChunkLimits, text: str, ends: Sequence[int], trust_estimate: bool
    ) -> None:
        self._text, self._stop, self._ends = text, without_space(text, 0, len(text)), ends
        self._runtime, encoder, self._least, self._most, self._overlap = budget
        self._count = encoder.count
        self._trusted = range(
            self._least + _MARGIN, self._most - _MARGIN + 1 if trust_estimate else 0
        )
        # From this token on, the rest of the text may fit in one chunk, so it is counted exactly.
        self._near_end = bisect_left(ends, self._stop) - self._most - self._most // 16 - 8
        self._outline = Outline(
            text,
            partial(_fits, text, ends, self._count, self._most),
            partial(_reach, len(text), ends, self._most),
        )

    @cached_property
    def _truncator(self) -> Truncator:
        return Truncator(self._runtime, self._text, self._most)

    def spans(self) -> list[Span]:
        """All of the text's chunks."""
        text, stop, outline, spans = self._text, self._stop, self._outline, []
        # `fresh` is the first non-space that is in no chunk yet, and `margin` is the start of its
        # indentation. With an overlap, `start` is earlier still.
        fresh = skip_space(text, 0)
        start = margin = self._margin(0, fresh)
        while fresh < stop:
            found, ends = self._half_full(start, outline)
            if (start, found[1]) != outline.last_clean:
                found, ends = self._keep_blocks_whole(found, ends, margin)
            if text[found[1] - 1] in " \t" and found[1] > fresh:
                found = self._before_indent(found)
            if found[1] <= fresh:
                # There was no room for the next character or block. Retry without the overlap, and
                # then without the indentation.
                start = margin = margin if start < margin else fresh
                continue
            spans.append(found)
            start = margin = fresh = skip_space(text, found[1])
            if text[fresh - 1] in " \t":
                start = margin = self._margin(found[1], fresh)
            if self._overlap and fresh < stop:
                shared = self._overlap_start(found[0], found[1], ends)
                start = shared if shared < margin else margin
        return spans

    def _margin(self, floor: int, fresh: int) -> int:
        """The start of the indentation before `fresh`, unless that alone would fill a chunk."""
        start = with_indent(self._text, fresh)
        if start < floor or (
            fresh - start + _MARGIN > self._most
            and self._count(self._text[start:fresh]) >= self._most
        ):
            return fresh
        return start

    def _before_indent(self, found: Span) -> Span:
        """Shorten a chunk that ends in the next line's indentation, which the next chunk needs."""
        start, end, _ = found
        if with_indent(self._text, end) == end:
            return found
        return self._slice(start, without_space(self._text, start, end)) or found

    def _keep_blocks_whole(
        self, found: Span, ends: Sequence[int], margin: int
    ) -> tuple[Span, Sequence[int]]:
        """Return `found`, or another chunk from the same start if `found` would cut a block.

        The other chunk may be less than half full.
        """
        start = found[0]
        while found[1] < self._stop and (block := self._outline.broken(start, found[1])):
            # The estimate may have been slightly too high, so the whole block may fit after all.
            whole = self._slice(start, block.end) if block.kind in KEPT_WHOLE else None
            if whole and not self._outline.broken(start, block.end):
                return whole, ends
            end, chain = self._outline.chain(start, block)
            if (end > start or start < margin) and (shorter := self._slice(start, end)):
                return shorter, ends
            if block.kind == "code":
                if len(chain) == 1 or len(chain) > LONGEST_CHAIN:
                    return whole or self._apart(start, block) or found, ends
                # A function or a tag matters more than the blocks around it or a comment above.
                self._outline.allow_cut(chain[1])
                continue
            # The blocks of the chain do not fit in one chunk. Allow a cut after a table's header
            # first, then inside the block itself, and after a heading only as a last resort.
            weakest = [link for link in chain if link.kind == "header"]
            if len(chain) > LONGEST_CHAIN or (not weakest and block.kind == "heading"):
                found, ends = self._half_full(start, None)
                if (code := self._outline.broken(start, found[1])) and code.kind == "code":
                    continue
                return found, ends
            for link in weakest or [block]:
                self._outline.allow_cut(link)
            found, ends = self._half_full(start, self._outline)
        return found, ends

    def _apart(self, start: int, block: Block) -> Span | None:
        """The text from `start` up to a block, or the block if there is only indentation."""
        end = without_space(self._text, start, block.start)
        return self._slice(start, end) if end > start else self._slice(block.start, block.end)

    def _slice(self, start: int, end: int) -> Span | None:
        """The span with its exact count, or None if it exceeds the budget."""
        count = self._count(self._text[start:end])
        return (start, end, count) if count <= self._most else None

    def _half_full(self, start: int, outline: Outline | None) -> tuple[Span, Sequence[int]]:
        """The best chunk from `start` that is at least half full, and the token ends used."""
        ends = self._ends
        first = bisect_right(ends, start)
        found = self._slice(start, self._stop) if first >= self._near_end else None
        found = found or self._cut(start, ends, first, outline)
        return (found, ends) if found else self._fit(start, outline)

    def _cut(
        self, start: int, ends: Sequence[int], first: int, outline: Outline | None
    ) -> Span | None:
        """The best chunk from `start` according to the token ends `ends[first:]`.

        If the exact count differs from the estimate, the search is repeated with that difference
        (`surplus`) taken into account. Returns None if it finds no chunk within the limits.
        """
        found, end, surplus = None, start, 0
        for _ in _CORRECTIONS:
            low, high = first + self._least - surplus - 1, first + self._most - surplus
            if low < first or high >= len(ends):
                break
            # The byte tokens of one character all have the same end, and must stay in one chunk.
            last = high - 1
            if ends[last] == ends[high]:
                last = bisect_left(ends, ends[high], first, high) - 1
            if last < low:
                break
            floor = ends[low - 1] if low > first else start
            earlier, end = end, best_end(self._text, start, floor, ends[last], outline)
            if end == earlier or end <= start:
                break
            after = bisect_right(ends, end, low - 1 if low > first else first, high)
            estimate = after - first + (ends[after - 1] != end)
            if estimate + surplus in self._trusted:
                return start, end, UNCOUNTED
            count = self._count(self._text[start:end])
            if fits := self._least <= count <= self._most:
                found = start, end, count
            assumed, surplus = surplus, count - estimate
            # Stop if the estimate was right. Also stop if the chunk fits and there is less room
            # than was assumed, because no later boundary can fit then.
            if surplus == assumed or (fits and surplus > assumed):
                break
        return found

    def _fit(self, start: int, outline: Outline | None) -> tuple[Span, Sequence[int]]:
        """The best chunk found by tokenizing from `start`, and the ends of those tokens."""
        length, count, token_ends = self._truncator.fit(start, self._stop)
        ends = [start + reach for reach in token_ends]
        found = self._cut(start, ends, 0, outline)
        return found or (start, start + length, count), ends

    def _overlap_start(self, earlier: int, end: int, ends: Sequence[int]) -> int:
        """Where the next chunk starts, so that it shares at most `overlap` tokens with the last."""
        text, last = self._text, bisect_left(ends, end)
        if (index := last - self._overlap) < 0 or ends[index] <= earlier:
            index = bisect_right(ends, earlier)
        while index < last:
            start = best_start(text, ends[index], ends[(index + last) // 2])
            line = text.rfind("\n", earlier, start) + 1 or earlier
            if text[line] in " \t":
                # Start with a whole line if there is one, so that code keeps its indentation.
                if line > earlier and text[line:start].isspace():
                    start = line
                elif match := _NEXT_LINE(text, start, end):
                    start = match.end()
                elif text[line:start].isspace():
                    break
            excess = self._count(text[start:end]) - self._overlap
            if excess <= 0:
                return start
            index = max(index + excess, bisect_right(ends, start))
        return skip_space(text, end)


def _fits(
    text: str, ends: Sequence[int], count: Callable[[str], int], most: int, start: int, end: int
) -> bool:
    """Whether a slice fits in one chunk. It is counted only if the estimate is near the limit."""
    if 4 * (end - start) < most:
        return True
    estimate = bisect_right(ends, end) - bisect_right(ends, start)
    if abs(estimate - most) > _WIDE_MARGIN + most // 8:
        return estimate < most
    return count(text[start:end]) <= most


def _reach(length: int, ends: Sequence[int], most: int, start: int) -> int:
    """A position so far on that `_fits` rejects the slice from `start` to it, or the text's end."""
    index = bisect_right(ends, start) + most + most // 8 + 2 * _WIDE_MARGIN
    return ends[index] if index < len(ends) else length
