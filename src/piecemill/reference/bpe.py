"""Byte-pair encoding: start from characters, and keep merging the best-ranked adjacent pair.

>>> from piecemill.spec.models import Vocab
>>> vocab = Vocab.from_tokens(["a", "b", "c", "bc", "ab", "bcbc"])
>>> merges = np.array([(1, 2, 3), (0, 1, 4), (3, 3, 5)], "<i4")  # b+c, then a+b, then bc+bc
>>> model = BPEModel(BPE(vocab=vocab, merges=merges.tobytes()))
>>> def cut(word):
...     return [vocab.token(piece.id) for piece in model.tokenize(word, frozenset())]

The rank of a pair decides, not its position: "a b c b c" becomes "a bc b c", then "a bc bc", then
"a bcbc". The merge a+b never applies, because b+c has already used the "b".

>>> cut("abcbc"), cut("abb")
(['a', 'bcbc'], ['ab', 'b'])

Scanning for the best pair after every merge would take quadratic time, so `_merge` keeps the pairs
in a heap and the symbols in a linked list. A merge makes some heap entries stale, and those are
skipped when they are popped.

Quirks: a SentencePiece or tiktoken vocabulary has no list of merges. It ranks a pair by the score
of the token that the pair would form. With `ignore_merges`, a word that is itself a token is
returned without any merging. The methods after `_merge` handle forbidden ids (see `Lookup`) and
characters that are not in the vocabulary.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from piecemill.reference.vocab import Lookup, Piece
from piecemill.spec.models import BPE, Kind

_NO_ID = -1


class Symbol(NamedTuple):
    """A unit of a word while it is merged: a character, a byte, unknown text or a merged pair."""

    id: int
    # How many of the word's bytes it stands for.
    size: int
    # The text is needed only by a model that ranks pairs by score.
    text: str = ""
    parts: tuple[Symbol, ...] = ()


class BPEModel:
    """A BPE model, which ranks pairs by a list of merges or by the score of the merged token."""

    def __init__(self, model: BPE) -> None:
        self.lookup = Lookup(model, (Kind.NORMAL, Kind.UNUSED))
        self._model, self.by_scores = model, model.scores is not None
        self._scores: list[float] = np.frombuffer(model.scores or b"", "<f8").tolist()
        rows = np.frombuffer(model.merges or b"", "<i4").reshape(-1, 3).tolist()
        self._merges = {(left, right): (rank, id) for rank, (left, right, id) in enumerate(rows)}

    def tokenize(self, word: str, forbidden: frozenset[int]) -> list[Piece]:
        """The pieces of a word."""
        if self._model.ignore_merges and (id := self.lookup.get(word, forbidden)) is not None:
            return [Piece(id, 0, len(word))]
        return self.tokenize_by(self._merge, word, forbidden)

    def tokenize_by(
        self, merge: Callable[[list[Symbol]], list[Symbol]], word: str, forbidden: frozenset[int]
    ) -> list[Piece]:
        """Tokenize a word with the given merge function. BPE dropout passes its own."""
        if self._model.scores is None:
            symbols = self._unmerge(merge(self._characters(word, forbidden)), forbidden)
        else:
            symbols = [Symbol(_NO_ID, len(character.encode()), character) for character in word]
            symbols = self._assign_ids(self._unmerge(merge(symbols), forbidden), forbidden)
        return list(_with_offsets(symbols, word))

    def rank(self, left: Symbol, right: Symbol) -> tuple[float, int] | None:
        """The rank (lower is better) and merged id of a pair, or None if it cannot merge."""
        if self._model.scores is None:
            return self._merges.get((left.id, right.id))
        id = self.lookup.ids.get(left.text + right.text)
        return None if id is None else (-self._scores[id], id)

    def _merge(self, symbols: list[Symbol]) -> list[Symbol]:
        """Merge the best pair until no pair can merge. On a tie, the leftmost pair wins."""
        # Symbols are keyed by their first position, so a merged symbol keeps its left part's key.
        alive = dict(enumerate(symbols))
        before = {place: place - 1 for place in alive}
        after = {place: place + 1 for place in alive}
        heap: list[tuple[float, int, int]] = []

        def pair_at(place: int) -> tuple[float, int] | None:
            if place in alive and after[place] in alive:
                return self.rank(alive[place], alive[after[place]])
            return None

        def push(place: int) -> None:
            if pair := pair_at(place):
                heapq.heappush(heap, (pair[0], place, pair[1]))

        for place in alive:
            push(place)
        while heap:
            _, place, id = heapq.heappop(heap)
            pair = pair_at(place)
            if pair is None or pair[1] != id:
                continue
            left, right = alive[place], alive.pop(after[place])
            alive[place] = Symbol(id, left.size + right.size, left.text + right.text, (left, right))
            after[place] = after[after[place]]
            before[after[place]] = place
            push(before[place])
            push(place)
        return list(alive.values())

    # The methods below run before or after merging. They copy the quirks of `tokenizers` and
    # SentencePiece.

    def _unmerge(self, symbols: list[Symbol], forbidden: frozenset[int]) -> list[Symbol]:
        """Split each merged symbol whose id is forbidden or unused back into its parts."""
        result, waiting = [], symbols[::-1]
        while waiting:
            symbol = waiting.pop()
            if symbol.parts and not self.lookup.allows(symbol.id, forbidden):
                waiting += reversed(symbol.parts)
            else:
                result.append(symbol)
        return result

    def _characters(self, word: str, forbidden: frozenset[int]) -> list[Symbol]:
        """The initial symbols for a model with a list of merges, which needs ids before merging.

        An unknown token stays pending, so that it can be fused with a following one. Byte fallback
        does not flush it, so it comes out after those byte tokens, as it does in `tokenizers`.
        """
        model = self._model
        symbols: list[Symbol] = []
        pending: list[Symbol] = []
        for index, character in enumerate(word):
            prefix = model.continuing_subword_prefix if index else ""
            suffix = model.end_of_word_suffix if index == len(word) - 1 else ""
            text, size = prefix + character + suffix, len(character.encode())
            if (id := self.lookup.get(text, forbidden)) is not None:
                symbols += [*pending, Symbol(id, size)]
                pending = []
            elif byte_symbols := self._bytes(text, forbidden):
                symbols += byte_symbols
            elif (id := self._unknown(text, forbidden)) is not None:
                if pending and model.fuse_unk:
                    size += pending.pop().size
                symbols += pending
                pending = [Symbol(id, size)]
        return symbols + pending

    def _assign_ids(self, symbols: list[Symbol], forbidden: frozenset[int]) -> list[Symbol]:
        """Look up the ids after merging, for a model with scores, which merges by text."""
        result: list[Symbol] = []
        for _, size, text, _ in symbols:
            if (id := self.lookup.get(text, forbidden)) is not None:
                result.append(Symbol(id, size))
            elif byte_symbols := self._bytes(text, forbidden):
                result += byte_symbols
            elif (id := self._unknown(text, forbidden)) is not None:
                if self._model.fuse_unk and result and result[-1].id == id:
                    size += result.pop().size
                result.append(Symbol(id, size))
        return result

    def _bytes(self, text: str, forbidden: frozenset[int]) -> list[Symbol]:
        ids = self.lookup.as_bytes(text, forbidden) if self._model.byte_fallback else None
        return [Symbol(id, 1) for id in ids or ()]

    def _unknown(self, text: str, forbidden: frozenset[int]) -> int | None:
        """The unknown token's id, or None to drop the character if the model names none."""
        has_no_unk = self._model.unk_id is None and self._model.missing_unk is None
        if has_no_unk and self.lookup.ids.get(text) not in forbidden:
            return None
        return self.lookup.unknown(text)


def _with_offsets(symbols: list[Symbol], word: str) -> Iterator[Piece]:
    """Give each symbol its span in the word by adding up the symbols' sizes.

    As in `tokenizers`, a dropped character shifts the spans of all later symbols.
    """
    owners = [index for index, character in enumerate(word) for _ in character.encode()]
    start, last = 0, len(owners) - 1
    for symbol in symbols:
        end = start + symbol.size
        # Byte fallback also emits the bytes of the subword prefix or suffix, so the sizes can add
        # up to more than the word's length.
        yield Piece(symbol.id, owners[min(start, last)], owners[min(end - 1, last)] + 1)
        start = end
