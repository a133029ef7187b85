"""Prompts made of blocks that stand for the hash ids of a trace.

A block is a space, two short phrases and a run of the corpus, all picked by its hash id. It ends
in no whitespace, so nearly every model cuts at the joins. The whole prompt is checked all the
same, and a block that changes there gives way to the next variant for its id.
"""

from __future__ import annotations

import random
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from piecemill.budgets.prompts.source_text import Cut, SourceText

_VARIANTS = 1000
# A very long block nearly always has a close call, so later variants are taken as they are.
_CHOOSY_VARIANTS = 100
_CACHED_TOKENS = 2**21


class _Place(NamedTuple):
    """A block's id and whole size, how many of its tokens are wanted, and if it comes first."""

    hash_id: int
    size: int
    n_tokens: int
    opens: bool


class Blocks:
    """The blocks of one corpus and seed."""

    def __init__(self, source: SourceText, seed: int) -> None:
        self._source, self._seed = source, seed
        # Later blocks are counted behind this text, since a text's opening has rules of its own.
        words = source.read(0, 64)
        openings = (words[:end].rstrip() for end in range(1, len(words)))
        self._probe = source.gap + source.phrase(0, 1)
        leads = (lead for lead in openings if self._stands(Cut(lead, source.encode(lead))))
        self._lead = next(leads, words[0])
        self._lead_tokens = len(source.encode(self._lead))
        behind = source.encode(self._lead + source.gap + words)[self._lead_tokens :]
        adds_own_space = np.array_equal(behind, source.encode(words))
        self._opening = "" if adds_own_space else source.gap
        # The hash id that has each block, by a digest of its ids.
        self._owners: dict[bytes, int] = {}
        self._cache: dict[_Place, tuple[int, Cut]] = {}
        self._cached_tokens = 0

    def join(self, hash_ids: list[int], n_tokens: int, size: int) -> str:
        """The prompt for these ids, of which there are just enough."""
        places = [
            _Place(hash_id, size, min(size, n_tokens - index * size), index == 0)
            for index, hash_id in enumerate(hash_ids)
        ]
        chosen = [self._usual(place) for place in places]
        while (index := self._first_changed([block for _, block in chosen], size)) is not None:
            chosen[index] = self._find(places[index], chosen[index][0] + 1)
        return "".join(block.text for _, block in chosen)

    def _first_changed(self, blocks: list[Cut], size: int) -> int | None:
        """The first block with which the joined text's ids are no longer those of its blocks."""
        ids = self._source.encode("".join(block.text for block in blocks))
        expected = np.concatenate([block.ids for block in blocks])
        if np.array_equal(ids, expected):
            return None
        shared = min(len(ids), len(expected))
        position = np.append(ids[:shared] != expected[:shared], True).argmax()
        index = min(int(position) // size, len(blocks) - 1)
        # If all is well up to the end of that block, the next one has changed it.
        if index + 1 < len(blocks) and self._first_changed(blocks[: index + 1], size) is None:
            return index + 1
        return index

    def _usual(self, place: _Place) -> tuple[int, Cut]:
        if place not in self._cache:
            if self._cached_tokens > _CACHED_TOKENS:
                self._cache, self._cached_tokens = {}, 0
            self._cache[place] = self._find(place, 0)
            self._cached_tokens += place.n_tokens + 64
        return self._cache[place]

    def _find(self, place: _Place, first: int) -> tuple[int, Cut]:
        """The first variant from `first` on that is exact and no other id's, with its number."""
        for variant in range(first, _VARIANTS):
            text = self._draft(place, variant)
            block = self._cut(text, place.size, place.opens)
            if block is None:
                continue
            if variant < _CHOOSY_VARIANTS and self._source.has_close_call(block.text):
                continue
            digest = blake2b(block.ids.tobytes(), digest_size=16).digest()
            if self._owners.setdefault(digest, place.hash_id) != place.hash_id:
                continue
            if place.n_tokens < place.size:
                block = self._cut(text, place.n_tokens, place.opens, last=True)
            if block is not None:
                return variant, block
        raise ValueError(
            f"the corpus has no block of {place.n_tokens} tokens left for hash id {place.hash_id} "
            "with this model; use a longer corpus or a larger block_size"
        )

    def _draft(self, place: _Place, variant: int) -> str:
        """More than enough text. Later variants have more phrases, for a short corpus's sake."""
        rng, source = random.Random(f"{self._seed} {place.hash_id} {variant}"), self._source
        words = [rng.randrange(len(source.starts)) for _ in range(3 + min(variant, 30))]
        phrases = [source.phrase(word, rng.randint(1, 4)) for word in words[1:]]
        return "".join(phrases) + source.read(words[0], place.size)

    def _stands(self, cut: Cut) -> bool:
        """Whether a text has tokens, and keeps them when a word follows it."""
        followed = self._source.encode(cut.text + self._probe)
        return len(cut.ids) > 0 and np.array_equal(followed[: len(cut.ids)], cut.ids)

    def _cut(self, text: str, n_tokens: int, opens: bool, last: bool = False) -> Cut | None:
        lead, skipped = ("", 0) if opens else (self._lead, self._lead_tokens)
        front = self._opening if opens else lead + self._source.gap
        whole, wanted = front + text, skipped + n_tokens
        cut = self._source.cut(whole, wanted, blank_end=True) if last else None
        cut = cut or self._source.splice(whole, wanted, keep=len(front))
        if cut is None or not (last or self._stands(cut)):
            return None
        return Cut(cut.text[len(lead) :], cut.ids[skipped:])
