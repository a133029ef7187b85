"""Splits texts into chunks for retrieval: `Tokenizer.chunk` and `Tokenizer.chunk_batch`.

There are three steps. A parallel pass estimates where each token of the text ends (`estimates.py`).
A `Chunker` chooses the cuts from that estimate. A second parallel pass then counts the tokens of
each chunk exactly. If a chunk turns out too large or too small, the text is chunked again, and this
time each chunk is counted as soon as it is chosen.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.budgets.chunks.boundaries import skip_space, with_indent, without_space
from piecemill.budgets.chunks.chunker import UNCOUNTED, Chunker, ChunkLimits, Span
from piecemill.budgets.chunks.estimates import estimate_ends, groups
from piecemill.budgets.chunks.result import Chunk as Chunk
from piecemill.budgets.chunks.result import new_chunks
from piecemill.budgets.measure import bare_encoder, checking_text
from piecemill.calls.texts import as_rows, explain

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# A worker thread takes texts from a batch in groups of about this many characters.
_GROUP = 1 << 18
# Choosing cuts is Python code, so under the GIL only one worker can do it at a time. The others
# tokenize meanwhile, and more workers than this would only wait.
_MOST_WORKERS = 3
_Result = TypeVar("_Result")


class _Draft(NamedTuple):
    """A text's provisional chunks. `uncounted` has the texts of those with no exact count yet."""

    text: str
    ends: Sequence[int]
    spans: list[Span]
    uncounted: list[str]


def chunk(runtime: Runtime, text: str, max_tokens: int, overlap: int) -> list[Chunk]:
    """`Tokenizer.chunk`."""
    budget = _checked(runtime, max_tokens, overlap)
    with checking_text("text", text):
        limits.check("the text's length", len(text), limits.TEXT_CHARACTERS)
        if not _is_long(text, budget):
            stripped = _stripped(text)
            if (
                only := _single_chunk(budget, text, stripped, budget.encoder.count(stripped))
            ) is not None:
                return only
        [ends] = estimate_ends(budget.encoder, [text])
        draft = _draft(budget, text, ends)
        counts = budget.encoder.count_rows(draft.uncounted).tolist() if draft.uncounted else []
        return _confirmed(budget, draft, iter(counts))


def chunk_batch(
    runtime: Runtime, texts: Iterable[str], max_tokens: int, overlap: int
) -> list[list[Chunk]]:
    """`Tokenizer.chunk_batch`."""
    budget = _checked(runtime, max_tokens, overlap)
    rows = list(as_rows("texts", texts, native=False))
    explain(texts=rows)
    limits.check("a text's length", max(map(len, rows), default=0), limits.TEXT_CHARACTERS)
    grouped = list(groups(rows, len, _GROUP))
    work = partial(_chunk_group, budget), grouped, accumulate(map(len, grouped), initial=0)
    if (workers := min(_workers(runtime), len(grouped))) < 2:
        return list(chain.from_iterable(map(*work)))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(workers) as pool:
        return list(chain.from_iterable(pool.map(*work)))


def _workers(runtime: Runtime) -> int:
    if runtime.backend != "native":
        return 1
    from piecemill.native.cpus import default_threads

    threads = runtime.threads or default_threads()
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return min(threads, _MOST_WORKERS) if has_gil else threads


def _checked(runtime: Runtime, max_tokens: int, overlap: int) -> ChunkLimits:
    max_tokens, overlap = integer("max_tokens", max_tokens, 1), integer("overlap", overlap, 0)
    if overlap >= max_tokens:
        raise ValueError(f"overlap is {overlap}, and must be less than max_tokens, {max_tokens}")
    # Aim to fill at least half the budget. With a large overlap, aim higher, so that new text fills
    # at least a quarter of the room that the overlap leaves.
    least = max((max_tokens + 1) // 2, overlap + (max_tokens - overlap + 3) // 4)
    return ChunkLimits(runtime, bare_encoder(runtime), least, max_tokens, overlap)


def _is_long(text: str, budget: ChunkLimits) -> bool:
    """Whether the text is so long that it is very unlikely to fit in one chunk."""
    return without_space(text, 0, len(text)) > 6 * budget.most


def _stripped(text: str) -> str:
    """The text without the whitespace around it, except for its first line's indentation."""
    text = text.rstrip()
    return text[with_indent(text, skip_space(text, 0)) :] if text[:1].isspace() else text


def _single_chunk(budget: ChunkLimits, text: str, stripped: str, count: int) -> list[Chunk] | None:
    """The result for a text that needs no cut, or None. `count` is the stripped text's count."""
    if not stripped:
        return []
    if count > budget.most:
        return None
    end = len(text) if stripped is text else len(text.rstrip())
    return new_chunks([(stripped, end - len(stripped), end, count)], text)


def _chunk_group(budget: ChunkLimits, texts: list[str], first_row: int) -> list[list[Chunk]]:
    """Chunk a group of texts.

    This makes only three batched calls to the engine. Each releases the GIL, so that another worker
    can choose its cuts meanwhile.
    """
    encoder, rows, drafts = budget.encoder, {}, {}
    stripped = {
        row: _stripped(text) for row, text in enumerate(texts) if not _is_long(text, budget)
    }
    for row, count in zip(stripped, encoder.count_rows([*stripped.values()]).tolist(), strict=True):
        if (only := _single_chunk(budget, texts[row], stripped[row], count)) is not None:
            rows[row] = only
    rest = {row: text for row, text in enumerate(texts) if row not in rows}
    estimates = estimate_ends(encoder, [*rest.values()])
    for row, ends in zip(rest, estimates, strict=True):
        drafts[row] = _in_row(first_row + row, _draft, budget, texts[row], ends)
    uncounted = [piece for draft in drafts.values() for piece in draft.uncounted]
    counts = iter(encoder.count_rows(uncounted).tolist())
    for row, draft in drafts.items():
        rows[row] = _in_row(first_row + row, _confirmed, budget, draft, counts)
    return [rows[row] for row in range(len(texts))]


def _in_row(row: int, step: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call `step`, and add the row's number to the message of any ValueError."""
    try:
        return step(*arguments)
    except ValueError as error:
        raise ValueError(f"row {row}: {error}") from None


def _draft(budget: ChunkLimits, text: str, ends: Sequence[int]) -> _Draft:
    spans = Chunker(budget, text, ends, trust_estimate=True).spans()
    uncounted = [text[start:end] for start, end, count in spans if count == UNCOUNTED]
    return _Draft(text, ends, spans, uncounted)


def _confirmed(budget: ChunkLimits, draft: _Draft, counts: Iterator[int]) -> list[Chunk]:
    """Check a draft against the exact counts, and chunk the text again if one is out of range.

    This consumes one item of `counts` for each of the draft's uncounted chunks.
    """
    text, ends, spans, uncounted = draft
    exact = list(islice(counts, len(uncounted)))
    if exact and not budget.least <= min(exact) <= max(exact) <= budget.most:
        spans = Chunker(budget, text, ends, trust_estimate=False).spans()
    pieces, counts = iter(uncounted), iter(exact)
    rows = [
        (next(pieces), start, end, next(counts))
        if count == UNCOUNTED
        else (text[start:end], start, end, count)
        for start, end, count in spans
    ]
    return new_chunks(rows, text)
