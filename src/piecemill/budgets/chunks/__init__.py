"""Chunks for retrieval.

One parallel pass estimates where the tokens end, a `Chunker` chooses the cuts by that, and a second
parallel pass counts the chunks. If a count shows that the estimate misled, the text is cut again
with each chunk counted as it is chosen.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.budgets.chunks.boundaries import skip_space, without_space
from piecemill.budgets.chunks.chunker import UNCOUNTED, Chunker, ChunkLimits, Span
from piecemill.budgets.chunks.estimates import estimate_ends, groups
from piecemill.budgets.measure import bare_encoder, naming_faults
from piecemill.calls.texts import as_rows, explain

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# Characters of a batch that one worker takes at a time.
_GROUP = 1 << 18
# Under the GIL one worker cuts, and more than this many cannot keep busy with tokenizing for it.
_MOST_WORKERS = 3
_Result = TypeVar("_Result")


class Chunk(NamedTuple):
    """A slice of a text: `text` is `original[start:end]`, and alone it has `n_tokens` tokens."""

    text: str
    start: int
    end: int
    n_tokens: int


# A named tuple's own constructors are written in Python.
_new_chunk: Callable[[tuple[str, int, int, int]], Chunk] = partial(tuple.__new__, Chunk)


class _Draft(NamedTuple):
    """A text as it is cut by the estimate, with the slices that have yet to be counted."""

    text: str
    ends: Sequence[int]
    spans: list[Span]
    uncounted: list[str]


def chunk(runtime: Runtime, text: str, max_tokens: int, overlap: int) -> list[Chunk]:
    """`Tokenizer.chunk`."""
    budget = _checked(runtime, max_tokens, overlap)
    with naming_faults("text", text):
        limits.check("the text's length", len(text), limits.TEXT_CHARACTERS)
        if not _is_long(text, budget):
            core = text.strip()
            if (only := _alone(budget, text, core, budget.encoder.count(core))) is not None:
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
    shares = list(groups(rows, len, _GROUP))
    work = partial(_chunk_group, budget), shares, accumulate(map(len, shares), initial=0)
    if (workers := min(_workers(runtime), len(shares))) < 2:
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
    # Half the budget, or more where the overlap would leave a chunk with little that is new.
    least = max((max_tokens + 1) // 2, overlap + (max_tokens - overlap + 3) // 4)
    return ChunkLimits(runtime, bare_encoder(runtime), least, max_tokens, overlap)


def _is_long(text: str, budget: ChunkLimits) -> bool:
    """Whether it is not worth trying as one chunk."""
    return without_space(text, 0, len(text)) > 6 * budget.most


def _alone(budget: ChunkLimits, text: str, core: str, count: int) -> list[Chunk] | None:
    """The chunks of a text that needs no cut. `core` is the text less whitespace at its ends."""
    if not core:
        return []
    start = skip_space(text, 0)
    return [Chunk(core, start, start + len(core), count)] if count <= budget.most else None


def _chunk_group(budget: ChunkLimits, texts: list[str], first_row: int) -> list[list[Chunk]]:
    """Each text's chunks, in three calls to the engine, during which another worker can cut."""
    encoder, rows, drafts = budget.encoder, {}, {}
    cores = {row: text.strip() for row, text in enumerate(texts) if not _is_long(text, budget)}
    for row, count in zip(cores, encoder.count_rows([*cores.values()]).tolist(), strict=True):
        if (only := _alone(budget, texts[row], cores[row], count)) is not None:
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
    try:
        return step(*arguments)
    except ValueError as error:
        raise ValueError(f"row {row}: {error}") from None


def _draft(budget: ChunkLimits, text: str, ends: Sequence[int]) -> _Draft:
    spans = Chunker(budget, text, ends, trusting=True).spans()
    uncounted = [text[start:end] for start, end, count in spans if count == UNCOUNTED]
    return _Draft(text, ends, spans, uncounted)


def _confirmed(budget: ChunkLimits, draft: _Draft, counts: Iterator[int]) -> list[Chunk]:
    """The draft's chunks, if the next `counts` bear it out, or else ones cut with more care."""
    text, ends, spans, uncounted = draft
    own = list(islice(counts, len(uncounted)))
    if own and not budget.least <= min(own) <= max(own) <= budget.most:
        spans = Chunker(budget, text, ends, trusting=False).spans()
    pieces, counts = iter(uncounted), iter(own)
    return [
        _new_chunk(
            (next(pieces), start, end, next(counts))
            if count == UNCOUNTED
            else (text[start:end], start, end, count)
        )
        for start, end, count in spans
    ]
