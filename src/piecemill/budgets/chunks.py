"""Chunks for retrieval.

One parallel pass estimates where the tokens end, a `Cutter` chooses the cuts by that, and a second
parallel pass counts the chunks. If a count shows that the estimate misled, the text is cut again
with each chunk counted as it is chosen.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, compress
from typing import TYPE_CHECKING, NamedTuple

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.budgets.boundaries import skip_space, without_space
from piecemill.budgets.cutter import UNCOUNTED, Budget, Cutter, Span
from piecemill.budgets.estimates import estimate_ends, groups
from piecemill.budgets.measure import bare_encoder, naming_faults
from piecemill.calls.texts import as_rows, explain

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime

# Characters of a batch that one worker takes at a time.
_GROUP = 1 << 18
# Under the GIL one worker cuts, and more than this many cannot keep busy with tokenizing for it.
_MOST_WORKERS = 3


class Chunk(NamedTuple):
    """A slice of a text: `text` is `original[start:end]`, and alone it has `n_tokens` tokens."""

    text: str
    start: int
    end: int
    n_tokens: int


def chunk(runtime: Runtime, text: str, max_tokens: int, overlap: int) -> list[Chunk]:
    """`Tokenizer.chunk`."""
    budget = _checked(runtime, max_tokens, overlap)
    with naming_faults("text", text):
        limits.check("the text's length", len(text), limits.TEXT_CHARACTERS)
        if not _is_long(text, budget):
            return _counted_as_cut(budget, text, ())
        [ends] = estimate_ends(budget.encoder, [text])
        spans = list(Cutter(budget, text, ends, trusting=True))
        pieces = _pieces(text, spans)
        counts = iter(budget.encoder.count_rows(_uncounted(spans, pieces)).tolist())
        return _confirmed(budget, spans, pieces, counts) or _counted_as_cut(budget, text, ends)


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


def _checked(runtime: Runtime, max_tokens: int, overlap: int) -> Budget:
    max_tokens, overlap = integer("max_tokens", max_tokens, 1), integer("overlap", overlap, 0)
    if overlap >= max_tokens:
        raise ValueError(f"overlap is {overlap}, and must be less than max_tokens, {max_tokens}")
    # Half the budget, or more where the overlap would leave a chunk with little that is new.
    least = max((max_tokens + 1) // 2, overlap + (max_tokens - overlap + 3) // 4)
    return Budget(runtime, bare_encoder(runtime), least, max_tokens, overlap)


def _is_long(text: str, budget: Budget) -> bool:
    """Whether an estimate is worth making."""
    return without_space(text, 0, len(text)) > 6 * budget.most


def _chunk_group(budget: Budget, texts: list[str], first_row: int) -> list[list[Chunk]]:
    """Each text's chunks, with as few calls as can be that let go of the GIL."""
    encoder, are_long = budget.encoder, [_is_long(text, budget) for text in texts]
    estimates = iter(estimate_ends(encoder, list(compress(texts, are_long))))
    cores = ["" if is_long else text.strip() for text, is_long in zip(texts, are_long, strict=True)]
    rows: list[list[Chunk]] = [[] for _ in texts]
    drafts, uncounted, row = [], [], 0
    try:
        for row, count in enumerate(encoder.count_rows(cores).tolist()):
            text, core = texts[row], cores[row]
            if are_long[row]:
                spans = list(Cutter(budget, text, ends := next(estimates), trusting=True))
                drafts.append((row, ends, spans, pieces := _pieces(text, spans)))
                uncounted += _uncounted(spans, pieces)
            elif core and count > budget.most:
                rows[row] = _counted_as_cut(budget, text, ())
            elif core:
                start = skip_space(text, 0)
                rows[row] = [Chunk(core, start, start + len(core), count)]
        counts = iter(encoder.count_rows(uncounted).tolist())
        for row, ends, spans, pieces in drafts:
            found = _confirmed(budget, spans, pieces, counts)
            rows[row] = found or _counted_as_cut(budget, texts[row], ends)
    except ValueError as error:
        raise ValueError(f"row {first_row + row}: {error}") from None
    return rows


def _pieces(text: str, spans: list[Span]) -> list[str]:
    return [text[start:end] for start, end, _ in spans]


def _uncounted(spans: list[Span], pieces: list[str]) -> list[str]:
    return [piece for piece, span in zip(pieces, spans, strict=True) if span[2] == UNCOUNTED]


def _confirmed(
    budget: Budget, spans: list[Span], pieces: list[str], counts: Iterator[int]
) -> list[Chunk] | None:
    """The chunks, if the next `counts` bear the estimate out. It takes those in either case."""
    chunks, is_borne_out = [], True
    for piece, (start, end, count) in zip(pieces, spans, strict=True):
        if count == UNCOUNTED and not budget.least <= (count := next(counts)) <= budget.most:
            is_borne_out = False
        chunks.append(Chunk(piece, start, end, count))
    return chunks if is_borne_out else None


def _counted_as_cut(budget: Budget, text: str, ends: Sequence[int]) -> list[Chunk]:
    spans = Cutter(budget, text, ends, trusting=False)
    return [Chunk(text[start:end], start, end, count) for start, end, count in spans]
