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

# Start words are tried in groups of `_STARTS`. The search gives up after encoding roughly `_EFFORT`
# tokens.
_STARTS = 16
_EFFORT = 2**21
_MOST_BLANKS = 4
_CHAT_TRIES = 40
_LEAST_HASH_ID = -(2**255)


class PromptGenerator:
    """Makes prompts for load tests that have an exact `tok.count` and no special or unknown token.

    The same seed and the same sequence of calls give the same prompts. A generator has state, so
    each thread needs its text_tokens.

    >>> import piecemill
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> prompts = PromptGenerator(tok, seed=1)
    >>> prompts.prompt(20) == PromptGenerator(tok, seed=1).prompt(20)
    True

    Args:
        tok: A tokenizer from `piecemill.load`.
        corpus_text: The text that prompts are cut from. By default, Python's language reference.
            Words that would give a special or unknown id are left out.
        seed: The seed for all random choices.
        chat: True, or a dict of options for `encode_chat`, makes each length apply to the whole
            chat: the prompt as a user's message, plus the chat template and generation prompt.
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
        # A permutation of the indices of the corpus's words. No prompt has started at any of the
        # first `_unused` yet.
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
        """Call `make(text_tokens, attempt)` until the prompt has exactly `n_tokens` tokens.

        With a chat template this can take several attempts, because the ends of the text may merge
        with the template's text into other tokens.
        """
        if self._encode_chat is None:
            return make(n_tokens, 0)
        if (text_tokens := n_tokens - self._template_tokens) < 1:
            raise ValueError(
                f"the chat template takes {self._template_tokens} tokens, "
                f"so {n_tokens} leave none for a prompt"
            )
        for attempt in range(_CHAT_TRIES):
            text = make(text_tokens, attempt)
            if not (missing := n_tokens - self._templated_length(text)):
                return text
            text_tokens = max(text_tokens + missing, 1)
        raise ValueError(f"no stretch of the corpus makes a chat of exactly {n_tokens} tokens")

    def prompt(self, n_tokens: int) -> str:
        """Return a text of exactly `n_tokens` tokens.

        It starts at a random word of the corpus at which no earlier prompt started, until all words
        have been used. If no contiguous passage has exactly that count, the prompt may end in
        whitespace, skip a few words near its end, or reuse a start.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> tok.count(PromptGenerator(tok).prompt(100))
        100
        """
        n_tokens = integer("n_tokens", n_tokens, 1, limits.TEXT_CHARACTERS)
        return self._fitted(lambda text_tokens, _: self._prompt(text_tokens), n_tokens)

    def _prompt(self, n_tokens: int) -> str:
        if text := self._stretch(n_tokens):
            return text
        # If every character takes several tokens, some counts can only be reached by adding
        # whitespace.
        for missing in range(1, min(n_tokens, _MOST_BLANKS) + 1):
            text = self._stretch(n_tokens - missing) if missing < n_tokens else ""
            for blank in " \n":
                if cut := self._source.cut(text + blank * missing, n_tokens, blank_end=True):
                    return cut.text
        raise ValueError(
            f"this model encodes no stretch of the corpus as exactly {n_tokens} tokens"
        )

    def _stretch(self, n_tokens: int) -> str:
        """A passage of the corpus with exactly this count, or "" if none is found."""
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
        """Yield groups of random indices into `_words`: up to `most` unused, then as many used."""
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
        """Find a start word in the group that gives an exact count. Returns its index and the text.

        A contiguous passage that does not end in whitespace is preferred, because servers may strip
        whitespace.
        """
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
        """Return a text of exactly `n_tokens` tokens, with `block_size` tokens for each hash id.

        This replays a Mooncake-style trace, which records shared prefixes as hash ids. Equal ids
        give equal tokens, and different ids give different blocks. The last block may be partial.
        It then needs no id, and without one it is shared with no other prompt. A BOS token or chat
        template that the server adds shifts all blocks by its length.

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

        def make(text_tokens: int, attempt: int) -> str:
            needed = -(-text_tokens // block_size)
            # If the last block keeps merging with the chat template, replace it with a new one.
            kept = ids[: needed - (attempt > 2)]
            fresh = [next(self._fresh_ids) for _ in range(needed - len(kept))]
            return self._blocks.join(kept + fresh, text_tokens, block_size)

        return self._fitted(make, n_tokens)

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self._source, self._seed)


def check_block_count(count: int, n_tokens: int, block_size: int) -> None:
    """Raise a ValueError unless there is a hash id for every block, or for every full block."""
    needed = -(-n_tokens // block_size)
    if count not in (needed, n_tokens // block_size):
        raise ValueError(
            f"{n_tokens} tokens at a block_size of {block_size} need {needed} hash_ids, not {count}"
        )
