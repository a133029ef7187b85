"""Unigram: choose the segmentation of a word whose pieces have the highest total score.

The best path to a position ends in some piece, and the rest of it is the best path to that piece's
start. So one pass from the left finds the best path to every position (Viterbi's algorithm), and
the answer is read backwards from the end.

>>> from piecemill.spec.models import Vocab
>>> scores = {"<unk>": 0.0, "u": -4.0, "n": -4.0, "un": -3.0, "und": -4.0, "do": -3.0, "o": -4.0}
>>> vocab, column = Vocab.from_tokens(scores), np.array([*scores.values()]).tobytes()
>>> model = UnigramModel(Unigram(vocab=vocab, scores=column, unk_id=0, unk_score=-14.0))
>>> def cut(word):
...     return [vocab.token(piece.id) for piece in model.tokenize(word, frozenset())]

The best totals after "u", "un" and "und" are -4, -3 and -4. At the end of the word, "un" + "do"
scores -6 and "und" + "o" scores -8, so the longest first piece loses:

>>> cut("undo")
['un', 'do']

A character that is not in the vocabulary counts as a piece with a low score. A run of such
characters becomes one unknown token:

>>> cut("unxxo")
['un', '<unk>', 'o']

Quirks: `tokenizers` sums in float64, and SentencePiece in float32 (`_round`, `_rebased`). They also
differ in when a run of unknowns may fall back to bytes (`_fallback_ids`).
"""

from __future__ import annotations

from itertools import groupby

import numpy as np

from piecemill.reference.matching import Prefixes
from piecemill.reference.vocab import Lookup, Piece
from piecemill.spec.models import Unigram

_UNKNOWN = -1
_REBASE_PAST = 100_000.0


def _to_float32(value: float) -> float:
    return float(np.float32(value))


class UnigramModel:
    """Cuts words with one vocabulary."""

    def __init__(self, model: Unigram) -> None:
        self.lookup = Lookup(model)
        self._model = model
        self._prefixes = Prefixes(self.lookup.ids)
        self._round = _to_float32 if model.float32_sums else float
        scores = np.append(np.frombuffer(model.scores, "<f8"), model.unk_score)
        # The last score is that of an unknown character. `_UNKNOWN`, being -1, indexes it.
        self._scores = scores.astype(np.float32 if model.float32_sums else np.float64).tolist()

    def tokenize(self, word: str, forbidden: frozenset[int]) -> list[Piece]:
        """The pieces of the best path."""
        return self.fuse(word, self._best_path(word, forbidden), forbidden)

    def _best_path(self, word: str, forbidden: frozenset[int]) -> list[Piece]:
        # For each position, `last` has the final piece of the best path that ends there. `sums` has
        # that path's score, but only for positions that the loop has not yet passed.
        last: dict[int, Piece] = {}
        sums = {0: 0.0}
        for start in range(len(word)):
            sums = self._rebased(sums, start)
            so_far = sums.pop(start)
            for piece, score in self.pieces_at(word, start, forbidden):
                end, total = piece.end, self._round(so_far + score)
                # On a tie, keep the piece that starts earlier, which is the longer one.
                if end not in sums or total > sums[end]:
                    sums[end], last[end] = total, piece
        path = [last[len(word)]]
        while path[-1].start:
            path.append(last[path[-1].start])
        return path[::-1]

    def pieces_at(
        self, word: str, start: int, forbidden: frozenset[int]
    ) -> list[tuple[Piece, float]]:
        """The pieces that can begin at `start`, shortest first, each with its score."""
        found = [row for row in self._prefixes.at(word, start) if row[1] not in forbidden]
        if not found or found[0][0] > start + 1:
            found.insert(0, (start + 1, _UNKNOWN))
        return [(Piece(id, start, end), self._scores[id]) for end, id in found]

    def fuse(self, word: str, path: list[Piece], forbidden: frozenset[int]) -> list[Piece]:
        """Replace each run of unknown characters in a path by one unknown token, or by bytes."""
        pieces: list[Piece] = []
        unknown_ids = (_UNKNOWN, self._model.unk_id)
        for unknown, group in groupby(path, lambda piece: piece.id in unknown_ids):
            run = list(group)
            if unknown:
                start, end = run[0].start, run[-1].end
                run = [
                    Piece(id, start, end) for id in self._fallback_ids(word[start:end], forbidden)
                ]
            pieces += run
        return pieces

    # The methods below copy the quirks of SentencePiece and `tokenizers`.

    def _rebased(self, sums: dict[int, float], start: int) -> dict[int, float]:
        """Shift large float32 sums back to zero, as SentencePiece does to keep their precision."""
        if self._model.float32_sums and abs(base := sums[start]) > _REBASE_PAST:
            return {end: self._round(total - base) for end, total in sums.items()}
        return sums

    def _fallback_ids(self, text: str, forbidden: frozenset[int]) -> list[int]:
        """The ids for a run of unknown characters."""
        if not self._model.float32_sums:
            # Raises if there is no unknown token: `tokenizers` needs one even for byte fallback.
            self.lookup.unknown(text)
        if (id := self.lookup.get(text, forbidden)) is not None:
            return [id]
        ids = self.lookup.as_bytes(text, forbidden) if self._model.byte_fallback else None
        return ids or [self.lookup.unknown(text)]
