"""Builds prompts from blocks of text, with one block for each hash id of a trace.

A block consists of a space, two short phrases and a passage of the corpus, all chosen at random
with its hash id as the seed. It does not end in whitespace, so nearly every model has a token
boundary where two blocks meet. The joined prompt is still checked. If joining changes a block's
tokens, that block is replaced by the next variant for its hash id.
"""

from __future__ import annotations

import random
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from piecemill.budgets.prompts.source_text import Cut, SourceText

_VARIANTS = 1000
# The first variants are rejected if they contain a near-tie (see `SourceText.has_near_tie`). A very
# long block nearly always has one, so later variants skip that check.
_STRICT_VARIANTS = 100
_CACHED_TOKENS = 2**21


class _Request(NamedTuple):
    """Describes a wanted block. `n_tokens` is less than `size` only for a partial last block."""

    hash_id: int
    size: int
    n_tokens: int
    is_first: bool


class Blocks:
    """Generates and caches the blocks for one corpus and seed."""

    def __init__(self, source: SourceText, seed: int) -> None:
        self._source, self._seed = source, seed
        # The start of a text can be tokenized differently, for example with a prefix space. So
        # every block but the first is encoded after `_lead`, a short text whose tokens are then
        # dropped.
        words = source.read(0, 64)
        openings = (words[:end].rstrip() for end in range(1, len(words)))
        self._probe = source.gap + source.phrase(0, 1)
        leads = (lead for lead in openings if self._is_stable(Cut(lead, source.encode(lead))))
        self._lead = next(leads, words[0])
        self._lead_tokens = len(source.encode(self._lead))
        behind = source.encode(self._lead + source.gap + words)[self._lead_tokens :]
        adds_own_space = np.array_equal(behind, source.encode(words))
        self._opening = "" if adds_own_space else source.gap
        # Maps a digest of a block's token ids to its hash id, so that no two hash ids share a
        # block.
        self._owners: dict[bytes, int] = {}
        self._cache: dict[_Request, tuple[int, Cut]] = {}
        self._cached_tokens = 0

    def join(self, hash_ids: list[int], n_tokens: int, size: int) -> str:
        """Build the prompt. There must be one hash id for each block, even a partial one."""
        requests = [
            _Request(hash_id, size, min(size, n_tokens - index * size), index == 0)
            for index, hash_id in enumerate(hash_ids)
        ]
        chosen = [self._cached(request) for request in requests]
        while (index := self._first_changed([block for _, block in chosen], size)) is not None:
            chosen[index] = self._find(requests[index], chosen[index][0] + 1)
        return "".join(block.text for _, block in chosen)

    def _first_changed(self, blocks: list[Cut], size: int) -> int | None:
        """The index of the first block that changes any token when it is joined on, or None."""
        ids = self._source.encode("".join(block.text for block in blocks))
        expected = np.concatenate([block.ids for block in blocks])
        if np.array_equal(ids, expected):
            return None
        shared = min(len(ids), len(expected))
        position = np.append(ids[:shared] != expected[:shared], True).argmax()
        index = min(int(position) // size, len(blocks) - 1)
        # If the blocks up to this one are correct by themselves, the next block caused the change.
        if index + 1 < len(blocks) and self._first_changed(blocks[: index + 1], size) is None:
            return index + 1
        return index

    def _cached(self, request: _Request) -> tuple[int, Cut]:
        if request not in self._cache:
            if self._cached_tokens > _CACHED_TOKENS:
                self._cache, self._cached_tokens = {}, 0
            self._cache[request] = self._find(request, 0)
            self._cached_tokens += request.n_tokens + 64
        return self._cache[request]

    def _find(self, request: _Request, first: int) -> tuple[int, Cut]:
        """Find a variant that has the exact size and that no other hash id uses.

        The search starts at variant number `first`. Returns the variant's number and its block.
        """
        for variant in range(first, _VARIANTS):
            text = self._draft(request, variant)
            block = self._cut(text, request.size, request.is_first)
            if block is None:
                continue
            if variant < _STRICT_VARIANTS and self._source.has_near_tie(block.text):
                continue
            digest = blake2b(block.ids.tobytes(), digest_size=16).digest()
            if self._owners.setdefault(digest, request.hash_id) != request.hash_id:
                continue
            if request.n_tokens < request.size:
                block = self._cut(text, request.n_tokens, request.is_first, last=True)
            if block is not None:
                return variant, block
        raise ValueError(
            f"the corpus has no block of {request.n_tokens} tokens left for hash id "
            f"{request.hash_id} with this model; use a longer corpus or a larger block_size"
        )

    def _draft(self, request: _Request, variant: int) -> str:
        """The text to cut a block from.

        Later variants have more phrases, so that even a short corpus gives enough distinct blocks.
        """
        rng, source = random.Random(f"{self._seed} {request.hash_id} {variant}"), self._source
        words = [rng.randrange(len(source.starts)) for _ in range(3 + min(variant, 30))]
        phrases = [source.phrase(word, rng.randint(1, 4)) for word in words[1:]]
        return "".join(phrases) + source.read(words[0], request.size)

    def _is_stable(self, cut: Cut) -> bool:
        """Whether a text has tokens, and those tokens stay the same when a word follows it."""
        followed = self._source.encode(cut.text + self._probe)
        return len(cut.ids) > 0 and np.array_equal(followed[: len(cut.ids)], cut.ids)

    def _cut(self, text: str, n_tokens: int, is_first: bool, last: bool = False) -> Cut | None:
        lead, skipped = ("", 0) if is_first else (self._lead, self._lead_tokens)
        front = self._opening if is_first else lead + self._source.gap
        whole, wanted = front + text, skipped + n_tokens
        cut = self._source.cut(whole, wanted, blank_end=True) if last else None
        cut = cut or self._source.splice(whole, wanted, keep=len(front))
        if cut is None or not (last or self._is_stable(cut)):
            return None
        return Cut(cut.text[len(lead) :], cut.ids[skipped:])
