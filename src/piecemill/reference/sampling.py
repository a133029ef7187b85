"""Subword regularization: random segmentations, the n best segmentations, and BPE dropout.

"ab" has two Unigram segmentations: one piece with probability 0.3, or two with 0.5 × 0.2 = 0.1. So
the first is drawn about three times in four. With `alpha` at 0, both are equally likely:

>>> import numpy as np
>>> from piecemill.spec.models import BPE, Unigram, Vocab
>>> vocab, none = Vocab.from_tokens(["a", "b", "ab"]), frozenset()
>>> scores = np.log([0.5, 0.2, 0.3]).tobytes()
>>> unigram = UnigramModel(Unigram(vocab=vocab, scores=scores, unk_id=None, unk_score=-20.0))
>>> nbest(unigram, ["ab"], none, 5)
[[2], [0, 1]]
>>> def percent_whole(draw, model, setting):
...     draws = [draw(model, ["ab"], none, setting, seed) for seed in range(10_000)]
...     return round(draws.count([2]) / 100)
>>> percent_whole(sample_paths, unigram, 1.0), percent_whole(sample_paths, unigram, 0.0)
(75, 50)

BPE dropout skips the merge a+b, here about one time in ten:

>>> bpe = BPEModel(BPE(vocab=vocab, merges=np.array([0, 1, 2], "<i4").tobytes()))
>>> percent_whole(drop_merges, bpe, 0.1)
90

Quirk: `tokenizers` tries a skipped merge again later, and SentencePiece does not. See
`_merge_some`.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

from piecemill.reference.bpe import BPEModel, Symbol
from piecemill.reference.unigram import UnigramModel
from piecemill.reference.vocab import Piece

# A pre-tokenized text: a string for each word, and an id for each added token.
Words = list[str | int]

_BITS = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15


def _mix(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _BITS
    return bits ^ bits >> 31


def _random(seed: int, index: int) -> float:
    """The `index`th SplitMix64 number for a seed, in [0, 1). The core draws the same numbers."""
    return (_mix(_mix(seed) + index * _GOLDEN & _BITS) >> 11) / 2**53


def _encode(words: Words, cut: Callable[[str], list[Piece]]) -> list[int]:
    ids = []
    for word in words:
        ids += [word] if isinstance(word, int) else [piece.id for piece in cut(word)]
    return ids


def sample_paths(
    model: UnigramModel, words: Words, forbidden: frozenset[int], alpha: float, seed: int
) -> list[int]:
    """The ids of a text, with each word's Unigram path drawn at random."""
    seeds = (_mix(seed) + number * _GOLDEN & _BITS for number in count(1))

    def cut(word: str) -> list[Piece]:
        return model.fuse(word, _draw_path(model, word, forbidden, alpha, next(seeds)), forbidden)

    return _encode(words, cut)


def drop_merges(
    model: BPEModel, words: Words, forbidden: frozenset[int], dropout: float, seed: int
) -> list[int]:
    """The ids of a text under BPE dropout."""
    randoms = (_random(seed, index) for index in count())
    merge = partial(_merge_some, model, forbidden=forbidden, dropout=dropout, randoms=randoms)
    return _encode(words, lambda word: model.tokenize_by(merge, word, forbidden))


def _draw_path(
    model: UnigramModel, word: str, forbidden: frozenset[int], alpha: float, seed: int
) -> list[Piece]:
    """Draw one segmentation of a word, in a single pass from the left.

    Each position keeps one of the pieces that end there. A piece is chosen with probability equal
    to its share of the total weight of all paths to that position (weighted reservoir sampling).
    The result is then read backwards from the end of the word.
    """
    # `totals` holds the logarithm of the total weight of all paths to each position.
    totals, last = {0: 0.0}, {}
    for start in range(len(word)):
        for piece, score in model.pieces_at(word, start, forbidden):
            new = totals[start] + alpha * score
            if (old := totals.get(piece.end)) is None:
                totals[piece.end], last[piece.end] = new, piece
                continue
            totals[piece.end] = max(old, new) + math.log1p(math.exp(-abs(old - new)))
            if _random(seed, piece.end - start << 32 | start) < math.exp(new - totals[piece.end]):
                last[piece.end] = piece
    path = [last[len(word)]]
    while path[-1].start:
        path.append(last[path[-1].start])
    return path[::-1]


def _merge_some(
    model: BPEModel,
    symbols: list[Symbol],
    forbidden: frozenset[int],
    dropout: float,
    randoms: Iterator[float],
) -> list[Symbol]:
    """Merge with dropout: try the merges best first, and skip each with probability `dropout`.

    In a model with scores (SentencePiece), a skipped merge is never tried again. In a model with a
    list of merges (`tokenizers`), all skipped merges return to the queue as soon as one entry is
    not skipped, even if that entry is stale and merges nothing.
    """
    # Symbols are keyed by their first position, so a merged symbol keeps its left part's key.
    alive = dict(enumerate(symbols))

    def merge_at(place: int) -> list[tuple[float, int, int, int]]:
        after = next((p for p in range(place + 1, len(symbols)) if p in alive), None)
        if place not in alive or after is None:
            return []
        pair = model.rank(alive[place], alive[after])
        usable = pair and model.lookup.allows(pair[1], forbidden)
        return [(pair[0], place, pair[1], after)] if pair and usable else []

    waiting, skipped = [merge for place in alive for merge in merge_at(place)], []
    while waiting:
        waiting.remove(best := min(waiting))
        _, place, id, after = best
        possible = merge_at(place) == [best]
        if model.by_scores and not possible:
            continue
        if next(randoms) < dropout:
            skipped += [] if model.by_scores else [best]
            continue
        waiting, skipped = waiting + skipped, []
        if possible:
            left, right = alive[place], alive.pop(after)
            alive[place] = Symbol(id, left.size + right.size, left.text + right.text)
            before = next((p for p in range(place - 1, -1, -1) if p in alive), -1)
            waiting += merge_at(before) + merge_at(place)
    return list(alive.values())


class _Path(NamedTuple):
    """A path from the start of the text, as a linked list."""

    score: float
    piece: Piece | None = None
    before: _Path | None = None


def nbest(model: UnigramModel, words: Words, forbidden: frozenset[int], n: int) -> list[list[int]]:
    """The ids of the `n` best segmentations of a text, best first.

    Keeping `n` paths for each position is enough, because each of the `n` best paths to a position
    extends one of the `n` best paths to an earlier position.
    """
    paths = {0: [_Path(0.0)]}
    for word in (word for word in words if isinstance(word, str)):
        for start in range(len(word)):
            for piece, score in model.pieces_at(word, start, forbidden):
                old = paths.get(piece.end, [])
                extended = [_Path(path.score + score, piece, path) for path in paths[start]]
                paths[piece.end] = heapq.nlargest(n, old + extended, lambda path: path.score)
        paths = {0: paths[len(word)]}
    return [_ids_of(path, model, words, forbidden) for path in paths[0]]


def _ids_of(path: _Path, model: UnigramModel, words: Words, forbidden: frozenset[int]) -> list[int]:
    pieces = []
    while path.piece and path.before:
        pieces.append(path.piece)
        path = path.before
    ids = []
    for word in words:
        if isinstance(word, int):
            ids.append(word)
            continue
        in_word = [pieces.pop()]
        while in_word[-1].end < len(word):
            in_word.append(pieces.pop())
        ids += [piece.id for piece in model.fuse(word, in_word, forbidden)]
    return ids
