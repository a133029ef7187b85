"""Textbook BPE training: count every pair, merge the most frequent one everywhere, and repeat.

>>> from piecemill.spec.models import BPE, Vocab
>>> from piecemill.spec.pre_tokenizers import WhitespaceSplit
>>> model = BPE(vocab=Vocab.from_tokens("abc"), merges=b"")
>>> spec = Spec(model=model, pre_tokenizers=(WhitespaceSplit(),))
>>> words = Words(spec)
>>> words.add(["abc abc ab bc"])

a+b and b+c both occur three times, and the pair with the lower ids wins the tie. After that merge,
ab+c occurs twice and b+c once:

>>> tokens = ["a", "b", "c"]
>>> for left, right, _ in words.merges(spec, lengths=[1, 1, 1], longest=16, count=5):
...     tokens.append(tokens[left] + tokens[right])
>>> tokens[3:]
['ab', 'abc', 'bc']
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from piecemill.reference.encoder import ReferenceEngine
from piecemill.rows.plan import Plan
from piecemill.spec import FIRST, Slot, Spec
from piecemill.spec.component import BYTE_ALPHABET
from piecemill.spec.controls import control_ids
from piecemill.spec.piece_classes import PieceClass

Pair = tuple[int, int]


def cut_word(word: str, classes: bytes) -> Iterator[str]:
    """Split a word wherever a learned piece may not span two characters. Some parts may be empty.

    `classes` holds the `PieceClass` of every code point.

    >>> latin, greek = 5, 6
    >>> kinds = {"▁": PieceClass.OPENS, "1": PieceClass.ALONE, "a": latin, "β": greek}
    >>> classes = bytes(kinds.get(chr(code), PieceClass.DROPPED) for code in range(0x3000))
    >>> list(cut_word("▁aaβ11▁a", classes))
    ['', '▁aa', 'β', '1', '1', '▁a']
    """
    part, before = "", int(PieceClass.OPENS)
    for character in word:
        kind = classes[ord(character)]
        if kind == PieceClass.INHERITS:
            kind = before if before > PieceClass.OPENS else PieceClass.ANY
        fits = before in (kind, PieceClass.OPENS) or PieceClass.ANY in (before, kind)
        if kind <= PieceClass.OPENS or before <= PieceClass.ALONE or not fits:
            yield part
            part = ""
        part += character if kind != PieceClass.DROPPED else ""
        before = kind
    yield part


def cut_byte_word(word: str, classes: bytes) -> Iterator[str]:
    """Like `cut_word`, for a word that is written in the byte-level alphabet.

    The bytes of an incomplete character are decoded as surrogates. Their class lets them share a
    piece with any script.
    """
    if not set(word) <= set(BYTE_ALPHABET):
        yield word
        return
    text = bytes(map(BYTE_ALPHABET.index, word)).decode(errors="surrogateescape")
    for part in cut_word(text, classes):
        yield "".join(BYTE_ALPHABET[byte] for byte in part.encode(errors="surrogateescape"))


def join(symbols: Sequence[int], pair: Pair, merged: int) -> list[int]:
    """Replace a pair wherever it occurs, from the left.

    >>> join([1, 1, 1, 2], (1, 1), 9)
    [9, 1, 2]
    """
    result: list[int] = []
    for symbol in symbols:
        if result and (result[-1], symbol) == pair:
            result[-1] = merged
        else:
            result.append(symbol)
    return result


class Words:
    """Counts the distinct words that a spec's normalizers and pre-tokenizers produce from texts."""

    def __init__(self, spec: Spec) -> None:
        self._encoder = ReferenceEngine(spec).encoder(Plan((Slot(FIRST),), frozenset()))
        self._counts: Counter[str] = Counter()

    def add(self, texts: Iterable[str]) -> None:
        """Add the words of these texts to the counts."""
        for text in texts:
            self._counts.update(w for w in self._encoder.words(text) if isinstance(w, str))

    def characters(self) -> dict[str, int]:
        """How often each character occurs."""
        counts: Counter[str] = Counter()
        for word, count in self._counts.items():
            for character in word:
                counts[character] += count
        return counts

    def cut(self, classes: bytes, byte_level: bool) -> None:
        """Replace each counted word with its parts, as `cut_word` splits it."""
        whole, self._counts = self._counts, Counter()
        cut = cut_byte_word if byte_level else cut_word
        for word, count in whole.items():
            for part in filter(None, cut(word, classes)):
                self._counts[part] += count

    def merges(
        self, start: Spec, lengths: Sequence[int], longest: int, count: int
    ) -> Iterator[list[int]]:
        """Learn up to `count` merges, and yield each as [left id, right id, merged id].

        Training continues from the model in `start`. A token whose entry in `lengths` is 0 is never
        merged, and no new token has more than `longest` characters.
        """
        model = ReferenceEngine(start).model
        tokens = [token or "" for token in model.lookup.tokens]
        taken, barred = set(tokens), {id for id, length in enumerate(lengths) if not length}
        specials = frozenset(control_ids(start))
        words = [
            ([piece.id for piece in model.tokenize(word, specials)], times)
            for word, times in self._counts.items()
        ]

        def allowed(pair: Pair) -> bool:
            text = tokens[pair[0]] + tokens[pair[1]]
            return barred.isdisjoint(pair) and len(text) <= longest and text not in taken

        for merged in range(len(tokens), len(tokens) + count):
            pairs: Counter[Pair] = Counter()
            for symbols, times in words:
                for pair in pairwise(symbols):
                    pairs[pair] += times
            best = min(filter(allowed, pairs), key=lambda pair: (-pairs[pair], pair), default=None)
            if best is None:
                return
            tokens.append(tokens[best[0]] + tokens[best[1]])
            taken.add(tokens[-1])
            words = [(join(symbols, best, merged), times) for symbols, times in words]
            yield [*best, merged]
