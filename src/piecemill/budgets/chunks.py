"""Chunks for retrieval.

One parallel pass estimates where the tokens end. Each chunk is then cut by that estimate and
counted alone. Where the two disagree for good, the chunk is fitted from its own tokens.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.budgets.boundaries import best_end, best_start, skip_space, without_space
from piecemill.budgets.estimates import ahead, estimate_ends
from piecemill.budgets.measure import bare_encoder, naming_faults
from piecemill.budgets.outline import Outline
from piecemill.budgets.truncation import Fitter
from piecemill.calls.texts import as_rows, explain
from piecemill.rows.engine import Encoder

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

_CORRECTIONS = 3


class Chunk(NamedTuple):
    """A slice of a text: `text` is `original[start:end]`, and alone it has `n_tokens` tokens."""

    text: str
    start: int
    end: int
    n_tokens: int


def chunk(runtime: Runtime, text: str, max_tokens: int, overlap: int) -> list[Chunk]:
    """`Tokenizer.chunk`."""
    max_tokens, overlap = _checked(max_tokens, overlap)
    with naming_faults("text", text):
        limits.check("the text's length", len(text), limits.TEXT_CHARACTERS)
        is_long = _is_long(text, max_tokens)
        ends = estimate_ends(bare_encoder(runtime), [text])[0] if is_long else ()
        return list(_Chunker(runtime, text, max_tokens, overlap, ends))


def chunk_batch(
    runtime: Runtime, texts: Iterable[str], max_tokens: int, overlap: int
) -> list[list[Chunk]]:
    """`Tokenizer.chunk_batch`."""
    max_tokens, overlap = _checked(max_tokens, overlap)
    rows = list(as_rows("texts", texts, native=False))
    explain(texts=rows)
    limits.check("a text's length", max(map(len, rows), default=0), limits.TEXT_CHARACTERS)
    chunks: list[list[Chunk]] = []
    survey = partial(_survey, bare_encoder(runtime), max_tokens)
    for text, known in ahead(survey, rows, in_thread=runtime.threads != 1):
        try:
            if not isinstance(known, Chunk):
                chunks.append(list(_Chunker(runtime, text, max_tokens, overlap, known)))
            else:
                chunks.append([known] if known.text else [])
        except ValueError as error:
            raise ValueError(f"row {len(chunks)}: {error}") from None
    return chunks


def _checked(max_tokens: int, overlap: int) -> tuple[int, int]:
    max_tokens, overlap = integer("max_tokens", max_tokens, 1), integer("overlap", overlap, 0)
    if overlap >= max_tokens:
        raise ValueError(f"overlap is {overlap}, and must be less than max_tokens, {max_tokens}")
    return max_tokens, overlap


def _is_long(text: str, max_tokens: int) -> bool:
    """Whether an estimate is worth making."""
    return without_space(text, 0, len(text)) > 6 * max_tokens


def _survey(encoder: Encoder, max_tokens: int, texts: list[str]) -> list[Chunk | Sequence[int]]:
    """On all threads: each text's only chunk, or else its estimate, if it needs one."""
    are_long = [_is_long(text, max_tokens) for text in texts]
    estimates = iter(estimate_ends(encoder, list(compress(texts, are_long))))
    cores = ["" if is_long else text.strip() for text, is_long in zip(texts, are_long, strict=True)]
    counts = encoder.count_rows(cores).tolist()
    known: list[Chunk | Sequence[int]] = []
    for text, is_long, core, count in zip(texts, are_long, cores, counts, strict=True):
        if is_long or (core and count > max_tokens):
            known.append(next(estimates) if is_long else ())
        else:
            start = skip_space(text, 0)
            known.append(Chunk(core, start, start + len(core), count))
    return known


class _Chunker:
    def __init__(
        self, runtime: Runtime, text: str, max_tokens: int, overlap: int, ends: Sequence[int]
    ) -> None:
        self._text, self._stop = text, without_space(text, 0, len(text))
        self._most, self._overlap = max_tokens, overlap
        # Half the budget, or more where the overlap would leave a chunk with little that is new.
        self._least = max((max_tokens + 1) // 2, overlap + (max_tokens - overlap + 3) // 4)
        self._fitter = Fitter(runtime, text, max_tokens)
        self._count, self._ends = bare_encoder(runtime).count, ends
        # From this token on the rest may fit in one chunk, which no estimate should decide.
        self._near_end = bisect_left(self._ends, self._stop) - max_tokens - max_tokens // 16 - 8

    @cached_property
    def _outline(self) -> Outline:
        text, count, most = self._text, self._count, self._most
        return Outline(text, lambda start, end: count(text[start:end]) <= most)

    def __iter__(self) -> Iterator[Chunk]:
        text = self._text
        # `fresh` is the first character that no chunk has yet.
        start = fresh = skip_space(text, 0)
        while fresh < self._stop:
            found, ends = self._next(start, fresh)
            if found.end <= fresh:
                # The overlap left no room for the next character, or the next part.
                start = fresh
                continue
            yield found
            start = fresh = skip_space(text, found.end)
            if self._overlap and fresh < self._stop:
                start = self._overlap_start(found, ends)

    def _next(self, start: int, fresh: int) -> tuple[Chunk, Sequence[int]]:
        """The chunk from `start`, and the ends of its tokens. To spare a part it may be short."""
        while True:
            found, ends = self._half_full(start, outlined=True)
            if found.end >= self._stop or not (part := self._outline.broken(start, found.end)):
                return found, ends
            # The estimate may have been a token too careful.
            if part.kind == "whole" and (whole := self._slice(start, part.end)):
                return whole, ends
            end, chain = self._outline.chain(start, part)
            if (end > start or start < fresh) and (shorter := self._slice(start, end)):
                return shorter, ends
            # They do not fit together. A table's header gives way first, and a heading last.
            weakest = [link for link in chain if link.kind == "header"]
            if not weakest and part.kind == "heading":
                return self._half_full(start, outlined=False)
            for link in weakest or [part]:
                self._outline.give_up(link)

    def _slice(self, start: int, end: int) -> Chunk | None:
        count = self._count(text := self._text[start:end])
        return Chunk(text, start, end, count) if count <= self._most else None

    def _half_full(self, start: int, outlined: bool) -> tuple[Chunk, Sequence[int]]:
        ends = self._ends
        first = bisect_right(ends, start)
        found = self._cut(start, ends, first, outlined) if first < self._near_end else None
        return (found, ends) if found else self._fit(start, outlined)

    def _cut(self, start: int, ends: Sequence[int], first: int, outlined: bool) -> Chunk | None:
        """The best chunk from `start`, if `ends[first:]` are near enough to its own tokens."""
        found, end, surplus = None, start, 0
        for _ in range(_CORRECTIONS):
            low, high = first + self._least - surplus - 1, first + self._most - surplus
            if low < first or high >= len(ends):
                break
            # Tokens that share a character share its end, and stay together.
            last = high - 1
            if ends[last] == ends[high]:
                last = bisect_left(ends, ends[high], first, high) - 1
            if last < low:
                break
            floor = ends[low - 1] if low > first else start
            outline = self._outline if outlined else None
            earlier, end = end, best_end(self._text, start, floor, ends[last], outline)
            if end == earlier or end <= start:
                break
            text = self._text[start:end]
            count = self._count(text)
            if fits := self._least <= count <= self._most:
                found = Chunk(text, start, end, count)
            after = bisect_right(ends, end, max(low - 1, first), high)
            assumed, surplus = surplus, count - (after - first + (ends[after - 1] != end))
            # With less room than was assumed, no later boundary can fit.
            if surplus == assumed or (fits and surplus > assumed):
                break
        return found

    def _fit(self, start: int, outlined: bool) -> tuple[Chunk, Sequence[int]]:
        """The best chunk from `start` by its own tokens, and their ends."""
        length, count, reaches = self._fitter.fit(start, self._stop)
        ends = [start + reach for reach in reaches]
        found = self._cut(start, ends, 0, outlined)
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
