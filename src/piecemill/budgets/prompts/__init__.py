"""Prompts of an exact length, for load tests."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from piecemill.base import limits
from piecemill.base.arguments import flag, integer
from piecemill.budgets.prompts.blocks import Blocks
from piecemill.budgets.prompts.source_text import Cut, SourceText, default_corpus
from piecemill.calls.runtime import HasRuntime, Runtime

# How many starts are tried at a time, and about how many tokens are tried before giving up.
_STARTS = 16
_EFFORT = 2**21
_MOST_BLANKS = 4
_CHAT_TRIES = 40
_LEAST_HASH_ID = -(2**255)


class PromptGenerator:
    """Makes prompts that have an exact `tok.count`, and no special or unknown token.

    They are cut from `corpus_text`, by default Python's language reference. The same seed and
    calls give the same prompts. A generator has state, so each thread needs its own.

    With `chat`, which is True or options of `encode_chat`, a length is that of the whole chat: the
    prompt as a user's message, in the template, with the generation prompt.

    >>> import piecemill
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> prompts = PromptGenerator(tok, seed=1)
    >>> prompts.prompt(20) == PromptGenerator(tok, seed=1).prompt(20)
    True
    """

    def __init__(
        self,
        tok: HasRuntime,
        corpus_text: str | None = None,
        seed: int = 0,
        *,
        chat: bool | Mapping[str, Any] = False,
    ) -> None:
        if not isinstance(getattr(tok, "runtime", None), Runtime):
            raise TypeError(f"tok must come from piecemill.load, not be a {type(tok).__name__}")
        self._seed = integer("seed", seed, 0)
        self._source = SourceText(
            tok.runtime, default_corpus() if corpus_text is None else corpus_text
        )
        self._random = random.Random(self._seed)
        # The numbers of the corpus's words. The first `_unused` have not opened a prompt yet.
        self._words = np.arange(len(self._source.starts), dtype=np.int32)
        self._unused = 0
        # Hash ids for blocks that no other prompt shares.
        self._fresh_ids = itertools.count(_LEAST_HASH_ID - 1, -1)
        self._encode_chat: Callable[[Any], list[int]] | None = None
        if isinstance(chat, Mapping) or flag("chat", chat):
            options = {"add_generation_prompt": True, **(chat if isinstance(chat, Mapping) else {})}
            self._encode_chat = partial(tok.encode_chat, **options)  # type: ignore[attr-defined]

    def _templated_length(self, text: str) -> int:
        assert self._encode_chat is not None
        return len(self._encode_chat([{"role": "user", "content": text}]))

    @cached_property
    def _template_tokens(self) -> int:
        return self._templated_length("a") - len(self._source.encode("a"))

    def _fitted(self, make: Callable[[int, int], str], n_tokens: int) -> str:
        """A text from `make(its tokens, the attempt)`. Its ends may merge with the template."""
        if self._encode_chat is None:
            return make(n_tokens, 0)
        if (own := n_tokens - self._template_tokens) < 1:
            raise ValueError(
                f"the chat template takes {self._template_tokens} tokens, "
                f"so {n_tokens} leave none for a prompt"
            )
        for attempt in range(_CHAT_TRIES):
            text = make(own, attempt)
            if not (missing := n_tokens - self._templated_length(text)):
                return text
            own = max(own + missing, 1)
        raise ValueError(f"no stretch of the corpus makes a chat of just {n_tokens} tokens")

    def prompt(self, n_tokens: int) -> str:
        """Text of exactly `n_tokens` tokens, from a random word that no earlier prompt opened with.

        Words are used again once all have been.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> tok.count(PromptGenerator(tok).prompt(100))
        100
        """
        n_tokens = integer("n_tokens", n_tokens, 1, limits.TEXT_CHARACTERS)
        return self._fitted(lambda own, _: self._prompt(own), n_tokens)

    def _prompt(self, n_tokens: int) -> str:
        if text := self._stretch(n_tokens):
            return text
        # Where characters take several tokens each, only whitespace can make up some counts.
        for missing in range(1, min(n_tokens, _MOST_BLANKS) + 1):
            text = self._stretch(n_tokens - missing) if missing < n_tokens else ""
            for blank in " \n":
                if cut := self._source.cut(text + blank * missing, n_tokens, blank_end=True):
                    return cut.text
        raise ValueError(f"this model encodes no stretch of the corpus as just {n_tokens} tokens")

    def _stretch(self, n_tokens: int) -> str:
        """A stretch of the corpus with this count, or an empty text."""
        self._unused = self._unused or len(self._words)
        for group in self._groups(max(_STARTS, _EFFORT // (n_tokens + 1024))):
            if found := self._first_exact(group, n_tokens):
                index, cut = found
                if index < self._unused:
                    self._unused -= 1
                    self._swap(index, self._unused)
                return cut.text
        return ""

    def _groups(self, most: int) -> Iterator[Iterator[int]]:
        """Random places in `_words`: up to `most` of the unused, then as many of the used."""
        for first, end in ((0, self._unused), (self._unused, len(self._words))):
            for start in range(first, min(end, first + most), _STARTS):
                yield self._draw(range(start, min(start + _STARTS, end)), end)

    def _draw(self, places: range, end: int) -> Iterator[int]:
        for index in places:
            self._swap(index, self._random.randrange(index, end))
            yield index

    def _swap(self, one: int, other: int) -> None:
        self._words[one], self._words[other] = self._words[other], self._words[one]

    def _first_exact(self, group: Iterable[int], n_tokens: int) -> tuple[int, Cut] | None:
        """Best is an unbroken stretch that does not end in whitespace, which servers may strip."""
        source, failed = self._source, []
        for index in group:
            text = source.read(self._words[index], n_tokens)
            if cut := source.cut(text, n_tokens):
                return index, cut
            failed.append(index)
        for repair in (partial(source.cut, blank_end=True), source.splice):
            for index in failed:
                if cut := repair(source.read(self._words[index], n_tokens), n_tokens):
                    return index, cut
        return None

    def from_blocks(self, hash_ids: Iterable[int], n_tokens: int, block_size: int = 512) -> str:
        """Text of exactly `n_tokens` tokens, with a block of `block_size` for each hash id.

        Equal ids give equal tokens and different ids different ones. The last block may be partial,
        and then needs no id.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> prompts = PromptGenerator(tok)
        >>> one, two = (tok.encode(prompts.from_blocks([7, last], 32, 16)) for last in (8, 9))
        >>> one[:16] == two[:16], one[16:] == two[16:]
        (True, False)
        """
        n_tokens = integer("n_tokens", n_tokens, 1, limits.TEXT_CHARACTERS)
        block_size = integer("block_size", block_size, 1, limits.TEXT_CHARACTERS)
        if isinstance(hash_ids, str | bytes) or not isinstance(hash_ids, Iterable):
            raise TypeError(f"hash_ids must be a list of ints, not {type(hash_ids).__name__}")
        ids = [
            integer(f"item {at} of hash_ids", id, _LEAST_HASH_ID) for at, id in enumerate(hash_ids)
        ]
        check_block_count(len(ids), n_tokens, block_size)

        def make(own: int, attempt: int) -> str:
            needed = -(-own // block_size)
            # If its own last block keeps merging with the template, another has to do.
            kept = ids[: needed - (attempt > 2)]
            fresh = [next(self._fresh_ids) for _ in range(needed - len(kept))]
            return self._blocks.join(kept + fresh, own, block_size)

        return self._fitted(make, n_tokens)

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self._source, self._seed)


def check_block_count(count: int, n_tokens: int, block_size: int) -> None:
    """Raise a ValueError unless `count` hash ids stand for all blocks, or for all whole ones."""
    needed = -(-n_tokens // block_size)
    if count not in (needed, n_tokens // block_size):
        raise ValueError(
            f"{n_tokens} tokens at a block_size of {block_size} need {needed} hash_ids, not {count}"
        )
