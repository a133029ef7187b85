"""The two greedy models: WordPiece takes the longest piece at each step, WordLevel a whole word.

>>> from piecemill.spec.models import Vocab
>>> vocab = Vocab.from_tokens(["[UNK]", "un", "und", "##o", "##ne", "##due"])
>>> def cut(model, word):
...     return [vocab.token(piece.id) for piece in model.tokenize(word, frozenset())]
>>> model = WordPieceModel(WordPiece(vocab=vocab, unk_id=0))
>>> cut(model, "undone")
['und', '##o', '##ne']

"un" + "##due" would cover the next word, but "und" is longer and no piece fits after it:

>>> cut(model, "undue")
['[UNK]']

>>> whole = WordLevelModel(WordLevel(vocab=vocab, unk_id=0))
>>> cut(whole, "un"), cut(whole, "undone")
(['un'], ['[UNK]'])

Quirks: a word longer than `max_input_chars_per_word` is also unknown. llama.cpp marks the first
piece of a word (`word_prefix`) instead of the later pieces.
"""

from __future__ import annotations

from piecemill.reference.matching import Prefixes
from piecemill.reference.vocab import Lookup, Piece
from piecemill.spec.models import WordLevel, WordPiece


class WordPieceModel:
    """Pieces after a word's first are stored with a prefix, usually `##`."""

    def __init__(self, model: WordPiece) -> None:
        self.lookup = Lookup(model)
        self._longest_word = model.max_input_chars_per_word
        prefix, ids = model.continuing_subword_prefix, self.lookup.ids
        self._first_pieces, self._word_prefix = Prefixes(ids), model.word_prefix
        self._continuations = Prefixes(
            {token[len(prefix) :]: id for token, id in ids.items() if token.startswith(prefix)}
        )

    def tokenize(self, word: str, forbidden: frozenset[int]) -> list[Piece]:
        """The pieces of a word. There is no backtracking: if a step fails, the word is unknown."""
        pieces, start = [], 0
        marked, shift = self._word_prefix + word, len(self._word_prefix)
        while start < len(marked):
            candidates = self._continuations if start else self._first_pieces
            found = [row for row in candidates.at(marked, start) if row[1] not in forbidden]
            if not found or len(word) > self._longest_word:
                return [Piece(self.lookup.unknown(word), 0, len(word))]
            end, id = found[-1]
            pieces.append(Piece(id, max(start - shift, 0), max(end - shift, 1)))
            start = end
        return pieces


class WordLevelModel:
    """A word is in the vocabulary or unknown."""

    def __init__(self, model: WordLevel) -> None:
        self.lookup = Lookup(model)

    def tokenize(self, word: str, forbidden: frozenset[int]) -> list[Piece]:
        """The word's one piece."""
        id = self.lookup.get(word, forbidden)
        return [Piece(self.lookup.unknown(word) if id is None else id, 0, len(word))]
