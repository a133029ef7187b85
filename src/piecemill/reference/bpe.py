"""Byte-pair encoding: start from characters, and keep joining the best-ranked pair of neighbours.

>>> from piecemill.spec.models import Vocab
>>> vocab = Vocab.from_tokens(["a", "b", "c", "bc", "ab", "bcbc"])
>>> merges = np.array([(1, 2, 3), (0, 1, 4), (3, 3, 5)], "<i4")  # b+c, then a+b, then bc+bc
>>> model = BPEModel(BPE(vocab=vocab, merges=merges.tobytes()))
>>> def cut(word):
...     return [vocab.token(piece.id) for piece in model.tokenize(word, frozenset())]

Rank decides, not position: "a b c b c" becomes "a bc b c", "a bc bc" and "a bcbc". By the turn of
a+b its "b" is gone.

>>> cut("abcbc"), cut("abb")
(['a', 'bcbc'], ['ab', 'b'])

Scanning for the best pair each time is quadratic, so in `_merge` pairs wait in a heap and symbols
in a linked list. A join makes some waiting pairs stale, and they are passed over when they come up.

Quirks: a SentencePiece or tiktoken vocabulary has no list, and ranks a pair by the token that it
spells. With `ignore_merges`, a word that is a token is not merged at all. The methods after
`_merge` deal with ids that text may not produce, and with characters that have none.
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
    """A character, a byte, a run of unknowns, or two symbols joined."""

    id: int
    # How many of the word's bytes it stands for.
    size: int
    # Only a model with scores reads it.
    text: str = ""
    parts: tuple[Symbol, ...] = ()


class BPEModel:
    """Pairs are ranked by a list of merges, or by the score of their joined text."""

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
        """The pieces that some way of merging leaves."""
        if self._model.scores is None:
            symbols = self._undo(merge(self._characters(word, forbidden)), forbidden)
        else:
            symbols = [Symbol(_NO_ID, len(character.encode()), character) for character in word]
            symbols = self._name(self._undo(merge(symbols), forbidden), forbidden)
        return list(_place(symbols, word))

    def rank(self, left: Symbol, right: Symbol) -> tuple[float, int] | None:
        """The rank, lower being better, and the id of two symbols joined."""
        if self._model.scores is None:
            return self._merges.get((left.id, right.id))
        id = self.lookup.ids.get(left.text + right.text)
        return None if id is None else (-self._scores[id], id)

    def _merge(self, symbols: list[Symbol]) -> list[Symbol]:
        """Join the best pair, the leftmost of equals, until none has a rank."""
        # A joined symbol keeps the place of its left part.
        alive = dict(enumerate(symbols))
        before = {place: place - 1 for place in alive}
        after = {place: place + 1 for place in alive}
        heap: list[tuple[float, int, int]] = []

        def pair_at(place: int) -> tuple[float, int] | None:
            if place in alive and after[place] in alive:
                return self.rank(alive[place], alive[after[place]])
            return None

        def offer(place: int) -> None:
            if pair := pair_at(place):
                heapq.heappush(heap, (pair[0], place, pair[1]))

        for place in alive:
            offer(place)
        while heap:
            _, place, id = heapq.heappop(heap)
            pair = pair_at(place)
            if pair is None or pair[1] != id:
                continue
            left, right = alive[place], alive.pop(after[place])
            alive[place] = Symbol(id, left.size + right.size, left.text + right.text, (left, right))
            after[place] = after[after[place]]
            before[after[place]] = place
            offer(before[place])
            offer(place)
        return list(alive.values())

    # The rest follows the home libraries' quirks, before and after merging.

    def _undo(self, symbols: list[Symbol], forbidden: frozenset[int]) -> list[Symbol]:
        """Take apart again every joined symbol whose id text may not produce."""
        result, waiting = [], symbols[::-1]
        while waiting:
            symbol = waiting.pop()
            if symbol.parts and not self.lookup.allows(symbol.id, forbidden):
                waiting += reversed(symbol.parts)
            else:
                result.append(symbol)
        return result

    def _characters(self, word: str, forbidden: frozenset[int]) -> list[Symbol]:
        """With merges, characters get their ids first.

        An unknown is held back in case the next one fuses with it. As in `tokenizers`, bytes do
        not release it, so it comes out after them.
        """
        model = self._model
        symbols: list[Symbol] = []
        held: list[Symbol] = []
        for index, character in enumerate(word):
            prefix = model.continuing_subword_prefix if index else ""
            suffix = model.end_of_word_suffix if index == len(word) - 1 else ""
            text, size = prefix + character + suffix, len(character.encode())
            if (id := self.lookup.get(text, forbidden)) is not None:
                symbols += [*held, Symbol(id, size)]
                held = []
            elif spelled := self._bytes(text, forbidden):
                symbols += spelled
            elif (id := self._unknown(text, forbidden)) is not None:
                if held and model.fuse_unk:
                    size += held.pop().size
                symbols += held
                held = [Symbol(id, size)]
        return symbols + held

    def _name(self, symbols: list[Symbol], forbidden: frozenset[int]) -> list[Symbol]:
        """With scores, the characters that are left get their ids last."""
        named: list[Symbol] = []
        for _, size, text, _ in symbols:
            if (id := self.lookup.get(text, forbidden)) is not None:
                named.append(Symbol(id, size))
            elif spelled := self._bytes(text, forbidden):
                named += spelled
            elif (id := self._unknown(text, forbidden)) is not None:
                if self._model.fuse_unk and named and named[-1].id == id:
                    size += named.pop().size
                named.append(Symbol(id, size))
        return named

    def _bytes(self, text: str, forbidden: frozenset[int]) -> list[Symbol]:
        ids = self.lookup.as_bytes(text, forbidden) if self._model.byte_fallback else None
        return [Symbol(id, 1) for id in ids or ()]

    def _unknown(self, text: str, forbidden: frozenset[int]) -> int | None:
        """None drops the character, which only a model that names no unknown token does."""
        nameless = self._model.unk_id is None and self._model.missing_unk is None
        if nameless and self.lookup.ids.get(text) not in forbidden:
            return None
        return self.lookup.unknown(text)


def _place(symbols: list[Symbol], word: str) -> Iterator[Piece]:
    """Lay symbols end to end by size. As in `tokenizers`, a dropped character shifts the rest."""
    owners = [index for index, character in enumerate(word) for _ in character.encode()]
    start, last = 0, len(owners) - 1
    for symbol in symbols:
        end = start + symbol.size
        # The bytes of a prefix or suffix that fell back can overrun the word.
        yield Piece(symbol.id, owners[min(start, last)], owners[min(end - 1, last)] + 1)
        start = end
