"""Other ways to cut a text than the best: drawn at random, or the n best.

"ab" has two Unigram paths: one piece with probability 0.3, or two with 0.5 × 0.2 = 0.1. So the
first is drawn about three times in four, and with `alpha` at 0 as often as the other:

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

BPE dropout passes over the merge a+b, here about one time in ten:

>>> bpe = BPEModel(BPE(vocab=vocab, merges=np.array([0, 1, 2], "<i4").tobytes()))
>>> percent_whole(drop_merges, bpe, 0.1)
90

Quirk: the home libraries differ in whether such a merge gets another chance. See `_merge_some`.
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

# A text's words, and its added tokens' ids.
Words = list[str | int]

_BITS = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15


def _mix(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _BITS
    return bits ^ bits >> 31


def _roll(seed: int, index: int) -> float:
    """One number of SplitMix64, as in the core, so that a seed means the same in both."""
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
    rolls = (_roll(seed, index) for index in count())
    merge = partial(_merge_some, model, forbidden=forbidden, dropout=dropout, rolls=rolls)
    return _encode(words, lambda word: model.tokenize_by(merge, word, forbidden))


def _draw_path(
    model: UnigramModel, word: str, forbidden: frozenset[int], alpha: float, seed: int
) -> list[Piece]:
    """Each place keeps one piece that ends there, by its share of all the ways to get there."""
    # The logarithm of the weight of all ways to each place.
    totals, last = {0: 0.0}, {}
    for start in range(len(word)):
        for piece, score in model.pieces_at(word, start, forbidden):
            offered = totals[start] + alpha * score
            if (held := totals.get(piece.end)) is None:
                totals[piece.end], last[piece.end] = offered, piece
                continue
            totals[piece.end] = max(held, offered) + math.log1p(math.exp(-abs(held - offered)))
            if _roll(seed, piece.end - start << 32 | start) < math.exp(offered - totals[piece.end]):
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
    rolls: Iterator[float],
) -> list[Symbol]:
    """BPE dropout. Merges come up best first, and each is passed over with the chance `dropout`.

    By scores, as in SentencePiece, it is then gone. By a list, as in `tokenizers`, it comes back
    once another is not passed over, even one that an earlier merge has made impossible.
    """
    # A joined symbol keeps the place of its left part.
    alive = dict(enumerate(symbols))

    def merge_at(place: int) -> list[tuple[float, int, int, int]]:
        after = next((p for p in range(place + 1, len(symbols)) if p in alive), None)
        if place not in alive or after is None:
            return []
        pair = model.rank(alive[place], alive[after])
        usable = pair and model.lookup.allows(pair[1], forbidden)
        return [(pair[0], place, pair[1], after)] if pair and usable else []

    waiting, passed = [merge for place in alive for merge in merge_at(place)], []
    while waiting:
        waiting.remove(best := min(waiting))
        _, place, id, after = best
        possible = merge_at(place) == [best]
        if model.by_scores and not possible:
            continue
        if next(rolls) < dropout:
            passed += [] if model.by_scores else [best]
            continue
        waiting, passed = waiting + passed, []
        if possible:
            left, right = alive[place], alive.pop(after)
            alive[place] = Symbol(id, left.size + right.size, left.text + right.text)
            before = next((p for p in range(place - 1, -1, -1) if p in alive), -1)
            waiting += merge_at(before) + merge_at(place)
    return list(alive.values())


class _Way(NamedTuple):
    """A path from the start of the text, as a linked list."""

    score: float
    piece: Piece | None = None
    before: _Way | None = None


def nbest(model: UnigramModel, words: Words, forbidden: frozenset[int], n: int) -> list[list[int]]:
    """The n best ways to reach a place all extend one of the n best ways to an earlier place."""
    ways = {0: [_Way(0.0)]}
    for word in (word for word in words if isinstance(word, str)):
        for start in range(len(word)):
            for piece, score in model.pieces_at(word, start, forbidden):
                held = ways.get(piece.end, [])
                offered = [_Way(way.score + score, piece, way) for way in ways[start]]
                ways[piece.end] = heapq.nlargest(n, held + offered, lambda way: way.score)
        ways = {0: ways[len(word)]}
    return [_ids_of(way, model, words, forbidden) for way in ways[0]]


def _ids_of(way: _Way, model: UnigramModel, words: Words, forbidden: frozenset[int]) -> list[int]:
    pieces = []
    while way.piece and way.before:
        pieces.append(way.piece)
        way = way.before
    ids = []
    for word in words:
        if isinstance(word, int):
            ids.append(word)
            continue
        path = [pieces.pop()]
        while path[-1].end < len(word):
            path.append(pieces.pop())
        ids += [piece.id for piece in model.fuse(word, path, forbidden)]
    return ids
